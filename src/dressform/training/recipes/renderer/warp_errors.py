"""Simulate the errors of the warp that precedes the renderer. Masks are (H, W) uint8, 0 or 255."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import make_coordinate_grid
from dressform.imaging.morphology import to_mask
from dressform.parsing.labels import ParseLabel
from dressform.training.recipes.renderer.sampling import blur_map, compute_distance, sample_field
from dressform.training.recipes.renderer.worn_photo import WornPhoto
from dressform.tryon.default.renderer_inputs import COARSE_STRIDE, FOREARM_BONES, NEUTRAL, Layer, measure_bones

MIN_WARP_IOU = 0.8  # of a real warp and the worn garment; a worse one would teach the renderer to ignore warps
MAX_DISPLACEMENT, MAX_BULGE, FOREARM_RADIUS = 4.5, 7, 24  # pixels


class PerturbedMasks(NamedTuple):
    """The fields of `RoughLayout` that a warp supplies."""

    garment: Array
    sleeves: Array
    skin: Array
    clothes: Array


def perturb_layers(photo: WornPhoto, layers: Array, rng: Generator) -> PerturbedMasks:
    """Smooth and displace the true (H, W) map of `Layer`. For a pair, the garment starts from its real warp."""
    garment, sleeves = _select_garment_mask(photo, rng)
    raggedness = rng.uniform(0, 0.6)
    offsets = [sample_field(rng, layers.shape, 64) + raggedness * sample_field(rng, layers.shape, 14) for _ in "xy"]
    displaced = _displace_map(blur_map(garment, rng.uniform(0.8, 4)), offsets, MAX_DISPLACEMENT * rng.random() ** 2)
    rough = to_mask(displaced > rng.uniform(100, 155))
    if rng.random() < 0.25:
        bulge = MAX_BULGE * (sample_field(rng, layers.shape, 48) - 0.3)
        rough |= to_mask((compute_distance(garment) + 2 < bulge) & (layers == Layer.BACKGROUND))
    if photo.covers_arms and rng.random() < 0.15:
        rough |= _find_crossing_forearms(photo, rough)
    if rng.random() < 0.25:
        unknown = np.full_like(layers, NEUTRAL)
        return PerturbedMasks(rough, sleeves, unknown, unknown)
    displaced = _displace_map(layers, offsets, rng.uniform(-MAX_DISPLACEMENT, MAX_DISPLACEMENT), cv2.INTER_NEAREST)
    return PerturbedMasks(rough, sleeves, *_smooth_body(displaced, rng))


def _select_garment_mask(photo: WornPhoto, rng: Generator) -> tuple[Array, Array]:
    """Return the masks of the garment and of its sleeves, which only a real warp has."""
    if photo.warped_parts is not None and rng.random() < 0.85:
        warped = to_mask(photo.warped_parts > 0)
        if np.count_nonzero(warped & photo.garment_mask) > MIN_WARP_IOU * np.count_nonzero(warped | photo.garment_mask):
            return warped, to_mask(photo.warped_parts == 2)
    return photo.garment_mask, np.zeros_like(photo.garment_mask)


def _displace_map(array: Array, offsets: list[Array], scale: float, interpolation: int = cv2.INTER_LINEAR) -> Array:
    grid = np.moveaxis(make_coordinate_grid(array.shape), 2, 0)
    x, y = (cv2.scaleAdd(offset, scale, axis) for axis, offset in zip(grid, offsets, strict=True))
    return cv2.remap(array, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _find_crossing_forearms(photo: WornPhoto, garment: Array) -> Array:
    """A warp can cover a forearm that crosses the torso. The renderer must then restore it from the pose."""
    distance, _ = measure_bones(photo.pose, photo.coarse_size[::-1], COARSE_STRIDE)
    is_near_forearm = cv2.resize(distance[FOREARM_BONES].min(axis=0), garment.shape[::-1]) < FOREARM_RADIUS
    enclosed = cv2.morphologyEx(garment, cv2.MORPH_CLOSE, np.ones((37, 37)))
    return np.asarray(enclosed & to_mask(is_near_forearm & (photo.labels == ParseLabel.SKIN)))


def _smooth_body(layers: Array, rng: Generator) -> tuple[Array, Array]:
    """Return masks of skin and of other clothes, rounded, and thicker or thinner than the true ones."""
    size = (2 * int(rng.integers(2, 9)) + 1,) * 2
    background, skin, clothes = (
        cv2.blur(to_mask(layers == layer), size) for layer in (Layer.BACKGROUND, Layer.SKIN, Layer.CLOTHES)
    )
    background = cv2.convertScaleAbs(background, alpha=np.exp(rng.uniform(-1.3, 0.7)))
    return to_mask(skin > cv2.max(clothes, background)), to_mask(clothes > cv2.max(skin, background))
