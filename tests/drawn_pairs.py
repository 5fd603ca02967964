"""Draw the demo's person in each of the demo's tops, so that training pairs do not come from a model under test."""

import cv2
import numpy as np

from dressform.demo.drawing import HEIGHT, WIDTH, Drawing, make_symmetric_outline, mirror_points, rasterize_outline
from dressform.demo.person import HANGING_ARM, SHIRT, SKIN

# fmt: off
WORN_TANK = make_symmetric_outline([
    (384, 400), (346, 386), (328, 346), (324, 306), (324, 306), (288, 320), (288, 320), (290, 400), (277, 462),
    (277, 462), (284, 530), (292, 600), (284, 660), (292, 676), (384, 684),
])
# fmt: on
# The torso panel of the garment images, as (rows, columns), and its scale and position on the person.
TORSO_PANEL = slice(320, 800), slice(240, 528)
PANEL_TO_PERSON = np.array([[0.6, 0, 297.6], [0, 0.6, 392]])
CUFF_ROW = 770


def draw_person_wearing(person_image, garment_name, garment_image):
    """Return `person_image` with its T-shirt replaced by the top that `garment_images` calls `garment_name`."""
    background_color = tuple(person_image[0, 0])
    drawing = Drawing(background_color)
    drawing.fill_mask(np.ones((HEIGHT, WIDTH), np.float32), person_image)
    garment_mask = rasterize_outline(SHIRT)
    arm_mask = rasterize_outline(HANGING_ARM) + rasterize_outline(mirror_points(HANGING_ARM))
    if garment_name == "long-sleeved":
        sleeve_mask = cv2.dilate(arm_mask, np.ones((11, 11))) * (np.arange(HEIGHT)[:, None] < CUFF_ROW)
        garment_mask = np.maximum(garment_mask, sleeve_mask)
    elif garment_name == "tank":
        rows, columns = np.indices((HEIGHT, WIDTH))
        chest_mask = garment_mask * (np.abs(columns - WIDTH / 2) < np.where(rows < 440, 134, 100))
        drawing.fill_mask(cv2.dilate(garment_mask, np.ones((21, 21))) * (rows > 330) * (rows < 520), background_color)
        neckline_mask = (np.abs(columns - WIDTH / 2) < 46) * (rows > 310) * (rows < 400)
        drawing.fill_mask(np.maximum(arm_mask, np.maximum(chest_mask, neckline_mask)).astype(np.float32), SKIN, 13)
        garment_mask = rasterize_outline(WORN_TANK)
    # A pattern continues past the panel, but the T-shirt's print must not repeat.
    border_mode = cv2.BORDER_REPLICATE if garment_name == "t-shirt" else cv2.BORDER_REFLECT
    fabric = cv2.warpAffine(garment_image[TORSO_PANEL], PANEL_TO_PERSON, (WIDTH, HEIGHT), borderMode=border_mode)
    drawing.fill_mask(garment_mask, fabric, 26)
    return drawing.to_image()
