"""Crop the person and the garment and build the default model's network inputs, for inference and for training.

H and W are `CROP_HEIGHT` and `CROP_WIDTH`.
"""

from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, make_coordinate_grid
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import Skeleton

CROP_WIDTH, CROP_HEIGHT = CROP_SIZE = (128, 160)
FINE_CROP_SIZE = (2 * CROP_WIDTH, 2 * CROP_HEIGHT)
COORDINATE_GRID = make_coordinate_grid((CROP_HEIGHT, CROP_WIDTH))
POSE_COORDINATE_GRID = make_coordinate_grid((CROP_HEIGHT // 2, CROP_WIDTH // 2), stride=2)
GARMENT_MARGIN = 0.05  # on each side, as a fraction of the garment crop
# A gain g maps a color c in [0, 1] to (c + GAIN_OFFSET) g - GAIN_OFFSET, so that g > 1 brightens black fabric too.
GAIN_OFFSET = 0.12
GAIN_OFFSET_UINT8 = 255 * GAIN_OFFSET


class LayoutClass(IntEnum):
    """The class of an output pixel. Left and right are the image's, not the person's."""

    BACKGROUND = 0
    SKIN = 1
    BOTTOM = 2
    TORSO = 3
    LEFT_SLEEVE = 4
    RIGHT_SLEEVE = 5


GARMENT_PARTS = [LayoutClass.TORSO, LayoutClass.LEFT_SLEEVE, LayoutClass.RIGHT_SLEEVE]
# Skin and the source garment are one channel, so that the network cannot copy the source sleeves and neckline.
BODY_MASK_REGIONS = ([Region.SKIN, Region.SOURCE_GARMENT], [Region.HEAD], [Region.OCCLUDER], [Region.BOTTOM])


def compute_person_crop(skeleton: Skeleton, regions: RegionMap) -> Crop:
    """Return a crop that contains the source garment, the arms and any new top. `skeleton` is in photo pixels."""
    source_box = regions.crop.get_mask_box(regions.probabilities[Region.SOURCE_GARMENT] > 0.5)
    torso_ends = skeleton.from_torso_coordinates(np.array([(0, -0.25), (0, 1.3)]))
    box = Box.from_points(np.vstack([skeleton.points[:6], torso_ends]), 0.2 * skeleton.torso_length)
    if source_box:
        padded_source_box = Box.from_points(source_box.corners, 0.08 * skeleton.torso_length)
        box = Box.from_points(np.vstack([box.corners, padded_source_box.corners]))
    height = max(box.size[1], box.size[0] * CROP_HEIGHT / CROP_WIDTH)
    center_x, center_y = box.corners.mean(axis=0)
    return _make_crop(center_x, center_y - height / 2, height)


def compute_garment_crop(box: Box) -> Crop:
    """Center `box` horizontally and align it to the top, so that the shoulders have a consistent position."""
    height = max(box.size[1], box.size[0] * CROP_HEIGHT / CROP_WIDTH) / (1 - 2 * GARMENT_MARGIN)
    return _make_crop((box.left + box.right) / 2, box.top - GARMENT_MARGIN * height, height)


def build_person_inputs(region_map: Array, skeleton: Skeleton) -> tuple[Array, Array, Array]:
    """Return the warp network's (4, H, W) body masks in [0, 1], then the results of `Skeleton.build_warp_inputs`.

    `region_map` is (2 H, 2 W) uint8 `Region` values, and `skeleton` is in pixels of the (H, W) person crop.
    """
    return compute_coverage(region_map, BODY_MASK_REGIONS), *skeleton.build_warp_inputs(POSE_COORDINATE_GRID)


def build_garment_input(image: Array, matte: Array) -> Array:
    """Return the garment encoder's (4, H, W) input: RGB in [-1, 1] multiplied by `matte`, then `matte`.

    `image` is (H, W, 3) uint8 and `matte` is (H, W) in [0, 1], both in the garment crop.
    """
    return np.concatenate([(image.transpose(2, 0, 1) / np.float32(127.5) - 1) * matte, matte[None]])


def compute_coverage(label_map: Array, label_groups: Sequence[Sequence[int]]) -> Array:
    """Downsample a uint8 `label_map` to (groups, H, W) float32: the fraction of each pixel that each group covers."""
    lookup_tables = np.zeros((len(label_groups), 256), np.uint8)
    for table, labels in zip(lookup_tables, label_groups, strict=True):
        table[list(labels)] = 255
    masks = [cv2.resize(cv2.LUT(label_map, table), CROP_SIZE, interpolation=cv2.INTER_AREA) for table in lookup_tables]
    return np.array(masks) / np.float32(255)


def _make_crop(center_x: float, top: float, height: float) -> Crop:
    width = height * CROP_WIDTH / CROP_HEIGHT
    box = Box(round(center_x - width / 2), round(top), round(center_x + width / 2), round(top + height))
    return Crop(box, CROP_SIZE)
