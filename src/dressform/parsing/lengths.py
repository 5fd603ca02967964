"""Garment lengths, as hem positions along the body.

A hem position is 0 at the shoulders, 1 at the hip joints, 2 at the knees and 3 at the ankles. It is linear between
those joints and past both ends, so it does not depend on a person's size or proportions.
"""

from enum import StrEnum

import numpy as np

from dressform.arrays import Array
from dressform.errors import LengthError
from dressform.imaging.crops import transform_points
from dressform.parsing.labels import (
    HIP_JOINTS,
    LEG_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    Category,
    estimate_torso_length,
)
from dressform.parsing.person import ParsedPerson
from dressform.parsing.pose import THIGH_TO_TORSO_RATIO

SHIN_TO_TORSO_RATIO = 0.69
# The distance of each joint below the shoulders of an average standing person, in torso lengths.
STANDING_JOINT_DEPTHS = np.cumsum([0, 1, THIGH_TO_TORSO_RATIO, SHIN_TO_TORSO_RATIO])
BORDER_MARGIN = 0.05  # in torso lengths; a garment that ends this near the photo's bottom edge may continue below it
# Of the position of a category's shortest length. A higher hem means that part of the garment was not segmented.
MIN_RELATIVE_POSITION = 0.8
HIP_HALF_WIDTH = 0.25  # in torso lengths
HEM_QUANTILE = 0.75  # of the last rows of a garment's columns, which include its sides and a trouser crotch


class Length(StrEnum):
    """The garment lengths of the public API, shortest first."""

    CROPPED = "cropped"
    WAIST = "waist"
    HIP = "hip"
    THIGH = "thigh"
    KNEE = "knee"
    CALF = "calf"
    ANKLE = "ankle"
    FLOOR = "floor"


HEM_POSITIONS = dict(zip(Length, (0.64, 0.84, 1.16, 1.5, 2.0, 2.5, 2.88, 3.22), strict=True))
_LENGTHS = tuple(Length)
VALID_LENGTHS = {
    Category.TOP: _LENGTHS[: _LENGTHS.index(Length.CALF)],
    Category.OUTERWEAR: _LENGTHS,
    Category.DRESS: _LENGTHS[_LENGTHS.index(Length.THIGH) :],
    Category.BOTTOM: _LENGTHS[_LENGTHS.index(Length.THIGH) :],
}


def parse_length(name: str) -> Length:
    try:
        return Length(name)
    except ValueError:
        raise LengthError(f"the length {name!r} is none of {', '.join(Length)}") from None


def check_length(length: Length, category: Category, location: str) -> None:
    """Raise `LengthError`, prefixed with `location`, unless a garment of `category` can have `length`."""
    if length not in VALID_LENGTHS[category]:
        raise LengthError(
            f"{location}: the length '{length}' is not valid for the category '{category}';"
            f" expected one of {', '.join(VALID_LENGTHS[category])}"
        )


def find_nearest_length(hem_position: float, category: Category) -> Length:
    return min(VALID_LENGTHS[category], key=lambda length: abs(HEM_POSITIONS[length] - hem_position))


def locate_hem(hem_position: float, joint_rows: Array = STANDING_JOINT_DEPTHS) -> float:
    """Return the row of `hem_position`, given the (4,) increasing rows of the shoulders, hips, knees and ankles."""
    index = int(np.clip(hem_position, 0, 2))
    return float(joint_rows[index] + (hem_position - index) * (joint_rows[index + 1] - joint_rows[index]))


def compute_hem_position(row: float, joint_rows: Array) -> float:
    """The inverse of `locate_hem`."""
    index = int(np.searchsorted(joint_rows[1:3], row))
    return float(index + (row - joint_rows[index]) / (joint_rows[index + 1] - joint_rows[index]))


def limit_hem_position(hem_position: float, category: Category) -> float | None:
    """Limit a measured `hem_position` to the longest length of `category`. Return None if it is implausibly high."""
    shortest, *_, longest = (HEM_POSITIONS[length] for length in VALID_LENGTHS[category])
    return min(hem_position, longest) if hem_position > MIN_RELATIVE_POSITION * shortest else None


def measure_hem_position(person: ParsedPerson, garment_mask: Array, category: Category) -> float | None:
    """Return the hem position of a garment that `person` wears, or None if the photo does not show it.

    `garment_mask` is (H, W) bool in `person.crop`.
    """
    pose = transform_points(person.pose, person.crop.transform_from_photo)
    if pose[HIP_JOINTS, 2].min() < MIN_KEYPOINT_CONFIDENCE:
        return None
    torso_length, (height, width) = estimate_torso_length(pose), garment_mask.shape
    is_measured = garment_mask.any(axis=0)
    if category in (Category.TOP, Category.OUTERWEAR):  # sleeves can hang below the hem
        is_measured &= np.abs(np.arange(width) - pose[HIP_JOINTS, 0].mean()) < HIP_HALF_WIDTH * torso_length
    last_rows = height - 0.5 - garment_mask[::-1, is_measured].argmax(axis=0)
    if not is_measured.any() or last_rows.max() > height - BORDER_MARGIN * torso_length:
        return None
    return compute_hem_position(float(np.quantile(last_rows, HEM_QUANTILE)), _get_joint_rows(pose, torso_length))


def _get_joint_rows(pose: Array, torso_length: float) -> Array:
    """Return the (4,) rows for `locate_hem`. Joints that are not detected get a standing person's proportions."""
    hip_row, bone_lengths = pose[HIP_JOINTS, 1].mean(), np.diff(STANDING_JOINT_DEPTHS)[1:] * torso_length
    rows = [hip_row - torso_length, hip_row]
    for joints, bone_length in zip(np.transpose(LEG_JOINTS)[1:], bone_lengths, strict=True):
        row = pose[joints, 1].mean()
        is_detected = pose[joints, 2].min() >= 2 * MIN_KEYPOINT_CONFIDENCE and row > rows[-1] + 0.3 * bone_length
        rows.append(row if is_detected else rows[-1] + bone_length)
    return np.array(rows)
