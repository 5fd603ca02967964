"""Everything below the waist that depends on the person alone, worked out once."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.errors import NoPersonError
from dressform.imaging.crops import Box, Crop, make_coordinate_grid, resize_image, transform_points
from dressform.imaging.matting import refine_matte
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import LEG_JOINTS, MIN_KEYPOINT_CONFIDENCE, ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.rules.backdrop import Backdrop, continued
from dressform.tryon.rules.erasing import DETAIL
from dressform.tryon.rules.folds import extract_folds
from dressform.tryon.rules.inpainting_sources import UNSEEN_BOTTOM
from dressform.tryon.rules.lower.legs import WAIST, Legs, leg_joints
from dressform.tryon.rules.lower.tone import leg_colours
from dressform.tryon.rules.regions import SLEEVE_RADIUS, Region, RegionMap
from dressform.tryon.skeleton import ARM_RADIUS, Skeleton

UNIT = 56  # a torso's length in the frame's pixels
LEAST_SHOWN = 0.1  # torso lengths below the hips


@dataclass(frozen=True, eq=False)
class LowerBodyInputs:
    network_crop: Crop
    legs: Legs
    waist: float  # the row of a waistband
    wears_skirt: bool
    skin: Array | None  # its colours, continued over the frame, if the photo shows any
    bottom: Array  # likewise
    backdrop: Backdrop
    folds: Array  # log gains, at twice the frame's scale
    detail_crop: Crop  # where the rest lie
    bottoms: Array
    tops: Array  # off the arms
    coats: Array  # likewise
    sleeves: Array
    in_front: Array  # hands, bare arms, hair, bags and shoes
    soft: Array  # where erasing may take a little more: backdrop and bare legs


def check_legs(figure: ParsedPerson, skeleton: Skeleton) -> None:
    pose, unit, name = figure.pose, skeleton.torso_length, figure.photo.name
    if skeleton.hip[1] + LEAST_SHOWN * unit > len(figure.photo.pixels):
        raise NoPersonError(f"{name}: shows nothing below the hips, where this garment goes")
    if any(
        pose[[hip, knee], 2].min() > 3 * MIN_KEYPOINT_CONFIDENCE and pose[knee, 1] < pose[hip, 1] + 0.2 * unit
        for hip, knee, _ in LEG_JOINTS
    ):
        raise NoPersonError(f"{name}: the person is not standing, which this garment needs")


def prepare_lower_body(figure: ParsedPerson) -> LowerBodyInputs:
    pixels, skeleton = figure.photo.pixels, Skeleton.from_pose(figure.pose)
    check_legs(figure, skeleton)
    joints, unit = leg_joints(figure.pose, skeleton), skeleton.torso_length
    reach = Box.from_points(
        np.vstack([joints.reshape(-1, 2) + unit * np.array(step) for step in ((-0.9, -0.65), (0.9, 0.5))])
    )
    frame = Crop.from_scale(reach & Box.from_image(pixels), UNIT / unit)
    detail = Crop.from_scale(frame.box, min(1, DETAIL * frame.scale))
    image = detail.extract_image(pixels)
    colours, shares = resize_image(image, frame.size), _shares(figure, skeleton, frame)

    skin = shares.pop("skin")
    clothes = shares["bottoms"] + shares["tops"] + shares["coats"]
    hiding = (shares["sleeves"] + shares["in_front"] + shares["coats"] > 0.4) | (shares["tops"] > 0.5)
    frame_joints = transform_points(joints.reshape(-1, 2), frame.transform_from_photo).reshape(joints.shape)
    legs = Legs.of(
        frame_joints,
        unit * frame.scale,
        shares["bottoms"] + shares["tops"] + skin > 0.5,
        skin > 0.5,
        hiding & (shares["tops"] < 0.5),
    )

    empty = figure.resample_probability([ParseLabel.BACKGROUND], frame)
    sure = {
        name: dilate_mask((share > 0.8).view(np.uint8), -1)
        for name, share in {"skin": skin, "empty": empty, **shares}.items()
    }
    smooth = cv2.convertScaleAbs(continued(colours, sure["empty"]))
    fine = Crop(frame.box, (2 * frame.size[0], 2 * frame.size[1]))
    cell = detail.scale / figure.crop.scale
    mattes: dict[str, Any] = {
        name: refine_matte(detail.resample_image(share, frame), image, cell)
        if share.max() > 0.5
        else np.zeros(image.shape[:2], np.float32)
        for name, share in shares.items()
    }
    middle = legs.middles.mean(axis=0).clip(0, frame.size[0] - 1).astype(int)
    down_the_middle = (shares["bottoms"] > 0.5)[np.arange(len(middle)), middle]
    return LowerBodyInputs(
        frame,
        legs,
        _waist(down_the_middle, legs),
        _is_skirt(clothes > 0.5, legs),
        leg_colours(figure, colours, sure["skin"], smooth, legs.torso_length),
        cv2.convertScaleAbs(continued(colours, sure["bottoms"], UNSEEN_BOTTOM)),
        Backdrop.of(smooth, frame, sure["empty"], figure.photo.pixels, detail),
        extract_folds(
            resize_image(image, fine.size), fine.resample_image(shares["bottoms"], frame) > 0.6, 2 * legs.torso_length
        ),
        detail,
        soft=detail.resample_image((2 * (empty + skin + clothes) - 1).clip(0, 1), frame),
        **mattes,
    )


def _shares(figure: ParsedPerson, skeleton: Skeleton, frame: Crop) -> dict[str, Array]:
    """The parser often takes one kind of clothing for another, so where on the body it lies has a say too."""
    regions = RegionMap.from_parsed_person(figure, skeleton)
    worn, bottom, skin = (
        regions.resample_probability(frame, region) for region in (Region.SOURCE_GARMENT, Region.BOTTOM, Region.SKIN)
    )
    body = skeleton.transform_points(frame.transform_from_photo).compute_body_coordinates(
        make_coordinate_grid(worn.shape)
    )
    down, arm_distance = body.torso_coordinates[1], body.arm_distance
    coat = np.minimum(frame.resample_image(coat_share(figure), figure.crop), worn + bottom) * (down < 2.3)
    dress = figure.resample_probability([ParseLabel.DRESS], frame) * smoothstep(down, 0.7, 0.75)
    upper = np.maximum((worn - dress).clip(min=0), coat)
    # A sleeve over the hips looks like the rest of its garment, and only the pose tells them apart.
    on_arm = smoothstep(arm_distance, 0.9 * SLEEVE_RADIUS, 0.7 * SLEEVE_RADIUS)
    sleeves = np.maximum(upper, np.minimum(dress, worn)) * on_arm
    bare_arms = skin * (arm_distance < 1.5 * ARM_RADIUS)
    return {
        "skin": skin - bare_arms,
        "bottoms": (worn + bottom - np.maximum(upper, sleeves)).clip(0, 1),
        "tops": (upper - coat) * (1 - on_arm),
        "coats": coat * (1 - on_arm),
        "sleeves": sleeves,
        "in_front": regions.resample_probability(frame, Region.HEAD, Region.OCCLUDER) + bare_arms,
    }


def coat_share(figure: ParsedPerson) -> Array:
    """In the figure's window: outerwear that reaches up to the chest, unlike a trouser leg that was taken for it."""
    share, skeleton = (
        figure.label_probabilities[ParseLabel.OUTERWEAR],
        Skeleton.from_pose(figure.pose).transform_points(figure.crop.transform_from_photo),
    )
    count, pieces = cv2.connectedComponents((share > 0.5).view(np.uint8))
    on_chest = skeleton.to_torso_coordinates(make_coordinate_grid(share.shape))[1] < 0.6
    is_coat = np.bincount(pieces[on_chest], minlength=count) > 0.08 * skeleton.torso_length**2
    is_coat[0] = False
    return np.asarray(share * dilate_mask(is_coat[pieces.astype(int)].view(np.uint8), 2))


def _waist(clothed: Array, legs: Legs) -> float:
    """High enough to cover the old waistband."""
    usual, rows = legs.hip + WAIST * legs.torso_length, np.flatnonzero(clothed)
    return float(np.clip(rows[0] - 1.5 if len(rows) else usual, usual - 0.2 * legs.torso_length, usual))


def _is_skirt(clothed: Array, legs: Legs) -> bool:
    """A skirt has no gap between the knees, or ends above them."""
    rows = np.flatnonzero(np.abs(legs.stations.mean(axis=0) - 0.9) < 0.4)
    columns = legs.middles[:, rows].clip(0, clothed.shape[1] - 1).astype(int)
    on_legs, between = clothed[rows, columns].all(axis=0), clothed[rows, columns.sum(axis=0) // 2]
    wide = (
        np.nansum(legs.dressed[[0, 1], [0, 1]][:, rows] - legs.bare[[0, 1], [0, 1]][:, rows], axis=0)
        > 0.12 * legs.torso_length
    )
    return bool(len(rows) and (on_legs & between & wide).mean() > 0.5 * on_legs.mean() + 0.05)
