"""Mask arithmetic, dilation and connected components."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box


def find_nearest_pixels(mask: Array) -> Array:
    """Return (H, W, 2) int32: for each pixel, the (x, y) of the nearest true pixel of the boolean `mask`."""
    _, labels = cv2.distanceTransformWithLabels((~mask).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    points = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2)
    return np.asarray(points.take(np.asarray(labels, np.int32) - 1, axis=0))


def to_mask(condition: Array) -> Array:
    """Return a uint8 mask that is 255 where the boolean `condition` is true and 0 elsewhere."""
    return np.asarray(condition.view(np.uint8) * np.uint8(255))


def to_uint8_mask(mask: Array) -> Array:
    """Scale a float `mask` from [0, 1] to uint8, saturating. At photo size, uint8 is several times as fast."""
    return mask if mask.dtype == np.uint8 else cv2.addWeighted(mask, 255, mask, 0, 0, dtype=cv2.CV_8U)


def multiply_masks(first: Array, second: Array) -> Array:
    """Return the product of two masks, each float in [0, 1] or uint8, as uint8 in [0, 255]."""
    return cv2.multiply(to_uint8_mask(first), to_uint8_mask(second), scale=1 / 255)


def dilate_mask(mask: Array, radius: float) -> Array:
    """Dilate a float or uint8 `mask` with a disc of `radius` pixels, or erode it if `radius` is negative."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(abs(radius)) + 1,) * 2)
    return cv2.dilate(mask, kernel) if radius > 0 else cv2.erode(mask, kernel)


def find_components(mask: Array) -> Iterator[tuple[Box, Array]]:
    """Yield the bounding box and outer contour of each connected component of a uint8 `mask`."""
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        yield Box(x, y, x + width, y + height), contour


def select_components(contours: Sequence[Array], mask: Array) -> Array:
    """Return the uint8 `mask` with everything outside `contours` set to 0."""
    return np.asarray(cv2.drawContours(np.zeros_like(mask), contours, -1, 255, cv2.FILLED) & mask)
