"""Training samples for the default model: a labelled pair with a random crop and a perturbed source garment."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, get_image_size
from dressform.imaging.morphology import dilate_mask
from dressform.training.augmentation import apply_affine_matrix, sample_affine_matrix
from dressform.training.recipe import Sample
from dressform.training.recipes.default.flat_lay import simulate_flat_lay
from dressform.training.recipes.default.labels import BodyLabels, PairLabels, Surface
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.default.inputs import (
    CROP_SIZE,
    FINE_CROP_SIZE,
    build_garment_input,
    build_person_inputs,
    compute_coverage,
)
from dressform.tryon.rules.regions import Region
from dressform.tryon.skeleton import ARM_RADIUS, Skeleton

FLAT_LAY_PROBABILITY, COLLAR_TRIM_PROBABILITY = 0.3, 0.15
MIRRORED_SURFACES = np.array([0, 1, 2, 4, 3, 5, 7, 6, 8], np.uint8)
FINE_TO_FRAME = Crop(Box(0, 0, *FINE_CROP_SIZE), CROP_SIZE).transform_from_photo


def make_part_warp_sample(labels: Sample, rng: Generator) -> Sample:
    """Convert cached `PairLabels` to the networks' inputs and targets, channels-first at `CROP_SIZE`.

    `texture` and `person` are uint8 RGB. `inside` and `surfaces` are coverage in [0, 1].
    """
    pair = PairLabels(**labels)
    mirror = int(rng.choice([-1, 1]))
    person, regions, surfaces, skeleton = transform_body(pair, sample_body_transform(pair, mirror, rng), rng)
    masks, weights, pose = build_person_inputs(
        _perturb_source_garment(regions, skeleton, rng), skeleton.transform_points(FINE_TO_FRAME)
    )

    # The collar interior is a fourth channel, so that it is warped with the image.
    garment_image = np.dstack([pair.product, 0 * pair.matte if pair.inside is None else pair.inside])
    matte = pair.matte
    if rng.random() < FLAT_LAY_PROBABILITY:
        garment_image, matte = simulate_flat_lay(garment_image, matte, _is_long_sleeved(pair.surfaces), rng)
    matrix = sample_affine_matrix(
        FINE_CROP_SIZE, FINE_CROP_SIZE, mirror * rng.uniform(0.94, 1.06), rng.uniform(0.94, 1.02), 1, 2, rng
    )
    garment_image, collar_interior = np.dsplit(
        _downsample_image(apply_affine_matrix(garment_image, matrix, FINE_CROP_SIZE)), [3]
    )
    matte = _downsample_image(cv2.warpAffine(matte, matrix, FINE_CROP_SIZE)) / np.float32(255)
    collar_interior = collar_interior[..., 0] / np.float32(255)
    encoder_image = garment_image
    if rng.random() < COLLAR_TRIM_PROBABILITY:
        encoder_image = _add_collar_trim(garment_image, collar_interior, matte, rng)
    return {
        "product": build_garment_input(_randomize_colors(encoder_image, rng), matte),
        "inside": collar_interior[None],
        "knows_inside": np.full((1, 1, 1), pair.inside is not None, np.float32),
        "masks": masks,
        "weights": weights,
        "pose": pose,
        "texture": garment_image.transpose(2, 0, 1),
        "person": _downsample_image(person).transpose(2, 0, 1),
        "surfaces": compute_coverage(surfaces, [[surface] for surface in Surface]),
    }


def sample_body_transform(body: BodyLabels, mirror: int, rng: Generator) -> Array:
    stretch, scale = mirror * rng.uniform(0.92, 1.18), rng.uniform(0.85, 1.06)
    return sample_affine_matrix(get_image_size(body.person), FINE_CROP_SIZE, stretch, scale, 3, 8, rng)


def transform_body(body: BodyLabels, matrix: Array, rng: Generator) -> tuple[Array, Array, Array, Skeleton]:
    """Warp `body` by `matrix`. Return its image, `Region` map, `Surface` map and skeleton at `FINE_CROP_SIZE`."""
    person = apply_affine_matrix(body.person, matrix, FINE_CROP_SIZE)
    regions, surfaces = (
        apply_affine_matrix(index_map, matrix, FINE_CROP_SIZE, cv2.INTER_NEAREST)
        for index_map in (body.regions, body.surfaces)
    )
    surfaces = MIRRORED_SURFACES[surfaces] if matrix[0, 0] < 0 else surfaces
    skeleton = Skeleton(body.skeleton + rng.normal(0, 1, body.skeleton.shape)).transform_points(matrix)
    return person, regions, surfaces, skeleton


def _is_long_sleeved(surfaces: Array) -> bool:
    areas = np.bincount(surfaces[::4, ::4].ravel(), minlength=len(Surface))
    sleeve_area = areas[[Surface.LEFT_SLEEVE, Surface.RIGHT_SLEEVE]].sum()
    bare_arm_area = areas[[Surface.LEFT_SKIN, Surface.RIGHT_SKIN]].sum()
    return bool(sleeve_area > 2.5 * bare_arm_area)


def _add_collar_trim(garment_image: Array, collar_interior: Array, matte: Array, rng: Generator) -> Array:
    """Draw a contrasting collar trim. Few garments have one, so the encoder would label it as collar interior."""
    width = rng.uniform(1.5, 4.5)
    result = garment_image.copy()
    front = dilate_mask(collar_interior * matte, width) * (1 - collar_interior)
    back = dilate_mask(1 - matte, width) * collar_interior
    color = rng.uniform(0, 255) ** 2 / 255 * rng.uniform(0.4, 1, 3)
    shade = 1 - rng.uniform(0, 0.4) * collar_interior
    blend_in_place(result, (shade[..., None] * color).astype(np.uint8), np.maximum(front, back))
    return result


def _randomize_colors(garment_image: Array, rng: Generator) -> Array:
    """Color is independent of garment shape, and would let the encoder memorise individual garments."""
    curves = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.12, 3))
    recolored = cv2.LUT(garment_image[..., rng.permutation(3)], (255 * rng.uniform(0.8, 1) * curves).astype(np.float32))
    noise = rng.exponential(0.5) * rng.standard_normal((*garment_image.shape[:2], 1), np.float32)
    return np.asarray((recolored + noise).clip(0, 255))


def _downsample_image(image: Array) -> Array:
    return cv2.resize(image, CROP_SIZE, interpolation=cv2.INTER_AREA)


def _perturb_source_garment(regions: Array, skeleton: Skeleton, rng: Generator) -> Array:
    """Return `regions` with a randomly reshaped source garment, which at inference differs from the target."""
    regions = regions.copy()
    torso_length = skeleton.torso_length
    source_garment_mask = (regions == Region.SOURCE_GARMENT).view(np.uint8)

    def draw_sleeves(shoulder_radius: float, cuff_radius: float, length: float) -> Array:
        """Radii are multiples of `ARM_RADIUS`. `length` is 1 at the elbow and 2 at the wrist."""
        mask = np.zeros_like(regions)
        for joints in skeleton.arms:
            stops = np.array([0.08, 1, length] if length > 1.1 else [0.08, length])
            path = np.column_stack([np.interp(stops, (0, 1, 2), joints[:, axis]) for axis in (0, 1)])
            radii = (
                ARM_RADIUS
                * torso_length
                * np.interp(stops, (0, length), (shoulder_radius, cuff_radius))
                * rng.uniform(0.9, 1.1)
            )
            for index, (dx, dy) in enumerate(np.diff(path, axis=0)):
                normal = np.array([-dy, dx]) / (np.hypot(dx, dy) + 1e-6)
                corners = [
                    path[end] + side * radii[end] * normal
                    for end, side in ((index, 1), (index + 1, 1), (index + 1, -1), (index, -1))
                ]
                cv2.fillConvexPoly(mask, np.round(corners).astype(np.int32), 1)
                cv2.circle(mask, path[index].round().astype(int).tolist(), round(radii[index]), 1, -1)
        return mask

    def draw_torso(half_width: float, hem: float, sag: float = 0) -> Array:
        corners = skeleton.from_torso_coordinates(
            np.array([(-0.9, 0), (0.9, 0), (half_width, hem), (0, hem + sag), (-half_width, hem)])
        )
        return cv2.fillPoly(np.zeros_like(regions), [corners.round().astype(np.int32)], 1)

    if rng.random() < 0.25:  # a tighter garment
        body = (regions != Region.BACKGROUND).view(np.uint8)
        kept_mask = (
            dilate_mask(body, -rng.uniform(0.01, 0.06) * torso_length)
            | draw_sleeves(0.9, 0.7, 2)
            | draw_torso(0.85, 1.2)
        )
        kept_mask |= dilate_mask(
            ((regions != Region.SOURCE_GARMENT) & (regions != Region.BACKGROUND)).view(np.uint8), 2
        )
        kept_mask[: round(skeleton.neck[1])] = 1
        regions[(source_garment_mask > 0) & (cv2.blur(kept_mask * np.uint8(255), (7, 7)) < 128)] = Region.BACKGROUND
    else:
        added_mask = np.zeros_like(regions)
        if rng.random() < 0.4:
            added_mask |= draw_sleeves(rng.uniform(0.9, 1.2), rng.uniform(1, 1.6), rng.uniform(0.35, 1.1))
        elif rng.random() < 0.5:
            added_mask |= draw_sleeves(rng.uniform(0.9, 1.4), rng.uniform(0.6, 1.2), rng.uniform(1.4, 2))
        if rng.random() < 0.35:  # a collar or a hood
            half_width, top = rng.uniform(0.4, 0.75), -rng.uniform(0.18, 0.42)
            corners = skeleton.from_torso_coordinates(
                np.array([(-1, 0), (-half_width, top), (half_width, top), (1, 0)]) + rng.normal(0, 0.02, (4, 2))
            )
            cv2.fillConvexPoly(added_mask, corners.round().astype(np.int32), 1)
        if rng.random() < 0.25:
            added_mask |= draw_torso(rng.uniform(0.9, 1.3), rng.uniform(0.6, 1))
        if rng.random() < 0.3:
            added_mask |= dilate_mask(
                source_garment_mask | (regions == Region.SKIN), rng.uniform(0.005, 0.03) * torso_length
            )
        is_added = cv2.blur(added_mask * np.uint8(255), (5, 5)) > 127
        regions[is_added & (regions == Region.BACKGROUND)] = Region.SOURCE_GARMENT
    # The parser's contour is noisy. If the input and the target shared that noise, the network would copy it.
    contour_noise = cv2.resize(
        rng.normal(0, 0.13, (40, 32)).astype(np.float32), FINE_CROP_SIZE, interpolation=cv2.INTER_CUBIC
    )
    coverage = cv2.blur((regions != Region.BACKGROUND).astype(np.float32), (7, 7))
    contour_mask = (
        (coverage > 0)
        & (coverage < 1)
        & ((regions == Region.BACKGROUND) | (regions == Region.SOURCE_GARMENT) | (regions == Region.SKIN))
    )
    is_foreground = (coverage + contour_noise)[contour_mask] > 0.5
    regions[contour_mask] = np.where(is_foreground, Region.SOURCE_GARMENT, Region.BACKGROUND)
    if rng.random() < 0.2:  # a longer garment
        extension_mask = draw_torso(2.5, rng.uniform(0.8, 1.3), rng.uniform(0, 0.2))
        regions[(extension_mask > 0) & (regions == Region.BOTTOM)] = Region.SOURCE_GARMENT
    if rng.random() < 0.1:  # a garment that opens below its zip
        half_width, top = rng.uniform(0.3, 0.8), rng.uniform(0.75, 1.05)
        corners = skeleton.from_torso_coordinates(
            np.array([(0, top), (half_width, top + 0.5), (-half_width, top + 0.5)])
        )
        notch = cv2.fillConvexPoly(np.zeros_like(regions), corners.round().astype(np.int32), 1)
        regions[(notch > 0) & (regions == Region.SOURCE_GARMENT)] = Region.BOTTOM
    return regions
