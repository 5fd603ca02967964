"""Build the shading network's input, for inference and for training."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, GAIN_OFFSET_UINT8
from dressform.tryon.rules.skin_tone import SkinToneMap

SHADING_CHANNEL_COUNT = 20
MAX_OBSERVED_LOG_GAIN = 0.6  # a larger deviation from the skin tone is not shading, but a watch or a tattoo
REFERENCE_LOG_TONE = np.log(np.array([220, 180, 160]) + GAIN_OFFSET_UINT8)


def build_shading_input(
    layout: Array,
    foreground_masks: Array,
    skin_tone: SkinToneMap,
    folds: Array,
    garment_color: Array,
    background_color: Array,
) -> Array:
    """Return (SHADING_CHANNEL_COUNT, H, W) float32 in the person crop: layout, observed shading and mean colors.

    `layout` is the (5, H, W) coverage in [0, 1] of skin, bottom, garment and each sleeve, and `foreground_masks` the
    (2, H, W) coverage of the head and occluders. `folds` is an (H, W) log gain. The colors are mean RGB in [0, 255].
    The garment's texture is not an input, so that the network cannot fade a print.
    """
    channels = np.empty((SHADING_CHANNEL_COUNT, CROP_HEIGHT, CROP_WIDTH), np.float32)
    head, occluders = foreground_masks
    visible_layout = layout * (1 - head - occluders)
    bare_mask = skin_tone.bare & (visible_layout[0] + occluders > 0.8)
    mean_lightness = cv2.mean(skin_tone.lightness, bare_mask.view(np.uint8))[0]
    channels[:3] = visible_layout[:3]
    channels[3:5] = foreground_masks
    channels[5] = bare_mask
    channels[6] = _encode_log_gain(skin_tone.lightness - mean_lightness, channels[5])
    channels[7] = bare_mask | skin_tone.face
    channels[8:11] = _encode_log_gain(skin_tone.tints, channels[7])
    channels[11:13] = visible_layout[3:]
    channels[13] = 10 * folds * visible_layout[2]
    channels[14] = 1 - layout[:3].sum(axis=0)

    red, green, blue = np.log(skin_tone.tone) - REFERENCE_LOG_TONE
    log_levels = [np.log((color.mean() + GAIN_OFFSET_UINT8) / 128) for color in (garment_color, background_color)]
    channels[15:] = np.clip([2 * green, 6 * (red - green), 6 * (blue - green), *log_levels], -2, 2)[:, None, None]
    return channels


def compute_channel_exponents(color: Array) -> Array:
    """Return the (3,) exponents of a gain on RGB `color` in [0, 255]. Interreflection in a fold raises saturation."""
    return np.asarray(1 - 0.35 * np.tanh((color - color.mean()) / 64), np.float32)  # fitted to 554 plain tops


def _encode_log_gain(log_gain: Array, observed_mask: Array) -> Array:
    return np.asarray(log_gain.clip(-MAX_OBSERVED_LOG_GAIN, MAX_OBSERVED_LOG_GAIN) * (4 * observed_mask))
