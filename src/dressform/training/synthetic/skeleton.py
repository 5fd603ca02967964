"""A rigged body, and linear blend skinning."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from dressform.arrays import Array


class Bone(IntEnum):
    """The bones, parents first. Each left bone directly follows its right bone."""

    PELVIS = 0
    SPINE = 1
    CHEST = 2
    NECK = 3
    HEAD = 4
    RIGHT_CLAVICLE = 5
    LEFT_CLAVICLE = 6
    RIGHT_UPPER_ARM = 7
    LEFT_UPPER_ARM = 8
    RIGHT_FOREARM = 9
    LEFT_FOREARM = 10
    RIGHT_HAND = 11
    LEFT_HAND = 12
    RIGHT_THIGH = 13
    LEFT_THIGH = 14
    RIGHT_SHIN = 15
    LEFT_SHIN = 16
    RIGHT_FOOT = 17
    LEFT_FOOT = 18


PARENT_BONES = [0, 0, 1, 2, 3, 2, 2, 5, 6, 7, 8, 9, 10, 0, 0, 13, 14, 15, 16]
SIDE_SIGNS = (-1, 1)  # the sign of x for side 0 (right) and side 1 (left)


def get_arm_bones(side: int) -> list[int]:
    return [Bone.RIGHT_UPPER_ARM + side, Bone.RIGHT_FOREARM + side, Bone.RIGHT_HAND + side]


def get_leg_bones(side: int) -> list[int]:
    return [Bone.RIGHT_THIGH + side, Bone.RIGHT_SHIN + side, Bone.RIGHT_FOOT + side]


@dataclass(frozen=True)
class Body:
    """A body in its rest pose (standing, arms away from the torso), in the body frame."""

    vertices: Array  # (V, 3) float32
    faces: Array  # (F, 3) vertex indices; the cross product of a face's first two edges points outwards
    edges: Array  # (E, 2) vertex indices
    weights: Array  # (V, len(Bone)) float32 skinning weights; each row sums to 1
    joints: Array  # (len(Bone), 3) the origin of each bone
    face_points: Array  # (5, 3) nose, right eye, left eye, right ear, left ear
    is_female: bool

    @cached_property
    def levels(self) -> dict[str, float]:
        """Return the y of the anatomical levels, which include every named garment length."""
        hip, knee, ankle = (float(y) for y in self.joints[get_leg_bones(0), 1])
        return {
            "crown": float(self.vertices[:, 1].min()),
            "armpit": 0.36 * hip,
            "cropped": 0.69 * hip,
            "waist": 0.78 * hip,
            "hip": 1.06 * hip,
            "crotch": 1.17 * hip,
            "thigh": hip + 0.52 * (knee - hip),
            "knee": knee,
            "calf": (knee + ankle) / 2,
            "ankle": ankle - 0.04,
            "floor": ankle + 0.04,
            "sole": float(self.vertices[:, 1].max()),
        }

    @cached_property
    def arm_lengths(self) -> Array:
        """Return the (2,) lengths of the upper arm and the forearm."""
        return np.asarray(np.linalg.norm(np.diff(self.joints[get_arm_bones(0)], axis=0), axis=1))

    def scale_size(self, factor: float) -> Body:
        vertices, joints, face_points = (factor * each for each in (self.vertices, self.joints, self.face_points))
        return replace(self, vertices=vertices, joints=joints, face_points=face_points)


def find_edges(faces: Array) -> Array:
    """Return the (E, 2) distinct edges of (F, 3) `faces`."""
    return np.asarray(np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0))


def compute_bone_transforms(body: Body, rotations: Array) -> Array:
    """Return the (len(Bone), 3, 4) rest-to-posed transforms for the bones' (len(Bone), 3, 3) global `rotations`."""
    transforms = np.tile(np.eye(3, 4, dtype=np.float32), (len(Bone), 1, 1))
    for bone, parent in enumerate(PARENT_BONES):
        origin = transform_points(transforms[parent], body.joints[bone])
        transforms[bone] = np.column_stack([rotations[bone], origin - rotations[bone] @ body.joints[bone]])
    return transforms


def blend_transforms(weights: Array, transforms: Array) -> Array:
    """Return the (N, 3, 4) combinations of the bones' `transforms` by (N, len(Bone)) `weights`."""
    return np.asarray(weights @ transforms.reshape(-1, 12)).reshape(-1, 3, 4)


def transform_points(transforms: Array, points: Array) -> Array:
    """Apply (..., 3, 4) `transforms` to (..., 3) `points`, with broadcasting."""
    return np.asarray(np.einsum("...ij,...j->...i", transforms[..., :3], points) + transforms[..., 3])


def normalize_vectors(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-20)[..., None])


def compute_swing_rotation(source: Array, target: Array) -> Array:
    """Return the smallest (3, 3) rotation from direction `source` to `target`, as the product of two reflections."""
    source = normalize_vectors(source)
    bisector = normalize_vectors(source + normalize_vectors(target))
    return np.asarray((np.eye(3) - 2 * np.outer(bisector, bisector)) @ (np.eye(3) - 2 * np.outer(source, source)))
