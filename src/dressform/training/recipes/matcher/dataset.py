"""Training samples for the Shape Matching Net."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size
from dressform.matching.inputs import GARMENT_MASK_LABELS
from dressform.parsing.labels import Category
from dressform.training.augmentation import apply_affine_matrix, sample_affine_matrix
from dressform.training.recipe import Sample


def make_matcher_sample(pair: Sample, rng: Generator, *, categories: tuple[Category, ...]) -> Sample:
    """Recolor the garment image and the worn garment independently, so that only their shape can match them."""
    person, garment, category = pair["person"], pair["product"], Category(pair["category"].item())
    masks = np.moveaxis(person[..., 3 : 3 + len(GARMENT_MASK_LABELS)], 2, 0)
    source_garment_mask = masks[-1] if category == Category.BOTTOM else cv2.add(cv2.add(masks[0], masks[1]), masks[2])
    mirror = int(rng.choice([-1, 1]))
    return {
        "person": _augment_view(person, source_garment_mask, mirror, 3, rng),
        "product": _augment_view(garment, garment[..., 3], mirror, 1, rng),
        "slot": np.array(categories.index(category)),
    }


def _augment_view(view: Array, garment_mask: Array, mirror: float, jitter: float, rng: Generator) -> Array:
    colors = np.ascontiguousarray(view[..., :3])
    alpha = garment_mask / np.float32(255)
    contrast = rng.choice([0, 1, 1, 1]) * rng.uniform(0.3, 1.2)
    color_matrix = contrast * (rng.permutation(np.eye(3)) + rng.normal(0, 0.3, (3, 3)))
    mean_color = (rng.uniform(20, 235) + rng.normal(0, 35, 3)).clip(10, 245)
    offset = mean_color - color_matrix @ cv2.mean(colors, (garment_mask > 127).view(np.uint8))[:3]
    recolored = cv2.transform(colors, np.column_stack([color_matrix, offset]))
    augmented = view.copy()
    if rng.random() < 0.8:
        augmented[..., :3] = cv2.blendLinear(recolored, colors, alpha, 1 - alpha)
    stretch, scale = 1 + 0.03 * jitter**0.5 * rng.uniform(-1, 1, 2)
    size = get_image_size(view)
    matrix = sample_affine_matrix(size, size, mirror * stretch, scale, jitter, 0.6 * jitter, rng)
    return apply_affine_matrix(augmented, matrix, size)
