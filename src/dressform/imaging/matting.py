"""Refine a coarse mask into an alpha matte, and inpaint colours beyond a mask."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size, resize_image
from dressform.imaging.morphology import dilate_mask

COARSER_LEVEL_WEIGHT = 0.1
HALF_WEIGHT_CONTRAST = 24  # the RGB distance at which the colour estimate and the coarse mask have equal weight


def inpaint_smooth(values: Array, known_mask: Array) -> Array:
    """Return float32 (H, W, 3) `values`, kept where the (H, W) `known_mask` is 1 and interpolated where it is 0."""
    weight: Array = cv2.merge([known_mask.astype(np.float32)] * 4)
    weighted = _add_weight_channel(values)
    weighted *= weight  # NumPy is slow to broadcast over a short last axis
    filled = cv2.pyrUp(_compute_local_means(weighted), dstsize=get_image_size(weight))
    filled *= np.subtract(1, weight, out=weight)
    filled += weighted
    return cv2.cvtColor(filled, cv2.COLOR_RGBA2RGB)


def _add_weight_channel(values: Array) -> Array:
    """Convert (H, W, 3) `values` to float32 and append a channel of ones."""
    return cv2.cvtColor(values.astype(np.float32, copy=False), cv2.COLOR_RGB2RGBA)


def _compute_local_means(weighted: Array) -> Array:
    """Return local weighted means at half resolution. `weighted` is (H, W, 4): premultiplied values, and weights.

    Each pyramid level has `COARSER_LEVEL_WEIGHT` times the weight of the next finer one, so the nearest known pixels
    dominate.
    """
    pyramid = [cv2.pyrDown(weighted)]
    while max(pyramid[-1].shape[:2]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    total = pyramid.pop()
    for level in reversed(pyramid):
        total = cv2.scaleAdd(cv2.pyrUp(total, dstsize=get_image_size(level)), COARSER_LEVEL_WEIGHT, level)
    return np.asarray(total / cv2.merge([cv2.extractChannel(total, 3) + 1e-30] * 4))


def sample_colors(image: Array, mask: Array) -> Array:
    """Return (N, 3): at most 512 evenly spaced pixels of `image` in the boolean `mask`."""
    indices = np.flatnonzero(mask)
    return image.reshape(-1, 3).take(indices[:: len(indices) // 512 + 1], axis=0)


def compute_median_color(image: Array, mask: Array) -> Array:
    """Return the float32 per-channel median of `image` in the non-empty boolean `mask`, from a subsample."""
    colors = sample_colors(image, mask)
    return np.asarray(np.sort(colors, axis=0)[len(colors) // 2], np.float32)


def refine_matte(probability: Array, image: Array, band_radius: float) -> Array:
    """Move the edge of a coarse mask by up to `band_radius` pixels, to the colour edge in `image`.

    `probability` and the returned matte are (H, W) float32 in [0, 1]; `image` is (H, W, 3) uint8. Near the edge, alpha
    is the projection of a pixel's colour onto the line from the local background colour to the local foreground colour.
    Where those two are similar, the projection is unreliable and `probability` is used instead.
    """
    height, width = probability.shape
    small_size = (max(round(width * 1.5 / band_radius), 1), max(round(height * 1.5 / band_radius), 1))
    small_image = _add_weight_channel(cv2.resize(image, small_size))
    small_probability = cv2.resize(probability, small_size)
    foreground_mask = dilate_mask((small_probability > 0.7).view(np.uint8), -1)
    background_mask = dilate_mask((small_probability < 0.3).view(np.uint8), -1)
    unknown_mask = resize_image(255 * (1 - foreground_mask - background_mask), (width, height))
    band_indices = np.flatnonzero(unknown_mask > 12)

    # Foreground and background colours vary slowly, so they are estimated at half of `small_size`.
    grid_width, grid_height = (small_size[0] + 1) // 2, (small_size[1] + 1) // 2
    rows = band_indices // width
    cell_indices = rows * grid_height // height * grid_width + (band_indices - rows * width) * grid_width // width
    foreground, background = (
        _compute_local_means(cv2.copyTo(small_image, mask)).reshape(-1, 4).T[:3].take(cell_indices, axis=1)
        for mask in (foreground_mask, background_mask)
    )

    colors = np.asarray(image.reshape(-1, 3).take(band_indices, axis=0).T, np.float32, order="C")
    axis, offset = foreground - background, colors - background
    squared_contrast = _compute_dot_products(axis, axis) + 1e-3
    projection = _compute_dot_products(offset, axis)
    color_alpha = (projection / squared_contrast).clip(0, 1)
    # The squared distance from the line segment. It is large for a third colour, such as that of a print.
    residual = _compute_dot_products(offset, offset) + color_alpha * (color_alpha * squared_contrast - 2 * projection)
    reliability = squared_contrast / (squared_contrast + HALF_WEIGHT_CONTRAST**2 + 4 * residual)
    color_weight = reliability * unknown_mask.take(band_indices) / 255

    matte: Array = cv2.addWeighted(probability, 4.5, probability, 0, -1.75)
    prior_alpha = (3 * probability.take(band_indices) - 1).clip(0, 1)
    matte.reshape(-1)[band_indices] = 1.5 * (prior_alpha + color_weight * (color_alpha - prior_alpha)) - 0.25
    return np.clip(matte, 0, 1, out=matte)


def _compute_dot_products(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("cn,cn->n", first, second))
