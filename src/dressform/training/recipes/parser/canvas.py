"""A training scene for the parser, onto which labelled examples are pasted."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.parsing.labels import MIRRORED_JOINTS, MIRRORED_LABELS, Joint, estimate_torso_length
from dressform.training.recipes.parser.colors import randomize_colors
from dressform.training.scenes import Example

SCENE_WIDTH, SCENE_HEIGHT = SCENE_SIZE = 192, 256
IGNORE_LABEL = 255
MIRROR_LOOKUP = np.array([*MIRRORED_LABELS, *range(len(MIRRORED_LABELS), 256)], np.uint8)


@dataclass
class Scene:
    """An image and its `FineLabel` map. `instance_map` holds each pixel's index into `poses`, or -1."""

    image: Array
    labels: Array = field(default_factory=lambda: np.zeros((SCENE_HEIGHT, SCENE_WIDTH), np.uint8))
    instance_map: Array = field(default_factory=lambda: np.full((SCENE_HEIGHT, SCENE_WIDTH), -1, np.int8))
    poses: list[Array] = field(default_factory=list)

    def paste_example(self, example: Example, matrix: Array, rng: Generator, *, with_background: bool = False) -> None:
        """Paste `example` over the scene. The (2, 3) `matrix` maps its pixels to the scene's."""
        is_mirrored = np.linalg.det(matrix[:, :2]) < 0
        image, labels, alpha = _warp_example(example, matrix, rng, with_background)
        self.image = cv2.blendLinear(image, self.image, alpha, 1 - alpha)
        np.copyto(self.labels, cv2.LUT(labels, MIRROR_LOOKUP) if is_mirrored else labels, where=labels > 0)
        if example.pose.any():
            pose = np.column_stack([example.pose[:, :2] @ matrix[:, :2].T + matrix[:, 2], example.pose[:, 2]])
            self.instance_map[labels > 0] = len(self.poses)
            self.poses.append(pose[MIRRORED_JOINTS] if is_mirrored else pose)

    def paste_background_object(self, example: Example, matrix: Array, rng: Generator) -> None:
        """Paste `example` behind everything that is labelled, as part of the background."""
        image, _, alpha = _warp_example(example, matrix, rng, with_background=False)
        alpha *= cv2.GaussianBlur((self.labels == 0).astype(np.float32), (3, 3), 0.5)
        self.image = cv2.blendLinear(image, self.image, alpha, 1 - alpha)


def _warp_example(example: Example, matrix: Array, rng: Generator, with_background: bool) -> tuple[Array, Array, Array]:
    """Return the recoloured image, the labels and the float32 alpha of `example` in scene pixels."""
    source, downscale_factor = example.image, abs(np.linalg.det(matrix[:, :2])) ** -0.5
    if downscale_factor > 1.5:
        source = cv2.GaussianBlur(source, (0, 0), 0.35 * downscale_factor)
    image = cv2.warpAffine(source, matrix, SCENE_SIZE, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.warpAffine(example.labels, matrix, SCENE_SIZE, flags=cv2.INTER_NEAREST)
    foreground = np.ones_like(example.labels) if with_background else example.labels > 0
    alpha = cv2.warpAffine(foreground.astype(np.float32), matrix, SCENE_SIZE)
    return randomize_colors(image, labels, rng), labels, alpha


def sample_person_matrix(person: Example, neck: Array, torso_length: float, rng: Generator) -> Array:
    return sample_placement_matrix(
        person.pose[Joint.NECK, :2], neck, torso_length / estimate_torso_length(person.pose), rng
    )


def sample_placement_matrix(source: Array, target: Array, scale: float, rng: Generator) -> Array:
    """Return a (2, 3) matrix that maps the point `source` to `target`, with random rotation, stretch and flip."""
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 5), scale)[:, :2]
    linear = linear * (rng.choice([-1, 1]) * rng.uniform(0.9, 1.18), 1)
    return np.column_stack([linear, target - linear @ source])
