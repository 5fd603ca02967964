"""Separate the shading of a worn garment from its colour, which is possible only where the cloth is plain."""

from typing import NamedTuple

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.matting import compute_median_color
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.default.inputs import GAIN_OFFSET
from dressform.tryon.default.renderer_inputs import NEUTRAL

LOG_OF_BYTE = np.log(np.arange(256, dtype=np.float32) / 255 + GAIN_OFFSET)
SHADING_RANGE = (-1.0, 0.6)  # log gains; a pixel beyond them is taken for a print
MAX_CHROMA_DEVIATION = 0.14
MIN_PLAIN_FRACTION = 0.88
MAX_PLAIN_CONTRAST = 0.055  # mean log contrast between neighbouring pixels
BYTES_PER_LOG_GAIN = 160


class Shading(NamedTuple):
    color: Array  # (3,) median RGB of the garment
    log_gain: Array  # (H, W) float32 luminance relative to `color`
    inliers: Array  # (H, W) uint8: 255 where the pixel is `color` under some light
    plain_fraction: float  # of the garment; 0 for a fine pattern

    @property
    def is_plain(self) -> bool:
        return self.plain_fraction >= MIN_PLAIN_FRACTION


def estimate_shading(image: Array, mask: Array) -> Shading:
    """`image` is (H, W, 3) uint8 at the renderer's scale, and `mask` is 255 on the garment."""
    core = dilate_mask(mask, -2)
    if not core.any():
        return Shading(np.full(3, NEUTRAL, np.float32), np.zeros(mask.shape, np.float32), core, 0)
    color = compute_median_color(image, core > 0)
    red, green, blue = (
        cv2.LUT(plane, LOG_OF_BYTE - LOG_OF_BYTE[int(level)])
        for plane, level in zip(cv2.split(image), color, strict=True)
    )
    log_gain = (red + green + blue) / 3
    chroma = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    inliers = (
        core
        & cv2.inRange(log_gain, *SHADING_RANGE)
        & (chroma < MAX_CHROMA_DEVIATION + 0.4 * abs(log_gain)) * np.uint8(255)
    )
    contrast = cv2.mean(cv2.absdiff(log_gain, cv2.blur(log_gain, (7, 7))), core)[0]
    fraction = cv2.countNonZero(inliers) / cv2.countNonZero(core) * (contrast < MAX_PLAIN_CONTRAST)
    return Shading(color, log_gain, inliers, fraction)


def encode_shading(shading: Shading, sigma: float) -> Array:
    """(H, W) uint8 about `NEUTRAL`, blurred by `sigma` pixels. A median filter removes buttons and seams."""
    if not shading.is_plain:
        return np.full_like(shading.inliers, NEUTRAL)
    levels = cv2.addWeighted(shading.log_gain, BYTES_PER_LOG_GAIN, shading.log_gain, 0, NEUTRAL, dtype=cv2.CV_8U)
    levels = cv2.copyTo(levels, dilate_mask(shading.inliers, -1), np.full_like(levels, NEUTRAL))
    return cv2.GaussianBlur(cv2.medianBlur(levels, 5), (0, 0), sigma)
