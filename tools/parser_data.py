"""Convert the public datasets into training examples for the parser.

    python tools/parser_data.py DATA poses.json OUTPUT

DATA has the layout that `docs/training.md` describes. Photos without labels get the shipped parser's, which
`parser_teacher.py` then replaces.
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from street_labels import read_label_lookup

from dressform.arrays import Array
from dressform.datasets.label_conversion import draw_face_mask, draw_hand_mask
from dressform.datasets.poses import JOINT_ORDERS
from dressform.errors import DressformError
from dressform.imaging.crops import Box, Crop, get_image_size, limit_image_size
from dressform.imaging.reading import Photo, read_photo
from dressform.models.manifest import Model
from dressform.parsing.garment import segment_garment
from dressform.parsing.inference import ARCHITECTURE, ParserSession
from dressform.parsing.labels import (
    LEG_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    Joint,
    ParseLabel,
    estimate_torso_length,
)
from dressform.parsing.person import parse_person
from dressform.training.recipes.parser.limbs import label_limbs
from dressform.training.scenes import Example

MAX_SIDE = 640

type Poses = dict[str, list[list[float]]]


def read_image(directory: Path, stem: str) -> Array:
    return np.array(Image.open(next(directory.glob(f"{stem}.*"))))


def label_face_and_hands(labels: Array, pose: Array, jaw_points: Array | None) -> None:
    """Relabel skin as face or hands, in place. The face lies above `jaw_points`, or without them in an ellipse."""
    if jaw_points is None:
        face_mask = draw_face_mask(labels.shape, pose)
    else:
        forehead_points = jaw_points - (0, 0.3 * estimate_torso_length(pose))
        hull = cv2.convexHull(np.vstack([jaw_points, forehead_points]).astype(np.int32))
        face_mask = cv2.dilate(cv2.fillConvexPoly(np.zeros_like(labels), hull, 1), np.ones((3, 9), np.uint8)) > 0
    labels[face_mask & (labels == ParseLabel.SKIN)] = ParseLabel.FACE
    labels[draw_hand_mask(labels.shape, pose) & (labels == ParseLabel.SKIN)] = ParseLabel.HANDS


def remove_background_gaps(mask: Array, image: Array) -> Array:
    """Remove background-colored regions from `mask`. The dataset's masks fill the gaps between straps and sleeves."""
    color_distance = np.abs(image - np.median(image[~mask], axis=0)).max(axis=2)
    contrast = np.median(color_distance[mask])
    if contrast < 25:
        return mask
    component_count, component_labels = cv2.connectedComponents((color_distance <= 5).astype(np.uint8), connectivity=4)
    areas = np.bincount(component_labels.ravel(), minlength=component_count)
    background_areas = np.bincount(component_labels.ravel(), (color_distance <= 2).ravel(), component_count)
    is_gap = (background_areas > 0.75 * areas) & (areas > 150)
    is_gap[0] = False
    # White stripes are also close to the background color, so the looser threshold applies only next to a gap.
    near_gap_mask = cv2.dilate((is_gap[component_labels] | ~mask).astype(np.uint8), np.ones((5, 5))) > 0
    return mask & ~(near_gap_mask & (color_distance < min(0.3 * contrast, 16)))


def convert_pairs(split_directory: Path, output_directory: Path) -> None:
    label_lookup = np.zeros(256, np.uint8)
    for value, label_name in json.loads((split_directory / "labels.json").read_text()).items():
        label_lookup[int(value)] = ParseLabel[label_name.upper()]
    for path in sorted((split_directory / "image").iterdir()):
        stem = path.stem
        garment_image = read_image(split_directory / "cloth", stem)
        garment_mask = remove_background_gaps(read_image(split_directory / "cloth-mask", stem) > 0, garment_image)
        # The dataset's masks include a one-pixel border of background.
        garment_labels = cv2.erode(garment_mask * np.uint8(ParseLabel.PRODUCT), np.ones((3, 3)))
        Example(garment_image, garment_labels, np.zeros((18, 3))).save(output_directory / "products" / stem)

        people = json.loads(next((split_directory / "openpose_json").glob(f"{stem}*")).read_text())["people"]
        person = max(people, key=lambda person: sum(person["pose_keypoints_2d"][2::3]))
        pose = np.reshape(person["pose_keypoints_2d"], (-1, 3))[JOINT_ORDERS[25]]
        if pose[[Joint.RIGHT_SHOULDER, Joint.LEFT_SHOULDER], 2].min() < MIN_KEYPOINT_CONFIDENCE:
            continue
        jaw_keypoints = np.reshape(person["face_keypoints_2d"], (-1, 3))[:17]
        is_jaw_visible = len(jaw_keypoints) and jaw_keypoints[:, 2].mean() > MIN_KEYPOINT_CONFIDENCE
        image = np.array(Image.open(path))
        labels = label_lookup[read_image(split_directory / "image-parse", stem)]
        label_face_and_hands(labels, pose, jaw_keypoints[:, :2] if is_jaw_visible else None)
        Example(image, labels, pose).save(output_directory / "studio" / stem)


def read_pose(keypoints: list[list[float]], image: Array) -> Array:
    """Mark each leg joint that is inside `image` as visible, so that joints under clothes are learned too."""
    pose, joints = np.array(keypoints), np.ravel(LEG_JOINTS)
    pose[joints, 2] = ((pose[joints, :2] >= 0) & (pose[joints, :2] < get_image_size(image))).all(axis=1)
    return pose


def convert_street_photos(split_directory: Path, poses: Poses, output_directory: Path) -> None:
    label_lookup = read_label_lookup(split_directory.parent / "labels.txt")
    for path in sorted((split_directory / "image").iterdir()):
        if path.stem not in poses:
            continue
        image, labels = np.array(Image.open(path)), label_lookup[read_image(split_directory / "image-parse", path.stem)]
        pose = read_pose(poses[path.stem], image)
        if is_pose_on_person(pose, labels):
            label_face_and_hands(labels, pose, None)
            label_limbs(labels, pose)
            Example(image, labels, pose).save(output_directory / path.stem)


def convert_unlabeled_people(parser: ParserSession, directory: Path, poses: Poses, output_directory: Path) -> None:
    for path in sorted(path for path in directory.iterdir() if path.stem in poses):
        pixels = read_photo(path).pixels
        image = limit_image_size(pixels, MAX_SIDE)
        pose = read_pose(poses[path.stem], pixels)
        pose[:, :2] *= len(image) / len(pixels)
        with suppress(DressformError):
            person = parse_person(parser, Photo(image, None, path.name))
            labels = person.compute_label_map(Crop(Box.from_image(image), get_image_size(image)))
            if is_pose_on_person(pose, labels):
                Example(image, labels, pose).save(output_directory / path.stem)


def convert_unlabeled_garments(parser: ParserSession, directory: Path, output_directory: Path) -> None:
    for path in sorted(directory.glob("*/*.*")):
        image = limit_image_size(read_photo(path).pixels, MAX_SIDE)
        with suppress(DressformError):
            if garment := segment_garment(parser, Photo(image, None, path.name)):
                mask = garment.resample_matte(Crop(Box.from_image(image), get_image_size(image))) > 0.5
                Example(image, mask * np.uint8(ParseLabel.PRODUCT), np.zeros((18, 3))).save(
                    output_directory / path.stem
                )


def is_pose_on_person(pose: Array, labels: Array) -> bool:
    """The pose model may have found a bystander, or guessed the pose of a person who is mostly out of view."""
    x, y = pose[Joint.NECK, :2].astype(int)
    return bool(min(x, y) >= 0 and labels[y : y + 1, x : x + 1].any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data_directory", "poses_path", "output_directory"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    source, output, poses = args.data_directory, args.output_directory, json.loads(args.poses_path.read_text())
    convert_street_photos(source / "street" / "train", poses, output / "street")
    convert_street_photos(source / "street" / "val", poses, output / "val")
    convert_pairs(source / "viton-hd" / "train", output)
    session = ParserSession(Model.open("parser", ARCHITECTURE))
    for kind in ("unlabeled-street", "shop"):
        convert_unlabeled_people(session, source / kind, poses, output / kind)
    convert_unlabeled_garments(session, source / "garments", output / "home")


if __name__ == "__main__":
    main()
