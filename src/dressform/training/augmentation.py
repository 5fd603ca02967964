"""Random affine augmentation."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Size


def sample_affine_matrix(
    source_size: Size,
    output_size: Size,
    stretch: float,
    scale: float,
    rotation_std: float,
    shift_std: float,
    rng: Generator,
) -> Array:
    """Return a (2, 3) matrix that centers an image of `source_size` in `output_size`, with a random perturbation.

    `stretch` scales x and mirrors if negative. `rotation_std` is in degrees and `shift_std` in output pixels.
    """
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, rotation_std), scale)[:, :2] * (stretch, 1)
    return np.column_stack(
        [linear, np.divide(output_size, 2) + rng.normal(0, shift_std, 2) - linear @ np.divide(source_size, 2)]
    )


def apply_affine_matrix(image: Array, matrix: Array, output_size: Size, interpolation: int = cv2.INTER_LINEAR) -> Array:
    return cv2.warpAffine(image, matrix, output_size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
