"""Where plain sleeves meet the torso: no print may show on them, nor any backdrop between."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.matting import compute_median_color
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH

CONTRAST, GLINT = 60, 20  # levels
LEAST_PRINT, LEAST_TRIM = 100, 24  # frame pixels
TIP = 12  # frame pixels that the matte can take off the top of a gap
ALLOWANCE = 1.5  # frame pixels beside a print


def unlike_sleeves(parts: Array, colours: Array) -> Array | None:
    """True on what is not the colour of the sleeves. None unless there are plain ones."""
    sleeves = parts[1] + parts[2] > 0.5
    if not sleeves.any():
        return None
    plain = compute_median_color(colours, sleeves).astype(float)
    unlike = cv2.inRange(colours, plain - CONTRAST, plain + CONTRAST) == 0
    return unlike if np.count_nonzero(unlike & sleeves) < 0.08 * np.count_nonzero(sleeves) else None


def armpit_glints(parts: Array, colours: Array, printed: Array) -> Array:
    """1 where the backdrop shows between a sleeve and the torso, through a gap too narrow for the matte."""
    torso, sleeves = (cv2.blur(share, (7, 1)) for share in (parts[0], parts[1] + parts[2]))
    seam, whole = np.minimum(torso, sleeves) > 0.08, torso + sleeves
    bright = cv2.morphologyEx(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), cv2.MORPH_TOPHAT, np.ones((1, 5))) > GLINT
    near_print = cv2.dilate(((bright | printed) & ~seam & (whole > 0.95)).view(np.uint8), np.ones((9, 13)))
    glints = bright & seam & (whole > 0.6) & (near_print == 0)
    glints &= np.count_nonzero(glints & (whole > 0.9)) < LEAST_TRIM
    by_both = cv2.dilate(seam.view(np.uint8), np.ones((7, 5))) > 0
    solid = (parts.sum(axis=0) > 0.5).view(np.uint8)
    open_gap = by_both & (cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((1, 9))) - solid)
    tips = cv2.dilate(open_gap, np.ones((TIP, 5)), anchor=(2, 0)).view(bool) & by_both & bright & printed
    return dilate_mask((glints | tips).view(np.uint8), 1)


def print_sides(parts: Array, printed: Array) -> Array | None:
    """The least and greatest x of a print, from -1 to 1 across the frame."""
    # On the level of the sleeves, below the collar.
    _, top, _, height = cv2.boundingRect((parts[1] + parts[2] > 0.5).view(np.uint8))
    on_torso = printed & (parts[0] > 0.2) & (parts.sum(axis=0) > 0.9)
    counts = on_torso[top + CROP_HEIGHT // 12 : top + min(height, CROP_HEIGHT // 2)].sum(axis=0)
    columns = np.flatnonzero(counts > 1)
    if counts[columns].sum() < LEAST_PRINT:
        return None
    return np.asarray((2 * (columns[[0, -1]] + (-ALLOWANCE, ALLOWANCE)) + 1) / CROP_WIDTH - 1)


def turn_back(sleeve_places: Array, sides: Array) -> None:
    """In place. Each sleeve's warp is mirrored at its side of a print."""
    for x, side, inwards in zip(sleeve_places[:, 0], sides.tolist(), (1, -1), strict=True):
        x[:] = side - inwards * np.abs(x - side)
