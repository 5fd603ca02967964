"""Photometric augmentation of the parser's scenes."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.parsing.labels import ARM_LABELS, LEG_LABELS, FineLabel

SKIN_COLOR = np.array([230, 182, 160])
SKIN_LABELS = [FineLabel.FACE, FineLabel.SKIN, FineLabel.HANDS, *ARM_LABELS, *LEG_LABELS]
CLOTH_LABELS = [FineLabel.TOP, FineLabel.BOTTOM, FineLabel.DRESS, FineLabel.PRODUCT]


def sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def randomize_colors(image: Array, labels: Array, rng: Generator) -> Array:
    """Recolor garments, so that color does not predict the label, and darken skin, which is under-represented."""
    for group in (*([label] for label in CLOTH_LABELS), SKIN_LABELS):
        if rng.random() > 0.2 or not (mask := np.isin(labels, group).astype(np.uint8)).any():
            continue
        if group is SKIN_LABELS:
            matrix = np.column_stack([np.diag(rng.uniform(0.35, 0.9) ** np.array([0.85, 1.05, 1.15])), np.zeros(3)])
        else:
            contrast = rng.uniform(0, 1.3)
            # Cloth in the colour of skin or of a white backdrop is the hardest to segment.
            colors = rng.uniform(10, 245, 3), SKIN_COLOR * rng.uniform(0.5, 1.05), np.full(3, rng.uniform(205, 238))
            color = colors[rng.choice(3, p=(0.45, 0.3, 0.25))] + rng.normal(0, 7, 3)
            shift = color - contrast * np.array(cv2.mean(image, mask)[:3])
            matrix = np.column_stack([contrast * np.eye(3), shift])
        alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.6)
        image = cv2.blendLinear(cv2.transform(image, matrix), image, alpha, 1 - alpha)
    return image


def randomize_photometry(image: Array, rng: Generator) -> Array:
    if rng.random() < 0.35:
        return image
    saturation = 0 if rng.random() < 0.06 else rng.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    image = cv2.transform(image, mixing * rng.uniform(0.7, 1.1) * rng.normal(1, 0.04, (3, 1)))
    image = cv2.LUT(image, (255 * np.linspace(0, 1, 256) ** sample_log_uniform(0.7, 1.5, rng)).astype(np.uint8))
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1))
    if rng.random() < 0.2:
        noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 6)
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.15:  # banding, as from a palette or strong JPEG compression
        step = int(rng.integers(3, 16))
        levels = np.arange(256)
        banded_levels = levels - (levels + rng.integers(step)) % step + step // 2
        image = cv2.LUT(image, banded_levels.clip(0, 255).astype(np.uint8))
    return image
