"""The labels that the default recipe caches for a pair."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, make_coordinate_grid
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask, find_nearest_pixels
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.tryon.default.inputs import FINE_CROP_SIZE, compute_garment_crop, compute_person_crop
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import ARM_RADIUS, TORSO_HALF_WIDTH, Skeleton

CROP_MARGIN = 0.12  # added on each side for augmentation, as a fraction of the network crop's height


class Surface(IntEnum):
    """The amodal class of a pixel, ignoring hair and hands. Left and right are in image coordinates."""

    BACKGROUND = 0
    BOTTOM = 1
    TORSO_SKIN = 2
    LEFT_SKIN = 3
    RIGHT_SKIN = 4
    TORSO = 5
    LEFT_SLEEVE = 6
    RIGHT_SLEEVE = 7
    OUTSIDE = 8  # outside the photo's bounds


@dataclass(frozen=True, eq=False)
class BodyLabels:
    """A person in the network crop plus `CROP_MARGIN`, at twice the network's scale. Field names are cache keys."""

    person: Array  # (H, W, 3) uint8 RGB
    regions: Array  # (H, W) uint8 `Region`
    surfaces: Array  # (H, W) uint8 `Surface`
    skeleton: Array  # (8, 2) x, y in pixels of `person`


@dataclass(frozen=True, eq=False)
class PairLabels(BodyLabels):
    """Adds the garment that the person wears, as uint8 arrays in the garment crop at `FINE_CROP_SIZE`."""

    product: Array  # RGB, inpainted outside the matte
    matte: Array
    inside: Array | None = None  # the collar interior mask, if the data set has one


def label_body(parsed_person: ParsedPerson) -> tuple[BodyLabels, Crop]:
    skeleton = Skeleton.from_parsed_person(parsed_person)
    regions = RegionMap.from_parsed_person(parsed_person, skeleton)
    network_crop = compute_person_crop(skeleton, regions)
    crop = Crop.from_scale(
        Box.from_points(network_crop.box.corners, CROP_MARGIN * network_crop.box.size[1]), 2 * network_crop.scale
    )
    image = crop.extract_image(parsed_person.photo.pixels)
    skeleton = skeleton.transform_points(crop.transform_from_photo)

    probabilities = np.array([regions.resample_probability(crop, region) for region in Region])
    source_garment_mask = regions.compute_matte(crop, image, Region.SOURCE_GARMENT) > 0.5
    probabilities[Region.SOURCE_GARMENT] = np.where(source_garment_mask, 2, -1)
    region_indices = probabilities.argmax(axis=0).astype(np.uint8)
    surfaces = _label_surfaces(region_indices, skeleton)
    in_photo = cv2.warpAffine(
        np.ones(parsed_person.photo.pixels.shape[:2], np.uint8),
        crop.transform_from_photo,
        crop.size,
        flags=cv2.INTER_NEAREST,
    )
    surfaces[in_photo == 0] = Surface.OUTSIDE
    return BodyLabels(image, region_indices, surfaces, skeleton.points), crop


def label_pair(parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> PairLabels:
    garment_crop = Crop(compute_garment_crop(segmented_garment.box).box, FINE_CROP_SIZE)
    matte = segmented_garment.resample_matte(garment_crop)
    colors = inpaint_smooth(garment_crop.extract_image(segmented_garment.photo.pixels), dilate_mask(matte, -1) > 0.9)
    product, matte = (values.round().astype(np.uint8) for values in (colors, 255 * matte))
    collar_mask = segmented_garment.collar_interior_mask
    inside = None if collar_mask is None else garment_crop.extract_image(collar_mask)
    return PairLabels(**vars(label_body(parsed_person)[0]), product=product, matte=matte, inside=inside)


def _label_surfaces(regions: Array, skeleton: Skeleton) -> Array:
    """Return the (H, W) `Surface` map. Skin and garment pixels are assigned to the torso or to the nearer arm."""
    body = skeleton.compute_body_coordinates(make_coordinate_grid(regions.shape))
    source_garment_mask = regions == Region.SOURCE_GARMENT
    skin_mask = regions == Region.SKIN
    torso_u, torso_v = body.torso_coordinates
    shoulder_half_width = np.linalg.norm(skeleton.arms[0, 0] - skeleton.neck) / skeleton.torso_length
    torso_distance = np.abs(torso_u) * shoulder_half_width - np.interp(
        torso_v, (0, 0.3), (shoulder_half_width, 0.5 * (0.9 * shoulder_half_width + TORSO_HALF_WIDTH))
    )
    surfaces = np.select(
        [source_garment_mask, skin_mask, regions == Region.BOTTOM], [Surface.TORSO, Surface.TORSO_SKIN, Surface.BOTTOM]
    ).astype(np.uint8)
    sleeve_positions, cuff_positions = [], []
    for arm in (0, 1):
        distance, arm_position = body.get_arm_coordinates(arm)
        # The radius tapers at the shoulder, so that the sleeve seam crosses the shoulder joint.
        radius = ARM_RADIUS * np.interp(arm_position, (0, 0.4, 1, 2), (0.3, 1, 1, 0.7))
        arm_mask = (distance - radius < 1.5 * torso_distance.clip(min=0)) & (distance <= body.arm_distance)
        surfaces[skin_mask & (arm_mask | (distance < ARM_RADIUS))] = Surface.LEFT_SKIN + arm
        sleeve_positions.append(np.where(source_garment_mask & arm_mask, arm_position, np.inf))
        skin_positions = arm_position[skin_mask & (distance < 0.25 * ARM_RADIUS) & (arm_position > 0.05)]
        cuff_positions.append(np.quantile(skin_positions, 0.03) if len(skin_positions) > 20 else 3)
    # A sleeve ends at the first skin along the bone. An occluded arm takes its limit from the other arm.
    for arm, arm_position in enumerate(sleeve_positions):
        if min(cuff_positions) > 0.12:
            sleeve_end = min(cuff_positions[arm], min(cuff_positions) + 0.3) + 0.15
            surfaces[arm_position < sleeve_end] = Surface.LEFT_SLEEVE + arm

    nearest_visible = find_nearest_pixels(~np.isin(regions, [Region.HEAD, Region.OCCLUDER]))
    return np.asarray(surfaces[nearest_visible[..., 1], nearest_visible[..., 0]])
