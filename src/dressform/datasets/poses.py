"""Read OpenPose's JSON files."""

import json
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.errors import DataError, format_path
from dressform.parsing.labels import SHOULDER_JOINTS, Joint

# By keypoint count, the source index of each `Joint`. COCO-17 has no neck, so the nose is a placeholder.
JOINT_ORDERS = {
    17: [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3],
    18: list(range(18)),
    25: [*range(8), *range(9, 19)],
}


def read_poses(path: Path) -> list[Array]:
    """Return an (18, 3) pose per person: x and y in photo pixels, and a confidence of 1 if visible, else 0."""
    try:
        people = json.loads(path.read_bytes())["people"]
        keypoint_lists = [person.get("pose_keypoints_2d") or person["pose_keypoints"] for person in people]
        keypoints = [np.array(values, float).reshape(-1, 3) for values in keypoint_lists]
    except OSError as error:
        raise DataError(f"{format_path(path)}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(
            f"{format_path(path)}: expected OpenPose's JSON, whose `people` each have `pose_keypoints` or"
            " `pose_keypoints_2d` as x, y and confidence"
        ) from error
    if not keypoints:
        raise DataError(f"{format_path(path)}: lists nobody, so the pose estimator found no person")
    return [_convert_to_coco18(points, path) for points in keypoints]


def _convert_to_coco18(keypoints: Array, path: Path) -> Array:
    if len(keypoints) not in JOINT_ORDERS:
        raise DataError(f"{format_path(path)}: expected 17, 18 or 25 keypoints, got {len(keypoints)}")
    pose = keypoints[JOINT_ORDERS[len(keypoints)]]
    is_visible = np.isfinite(pose).all(axis=1) & (pose[:, 2] > 0) & (pose[:, :2] > 0).any(axis=1)
    if len(keypoints) == 17 or not is_visible[Joint.NECK]:
        pose[Joint.NECK], is_visible[Joint.NECK] = pose[SHOULDER_JOINTS].mean(axis=0), is_visible[SHOULDER_JOINTS].all()
    pose[:, 2] = 1
    return np.where(is_visible[:, None], pose, 0)
