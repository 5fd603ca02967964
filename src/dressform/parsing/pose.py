"""Separate the parser's output into person instances, and locate the joints of each."""

from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import make_coordinate_grid, transform_points
from dressform.parsing.inference import INSTANCE_OFFSET_UNIT, INSTANCE_STRIDE, JOINT_STRIDE, LABEL_STRIDE, ParserOutput
from dressform.parsing.labels import LEG_JOINTS, MIN_KEYPOINT_CONFIDENCE, SHOULDER_JOINTS, Joint, ParseLabel

MIN_NECK_CONFIDENCE = 0.15
MIN_NECK_DISTANCE = 0.5  # in torso lengths; a closer peak is suppressed as a duplicate
THIGH_TO_TORSO_RATIO = 0.79
MIN_AREA = 0.25  # in square torso lengths; a head and chest alone are about 0.8


@dataclass(frozen=True, eq=False)
class PersonDetection:
    """One person instance in a `ParserOutput`."""

    pose: Array  # (18, 3), indexed by `Joint`: x and y in photo pixels, and confidence in [0, 1]
    torso_length: float  # in photo pixels, as regressed by the parser
    instance_region: Array  # (H, W) bool in `label_crop`: the cells that are assigned to this instance
    mask: Array  # (H, W) bool: the foreground cells of `instance_region`


def detect_people(output: ParserOutput) -> list[PersonDetection]:
    """Return one detection per neck peak, most confident first. Without a neck, try to detect a pair of legs."""
    heatmaps = 1 / (1 + np.exp(-output.joint_logits))
    necks, torso_lengths = _find_necks(heatmaps[Joint.NECK], output.instance_offsets[2])
    if not necks:
        return _detect_legs_only(output, heatmaps)

    instance_indices = _assign_instances(output, np.array(necks))
    person_mask = _compute_person_mask(output)
    step = JOINT_STRIDE // LABEL_STRIDE
    detections = []
    for index, torso_length in enumerate(torso_lengths):
        region = instance_indices == index
        mask = region & person_mask
        if mask.sum() * LABEL_STRIDE**2 > MIN_AREA * torso_length**2:
            pose = _locate_joints(heatmaps, region[step // 2 :: step, step // 2 :: step])
            pose = transform_points(pose, output.crop.transform_to_photo)
            detections.append(PersonDetection(pose, torso_length / output.crop.scale, region, mask))
    return detections


def _find_necks(heatmap: Array, log_torso_lengths: Array) -> tuple[list[Array], list[float]]:
    """Return the (x, y) and torso length of each neck in crop pixels, after non-maximum suppression."""
    peaks = np.argwhere((heatmap >= cv2.dilate(heatmap, np.ones((3, 3)))) & (heatmap > MIN_NECK_CONFIDENCE))
    last_cell = np.array(log_torso_lengths.shape[::-1]) - 1
    necks: list[Array] = []
    torso_lengths: list[float] = []
    for row, column in sorted(peaks, key=lambda peak: -heatmap[tuple(peak)]):
        neck = (np.array([column, row]) + 0.5) * JOINT_STRIDE - 0.5
        # Half a cell below the neck is on the chest, where the torso length is supervised.
        x, y = np.minimum(np.add(neck, (0, JOINT_STRIDE / 2)) // INSTANCE_STRIDE, last_cell).astype(int)
        if all(
            np.linalg.norm(neck - other_neck) > MIN_NECK_DISTANCE * other_length
            for other_neck, other_length in zip(necks, torso_lengths, strict=True)
        ):
            necks.append(neck)
            torso_lengths.append(INSTANCE_OFFSET_UNIT * float(np.exp(log_torso_lengths[y, x])))
    return necks, torso_lengths


def _compute_person_mask(output: ParserOutput) -> Array:
    probabilities = output.label_probabilities
    return np.asarray(probabilities[ParseLabel.BACKGROUND] + probabilities[ParseLabel.PRODUCT] < 0.5)


def _detect_legs_only(output: ParserOutput, heatmaps: Array) -> list[PersonDetection]:
    """Detect a person whose neck is above the image. The neck and shoulders are extrapolated, with confidence 0."""
    if heatmaps[[knee for _, knee, _ in LEG_JOINTS]].max() < MIN_KEYPOINT_CONFIDENCE:
        return []
    pose, mask = _locate_joints(heatmaps, np.ones(heatmaps.shape[1:], bool)), _compute_person_mask(output)
    hips, knees = (pose[[leg[joint] for leg in LEG_JOINTS]] for joint in (0, 1))
    torso_length = float(np.linalg.norm(knees[:, :2] - hips[:, :2], axis=1).mean()) / THIGH_TO_TORSO_RATIO
    if (
        min(*hips[:, 2], *knees[:, 2]) < MIN_KEYPOINT_CONFIDENCE
        or mask.sum() * LABEL_STRIDE**2 < 2 * MIN_AREA * torso_length**2
        or torso_length < 8
    ):
        return []
    neck_x, neck_y = hips[:, :2].mean(axis=0) - (0, torso_length)
    if neck_y > 0.15 * torso_length:
        return []
    pose[[Joint.NECK, *SHOULDER_JOINTS]] = [(neck_x + side * torso_length / 3, neck_y, 0) for side in (0, -1, 1)]
    pose = transform_points(pose, output.crop.transform_to_photo)
    return [PersonDetection(pose, torso_length / output.crop.scale, np.ones_like(mask), mask)]


def _assign_instances(output: ParserOutput, necks: Array) -> Array:
    """Return, for each label cell, the index of the neck in (N, 2) `necks` that its offset is nearest to."""
    shape = output.label_probabilities.shape[1:]
    if len(necks) == 1:
        return np.zeros(shape, int)
    offsets = cv2.resize(output.instance_offsets[:2].transpose(1, 2, 0), shape[::-1])
    predicted_necks = make_coordinate_grid(shape, LABEL_STRIDE) + INSTANCE_OFFSET_UNIT * offsets
    return np.asarray(np.linalg.norm(predicted_necks - necks[:, None, None], axis=-1).argmin(axis=0))


def _locate_joints(heatmaps: Array, region: Array) -> Array:
    """Return (joints, 3): the 5 x 5 centroid, in crop pixels, and value of each heatmap's maximum in `region`."""
    rows, columns = np.unravel_index((heatmaps * region).reshape(len(heatmaps), -1).argmax(axis=1), heatmaps.shape[1:])
    offsets, joints = np.arange(-2, 3), np.arange(len(heatmaps))
    padded = np.zeros(np.add(heatmaps.shape, (0, 4, 4)), heatmaps.dtype)
    padded[:, 2:-2, 2:-2] = heatmaps
    patches = padded[
        joints[:, None, None], (rows[:, None] + 2 + offsets)[:, :, None], (columns[:, None] + 2 + offsets)[:, None]
    ]
    patches /= patches.sum(axis=(1, 2), keepdims=True) + 1e-12
    centroids = np.column_stack([columns + patches.sum(axis=1) @ offsets, rows + patches.sum(axis=2) @ offsets])
    return np.column_stack([(centroids + 0.5) * JOINT_STRIDE - 0.5, heatmaps[joints, rows, columns]])
