"""The shipped weights on photos that they were not trained on."""

import json

import numpy as np
import pytest
from PIL import Image

from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import ParseLabel

PHOTO_COUNT = 16
HALF_SIZE_CROP = Crop(Box(0, 0, 768, 1024), (384, 512))


@pytest.fixture(scope="module")
def validation_directory(data_directory):
    return data_directory / "viton-hd" / "val"


@pytest.fixture(scope="module")
def people(studio, validation_directory):
    return {
        path.stem: studio.person(path) for path in sorted((validation_directory / "image").iterdir())[-PHOTO_COUNT:]
    }


@pytest.fixture(scope="module")
def garments(studio, validation_directory, people):
    return {name: studio.garment(validation_directory / "cloth" / f"{name}.jpg") for name in people}


def read_annotation(validation_directory, directory_name, name):
    return np.array(Image.open(next((validation_directory / directory_name).glob(f"{name}.*"))))


def compute_iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_top_segmentation_matches_the_dataset(validation_directory, people):
    ious = [
        compute_iou(
            person.parsed.compute_label_map(HALF_SIZE_CROP) == ParseLabel.TOP,
            read_annotation(validation_directory, "image-parse", name) == 3,
        )
        for name, person in people.items()
    ]
    assert np.median(ious) > 0.92


def test_shoulder_and_elbow_keypoints_match_the_dataset(validation_directory, people):
    errors = []
    for name, person in people.items():
        pose_path = next((validation_directory / "openpose_json").glob(f"{name}*"))
        keypoints = json.loads(pose_path.read_text())["people"][0]["pose_keypoints_2d"]
        expected = np.reshape(keypoints, (-1, 3))[[2, 3, 5, 6]]
        distances = np.linalg.norm(person.parsed.pose[[2, 3, 5, 6], :2] - expected[:, :2], axis=1)
        errors += list(distances[expected[:, 2] > 0.5])
    assert np.median(errors) < 15


def test_garment_matte_matches_the_dataset(validation_directory, garments):
    ious = [
        compute_iou(
            garment.segmented.resample_matte(HALF_SIZE_CROP) > 0.5,
            read_annotation(validation_directory, "cloth-mask", name) > 0,
        )
        for name, garment in garments.items()
    ]
    assert np.median(ious) > 0.94


def test_paired_garment_reconstructs_the_photo_better_than_an_unpaired_one(studio, people, garments):
    def compute_error(name, garment_name):
        image = studio.try_on(people[name], garments[garment_name]).image
        return np.abs(np.asarray(image, float) - people[name].parsed.photo.pixels).mean()

    names = list(people)
    paired_error, unpaired_error = (
        np.mean([compute_error(name, names[index - shift]) for index, name in enumerate(names)]) for shift in (0, 1)
    )
    assert paired_error < 0.45 * unpaired_error


def test_face_pixels_are_unchanged(studio, people, garments):
    for person, garment in zip(people.values(), reversed(garments.values()), strict=True):
        x, y = person.parsed.pose[0, :2].astype(int)
        face = np.s_[max(y - 50, 0) : y + 30, x - 30 : x + 30]
        assert (np.asarray(studio.try_on(person, garment).image)[face] == person.parsed.photo.pixels[face]).all()
