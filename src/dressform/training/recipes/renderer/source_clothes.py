"""Simulate the clothes that a try-on removes.

A training photo already shows the target garment. The renderer's input must instead show what surrounds a hole cut
around other clothes: scraps that the parser missed, their shadows, and a hole whose shape is not the target's.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask, to_mask
from dressform.parsing.labels import ParseLabel
from dressform.training.recipes.renderer.sampling import (
    blur_map,
    compute_distance,
    draw_strap,
    sample_field,
    sample_points,
    shift_map,
)
from dressform.training.recipes.renderer.worn_photo import WornPhoto
from dressform.tryon.compositing import apply_shadow, blend_in_place
from dressform.tryon.default.renderer_inputs import COARSE_STRIDE, FIRST_LIMB_BONE, measure_bones
from dressform.tryon.default.source_shading import Shading

MATTING_REACH = 12  # pixels past the garment's label in which its colour is searched for
MIN_MATTING_CONTRAST = 45  # RGB distance between the garment and its surroundings


class SourceClothes(NamedTuple):
    image: Array  # (H, W, 3) uint8; meaningful only outside `hidden`
    hidden: Array  # (H, W) uint8 mask
    color: Array  # (3,)


def simulate_source_clothes(photo: WornPhoto, shading: Shading, rough_garment: Array, rng: Generator) -> SourceClothes:
    shape, image = photo.labels.shape, photo.image.copy()
    color = _sample_color(shading.color, rng) if shading.is_plain or rng.random() < 0.7 else shading.color
    garment_distance, occluders = compute_distance(photo.garment_mask), _select_occluders(photo, rng)
    extension = _sample_extension(photo, garment_distance, rng) & ~occluders
    if shading.is_plain:
        _recolor_garment(image, photo.garment_mask, garment_distance, shading.color, color)
    if rng.random() < 0.6:
        shadow = shift_map(blur_map(extension, rng.uniform(1.5, 4)), rng.uniform(-3, 3), rng.uniform(0, 5))
        image = apply_shadow(image, 1 - rng.uniform(0.1, 0.45) / 255 * (shadow & ~occluders).astype(np.float32))
    source = photo.garment_mask | extension
    light = np.exp(0.12 * sample_field(rng, shape, 24) + rng.uniform(0, 0.12) * sample_field(rng, shape, 6))
    texture = cv2.merge([cv2.convertScaleAbs(light, alpha=float(level)) for level in color])
    blend_in_place(image, texture, blur_map(extension | _draw_scraps(photo, source, rng), 0.7))

    # Only a recoloured garment may show past the hole, or the renderer would learn to keep scraps.
    min_margin = -1 if shading.is_plain and rng.random() < 0.5 else 2.5
    margin = (rng.uniform(1.5, 5.5) + rng.uniform(0, 2) * sample_field(rng, shape, 28)).clip(min=min_margin)
    hidden = to_mask(compute_distance(dilate_mask(source, -2)) - 2 < margin)
    hidden |= dilate_mask(rough_garment, rng.uniform(2.5, 5.5))
    return SourceClothes(image, hidden & ~dilate_mask(occluders, -int(rng.choice([1, 1, 2, 3]))), color)


def _sample_color(garment_color: Array, rng: Generator) -> Array:
    if rng.random() < 0.12:
        return garment_color
    return np.asarray((rng.beta(0.7, 0.8) * 240 + rng.choice([5, 25, 70]) * rng.standard_normal(3)).clip(8, 250))


def _select_occluders(photo: WornPhoto, rng: Generator) -> Array:
    """What stays in front. A cuff or a hem can hide part of a hand or a shoe, so these do not always stay."""
    probabilities = {ParseLabel.HAIR: 1, ParseLabel.FACE: 1, ParseLabel.HANDS: 0.8, ParseLabel.OTHER: 0.8}
    if not photo.covers_arms:
        probabilities |= {ParseLabel.TOP: 0.8, ParseLabel.OUTERWEAR: 0.9}
    labels = [label for label, probability in probabilities.items() if rng.random() < probability]
    return cv2.LUT(photo.labels, to_mask(np.isin(np.arange(256), labels)))


def _sample_extension(photo: WornPhoto, garment_distance: Array, rng: Generator) -> Array:
    """Where the source clothes reach past the target: over limbs, the neck, other clothes and the background."""
    shape = photo.labels.shape
    distance, position = measure_bones(photo.pose, photo.coarse_size[::-1], COARSE_STRIDE)
    distance[:FIRST_LIMB_BONE] -= 12  # the torso is thicker than a limb
    bone = distance.argmin(axis=0)
    limb, is_lower_bone = np.divmod((bone - FIRST_LIMB_BONE) // 2, 2)  # limb: 0 arm, 1 leg, negative torso
    is_covered = np.take_along_axis(position, bone[None], 0)[0] + is_lower_bone < rng.uniform(-0.4, 3.6)
    on_torso = (limb < 0) & (rng.random() < 0.6)
    on_arms, on_legs = (limb == 0) & is_covered, (limb == 1) & is_covered
    selected = (photo.covers_arms & (on_torso | on_arms)) | (photo.covers_legs & on_legs)
    skin = cv2.resize(to_mask(selected), shape[::-1]) > 127
    skin_distance = compute_distance(to_mask(skin & (photo.labels == ParseLabel.SKIN)))

    is_wide = rng.random() < (0.3 if photo.covers_legs else 0.08)  # a skirt, a coat or a cape

    def sample_looseness(probability: float, max_width: float) -> Array:
        if rng.random() > probability:
            return np.zeros(1)
        width = rng.uniform(0, 60 if is_wide else max_width)
        return np.asarray(width * (1 + 0.7 * sample_field(rng, shape, 96)).clip(min=0))

    on_clothes = (photo.labels >= ParseLabel.TOP) & (garment_distance < sample_looseness(0.35, 55))
    around_skin = skin_distance <= sample_looseness(0.7, 20)
    around_garment = garment_distance < sample_looseness(0.4, 22)
    return to_mask(on_clothes | around_skin | around_garment)


def _draw_scraps(photo: WornPhoto, source: Array, rng: Generator) -> Array:
    """Parts of the source clothes that a parser misses: tips of collars and cuffs, and thin straps."""
    scraps, contour = np.zeros_like(source), dilate_mask(source, 2) & ~source & to_mask(photo.labels != ParseLabel.FACE)
    for point in sample_points(rng, contour, rng.poisson(2.5)):
        corners = point + rng.uniform(-10, 10, (4, 2))
        cv2.fillConvexPoly(scraps, cv2.convexHull(corners.astype(np.int32)), 255, cv2.LINE_AA)
    if photo.covers_arms and rng.random() < 0.2:
        skin, straps = to_mask(photo.labels == ParseLabel.SKIN), np.zeros_like(source)
        for point in sample_points(rng, contour & skin, 2):
            draw_strap(rng, straps, point)
        scraps |= straps & skin & cv2.dilate(source, np.ones((21, 21)))
    return np.asarray(scraps & to_mask(photo.labels != ParseLabel.FACE))


def _recolor_garment(image: Array, mask: Array, distance: Array, garment_color: Array, color: Array) -> None:
    """Give a plain garment another colour, in place, also where its label misses it or it shows between hairs.

    Each pixel's alpha is its position on the line between the local colours of the garment and its surroundings.
    """
    size = (mask.shape[1] // 4, mask.shape[0] // 4)
    small, small_distance = (cv2.resize(array, size, interpolation=cv2.INTER_AREA) for array in (image, distance))
    core = dilate_mask(mask, -2)
    rows, columns = np.nonzero((distance < MATTING_REACH) & (core == 0))
    inside, outside = (
        inpaint_smooth(small, known)[rows // 4, columns // 4] for known in (small_distance == 0, small_distance > 5)
    )
    axis, offset = inside - outside, image[rows, columns] - outside
    contrast = (axis * axis).sum(axis=1) + 1
    position = ((offset * axis).sum(axis=1) / contrast).clip(0, 1)
    residual = np.square(offset - position[:, None] * axis).sum(axis=1)
    confidence = (contrast / MIN_MATTING_CONTRAST**2 - 0.5).clip(0, 1) * (2 - residual / (0.03 * contrast + 200)).clip(
        0, 1
    )
    labelled = cv2.blur(dilate_mask(mask, 1), (3, 3))[rows, columns] / np.float32(255)
    fade = ((MATTING_REACH - distance[rows, columns]) / 4).clip(0, 1)
    alpha = core / np.float32(255)
    alpha[rows, columns] = labelled + confidence * (fade * (1.25 * position - 0.2).clip(0, 1) - labelled)
    shift = cv2.merge([alpha * float(difference) for difference in color - garment_color])
    cv2.add(image, shift, dst=image, dtype=cv2.CV_8U)
