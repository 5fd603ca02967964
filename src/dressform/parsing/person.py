"""Detect the most prominent person in a photo, then parse their pose and labels in a close-up crop."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.errors import NoPersonError
from dressform.imaging.crops import Box, Crop
from dressform.imaging.reading import Photo
from dressform.parsing.inference import ParserOutput, ParserSession
from dressform.parsing.labels import (
    LEG_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    SHOULDER_JOINTS,
    FineLabel,
    Joint,
    ParseLabel,
    estimate_torso_length,
    merge_fine_labels,
)
from dressform.parsing.pose import PersonDetection, detect_people

PARSER_TORSO_LENGTH = 112  # in parser input pixels; the scale at which the parser is most accurate
MIN_TORSO_LENGTH = 24  # in photo pixels
OVERVIEW_ZOOMS = (1, 2.5)  # the second pass detects distant people
MIN_RELATIVE_TORSO_LENGTH = 0.4  # people who are smaller than this, relative to the subject, are not counted


@dataclass(frozen=True, eq=False)
class DatasetParseMaps:
    """A dataset's annotations of one photo. Each map spans the whole photo, at its own resolution."""

    labels: Array  # `LipLabel` values
    plus_labels: Array  # `LipLabel` values, with the corrections of CP-VTON+
    plus_body: Array  # the body mask of CP-VTON+; positive on the person


@dataclass(frozen=True, eq=False)
class ParsedPerson:
    """A person photo with the pose and parse map of its subject."""

    photo: Photo
    pose: Array  # (18, 3), indexed by `Joint`: x and y in photo pixels, and confidence in [0, 1]
    crop: Crop  # the coordinate frame of the probabilities
    # (`FineLabel`, H, W) float32 in [0, 1]; other people are background. A data set's labels and a parser of release
    # 0.5.0 have no subclasses, so they fill only the first `len(ParseLabel)` planes.
    fine_probabilities: Array
    person_count: int  # the number of people in the photo, including the subject
    dataset_maps: DatasetParseMaps | None = None

    @cached_property
    def label_probabilities(self) -> Array:
        """(`ParseLabel`, H, W) float32 in [0, 1]."""
        return make_read_only(merge_fine_labels(self.fine_probabilities))

    def sum_fine_probabilities(self, labels: list[FineLabel]) -> Array:
        """Return the (H, W) float32 probability of any of `labels`."""
        planes = self.fine_probabilities
        return np.asarray(planes[[label for label in labels if label < len(planes)]].sum(axis=0))

    @cached_property
    def cropped_image(self) -> Array:
        """The photo in `crop`, as (H, W, 3) uint8."""
        return self.crop.extract_image(self.photo.pixels)

    def resample_probability(self, labels: list[ParseLabel], crop: Crop) -> Array:
        """Return the summed probability of `labels` in `crop`, as (H, W) float32."""
        return crop.resample_image(self.label_probabilities[labels].sum(axis=0), self.crop)

    def compute_label_map(self, crop: Crop) -> Array:
        """Return the most probable `ParseLabel` of each pixel of `crop`, as (H, W) uint8."""
        probabilities = [self.resample_probability([label], crop) for label in ParseLabel]
        return np.asarray(np.argmax(probabilities, axis=0), np.uint8)


def parse_person(parser: ParserSession, photo: Photo) -> ParsedPerson:
    """Parse the most prominent person in `photo`, or raise `NoPersonError`."""
    for zoom in OVERVIEW_ZOOMS:
        overview = parser.parse_overview(photo.pixels, zoom)
        if detections := detect_people(overview):
            break
        if (overview.label_probabilities[ParseLabel.PRODUCT] > 0.5).mean() > 0.1:
            raise NoPersonError(f"{photo.name}: shows a garment and no person; the person's photo comes first")
    else:
        raise NoPersonError(f"{photo.name}: no person found")

    subject = max(detections, key=lambda detection: _score_prominence(detection, photo))
    if subject.torso_length < MIN_TORSO_LENGTH:
        raise NoPersonError(f"{photo.name}: the person is too small to dress; use a closer or larger photo")
    box = _compute_close_up_box(subject, overview) & Box.from_image(photo.pixels)
    close_up = parser.parse_close_up(overview, photo.pixels, box, PARSER_TORSO_LENGTH / subject.torso_length)
    neck = subject.pose[Joint.NECK, :2]
    refined = min(
        detections if close_up is overview else detect_people(close_up),
        key=lambda detection: np.linalg.norm(detection.pose[Joint.NECK, :2] - neck),
        default=None,
    )
    if (
        refined is None
        or not _has_shoulders_or_thighs(refined.pose)
        or estimate_torso_length(refined.pose) < 0.3 * subject.torso_length
    ):
        raise NoPersonError(f"{photo.name}: no person found with both shoulders, or both legs, in view")

    probabilities = close_up.fine_probabilities * refined.instance_region
    probabilities[ParseLabel.BACKGROUND] += ~refined.instance_region
    person_count = sum(other.torso_length > MIN_RELATIVE_TORSO_LENGTH * subject.torso_length for other in detections)
    return ParsedPerson(
        photo, make_read_only(refined.pose), close_up.label_crop, make_read_only(probabilities), person_count
    )


def _has_shoulders_or_thighs(pose: Array) -> bool:
    thigh_joints = [*LEG_JOINTS[0][:2], *LEG_JOINTS[1][:2]]
    return bool(max(pose[SHOULDER_JOINTS, 2].min(), pose[thigh_joints, 2].min()) >= MIN_KEYPOINT_CONFIDENCE)


def _score_prominence(detection: PersonDetection, photo: Photo) -> float:
    """Return the torso length, reduced by up to 25% with the horizontal distance from the centre of `photo`."""
    center_offset = abs(detection.pose[Joint.NECK, 0] / photo.pixels.shape[1] - 0.5)
    return float(detection.torso_length * (1 - 0.5 * center_offset))


def _compute_close_up_box(detection: PersonDetection, overview: ParserOutput) -> Box:
    """Return the person's padded bounding box in photo pixels, clipped to a body's maximum extent from the neck."""
    neck, torso_length = detection.pose[Joint.NECK, :2], detection.torso_length
    mask_corners = overview.label_crop.get_mask_box(detection.mask).corners
    torso_corners = neck + torso_length * np.array([(-0.6, -0.5), (0.6, 1)])
    max_box = Box.from_points(neck + torso_length * np.array([(-2, -1.8), (2, 3.6)]))
    return Box.from_points(np.vstack([mask_corners, torso_corners]), 0.25 * torso_length) & max_box
