"""Validate a data set's labels against its pose, and derive from the pose the classes that they lack."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop, make_coordinate_grid, resize_image
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import (
    ARM_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    Joint,
    LipLabel,
    ParseLabel,
    estimate_torso_length,
    has_shoulders,
)

LIP_LABELS_BY_PARSE_LABEL = {
    ParseLabel.BACKGROUND: [LipLabel.BACKGROUND],
    ParseLabel.HAIR: [LipLabel.HAT, LipLabel.HAIR],
    ParseLabel.FACE: [LipLabel.FACE, LipLabel.SUNGLASSES],
    ParseLabel.SKIN: [LipLabel.SKIN, LipLabel.LEFT_ARM, LipLabel.RIGHT_ARM, LipLabel.LEFT_LEG, LipLabel.RIGHT_LEG],
    ParseLabel.HANDS: [LipLabel.GLOVE],
    ParseLabel.TOP: [LipLabel.UPPER_CLOTHES],
    ParseLabel.OUTERWEAR: [LipLabel.COAT],
    ParseLabel.BOTTOM: [LipLabel.PANTS, LipLabel.SKIRT],
    ParseLabel.DRESS: [LipLabel.DRESS, LipLabel.JUMPSUIT],
    ParseLabel.OTHER: [LipLabel.SCARF, LipLabel.SOCKS, LipLabel.LEFT_SHOE, LipLabel.RIGHT_SHOE],
}
LIP_TO_PARSE_LABEL = np.array(
    [next(label for label, lip_labels in LIP_LABELS_BY_PARSE_LABEL.items() if lip in lip_labels) for lip in LipLabel],
    np.uint8,
)


def compute_joint_coverage(mask: Array, pose: Array) -> float:
    """Return the fraction of the visible joints of `pose`, (N, 3) in mask pixels, on or near the boolean `mask`."""
    dilated_mask = dilate_mask(mask.view(np.uint8), min(0.02 * len(mask), 12))
    xs, ys = pose[pose[:, 2] >= MIN_KEYPOINT_CONFIDENCE, :2].T
    is_in_bounds = (xs >= 0) & (xs < mask.shape[1]) & (ys >= 0) & (ys < mask.shape[0])
    return float(dilated_mask[ys[is_in_bounds].astype(int), xs[is_in_bounds].astype(int)].sum() / max(len(xs), 1))


def is_lip_numbering(labels: Array, pose: Array) -> bool:
    """Return whether `labels`, interpreted as `LipLabel`, has a face at the nose and clothing on the chest."""
    nose = pose[[Joint.NOSE]]
    if nose[0, 2] >= MIN_KEYPOINT_CONFIDENCE and not compute_joint_coverage(labels == LipLabel.FACE, nose):
        return False
    clothing_mask = np.isin(labels, [LipLabel.UPPER_CLOTHES, LipLabel.DRESS, LipLabel.COAT, LipLabel.JUMPSUIT])
    if not has_shoulders(pose):
        return bool(clothing_mask.any())
    chest = pose[Joint.NECK] + np.linspace(0.1, 0.7, 7)[:, None] * (0, estimate_torso_length(pose), 0)
    return compute_joint_coverage(clothing_mask, chest) > 0


def draw_face_mask(shape: tuple[int, ...], pose: Array) -> Array:
    """Return a boolean mask of `shape` with an ellipse around the nose and ears. `pose` is (18, 3) in its pixels."""
    mask, points = np.zeros(shape, np.uint8), pose[[Joint.NOSE, Joint.RIGHT_EAR, Joint.LEFT_EAR]]
    if (is_visible := points[:, 2] >= MIN_KEYPOINT_CONFIDENCE).any() and has_shoulders(pose):
        (x, y), torso_length = points[is_visible, :2].mean(axis=0), estimate_torso_length(pose)
        cv2.ellipse(
            mask,
            (round(x), round(y - 0.03 * torso_length)),
            (round(0.2 * torso_length), round(0.22 * torso_length)),
            0,
            0,
            360,
            1,
            -1,
        )
    return mask > 0


def draw_hand_mask(shape: tuple[int, ...], pose: Array) -> Array:
    """Return a boolean mask of `shape` with a disc beyond each wrist. `pose` is (18, 3) in its pixels."""
    mask, torso_length = np.zeros(shape, bool), estimate_torso_length(pose)
    for _, elbow, wrist in ARM_JOINTS:
        if pose[[elbow, wrist], 2].min() >= MIN_KEYPOINT_CONFIDENCE:
            forearm_direction, offsets = (
                pose[wrist, :2] - pose[elbow, :2],
                make_coordinate_grid(shape) - pose[wrist, :2],
            )
            forearm_direction /= np.linalg.norm(forearm_direction) + 1e-6
            mask |= (offsets @ forearm_direction > 0) & (
                np.linalg.norm(offsets - 0.15 * torso_length * forearm_direction, axis=2) < 0.22 * torso_length
            )
    return mask


def convert_lip_labels(lip: Array, crop: Crop, pose: Array) -> Array:
    """Convert an (H, W) `LipLabel` map to (len(ParseLabel), height, width) probabilities in [0, 1] at `crop.size`.

    `crop` covers the whole map, and `pose` is (18, 3) in crop pixels.
    """
    parse_labels = LIP_TO_PARSE_LABEL[lip]
    probabilities = np.array(
        [resize_image((parse_labels == label).view(np.uint8) * np.uint8(255), crop.size) for label in ParseLabel]
    )
    probabilities = probabilities / np.float32(255)
    if has_shoulders(pose):
        torso_u, torso_v = (
            (make_coordinate_grid(probabilities.shape[1:]) - pose[Joint.NECK, :2]) / estimate_torso_length(pose)
        ).transpose(2, 0, 1)
        reassignments = [(ParseLabel.SKIN, ParseLabel.HANDS, draw_hand_mask(torso_v.shape, pose))]
        if not (lip == LipLabel.SKIN).any():  # LIP labels the neck and chest as background
            reassignments.append(
                (
                    ParseLabel.BACKGROUND,
                    ParseLabel.SKIN,
                    (torso_v > -0.3) & (np.abs(torso_u) < _compute_neck_half_width(torso_v)),
                )
            )
        for source, target, region in reassignments:
            probabilities[target] += probabilities[source] * region
            probabilities[source] *= ~region
    return np.asarray(probabilities)


def _compute_neck_half_width(torso_v: Array) -> Array:
    return np.asarray(np.interp(torso_v, (-0.12, 0, 0.35, 0.4), (0.1, 0.28, 0.2, 0)))
