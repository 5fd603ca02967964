"""Random fields and mask operations for the renderer's augmentations. Masks are (H, W) uint8, 0 or 255."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array


def compute_distance(mask: Array) -> Array:
    """(H, W) float32 distance in pixels to the nearest pixel of `mask`."""
    return cv2.distanceTransform(~mask, cv2.DIST_L2, 3)


def blur_map(array: Array, sigma: float) -> Array:
    """A Gaussian blur, approximated by two box filters where its kernel would be large."""
    if sigma < 2:
        return cv2.GaussianBlur(array, (0, 0), sigma)
    size = (2 * round(1.22 * sigma - 0.5) + 1,) * 2
    return cv2.blur(cv2.blur(array, size), size)


def shift_map(array: Array, x: float, y: float) -> Array:
    return cv2.warpAffine(array, np.array([[1.0, 0, x], [0, 1, y]]), array.shape[::-1], flags=cv2.INTER_NEAREST)


def sample_field(rng: Generator, shape: tuple[int, ...], wavelength: int) -> Array:
    """(H, W) float32 smooth noise with a deviation of about 1."""
    cells = rng.standard_normal((shape[0] // wavelength + 2, shape[1] // wavelength + 2), np.float32)
    return cv2.resize(cv2.resize(cells, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC), shape[::-1])


def sample_points(rng: Generator, mask: Array, count: int) -> Array:
    """(count, 2) x and y of random pixels of `mask`, or (0, 2) if it is empty."""
    indices = np.flatnonzero(mask)
    chosen = rng.choice(indices, count) if len(indices) else indices
    return np.column_stack(np.divmod(chosen, mask.shape[1])[::-1])


def draw_strap(rng: Generator, mask: Array, point: Array) -> None:
    """Draw an antialiased, nearly vertical strap through `point`, in place."""
    reach = np.array([rng.normal(0, 25), 110])
    ends = [tuple((16 * end).astype(int).tolist()) for end in (point - reach, point + reach)]
    cv2.line(mask, ends[0], ends[1], 255, int(rng.integers(2, 8)), cv2.LINE_AA, 4)
