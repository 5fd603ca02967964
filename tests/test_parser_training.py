"""The parser's fine labels and training scenes."""

import cv2
import numpy as np
import pytest

from dressform.parsing.labels import (
    ARM_JOINTS,
    ARM_LABELS,
    LEG_JOINTS,
    LEG_LABELS,
    MIRRORED_LABELS,
    PARENT_LABELS,
    FineLabel,
    Joint,
    ParseLabel,
    merge_fine_labels,
)
from dressform.training.recipes.parser.canvas import SCENE_HEIGHT, SCENE_WIDTH, Scene, sample_person_matrix
from dressform.training.recipes.parser.limbs import label_limbs
from dressform.training.scenes import Example

LIMBS = list(zip([*ARM_LABELS, *LEG_LABELS], [*ARM_JOINTS, *LEG_JOINTS], strict=True))


def draw_stick_figure(rng):
    """An example whose bones are skin, with a torso length of 60 pixels."""
    pose = np.zeros((len(Joint), 3))
    pose[Joint.NECK] = 96, 40, 1
    for index, (_, joints) in enumerate(LIMBS):
        side = 2 * (index % 2) - 1
        root, step = ((22 * side, 0), (12 * side, 30)) if index < 2 else ((14 * side, 60), (4 * side, 45))
        pose[joints, :2] = pose[Joint.NECK, :2] + root + np.arange(3)[:, None] * (step + rng.uniform(-3, 3, 2))
        pose[joints, 2] = 1
    labels = np.zeros((SCENE_HEIGHT, SCENE_WIDTH), np.uint8)
    cv2.polylines(labels, [pose[joints, :2].astype(np.int32) for _, joints in LIMBS], False, FineLabel.SKIN.value, 9)
    label_limbs(labels, pose)
    return Example(np.full((*labels.shape, 3), 200, np.uint8), labels, pose)


def create_scene():
    return Scene(np.zeros((SCENE_HEIGHT, SCENE_WIDTH, 3), np.uint8))


def test_fine_labels_extend_the_parse_labels():
    assert [label.name for label in ParseLabel] == [label.name for label in FineLabel][: len(ParseLabel)]
    assert len(PARENT_LABELS) == len(FineLabel)
    assert np.take(MIRRORED_LABELS, MIRRORED_LABELS).tolist() == list(FineLabel)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(FineLabel)), (4, 5)).transpose(2, 0, 1)
    merged = merge_fine_labels(probabilities)
    assert merged.sum(axis=0) == pytest.approx(1)
    assert merged[ParseLabel.BOTTOM] == pytest.approx(probabilities[[FineLabel.BOTTOM, FineLabel.BELT]].sum(axis=0))
    assert np.array_equal(merge_fine_labels(merged), merged)


@pytest.mark.parametrize("seed", range(8))
def test_each_limb_keeps_the_side_of_its_joints_in_any_placement(seed):
    rng = np.random.default_rng(seed)
    figure, scene = draw_stick_figure(rng), create_scene()
    scene.paste_example(figure, sample_person_matrix(figure, np.array([96, 50]), 55, rng), rng)
    (pose,) = scene.poses
    assert pose[Joint.RIGHT_SHOULDER, 0] < pose[Joint.LEFT_SHOULDER, 0]
    for label, (_, middle_joint, _) in LIMBS:
        x, y = pose[middle_joint, :2].round().astype(int)
        assert scene.labels[y, x] == label


def test_a_bystander_is_unlabeled_and_behind_the_subject():
    rng = np.random.default_rng(0)
    figure, scene = draw_stick_figure(rng), create_scene()
    scene.paste_example(figure, np.eye(2, 3), rng)
    expected_labels, subject_image = scene.labels.copy(), scene.image.copy()
    bystander = Example(np.full_like(figure.image, 90), np.full_like(figure.labels, FineLabel.HAIR), figure.pose)
    scene.paste_background_object(bystander, np.eye(2, 3), rng)
    is_subject = cv2.erode(expected_labels, np.ones((3, 3))) > 0
    assert np.array_equal(scene.labels, expected_labels)
    assert np.array_equal(scene.image[is_subject], subject_image[is_subject])
    assert (scene.image[0] == 90).all()
