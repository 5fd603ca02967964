"""Synthesize the parser's training scenes from labelled people and garments, with random crops and backgrounds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.errors import DataError, format_path
from dressform.imaging.crops import Box, make_coordinate_grid
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ARM_JOINTS, MIN_KEYPOINT_CONFIDENCE, FineLabel, Joint, estimate_torso_length
from dressform.training.recipes.parser.canvas import (
    SCENE_HEIGHT,
    SCENE_SIZE,
    SCENE_WIDTH,
    Scene,
    sample_person_matrix,
    sample_placement_matrix,
)
from dressform.training.recipes.parser.colors import randomize_photometry, sample_log_uniform
from dressform.training.scenes import Example

SCENE_PROBABILITIES = {
    "studio": 0.23, "shop": 0.05, "street": 0.23, "unlabeled-street": 0.15, "synthetic": 0.08,
    "products": 0.07, "home": 0.13, "group": 0.05, "empty": 0.01,
}  # fmt: skip
REQUIRED_KINDS = ("studio", "street", "products")
# Each optional directory, and the one that replaces it when it is absent.
FALLBACK_KINDS = {"shop": "studio", "unlabeled-street": "street", "synthetic": "street", "home": "products"}
FULL_BODY_KINDS = ("street", "unlabeled-street", "synthetic")
# The fraction of people who keep their photo's background. The others are cut out.
BACKGROUND_PROBABILITIES = {"studio": 0.7, "shop": 0.8, "street": 0.65, "unlabeled-street": 0.7, "synthetic": 0}
NECKLACE_BOUNDS = (-0.2, -0.15), (0.2, 0.55)  # torso lengths from the neck


def find_examples(data_directory: Path) -> dict[str, list[Path]]:
    """List the examples in each subdirectory that is named after a kind of scene."""
    files = {kind: sorted((data_directory / kind).glob("*.npz")) for kind in (*REQUIRED_KINDS, *FALLBACK_KINDS)}
    if missing := [kind for kind in REQUIRED_KINDS if not files[kind]]:
        raise DataError(
            f"{format_path(data_directory)}: no examples in {', '.join(missing)}; make them with tools/parser_data.py"
        )
    return {kind: paths for kind, paths in files.items() if paths}


class SceneGenerator:
    """Generates random scenes from the example files of each kind."""

    def __init__(self, files: Mapping[str, Sequence[Path]]) -> None:
        self._files = {kind: files[fallback] for kind, fallback in FALLBACK_KINDS.items()} | dict(files)

    def generate_scene(self, rng: Generator) -> Scene:
        scene = Scene(self._sample_background(rng))
        kind = rng.choice(list(SCENE_PROBABILITIES), p=list(SCENE_PROBABILITIES.values()))
        if kind in ("products", "home"):
            self._add_garment(scene, kind, rng)
        elif kind == "group":
            self._add_group(scene, rng)
        elif kind != "empty":
            self._add_person(scene, kind, rng)
        scene.image = randomize_photometry(scene.image, rng)
        for pose in scene.poses:
            pose[:, 2] *= pose[:, 2] >= MIN_KEYPOINT_CONFIDENCE
        return scene

    def _add_garment(self, scene: Scene, kind: str, rng: Generator) -> None:
        garment = self._sample_example(kind, rng)
        zoom = rng.uniform(0.9, 1.3 if kind == "products" else 1.1) if rng.random() < 0.8 else rng.uniform(0.3, 1)
        center, target = np.array(garment.image.shape[1::-1]) / 2, rng.uniform(0.42, 0.58, 2) * SCENE_SIZE
        matrix = sample_placement_matrix(center, target, SCENE_HEIGHT / len(garment.image) * zoom, rng)
        scene.paste_example(garment, matrix, rng, with_background=rng.random() < (0.5 if kind == "products" else 0.7))

    def _add_group(self, scene: Scene, rng: Generator) -> None:
        torso_length, x = sample_log_uniform(30, 110, rng), rng.uniform(0.15, 0.4) * SCENE_WIDTH
        for step in rng.permutation(2):
            person = self._sample_example(rng.choice(["studio", "street"]), rng)
            neck = np.array([x + step * torso_length * rng.uniform(0.8, 1.5), rng.uniform(0.25, 0.4) * SCENE_HEIGHT])
            matrix = sample_person_matrix(person, neck, torso_length * rng.uniform(0.75, 1.1), rng)
            scene.paste_example(person, matrix, rng)

    def _add_person(self, scene: Scene, kind: str, rng: Generator) -> None:
        person = self._sample_example(kind, rng)
        matrix = sample_person_matrix(person, *_sample_framing(kind in FULL_BODY_KINDS, rng), rng)
        scene.paste_example(person, matrix, rng, with_background=rng.random() < BACKGROUND_PROBABILITIES[kind])
        if rng.random() < 0.15:
            self._add_bystander(scene, rng)
        if rng.random() < 0.2:
            self._add_accessories(scene, rng)
        if rng.random() < 0.08:
            self._add_chest_print(scene, rng)
        if rng.random() < 0.3:
            _draw_phone(scene, rng)

    def _add_bystander(self, scene: Scene, rng: Generator) -> None:
        """Add a person whom no neck peak can claim, being distant or mostly out of view. They are background."""
        pose, side = scene.poses[0], rng.choice([-1, 1])
        torso_length, (x, y) = estimate_torso_length(pose), pose[Joint.NECK, :2]
        if rng.random() < 0.5:
            scale, x = rng.uniform(0.25, 0.55), x + side * torso_length * rng.uniform(0.3, 0.9)
        else:
            scale, x = (
                rng.uniform(0.8, 1.1),
                SCENE_WIDTH / 2 * (1 + side) + side * torso_length * rng.uniform(0.08, 0.25),
            )
        bystander = self._sample_example("street", rng)
        neck = np.array([x, y + torso_length * rng.normal(0, 0.15)])
        scene.paste_background_object(bystander, sample_person_matrix(bystander, neck, scale * torso_length, rng), rng)

    def _add_accessories(self, scene: Scene, rng: Generator) -> None:
        """Give the person another one's bag and necklace, at the same position relative to the neck."""
        pose, owner = scene.poses[0], self._sample_example("street", rng)
        chest_corners = owner.pose[Joint.NECK, :2] + estimate_torso_length(owner.pose) * np.array(NECKLACE_BOUNDS)
        chest = (Box.from_points(chest_corners) & Box.from_image(owner.image)).slices
        is_pasted = owner.labels == FineLabel.BAG
        is_pasted[chest] |= owner.labels[chest] == FineLabel.JEWELRY
        labels = owner.labels * is_pasted
        matrix = sample_person_matrix(owner, pose[Joint.NECK, :2], estimate_torso_length(pose), rng)
        scene.paste_example(Example(owner.image, labels, np.zeros_like(pose)), matrix, rng)

    def _add_chest_print(self, scene: Scene, rng: Generator) -> None:
        """Print a photo on the top, because such prints are easily misclassified as real hair, skin or a bag."""
        pose = scene.poses[0]
        printed = self._sample_example(rng.choice(["studio", "street"]), rng)
        torso_length = estimate_torso_length(pose)
        center = pose[Joint.NECK, :2] + torso_length * rng.normal((0, 0.4), 0.07)
        half_size = torso_length * rng.uniform(0.08, 0.22, 2)
        matrix = sample_person_matrix(printed, center + half_size * (0, 0.4), half_size[1] * rng.uniform(0.6, 3), rng)
        colors = cv2.warpAffine(printed.image, matrix, SCENE_SIZE, borderMode=cv2.BORDER_REPLICATE)
        print_mask = (np.abs(make_coordinate_grid(scene.labels.shape) - center) < half_size).all(axis=2)
        if rng.random() < 0.5:
            print_mask &= cv2.warpAffine(printed.labels, matrix, SCENE_SIZE, flags=cv2.INTER_NEAREST) > 0
        print_mask &= dilate_mask((scene.labels == FineLabel.TOP).view(np.uint8), -2) > 0
        scene.image[print_mask] = colors[print_mask]

    def _sample_example(self, kind: str, rng: Generator) -> Example:
        return Example.load(self._files[kind][int(rng.integers(len(self._files[kind])))])

    def _sample_background(self, rng: Generator) -> Array:
        if rng.random() < 0.4:
            street = self._sample_example("street", rng)
            columns = np.flatnonzero(street.labels.any(axis=0))
            strip = street.image[:, : columns[0]] if rng.random() < 0.5 else street.image[:, columns[-1] :]
            if strip.shape[1] > 48:
                top = rng.integers(len(strip) - SCENE_HEIGHT // 2)
                return cv2.resize(strip[top : top + SCENE_HEIGHT], SCENE_SIZE)
        color = rng.uniform(0, 255, 3) if rng.random() < 0.35 else np.full(3, rng.choice([0, 128, 230, 246, 255, 255]))
        texture_shape = (rng.integers(1, 24), rng.integers(1, 24), 1)
        texture = color + rng.normal(0, rng.choice([0, 0, 4, 20]), texture_shape)
        return cv2.resize(texture.clip(0, 255).astype(np.uint8), SCENE_SIZE, interpolation=cv2.INTER_CUBIC)


def _sample_framing(is_full_body: bool, rng: Generator) -> tuple[Array, float]:
    """Return the position of the neck and the torso length, in scene pixels."""
    center_x = rng.normal(0.5, 0.065) * SCENE_WIDTH
    if is_full_body and rng.random() < 0.4:  # the lower body, in a close-up or in a shop's photo of trousers
        torso_length = rng.uniform(80, 130)
        return np.array([center_x, -torso_length * rng.uniform(-0.1, 0.9)]), torso_length
    if rng.random() < (0.55 if is_full_body else 0.8):
        return np.array([center_x, rng.normal(0.2 if is_full_body else 0.3, 0.09) * SCENE_HEIGHT]), rng.uniform(85, 125)
    torso_length = sample_log_uniform(22, 85, rng) if rng.random() < 0.88 else rng.uniform(125, 200)
    return rng.uniform((0.2, 0.15), (0.8, 0.6)) * SCENE_SIZE, torso_length


def _draw_phone(scene: Scene, rng: Generator) -> None:
    """Draw a phone behind the fingers of a raised hand, because the data has no mirror selfies."""
    pose = scene.poses[0]
    _, elbow, wrist = ARM_JOINTS[rng.integers(2)]
    torso_length = estimate_torso_length(pose)
    forearm = pose[wrist, :2] - pose[elbow, :2]
    if pose[wrist, 2] < MIN_KEYPOINT_CONFIDENCE or pose[wrist, 1] > pose[Joint.NECK, 1] + 0.75 * torso_length:
        return
    center = pose[wrist, :2] + torso_length * (0.15 * forearm / (np.linalg.norm(forearm) + 1e-6) - (0, 0.07))
    outline = cv2.boxPoints(
        (
            center.tolist(),
            (torso_length * rng.uniform(0.13, 0.2), torso_length * rng.uniform(0.28, 0.38)),
            rng.normal(0, 15),
        )
    )
    phone_mask = cv2.fillConvexPoly(np.zeros_like(scene.labels), outline.astype(np.int32), 1) > 0
    phone_mask &= scene.labels != FineLabel.HANDS
    color = rng.uniform(0, 255, 3) if rng.random() < 0.4 else np.full(3, rng.choice([20, 40, 200]))
    alpha = cv2.GaussianBlur(phone_mask.astype(np.float32), (3, 3), 0.6)
    scene.image = cv2.blendLinear(np.full_like(scene.image, color), scene.image, alpha, 1 - alpha)
    scene.labels[phone_mask] = FineLabel.OTHER
