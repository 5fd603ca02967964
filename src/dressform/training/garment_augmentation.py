"""Garment augmentations that the CP-VTON and multi-warp recipes share."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size
from dressform.training.augmentation import apply_affine_matrix, sample_affine_matrix


def sample_channel_permutation(rng: Generator) -> Array:
    """Return a (4, 4) RGBA matrix: a permutation of the RGB channels with probability 0.5, else the identity."""
    permutation = np.eye(4)
    if rng.random() < 0.5:
        permutation[:3] = rng.permutation(permutation[:3])
    return permutation


def recolor_garment(image: Array, garment_mask: Array, permutation: Array) -> Array:
    """Apply `permutation` to the (H, W, 3 or 4) uint8 `image` where the (H, W) uint8 `garment_mask` is nonzero."""
    channel_count = image.shape[2]
    return cv2.copyTo(cv2.transform(image, permutation[:channel_count, :channel_count]), garment_mask, image.copy())


def augment_garment(garment_image: Array, mirror: float, permutation: Array, rng: Generator) -> Array:
    """Permute the channels of an (H, W, 4) uint8 image and warp it randomly. `mirror` is -1 to flip it, else 1."""
    size = get_image_size(garment_image)
    matrix = sample_affine_matrix(size, size, mirror * rng.uniform(0.95, 1.05), rng.uniform(0.95, 1.08), 1, 2, rng)
    return apply_affine_matrix(cv2.transform(garment_image, permutation), matrix, size)
