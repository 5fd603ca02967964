"""Training samples for CP-VTON. The paper uses no augmentation, but a small data set needs it."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size, transform_points
from dressform.parsing.labels import MIRRORED_JOINTS
from dressform.training.augmentation import apply_affine_matrix, sample_affine_matrix
from dressform.training.garment_augmentation import augment_garment, recolor_garment, sample_channel_permutation
from dressform.training.recipe import Sample
from dressform.tryon.cp_vton.inputs import SOURCE_GARMENT_LABELS, PersonCrop


def make_cp_vton_sample(pair: Sample, rng: Generator, *, plus: bool, augment: bool, shift: int | None = None) -> Sample:
    """Return (H, W, C) uint8 inputs and targets. `truth` is the person's RGB plus the worn garment's mask."""
    garment_image = pair.pop("product")
    person = PersonCrop(**pair)
    if augment:
        mirror = int(rng.choice([-1, 1]))
        permutation = sample_channel_permutation(rng)
        size = get_image_size(garment_image)
        matrix = sample_affine_matrix(size, size, mirror * rng.uniform(0.95, 1.1), rng.uniform(0.92, 1.1), 2, 5, rng)
        image = recolor_garment(person.image, person.select_labels(SOURCE_GARMENT_LABELS), permutation)
        labels, silhouette = (
            apply_affine_matrix(mask, matrix, size, cv2.INTER_NEAREST) for mask in (person.labels, person.silhouette)
        )
        pose = transform_points(person.pose, matrix)
        person = PersonCrop(
            apply_affine_matrix(image, matrix, size), labels, silhouette, pose[MIRRORED_JOINTS] if mirror < 0 else pose
        )
        garment_image = augment_garment(garment_image, mirror, permutation, rng)
    warp_input, try_on_input = person.build_representations(plus)
    sample = {
        "person": try_on_input,
        "product": garment_image,
        "truth": cv2.merge([person.image, person.select_labels(SOURCE_GARMENT_LABELS)]),
    }
    if shift is not None:
        sample["shifted"] = _shift_source_garment(person, shift, rng)
    return sample | ({"person_for_warp": warp_input} if plus else {})


def _shift_source_garment(person: PersonCrop, max_shift: int, rng: Generator) -> Array:
    """Return the worn garment as RGBA on white, translated uniformly within a radius of `max_shift` pixels."""
    garment_mask = person.select_labels(SOURCE_GARMENT_LABELS)
    garment = cv2.merge([cv2.copyTo(person.image, garment_mask, np.full_like(person.image, 255)), garment_mask])
    distance, angle = max_shift * np.sqrt(rng.random()), rng.uniform(0, 2 * np.pi)
    matrix = np.column_stack([np.eye(2), np.round(distance * np.array([np.cos(angle), np.sin(angle)]))])
    return cv2.warpAffine(garment, matrix, get_image_size(garment_mask), borderValue=(255, 255, 255, 0))
