"""Split skin into limbs by the pose, because no data set labels them."""

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import (
    ARM_JOINTS,
    ARM_LABELS,
    HIP_JOINTS,
    LEG_JOINTS,
    LEG_LABELS,
    MIN_KEYPOINT_CONFIDENCE,
    FineLabel,
    Joint,
    estimate_torso_length,
)

ARM_RADIUS, LEG_RADIUS, TORSO_RADIUS = 0.1, 0.14, 0.27  # torso lengths
BONE_LENGTH = 0.7  # torso lengths, for a bone whose end is out of view


def label_limbs(labels: Array, pose: Array) -> None:
    """Relabel each skin pixel of the (H, W) `FineLabel` map by the nearest bone of the (18, 3) `pose`, in place."""
    is_skin = np.isin(labels, [FineLabel.SKIN, *ARM_LABELS, *LEG_LABELS])
    points, torso_length = np.argwhere(is_skin)[:, ::-1], estimate_torso_length(pose)
    neck, down = pose[Joint.NECK, :2], np.array([0, torso_length])
    has_hips = pose[HIP_JOINTS, 2].min() >= MIN_KEYPOINT_CONFIDENCE
    pelvis = pose[HIP_JOINTS, :2].mean(axis=0) if has_hips else neck + down
    bones = [(FineLabel.SKIN, neck - 0.4 * down, neck, 0.6 * TORSO_RADIUS)]
    bones += [(FineLabel.SKIN, neck + 0.1 * down, 0.15 * neck + 0.85 * pelvis, TORSO_RADIUS)]
    limbs = zip([*ARM_LABELS, *LEG_LABELS], [*ARM_JOINTS, *LEG_JOINTS], strict=True)
    for label, (root, *joints) in limbs:
        if pose[root, 2] < MIN_KEYPOINT_CONFIDENCE:
            continue
        start, step = pose[root, :2], BONE_LENGTH * down
        for joint in joints:
            end = pose[joint, :2] if pose[joint, 2] >= MIN_KEYPOINT_CONFIDENCE else start + step
            bones.append((label, start, end, ARM_RADIUS if label in ARM_LABELS else LEG_RADIUS))
            start, step = end, end - start
    distances = [
        # The first two bones are the trunk's. A limb that passes in front of it takes precedence.
        np.maximum(_measure_distances(points, start, end) / torso_length - radius, -0.02 if index < 2 else -1)
        for index, (_, start, end, radius) in enumerate(bones)
    ]
    labels[is_skin] = np.array([bone[0] for bone in bones])[np.argmin(distances, axis=0)]


def _measure_distances(points: Array, start: Array, end: Array) -> Array:
    """Return the distance of each of the (N, 2) `points` from the segment between `start` and `end`."""
    direction = end - start
    fractions = ((points - start) @ direction / (direction @ direction + 1e-6)).clip(0, 1)
    return np.asarray(np.linalg.norm(points - start - fractions[:, None] * direction, axis=1))
