"""Labelled images of clothed adults, for the parser and the view classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import HIP_JOINTS, Joint
from dressform.training.synthetic.lighting import shade_fragments
from dressform.training.synthetic.poses import GESTURE_WEIGHTS, STANCE_WEIGHTS, compute_keypoints, sample_pose
from dressform.training.synthetic.raster import rasterize_surfaces
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.scene import (
    PosedBody,
    complete_outfit,
    create_wearer_surfaces,
    drape_outfit,
    sample_camera,
)
from dressform.training.synthetic.skeleton import Body

YAW_WEIGHTS = {(0, 18): 5, (50, 15): 1.2, (85, 12): 1, (180, 25): 2.8}  # by mean and standard deviation, in degrees


@dataclass(frozen=True)
class SyntheticPerson:
    image: Array  # (H, W, 3) uint8 RGB, cropped to the person, with colours extended past the silhouette
    labels: Array  # (H, W) uint8 `FineLabel`
    pose: Array  # (18, 3) float32 x, y and confidence of each `Joint`
    yaw: float  # in [-180, 180) degrees; 0 faces the camera and 90 faces the left of the image
    cuts: list[str]
    stance: str
    gesture: str


def generate_person(
    rng: np.random.Generator, body: Body, photos: Sequence[Path] = (), torso_length: float = 160
) -> SyntheticPerson:
    """Pose, dress and render `body` with a torso of `torso_length` pixels. Textures are cropped from `photos`."""
    stance, gesture = choose_weighted(rng, STANCE_WEIGHTS), choose_weighted(rng, GESTURE_WEIGHTS)
    posed = PosedBody.from_transforms(body, sample_pose(rng, body, stance, gesture))
    outfit = complete_outfit(rng, posed, {}, photos, outerwear_probability=0.3)
    garment_surfaces, surfaces, envelopes = drape_outfit(rng, posed, outfit, is_tucked=rng.random() < 0.4)
    surfaces += create_wearer_surfaces(rng, posed, outfit, envelopes)
    surfaces += [surface for panels in garment_surfaces.values() for surface in panels]
    is_side_view = stance == "striding" and rng.random() < 0.4
    yaw = rng.normal(*((70, 15) if is_side_view else choose_weighted(rng, YAW_WEIGHTS)))
    yaw = float((yaw * rng.choice([-1, 1]) + 180) % 360 - 180)
    keypoints = compute_keypoints(body, posed.transforms)
    scale = torso_length / float(np.linalg.norm(keypoints[HIP_JOINTS].mean(axis=0) - keypoints[Joint.NECK]))
    camera = sample_camera(rng, surfaces, yaw, scale)
    image, _, labels = shade_fragments(rng, surfaces, *rasterize_surfaces(surfaces, camera), camera)
    return SyntheticPerson(image, labels, posed.project_pose(camera), yaw, list(outfit), stance, gesture)
