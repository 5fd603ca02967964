"""The colour of legs that the photo does not show."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8
from dressform.tryon.rules.backdrop import continued
from dressform.tryon.rules.skin_tone import lit_side

# Fitted to the bare legs in 349 street and studio photos. Legs get less light than the lit side of the arms.
LEG_PER_ARM, FACE_LIGHTNESS, FACE_HUE = np.array([0.81, 0.74, 0.69]), 0.4, 0.22
# Not fitted: a backdrop that is burnt out has lamps on it and on its floor, which gives legs that light back.
WHITE_FLOOR = (240, 255)
ARM_PER_HAND = np.exp([0.066, 0.107, 0.073])  # a hand is darker and redder
LEAST_CELLS = 12


def leg_colours(figure: ParsedPerson, colours: Array, bare: Array, backdrop: Array, unit: float) -> Array | None:
    """In the stance's frame: their own colour near where they are `bare`, and elsewhere that of arms and face."""
    arms, hands, face = (
        figure.cropped_image[dilate_mask((figure.label_probabilities[label] > 0.8).view(np.uint8), -1) > 0]
        for label in (ParseLabel.SKIN, ParseLabel.HANDS, ParseLabel.FACE)
    )
    signs = np.vstack([arms, (hands + GAIN_OFFSET_UINT8) * ARM_PER_HAND - GAIN_OFFSET_UINT8]), face
    if not (seen := [lit_side(sign) + 1 for sign in signs if len(sign) >= LEAST_CELLS]):
        return None
    lightness = seen[-1].mean() / seen[0].mean()
    tone = seen[0] * lightness**FACE_LIGHTNESS * (seen[-1] / seen[0] / lightness) ** FACE_HUE
    tone *= LEG_PER_ARM ** np.interp(np.median(backdrop[::4, ::4]), WHITE_FLOOR, (1, 0))
    near = (6 * cv2.blur(bare.astype(np.float32), (15, round(2 * unit / 3) | 1))).clip(0, 1)[..., None]
    return np.asarray(tone + near * (continued(colours, bare) - tone), np.float32)
