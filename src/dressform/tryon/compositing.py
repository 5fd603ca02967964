"""Apply low-resolution masks and gains at the photo's resolution, tile by tile, so that memory use is bounded."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop
from dressform.imaging.morphology import to_uint8_mask
from dressform.tryon.default.inputs import FINE_CROP_SIZE, GAIN_OFFSET_UINT8

TILE_PIXELS = 1 << 19
UINT8_LEVELS = np.arange(256.0)[None]
EDGE_WIDTH = 0.32  # of an antialiased contour, in pixels of the network crop


class SignedDistanceMask:
    """The region where `signed_distance` is positive, with an antialiased edge at any resolution.

    `signed_distance` is (H, W) float32, in pixels of `network_crop`.
    """

    def __init__(self, signed_distance: Array, network_crop: Crop) -> None:
        self._crop = get_fine_crop(network_crop)
        unclipped_alpha = 0.5 + signed_distance / max(EDGE_WIDTH, network_crop.scale)
        # Bilinear, because OpenCV's bicubic filter makes a straight edge ripple.
        self._unclipped_alpha = cv2.resize(unclipped_alpha, self._crop.size)
        self.box = self._crop.get_mask_box(self._unclipped_alpha > 0, margin=1)

    def render_alpha(self, tile: Crop) -> Array:
        """Return the mask in [0, 1] at the size of `tile`."""
        return np.asarray(tile.resample_image(self._unclipped_alpha, self._crop).clip(0, 1))


def get_fine_crop(network_crop: Crop) -> Crop:
    """Return the intermediate crop for smooth upsampling to the photo, or `network_crop` if the photo is small."""
    return Crop(network_crop.box, FINE_CROP_SIZE) if network_crop.scale < 0.6 else network_crop


def iterate_tiles(box: Box) -> Iterator[Crop]:
    """Split `box` into horizontal strips of about `TILE_PIXELS` pixels, at the photo's resolution."""
    if box:
        row_count = max(TILE_PIXELS // box.size[0], 1)
        for top in range(box.top, box.bottom, row_count):
            yield Crop.from_scale(Box(box.left, top, box.right, min(top + row_count, box.bottom)), 1)


class GainMap:
    """An (H, W) multiplicative `gain` in `crop`, raised to one of `exponents` for each RGB channel."""

    def __init__(self, gain: Array, crop: Crop, exponents: Iterable[float] = (1, 1, 1)) -> None:
        # uint8 arithmetic is several times faster than float. One step of gain changes white by about one level.
        exponents = list(map(float, exponents))
        self._crop = crop
        self._step = max(float(gain.max()), 1) ** max(exponents) / 255
        quantized_gain = cv2.convertScaleAbs(gain, alpha=1 / self._step)
        lookup_tables = cv2.convertScaleAbs((UINT8_LEVELS * self._step) ** np.array(exponents)[:, None] / self._step)
        self._quantized_gains = cv2.merge([cv2.LUT(quantized_gain, table) for table in lookup_tables])

    def apply_gain(self, image: Array, tile: Crop) -> Array:
        """Return `image`, (h, w, 3) uint8 in `tile`, with the gain applied as `GAIN_OFFSET` describes."""
        gains = self._quantized_gains if tile == self._crop else tile.resample_image(self._quantized_gains, self._crop)
        return apply_quantized_gain(image, gains, self._step)


def apply_quantized_gain(image: Array, gain: Array, step: float) -> Array:
    """Apply `gain * step` to `image` as `GAIN_OFFSET` describes. Both arrays are (H, W, 3) uint8."""
    scaled_image = cv2.multiply(image, gain, scale=step)
    return cv2.addWeighted(scaled_image, 1, gain, GAIN_OFFSET_UINT8 * step, -GAIN_OFFSET_UINT8)


def apply_shadow(image: Array, gain: Array) -> Array:
    """Multiply an (H, W, 3) uint8 `image` by an (H, W) `gain` in [0, 1]. Pixels with a gain of 1 are unchanged."""
    return cv2.multiply(image, _to_rgb_mask(gain), scale=1 / 255)


def blend_in_place(image: Array, overlay: Array, alpha: Array) -> None:
    """Blend `overlay` into `image`, both (H, W, 3) uint8. Pixels with an `alpha` of 0 are unchanged.

    `alpha` is (H, W), either float in [0, 1] or uint8.
    """
    # uint8 takes half the time of `cv2.blendLinear`, but is unsigned, so increases and decreases are separate.
    rgb_alpha = _to_rgb_mask(alpha)
    differences = cv2.subtract(overlay, image), cv2.subtract(image, overlay)
    increase, decrease = (cv2.multiply(delta, rgb_alpha, dst=delta, scale=1 / 255) for delta in differences)
    cv2.subtract(cv2.add(image, increase, dst=increase), decrease, dst=image)


def _to_rgb_mask(mask: Array) -> Array:
    return cv2.cvtColor(to_uint8_mask(mask), cv2.COLOR_GRAY2RGB)
