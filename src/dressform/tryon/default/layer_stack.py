"""Composite the renderer's layers at the photo's resolution. `networks.renderer` defines the layers and their order."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.concurrency import StepRunner
from dressform.imaging.crops import Crop, resize_image
from dressform.imaging.morphology import to_uint8_mask
from dressform.tryon.compositing import apply_quantized_gain, blend_in_place
from dressform.tryon.default.graph_outputs import RendererOutputs

LEVELS_PER_LOGIT = 16
LOGIT_OF_LEVEL = (np.arange(256, dtype=np.float32) - 127.5) / LEVELS_PER_LOGIT
PHOTO_GAIN_STEP = 1 / 128  # a gain of 1 must be exact, so that unedited pixels stay identical
SHARPENING_EXPONENT = 0.7  # logits are multiplied by the upscaling factor to this power


class LayerMasks(NamedTuple):
    """(H, W) float32 in the renderer's crop: the fraction of each pixel that is painted as that layer."""

    garment: Array
    skin: Array
    clothes: Array


class LayerStack:
    """The renderer's outputs as uint8 maps in `crop`. Only the garment and the photo have finer detail than that."""

    def __init__(self, outputs: RendererOutputs, crop: Crop) -> None:
        self.crop = crop
        self._garment_gain_step = float(outputs.garment_gain.max(initial=1, where=outputs.garment_logit > 0)) / 255
        self._garment_gain = _quantize_maps(outputs.garment_gain, 1 / self._garment_gain_step)
        self._photo_gain = _quantize_maps(outputs.photo_gain, 1 / PHOTO_GAIN_STEP)
        self._background, self._body = _quantize_maps(outputs.background, 255), _quantize_maps(outputs.body, 255)
        self._body_logit = _quantize_maps(outputs.body_logit, LEVELS_PER_LOGIT, 127.5)
        self._garment_logit = _quantize_maps(outputs.garment_logit, LEVELS_PER_LOGIT, 127.5)
        self._photo_alpha = _quantize_maps(outputs.photo_alpha, 255)
        self._body_classes = _quantize_maps(outputs.body_classes, 255)
        sharpness = max(1 / crop.scale, 1) ** SHARPENING_EXPONENT
        self._alpha_table = to_uint8_mask(0.5 + 0.5 * np.tanh(sharpness * LOGIT_OF_LEVEL[None] / 2))

    def compute_masks(self) -> LayerMasks:
        garment, body = (
            cv2.LUT(logit, self._alpha_table) / np.float32(255) for logit in (self._garment_logit, self._body_logit)
        )
        painted = ~self._photo_alpha / np.float32(255)
        skin, _, clothes = (painted * (1 - garment) * body * part / 255 for part in cv2.split(self._body_classes))
        return LayerMasks(painted * garment, skin, clothes)

    def composite_tile(
        self, photo: Array, sample_garment: Callable[[Crop], Array], tile: Crop, run_steps: StepRunner
    ) -> Array:
        """Return the result in `tile`, a box at the photo's resolution. `photo` is (H, W, 3) uint8 in that box."""

        def shade_garment() -> Array:
            gain = self._resample_map(self._garment_gain, tile)
            return apply_quantized_gain(sample_garment(tile), gain, self._garment_gain_step)

        def paint_other_layers() -> tuple[Array, Array]:
            image = self._resample_map(self._background, tile)
            blend_in_place(image, self._resample_map(self._body, tile), self._render_alpha(self._body_logit, tile))
            return image, apply_quantized_gain(photo, self._resample_map(self._photo_gain, tile), PHOTO_GAIN_STEP)

        garment, other_layers = run_steps(shade_garment, paint_other_layers)
        image, relit_photo = other_layers
        blend_in_place(image, garment, self._render_alpha(self._garment_logit, tile))
        blend_in_place(image, relit_photo, self._resample_map(self._photo_alpha, tile))
        return image

    def _render_alpha(self, logit: Array, tile: Crop) -> Array:
        """Logits are resampled before the sigmoid, so that a contour is sharp at any resolution."""
        return cv2.LUT(self._resample_map(logit, tile), self._alpha_table)

    def _resample_map(self, array: Array, tile: Crop) -> Array:
        if tile.box == self.crop.box:
            return resize_image(array, tile.size)
        return tile.resample_image(array, self.crop)


def _quantize_maps(maps: Array, scale: float, offset: float = 0) -> Array:
    """From (C, H, W) floats to (H, W, C) uint8, or (H, W) for one channel, with saturation."""
    return np.asarray(cv2.merge([cv2.addWeighted(plane, scale, plane, 0, offset, dtype=cv2.CV_8U) for plane in maps]))
