"""Training samples for the shading network: a person's layout, and the real shading of their skin and garment."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import resize_image
from dressform.imaging.morphology import dilate_mask
from dressform.training.augmentation import apply_affine_matrix
from dressform.training.recipe import Sample
from dressform.training.recipes.default.dataset import FINE_TO_FRAME, sample_body_transform, transform_body
from dressform.training.recipes.default.labels import Surface
from dressform.training.recipes.shader.labels import ShadingLabel, ShadingPairLabels
from dressform.tryon.default.inputs import (
    COORDINATE_GRID,
    CROP_SIZE,
    FINE_CROP_SIZE,
    POSE_COORDINATE_GRID,
    compute_coverage,
)
from dressform.tryon.default.shading_inputs import build_shading_input, compute_channel_exponents
from dressform.tryon.rules.folds import extract_folds
from dressform.tryon.rules.regions import Region
from dressform.tryon.rules.skin_tone import SkinToneMap
from dressform.tryon.skeleton import ARM_RADIUS, Skeleton

SLEEVES = [Surface.LEFT_SLEEVE, Surface.RIGHT_SLEEVE]
SURFACE_GROUPS = [
    [Surface.BACKGROUND, Surface.OUTSIDE],
    [Surface.TORSO_SKIN, Surface.LEFT_SKIN, Surface.RIGHT_SKIN],
    [Surface.BOTTOM],
    [Surface.TORSO, *SLEEVES],
    *([sleeve] for sleeve in SLEEVES),
]
FOLDS_PROBABILITY, FACE_DROPOUT = 0.4, 0.1
MIN_SKIN_AREA = 30  # in pixels of the network crop


def make_shader_sample(labels: Sample, rng: Generator) -> Sample:
    """Convert cached `ShadingPairLabels` to the network's inputs and its targets.

    At `FINE_CROP_SIZE`, `person` and `unlit` are (H, W, 3) uint8, `masks` is (3, H, W) uint8, and `focus` is the (y, x)
    center of the patch for the perceptual loss.
    """
    pair = ShadingPairLabels(**labels)
    matrix = sample_body_transform(pair, int(rng.choice([-1, 1])), rng)
    person, regions, surfaces, skeleton = transform_body(pair, matrix, rng)
    marks = apply_affine_matrix(pair.marks, matrix, FINE_CROP_SIZE, cv2.INTER_NEAREST)
    outside = surfaces == Surface.OUTSIDE
    regions[outside], marks[outside] = Region.BACKGROUND, ShadingLabel.NONE
    # Jitter the exposure, or the network could identify a training photo by its exact skin tone.
    exposure = np.diag(rng.uniform(0.85, 1.03) * rng.normal(1, 0.015, 3))
    person = cv2.transform(person, exposure)
    unlit = cv2.transform(apply_affine_matrix(pair.unlit, matrix, FINE_CROP_SIZE), exposure)

    skeleton = skeleton.transform_points(FINE_TO_FRAME)
    small_image = resize_image(person, CROP_SIZE)
    groups = Region.HEAD, Region.OCCLUDER, Region.SKIN, Region.SOURCE_GARMENT, Region.BACKGROUND
    head, occluder, skin, source_garment, background = compute_coverage(regions, [[region] for region in groups])
    face, hands = compute_coverage(marks, [[ShadingLabel.FACE], [ShadingLabel.HANDS]]) > 0.9
    face &= rng.random() > FACE_DROPOUT
    bare_skin = dilate_mask((skin + occluder > 0.8).view(np.uint8), -1) > 0
    covered = _sample_covered_mask(skeleton, rng) & (occluder < 0.5)
    visible_skin = bare_skin & (skin > 0.5) & ~covered
    if (visible_skin | hands | face).sum() < MIN_SKIN_AREA:
        visible_skin = ~covered | bare_skin | (head > 0.5)
    skin_tone = SkinToneMap.from_masks(small_image, visible_skin, hands & bare_skin, face, skeleton.torso_length)
    assert skin_tone is not None

    folds = np.zeros_like(source_garment)
    if rng.random() < FOLDS_PROBABILITY:
        folds = rng.uniform(0.3, 1.3) * extract_folds(
            small_image, (source_garment > 0.5) & covered, skeleton.torso_length
        )
    background_color = np.array(cv2.mean(small_image, (background > 0.9).view(np.uint8))[:3])
    shading_input = build_shading_input(
        _smooth_layout(surfaces, rng),
        np.array([head, occluder]),
        skin_tone,
        folds,
        exposure @ pair.colour,
        background_color,
    )

    # Erode the skin mask, because its edge pixels mix with adjacent colors.
    skin_interior = dilate_mask(((regions == Region.SKIN) | (marks == ShadingLabel.HANDS)).view(np.uint8), -1)
    synthesized_skin = cv2.resize(covered.astype(np.float32), FINE_CROP_SIZE) * skin_interior * (regions == Region.SKIN)
    masks = [
        cv2.blur(cv2.convertScaleAbs(mask, alpha=255), (3, 3))
        for mask in (synthesized_skin, (marks == ShadingLabel.PLAIN).view(np.uint8))
    ]
    focus_candidates = np.argwhere((masks[0] if masks[0].any() and rng.random() < 0.5 else masks[1])[::8, ::8])
    return {
        "scene": shading_input,
        "pose": skeleton.build_warp_inputs(POSE_COORDINATE_GRID)[1],
        "tone": skin_tone.tone.astype(np.float32),
        "depths": compute_channel_exponents(pair.colour),
        "person": person,
        "unlit": unlit,
        "masks": np.array([*masks, 255 * skin_interior]),
        "focus": 8 * focus_candidates[rng.integers(len(focus_candidates))]
        if len(focus_candidates)
        else np.zeros(2, int),
    }


def _smooth_layout(surfaces: Array, rng: Generator) -> Array:
    """Return the (5, H, W) layout for `build_shading_input`, with contours as smooth as the warp network's."""
    sigma = rng.uniform(0.8, 1.6)
    coverages = np.array(
        [cv2.GaussianBlur(coverage, (0, 0), sigma) for coverage in compute_coverage(surfaces, SURFACE_GROUPS)]
    )
    layout = (coverages[:4] + 1e-3) ** (4 * sigma)
    layout /= layout.sum(axis=0)
    return np.concatenate([layout[1:], layout[3] * (2 * coverages[4:] / (coverages[3] + 1e-3) - 0.5).clip(0, 1)])


def _sample_covered_mask(skeleton: Skeleton, rng: Generator) -> Array:
    """Return the (H, W) bool mask of the area that a random source garment would cover."""
    body = skeleton.compute_body_coordinates(COORDINATE_GRID)
    torso_u, torso_v = body.torso_coordinates
    covered = torso_v + 0.3 * torso_u**2 > rng.uniform(-0.3, 0.05)
    cuff_position = rng.choice([rng.uniform(0.4, 1), rng.uniform(1.4, 2.2)], p=[0.3, 0.7])
    for arm in (0, 1):
        distance, arm_position = body.get_arm_coordinates(arm)
        covered &= (distance > 1.6 * ARM_RADIUS) | (arm_position < cuff_position)
    return np.asarray(covered)
