"""Find bits of the old top that the parser took for something else. All maps are in the figure's window."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.matting import compute_median_color
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson

REACH = 0.15  # torso lengths from the top
# How far skin can be from its face, in log colour: in lightness, red against green, and blue against green.
# In 1,200 studio photos, hardly any real skin is outside these. Shade can be of any depth.
SKIN_AXES = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, -1, 1]])
SKIN_BOUNDS = (-9.0, -0.25, -0.25), (0.55, 0.3, 0.22)
FLARE = 30  # levels, added so that the colours of deep shade do not run wild


def strays(figure: ParsedPerson, share: Array, unit: float) -> Array:
    """Those that their colour gives away, given the parser's `share` of the old top."""
    sure = (share > 0.7).view(np.uint8)
    near = cv2.dilate(sure, np.ones((2 * round(REACH * unit) + 1,) * 2))
    return np.asarray(_of_its_hue(figure.cropped_image, sure, near) | _unlike_skin(figure, sure))


def _of_its_hue(image: Array, worn: Array, near: Array) -> Array:
    """Near the top, and of a hue that it has and nothing further off does."""
    colours = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    own, others = (
        cv2.boxFilter(cv2.calcHist([colours], [1, 2], where, [64, 64], [0, 256] * 2), -1, (side, side), normalize=False)
        for where, side in ((worn, 5), (1 - near, 9))
    )
    telling = (own > 0.03 * worn.sum()) & (others < 3)
    telling[26:38, 26:38] = False  # greys, which hair and shadows have too
    return np.asarray(
        (cv2.calcBackProject([colours], [1, 2], telling.astype(np.float32), [0, 256] * 2, 1) > 0) & (near > worn)
    )


def _unlike_skin(figure: ParsedPerson, worn: Array) -> Array:
    """Cream cloth can pass for somebody's skin, but not for that of a dark person. The face tells whose it must be."""
    image, labels = figure.cropped_image, figure.label_probabilities
    # Sunlit skin is unlike a shaded face too, but the parser has no doubt of it.
    doubtful = (labels[ParseLabel.SKIN] > 0.3) & (labels[ParseLabel.HANDS] < 0.2) & (labels[ParseLabel.TOP] > 0.01)
    if not (face := labels[ParseLabel.FACE] > 0.85).any():
        return np.zeros(worn.shape, bool)
    offset = -SKIN_AXES @ np.log(compute_median_color(image, face) + FLARE)
    from_face = cv2.transform(cv2.log(image + np.float32(FLARE)), np.column_stack([SKIN_AXES, offset]))
    unlike = (cv2.inRange(from_face, *SKIN_BOUNDS) == 0) & doubtful
    # A tattoo or a watch is unlike skin too, but it has not the top's colour.
    bins: Array = cv2.transform((image >> 5).astype(np.uint16), np.array([[64, 8, 1]]))
    common = np.bincount(bins[worn > 0], minlength=512) > 0.05 * worn.sum()
    found = cv2.morphologyEx((unlike & common.take(bins)).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    return np.asarray((dilate_mask(found, 2) > 0) & unlike)


def prints(worn: Array, on_arm: Array) -> Array:
    """Small islands in the old top: a printed face or a logo that the parser took for the real thing."""
    count, islands, stats, _ = cv2.connectedComponentsWithStats((~worn).view(np.uint8), connectivity=4)
    is_real = stats[:, cv2.CC_STAT_AREA] > 0.12 * worn.sum()
    is_real |= np.bincount(islands[on_arm].astype(np.intp), minlength=count) > 0  # a hand, or the gap under an arm
    is_real[0] = True
    return dilate_mask((~is_real[islands]).view(np.uint8), 1) > 0
