"""Score a parser on labelled examples: the IoU of each class, and the keypoint error.

python tools/parser_scores.py EXAMPLES/val [--parser DIRECTORY]
"""

import argparse
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.errors import NoPersonError
from dressform.imaging.crops import Box, Crop, get_image_size
from dressform.imaging.reading import Photo
from dressform.models.manifest import Model
from dressform.parsing.inference import ARCHITECTURE, ParserSession
from dressform.parsing.labels import (
    MIN_KEYPOINT_CONFIDENCE,
    PARENT_LABELS,
    FineLabel,
    Joint,
    ParseLabel,
    estimate_torso_length,
)
from dressform.parsing.person import parse_person
from dressform.training.scenes import Example

BODY_JOINTS = slice(Joint.NECK, Joint.RIGHT_EYE)


def count_confusions(expected: Array, actual: Array) -> Array:
    size = len(FineLabel)
    return np.bincount(size * expected.ravel().astype(int) + actual.ravel(), minlength=size**2).reshape(size, size)


def print_ious(confusions: Array, labels: type[FineLabel | ParseLabel]) -> None:
    hits = np.diag(confusions)
    unions = confusions.sum(axis=0) + confusions.sum(axis=1) - hits
    ious = {label.name.lower(): hits[label] / unions[label] for label in labels if confusions[label].any()}
    print(f"{labels.__name__} IoU: mean {np.mean(list(ious.values())):.3f}")
    print(", ".join(f"{name} {iou:.2f}" for name, iou in ious.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example_directory", type=Path)
    parser.add_argument("--parser", default="parser")
    args = parser.parse_args()
    session = ParserSession(Model.open(args.parser, ARCHITECTURE))
    fine_confusions, coarse_confusions = np.zeros((2, len(FineLabel), len(FineLabel)), int)
    joint_errors = []
    for path in sorted(args.example_directory.glob("*.npz")):
        example = Example.load(path)
        try:
            person = parse_person(session, Photo(example.image, None, path.name))
        except NoPersonError as error:
            print(f"Not scored: {error}")
            continue
        crop = Crop(Box.from_image(example.image), get_image_size(example.image))
        fine_labels = np.argmax(
            [crop.resample_image(plane, person.crop) for plane in person.fine_probabilities], axis=0
        )
        is_parsed = crop.resample_mask(np.ones_like(person.fine_probabilities[0]), person.crop) > 0
        fine_confusions += count_confusions(example.labels, fine_labels * is_parsed)
        coarse_labels = person.compute_label_map(crop) * is_parsed
        coarse_confusions += count_confusions(np.take(PARENT_LABELS, example.labels), coarse_labels)
        expected, actual = example.pose[BODY_JOINTS], person.pose[BODY_JOINTS]
        errors = np.linalg.norm(expected[:, :2] - actual[:, :2], axis=1) / estimate_torso_length(example.pose)
        joint_errors.extend(errors[expected[:, 2] >= MIN_KEYPOINT_CONFIDENCE])
    print_ious(coarse_confusions, ParseLabel)
    print_ious(fine_confusions, FineLabel)
    print(
        f"Keypoint error in torso lengths: mean {np.mean(joint_errors):.3f}, median {np.median(joint_errors):.3f}; "
        f"{np.mean(np.less(joint_errors, 0.2)):.1%} within 0.2"
    )


if __name__ == "__main__":
    main()
