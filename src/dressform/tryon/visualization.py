"""Draw the intermediate results of a try-on as a grid of captioned panels."""

from itertools import cycle

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, transform_points
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import MIN_KEYPOINT_CONFIDENCE, ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, compute_garment_crop
from dressform.tryon.prediction import LayerPrediction

PANEL_SIZE = (3 * CROP_WIDTH, 3 * CROP_HEIGHT)
CAPTION_HEIGHT = 32
PANEL_COLOR = (214, 218, 224)
BONES = ((0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (5, 6), (6, 7), (1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13))
LABEL_COLORS = {
    ParseLabel.BACKGROUND: PANEL_COLOR,
    ParseLabel.HAIR: (110, 70, 30),
    ParseLabel.FACE: (250, 215, 160),
    ParseLabel.SKIN: (245, 150, 120),
    ParseLabel.HANDS: (250, 220, 40),
    ParseLabel.TOP: (215, 45, 60),
    ParseLabel.OUTERWEAR: (140, 70, 190),
    ParseLabel.BOTTOM: (40, 90, 210),
    ParseLabel.DRESS: (30, 165, 110),
    ParseLabel.OTHER: (50, 200, 220),
    ParseLabel.PRODUCT: (215, 45, 60),
}
PART_COLORS = ((250, 220, 40), (50, 200, 220), (240, 80, 190))


def draw_stage_sheet(
    person: ParsedPerson, garment: SegmentedGarment, prediction: LayerPrediction, result: Image.Image
) -> Image.Image:
    crop = Crop(_expand_to_head(prediction.box).expand_to_aspect_ratio(PANEL_SIZE), PANEL_SIZE)
    image = crop.extract_image(person.photo.pixels)
    parse_image = np.array([LABEL_COLORS[label] for label in ParseLabel], np.uint8)[person.compute_label_map(crop)]
    panels = {
        "Pose": _draw_pose(image.copy(), transform_points(person.pose, crop.transform_from_photo)),
        "Parse": cv2.addWeighted(image, 0.3, parse_image, 0.7, 0),
        "Cut-out": _draw_segmented_garment(garment),
        "Warps": _draw_warps(crop, prediction),
        "Mask": _draw_masks(crop, prediction),
        "Result": crop.extract_image(np.asarray(result)),
    }
    width, height = PANEL_SIZE[0], PANEL_SIZE[1] + CAPTION_HEIGHT
    sheet = Image.new("RGB", (3 * width, 2 * height), "white")
    for index, (caption, panel) in enumerate(panels.items()):
        left, top = index % 3 * width, index // 3 * height
        sheet.paste(Image.fromarray(panel), (left, top + CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((left + 8, top + 6), caption, "black", ImageFont.load_default(18))
    return sheet


def _expand_to_head(box: Box) -> Box:
    width, height = box.size
    return Box(box.left - width // 10, box.top - height // 5, box.right + width // 10, box.bottom)


def _draw_pose(image: Array, pose: Array) -> Array:
    points = [(round(x), round(y)) if confidence >= MIN_KEYPOINT_CONFIDENCE else None for x, y, confidence in pose]
    for first, second in BONES:
        if (start := points[first]) and (end := points[second]):
            cv2.line(image, start, end, PART_COLORS[1], 3, cv2.LINE_AA)
    for point in filter(None, points):
        cv2.circle(image, point, 4, PART_COLORS[2], -1, cv2.LINE_AA)
    return image


def _make_blank_panel() -> Array:
    return np.full((*PANEL_SIZE[::-1], 3), PANEL_COLOR, np.uint8)


def _draw_segmented_garment(garment: SegmentedGarment) -> Array:
    crop = Crop(compute_garment_crop(garment.box).box, PANEL_SIZE)
    panel = _make_blank_panel()
    blend_in_place(panel, crop.extract_image(garment.photo.pixels), garment.resample_matte(crop))
    return panel


def _draw_warps(crop: Crop, prediction: LayerPrediction) -> Array:
    """Draw each warp with its contour."""
    panel = _make_blank_panel()
    for (warped_image, alpha), color in zip(prediction.iterate_warps(crop), cycle(PART_COLORS)):
        blend_in_place(panel, warped_image, alpha)
        contours, _ = cv2.findContours((alpha > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(panel, contours, -1, color, 1, cv2.LINE_AA)
    return panel


def _draw_masks(crop: Crop, prediction: LayerPrediction) -> Array:
    """Draw the new garment's mask in white and the erase mask in gray."""
    mask: Array = np.maximum(prediction.get_garment_mask(crop), 0.5 * prediction.get_erase_mask(crop))
    return cv2.cvtColor((255 * mask).astype(np.uint8), cv2.COLOR_GRAY2RGB)
