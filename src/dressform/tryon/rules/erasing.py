"""What to paint out with an old top: the top itself, the colour that it bleeds and the shadows that it casts."""

from typing import NamedTuple

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.crops import Crop
from dressform.imaging.morphology import dilate_mask, multiply_masks, to_uint8_mask
from dressform.tryon.default.inputs import COORDINATE_GRID
from dressform.tryon.rules.regions import Region
from dressform.tryon.skeleton import ARM_RADIUS, BodyCoordinates

DETAIL = 6  # masks are refined at up to this many times the frame's scale
SLEEVE_SHADOW = 0.075  # torso lengths
TIP = 4  # frame pixels
CRISP = 3


class Margins(NamedTuple):
    """Maps in the frame of how much to take past the old top's edge."""

    backdrop: Array  # where a wide margin is easy to put back
    skin: Array  # where painted skin fades into the real, since a hem leaves its shadow there
    scraps: Array  # what goes whole
    shadows: Array  # what fades

    @classmethod
    def of(cls, worn: Array, shares: Array, body: BodyCoordinates, bare_arms: Array) -> Margins:
        """From the old top's matte and each region's share."""
        backdrop, skin = (shares[region] + shares[Region.SOURCE_GARMENT] for region in (Region.BACKGROUND, Region.SKIN))
        scraps, shadows = _collar_and_cuffs(shares, body), _under_sleeves(worn, shares[Region.SKIN], body)
        return cls(backdrop, 3 * skin - 2 - bare_arms, scraps, shadows)


def erasure(worn: Array, window: Crop, margins: Margins, frame: Crop) -> tuple[Array, Array]:
    """As bytes in the window of the old top's matte: what must go, and what only fades."""
    pixel = window.scale / frame.scale / DETAIL
    backdrop, skin, scraps, shadows = (window.resample_image(to_uint8_mask(one), frame) for one in margins)
    # The old top's colour bleeds a little past its edge.
    tight = dilate_mask(cv2.convertScaleAbs(worn, alpha=2 * 255), max(2 * pixel, 1))
    gone = np.maximum(np.maximum(tight, scraps), dilate_mask(tight, 4 * pixel) * (backdrop > 204))
    fading = cv2.convertScaleAbs(cv2.blur(tight, (2 * round(11 * pixel) + 1,) * 2), alpha=2.4)
    # Enlarged as it is, its steps would show round a hand, so it is blurred here and made crisp again by `masks`.
    return cv2.GaussianBlur(gone, (5, 5), 2 * min(pixel, 0.45)), np.maximum(multiply_masks(fading, skin), shadows)


def masks(gone: Array, fading: Array, in_front: Array) -> tuple[Array, Array]:
    """What to erase and where cloth may go, from `erasure`'s maps and the matte of head and hands. All are bytes."""
    erased: Array = np.maximum(
        cv2.addWeighted(gone, CRISP, gone, 0, 127 - CRISP * 140), multiply_masks(fading, ~in_front)
    )
    cv2.threshold(erased, 4, 0, cv2.THRESH_TOZERO, dst=erased)
    return erased, np.maximum(~in_front, erased)


def _under_sleeves(worn: Array, skin: Array, body: BodyCoordinates) -> Array:
    """Where a short sleeve's shadow and its inside show, which would be left as a line on the arm."""
    rows, shadows = round(SLEEVE_SHADOW * body.skeleton.torso_length) + 1, np.zeros_like(worn)
    for (along, _, distance), _ in body.bone_coordinates:
        if (skin[(distance < 0.3 * ARM_RADIUS) & (along > 0.8)] > 0.5).sum() > 10:
            outwards = smoothstep(distance, 1.5 * ARM_RADIUS, 1.2 * ARM_RADIUS)
            shadows = np.maximum(shadows, outwards * smoothstep(along, 0.2, 0.3) * smoothstep(along, 1, 0.9))
    overhead = cv2.blur(dilate_mask(worn, 1), (3, rows), anchor=(1, rows - 1))
    return np.asarray(shadows * (1.6 * overhead).clip(0, 1) * dilate_mask(skin, 4))


def _collar_and_cuffs(shares: Array, body: BodyCoordinates) -> Array:
    """A collar's tips, which the parser rounds off, and the line that a cuff leaves on a hand."""
    worn, skin, backdrop = shares[[Region.SOURCE_GARMENT, Region.SKIN, Region.BACKGROUND]]
    tips = (
        (5 * np.minimum(dilate_mask(worn, TIP), dilate_mask(skin, 2)) - 2).clip(0, 1)
        * (8 * backdrop - 1)
        * (body.torso_coordinates[1] < 0)
    )
    on_wrist = (
        np.minimum(*(body.skeleton.compute_joint_distance(COORDINATE_GRID, wrist) for wrist in (2, 5)))
        < 1.3 * ARM_RADIUS
    )
    return np.asarray(np.maximum(tips, (5 * worn - 1) * on_wrist * (shares[Region.OCCLUDER] > 0.2)))
