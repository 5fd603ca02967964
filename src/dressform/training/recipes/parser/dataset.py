"""Training samples for the parser: images with label, keypoint and instance targets."""

import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import make_coordinate_grid
from dressform.parsing.inference import INSTANCE_OFFSET_UNIT, INSTANCE_STRIDE, JOINT_STRIDE
from dressform.parsing.labels import Joint, estimate_torso_length
from dressform.training.recipe import Sample
from dressform.training.recipes.parser.canvas import SCENE_HEIGHT, SCENE_WIDTH, Scene
from dressform.training.recipes.parser.scenes import SceneGenerator


def _render_heatmaps(scene: Scene) -> Array:
    coordinate_grid = make_coordinate_grid((SCENE_HEIGHT // JOINT_STRIDE, SCENE_WIDTH // JOINT_STRIDE), JOINT_STRIDE)
    heatmaps = np.zeros((len(Joint), *coordinate_grid.shape[:2]), np.float32)
    for pose in scene.poses:
        squared_distances = ((coordinate_grid - pose[:, None, None, :2]) ** 2).sum(axis=-1)
        heatmaps = np.maximum(
            heatmaps, np.exp(-squared_distances / (2 * (0.8 * JOINT_STRIDE) ** 2)) * (pose[:, 2, None, None] > 0)
        )
    return heatmaps.astype(np.float32)


def _compute_instance_targets(scene: Scene) -> Array:
    """Return (4, H, W) targets: the x, y offset to the neck, the log torso length, and 1 where those are defined."""
    instance_map = scene.instance_map[INSTANCE_STRIDE // 2 :: INSTANCE_STRIDE, INSTANCE_STRIDE // 2 :: INSTANCE_STRIDE]
    coordinate_grid = make_coordinate_grid(instance_map.shape, INSTANCE_STRIDE)
    targets = np.zeros((*instance_map.shape, 4), np.float32)
    for index, pose in enumerate(scene.poses):
        instance_mask = instance_map == index
        targets[instance_mask, :2] = (pose[Joint.NECK, :2] - coordinate_grid[instance_mask]) / INSTANCE_OFFSET_UNIT
        targets[instance_mask, 2:] = np.log(estimate_torso_length(pose) / INSTANCE_OFFSET_UNIT), 1
    return targets.transpose(2, 0, 1)


def make_parser_sample(scenes: SceneGenerator, rng: np.random.Generator) -> Sample:
    scene = scenes.generate_scene(rng)
    # Sample one of the four pixels under each output cell, so that the logits learn sub-cell edge positions.
    labels = scene.labels[rng.integers(2) :: 2, rng.integers(2) :: 2]
    return {
        "image": scene.image,
        "labels": labels,
        "heat": _render_heatmaps(scene),
        "owners": _compute_instance_targets(scene),
    }
