"""Combine two models' label maps of one photo."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import ARM_LABELS, LEG_LABELS, FineLabel
from dressform.training.recipes.parser.canvas import IGNORE_LABEL

SKIN_LABELS = [FineLabel.SKIN, FineLabel.FACE, FineLabel.HANDS, *ARM_LABELS, *LEG_LABELS]
GARMENT_LABELS = [FineLabel.TOP, FineLabel.OUTERWEAR]
ACCESSORY_LABELS = [FineLabel.SHOES, FineLabel.BAG, FineLabel.JEWELRY, FineLabel.BELT]
HISTOGRAM_SHAPE = 16, 64, 64  # CIELAB
MIN_LIKELIHOOD, MIN_LIKELIHOOD_RATIO = 0.005, 3


def fuse_labels(image: Array, labels: Array, teacher_labels: Array) -> Array:
    """Where the (H, W) maps differ, choose the label whose undisputed pixels in `image` have the more similar colour.

    A region that colour cannot decide becomes `IGNORE_LABEL`. Only the teacher knows accessories.
    """
    groups = np.arange(len(FineLabel))
    groups[SKIN_LABELS], groups[GARMENT_LABELS] = FineLabel.SKIN, FineLabel.TOP
    candidates = groups[np.array([labels, teacher_labels])]
    # Colour would take white cloth for the backdrop, so the teacher decides away from its outline.
    is_interior = cv2.erode((teacher_labels > 0).view(np.uint8), np.ones((9, 9))) > 0
    is_disputed = (candidates[0] != candidates[1]) & ~(is_interior & (labels == FineLabel.BACKGROUND))
    color_bins = np.ravel_multi_index(
        tuple((cv2.cvtColor(image, cv2.COLOR_RGB2LAB) // np.uint8([16, 4, 4])).transpose(2, 0, 1)), HISTOGRAM_SHAPE
    )
    likelihoods = np.zeros((len(FineLabel), np.prod(HISTOGRAM_SHAPE)), np.float32)
    for group in np.unique(candidates):
        samples = color_bins[(candidates == group).all(axis=0)]
        histogram = np.bincount(samples, minlength=likelihoods.shape[1]).reshape(HISTOGRAM_SHAPE)
        for axis in range(3):
            histogram = histogram + np.roll(histogram, 1, axis) + np.roll(histogram, -1, axis)
        likelihoods[group] = histogram.ravel() / max(len(samples), 1)
    own, teacher = np.log(likelihoods[candidates, color_bins] + MIN_LIKELIHOOD)
    weight = cv2.blur(is_disputed.astype(np.float32), (5, 5)) + 1e-6
    log_ratio = cv2.blur((teacher - own) * is_disputed, (5, 5)) / weight
    is_undecided = is_disputed & (np.abs(log_ratio) < np.log(MIN_LIKELIHOOD_RATIO))
    fused = np.where(is_disputed & (log_ratio < 0), labels, teacher_labels)
    fused[cv2.morphologyEx(is_undecided.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5))) > 0] = IGNORE_LABEL
    # Both models miss thin straps, and their label as skin would teach the parser to miss them too.
    top, skin = likelihoods[[FineLabel.TOP, FineLabel.SKIN]][:, color_bins] + MIN_LIKELIHOOD
    fused[(groups[teacher_labels] == FineLabel.SKIN) & (labels == FineLabel.SKIN) & (top > 10 * skin)] = IGNORE_LABEL
    is_accessory = np.isin(teacher_labels, ACCESSORY_LABELS) & (labels != FineLabel.TOP)
    return np.where(is_accessory | (teacher_labels == FineLabel.JEWELRY), teacher_labels, fused)
