"""Input checks, garment crops and image conversions that CP-VTON and multi-warp share."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.errors import LengthError, OutfitError
from dressform.imaging.crops import Crop, Size
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category

# VITON-HD's framing, as fractions of the image height: medians of 300 images.
TORSO_LENGTH_FRACTION = 0.42
NECK_Y_FRACTION = 0.34
GARMENT_HEIGHT_FRACTION = 0.83


def check_upper_garment(garment: SegmentedGarment) -> None:
    """Raise `OutfitError` for a bottom or a dress, and `LengthError` for a length. Outerwear counts as a top."""
    category = garment.garment_class.category
    if category in (Category.BOTTOM, Category.DRESS):
        raise OutfitError(f"{garment.photo.name}: is a {category}, and this model supports tops only")
    if garment.requested_length:
        raise LengthError(f"{garment.photo.name}: this model cannot set a length; omit it, or use the default model")


def compute_dataset_garment_crop(garment: SegmentedGarment, input_size: Size) -> Crop:
    return Crop(garment.box.expand_to_aspect_ratio(input_size, 1 / GARMENT_HEIGHT_FRACTION), input_size)


def add_alpha_channel(image: Array, matte: Array) -> Array:
    """Stack an (H, W, 3) uint8 `image` and an (H, W) `matte` in [0, 1] as (H, W, 4) uint8 RGBA."""
    return np.dstack([image, cv2.convertScaleAbs(matte.astype(np.float32), alpha=255)])


def to_uint8_image(image: Array) -> Array:
    """Convert a network's (3, H, W) output in [-1, 1] to (H, W, 3) uint8."""
    return np.asarray(np.rint(127.5 * (cv2.merge(list(image)) + 1)).clip(0, 255), np.uint8)
