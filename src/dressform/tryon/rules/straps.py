"""Straps are thinner than the networks' frame can show, so they are drawn: from the bodice over each shoulder."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop, transform_points
from dressform.imaging.matting import compute_median_color
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.skeleton import Skeleton

# As shares of the product's width:
TOP_BAND = 0.14  # how far down from its top a strap is looked for
WIDEST, WIDEST_ALONE, NARROWEST = 0.15, 0.07, 0.022
WORN_WIDTH = 0.62  # torso lengths that this width comes to
ON_SHOULDER = 0.62  # where a strap crosses, from the neck at 0 to the joint at 1
YOKE = 14  # frame pixels below the straps
LEAST_PRINT = 0.01  # of the yoke; with more of the backdrop's colour there, the straps may have it too
SUBPIXEL_BITS = 4


def strap_width(shown: Array) -> float:
    """In torso lengths, from a mask of the cloth that a wearer shows. 0 if it does not hang from straps."""
    left, top, width, _ = cv2.boundingRect(shown.view(np.uint8))
    band = shown[top : top + round(TOP_BAND * width) + 1, left : left + width]
    left_side, middle, right_side = np.split(band, [width * 9 // 20, width * 11 // 20], axis=1)
    widths = np.array([side.sum(axis=1) for side in (left_side, right_side)]) / width
    # A matte often loses one thin strap of two, while a top with one shoulder has a wide one.
    widest = WIDEST if widths.any(axis=1).all() else WIDEST_ALONE
    if 2 * middle.sum() > middle.size or not widths.any() or np.median(widths, axis=1).max() > widest:
        return 0
    return WORN_WIDTH * max(float(np.quantile(widths, 0.25)), NARROWEST)


def between_straps(matte: Array, colours: Array) -> Array:
    """1 on the backdrop that a product's matte takes in where two straps run close together."""
    solid, outside = matte > 0.5, matte < 0.1
    widths = solid.sum(axis=1)
    if not (solid.any() and outside.any()):
        return np.zeros_like(matte, np.uint8)
    depth = np.arange(len(matte))[:, None] - (widths > 0.6 * widths.max()).argmax()  # below the top of the bodice
    from_backdrop, from_cloth = (
        cv2.transform(np.abs(colours - compute_median_color(colours, where)), np.ones((1, 3)))
        for where in (outside, solid)
    )
    alike, yoke = (
        from_backdrop < from_cloth,
        (dilate_mask(solid.view(np.uint8), -2) > 0) & (depth >= 0) & (depth < YOKE),
    )
    is_print = np.count_nonzero(alike & yoke) > LEAST_PRINT * np.count_nonzero(yoke)
    return dilate_mask(((depth < 0) & solid & alike & (not is_print)).view(np.uint8), 1)


def strap_outlines(
    cloth: Array, body: Array, skeleton: Skeleton, trunk: tuple[Array, Array], width: float
) -> list[Array]:
    """A polygon in the frame for each side on which the `cloth` mask stops short of the top of the `body`."""
    (across, down), outlines, half = trunk, [], np.array([width * skeleton.torso_length / 2, 0])
    for side in (-1, 1):
        heights = np.where(cloth & (np.abs(side * across - 0.7) < 0.4) & (down > -0.2), down, np.inf)
        peak = np.argwhere(heights < heights.min() + 0.02)[:, ::-1]
        if heights.min() > 0.45 or not body[max(int(peak[:, 1].min()) - 3, 0), round(peak[:, 0].mean())]:
            continue
        start = peak.mean(axis=0)
        at = 0.6 * side * ON_SHOULDER + 0.4 * across[round(start[1]), round(start[0])]
        end = skeleton.from_torso_coordinates(np.array([(at, -0.2)]))[0]
        foot = start + (start - end) * 3 / np.linalg.norm(start - end)
        outlines.append(np.array([foot - half, end - half, end + half, foot + half]))
    return outlines


def strap_alpha(outlines: list[Array], frame: Crop, view: Crop) -> Array:
    corners = [
        (transform_points(one, frame.get_transform_to(view)) * 2**SUBPIXEL_BITS).astype(np.int32) for one in outlines
    ]
    alpha = cv2.fillPoly(np.zeros(view.size[::-1], np.uint8), corners, 255, cv2.LINE_AA, SUBPIXEL_BITS)
    return np.asarray(alpha / np.float32(255))
