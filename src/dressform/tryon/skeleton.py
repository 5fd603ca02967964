"""The upper-body skeleton, and the torso and bone coordinates that map a garment onto a person.

A `coordinate_grid` is (H, W, 2) xy in the same pixels as the skeleton. Maps that are computed from one are (H, W).
"""

from dataclasses import dataclass
from functools import cached_property
from math import dist, hypot

import numpy as np

from dressform.arrays import Array, compute_magnitude
from dressform.errors import NoPersonError
from dressform.imaging.crops import transform_points
from dressform.parsing.labels import (
    ARM_JOINTS,
    HIP_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    SHOULDER_JOINTS,
    Joint,
    estimate_torso_length,
    has_shoulders,
)
from dressform.parsing.person import ParsedPerson

# Lengths here are in torso lengths.
BONE_LENGTH = 0.52
ARM_RADIUS = 0.11
TORSO_HALF_WIDTH = 0.31
MIN_SHOULDER_WIDTH = 0.3  # keeps a print from collapsing to zero width in a profile view
ELBOW_BLEND_WIDTH = 0.08
ANCHOR_COUNT = 5
POSE_CHANNEL_COUNT = 12
NOSE_INDEX = 7  # in `Skeleton.points`


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Joint positions, xy in pixels of a photo or crop. Arm 0 is on the left in the image."""

    points: Array  # (8, 2): shoulder, elbow and wrist of each arm, then mid-hip and nose

    @classmethod
    def from_parsed_person(cls, parsed_person: ParsedPerson) -> Skeleton:
        if not has_shoulders(parsed_person.pose):
            raise NoPersonError(f"{parsed_person.photo.name}: its pose does not have both shoulders")
        return cls.from_pose(parsed_person.pose)

    @classmethod
    def from_pose(cls, pose: Array) -> Skeleton:
        """`pose` has x, y and confidence for each `Joint`. Undetected joints get the positions of a rest pose."""
        torso_length = estimate_torso_length(pose)
        bone_length = BONE_LENGTH * torso_length
        is_visible = pose[:, 2] >= MIN_KEYPOINT_CONFIDENCE
        neck = pose[SHOULDER_JOINTS, :2].mean(axis=0)
        u_axis = _normalize_vector(np.diff(pose[SHOULDER_JOINTS, :2], axis=0)[0])
        shoulder_normal = np.array([-u_axis[1], u_axis[0]]) * (1 if u_axis[0] >= 0 else -1)
        if is_visible[HIP_JOINTS].all():
            v_axis = _normalize_vector(pose[HIP_JOINTS, :2].mean(axis=0) - neck)
        else:
            v_axis = _normalize_vector(np.add(shoulder_normal, (0, 1.5)))
        if abs(v_axis @ shoulder_normal) < 0.3:  # shoulders parallel to the spine would give the torso no area
            u_axis = np.array([v_axis[1], -v_axis[0]])
        shoulder_distance = float(np.linalg.norm(pose[SHOULDER_JOINTS[0], :2] - neck))
        half_width = max(shoulder_distance, MIN_SHOULDER_WIDTH * torso_length / 2)
        arms = []
        for side, (_, elbow_joint, wrist_joint) in zip((-1, 1), ARM_JOINTS, strict=True):
            shoulder = neck + side * half_width * u_axis
            rest_elbow = shoulder + bone_length * _normalize_vector(v_axis + 0.15 * side * u_axis)
            elbow = pose[elbow_joint, :2] if is_visible[elbow_joint] else rest_elbow
            rest_wrist = elbow + bone_length * _normalize_vector(v_axis + _normalize_vector(elbow - shoulder))
            arms.append([shoulder, elbow, pose[wrist_joint, :2] if is_visible[wrist_joint] else rest_wrist])
        if _compute_cross_product(u_axis, v_axis) < 0:
            arms.reverse()
        nose = pose[Joint.NOSE, :2] if is_visible[Joint.NOSE] else neck - 0.42 * torso_length * v_axis
        return cls(np.array([*arms[0], *arms[1], neck + torso_length * v_axis, nose]))

    @property
    def arms(self) -> Array:
        """(2, 3, 2): shoulder, elbow and wrist of each arm."""
        return self.points[:6].reshape(2, 3, 2)

    @cached_property
    def neck(self) -> Array:
        return np.asarray((self.points[0] + self.points[3]) / 2)

    @property
    def hip(self) -> Array:
        return np.asarray(self.points[6])

    @cached_property
    def torso_length(self) -> float:
        return dist(self.hip, self.neck)

    def transform_points(self, matrix: Array) -> Skeleton:
        """Apply a (2, 3) affine `matrix`. A reflection swaps the arms, so that arm 0 stays on the left."""
        order = [3, 4, 5, 0, 1, 2, 6, 7] if np.linalg.det(matrix[:, :2]) < 0 else slice(None)
        return Skeleton(transform_points(self.points, matrix)[order])

    def from_torso_coordinates(self, torso_points: Array) -> Array:
        """Map (N, 2) uv `torso_points` to xy pixels. This is the inverse of `to_torso_coordinates`."""
        return np.asarray(self.neck + torso_points @ self._torso_axes)

    def to_torso_coordinates(self, coordinate_grid: Array) -> tuple[Array, Array]:
        """Return u, from -1 at the left shoulder to 1 at the right, and v, from 0 at the neck to 1 at the hips."""
        (a, b), (c, d) = self._torso_axes.tolist()
        x, y = _compute_offsets(self.neck, coordinate_grid)
        determinant = a * d - b * c
        return d / determinant * x - c / determinant * y, a / determinant * y - b / determinant * x

    def to_bone_coordinates(self, coordinate_grid: Array, arm: int, bone: int) -> tuple[Array, Array, Array]:
        """Return the axial coordinate, the lateral coordinate and the distance to `bone` (0: upper arm, 1: forearm).

        The axial coordinate is 0 at the bone's start and 1 at its end. The other two are in torso lengths.
        """
        start, end = self.arms[arm, bone : bone + 2]
        dx, dy = _normalize_vector(end - start).tolist()
        torso_length = self.torso_length
        length = max(dist(start, end), 0.15 * torso_length)  # a bone may point at the camera
        x, y = _compute_offsets(start, coordinate_grid)
        axial = x * (dx / length) + y * (dy / length)
        lateral = y * (dx / torso_length) - x * (dy / torso_length)
        return axial, lateral, compute_magnitude((axial - axial.clip(0, 1)) * (length / torso_length), lateral)

    def compute_body_coordinates(self, coordinate_grid: Array) -> BodyCoordinates:
        bones = [[self.to_bone_coordinates(coordinate_grid, arm, bone) for bone in (0, 1)] for arm in (0, 1)]
        return BodyCoordinates(self, self.to_torso_coordinates(coordinate_grid), bones)

    def compute_joint_distance(self, coordinate_grid: Array, point_index: int) -> Array:
        """Return the distance to `points[point_index]`, in torso lengths."""
        return compute_magnitude(*_compute_offsets(self.points[point_index], coordinate_grid)) / self.torso_length

    def build_warp_inputs(self, coordinate_grid: Array) -> tuple[Array, Array]:
        """Return the warp network's float32 anchor weights and pose maps.

        The weights are (3, ANCHOR_COUNT, H, W). For the torso and each sleeve, the weighted sum of a garment's anchors
        is a coarse sampling grid. The pose maps are (POSE_CHANNEL_COUNT, H, W): body coordinates and bone heatmaps.
        """
        torso_u, torso_v = self.to_torso_coordinates(coordinate_grid)
        zeros = np.zeros_like(torso_v)
        weights = [[(1 - torso_v - torso_u) / 2, (1 - torso_v + torso_u) / 2, torso_v, zeros, zeros]]
        nose_heatmap = _compute_heatmap(self.compute_joint_distance(coordinate_grid, NOSE_INDEX))
        pose_maps = [torso_u.clip(-3, 3) / 2, torso_v.clip(-1, 2) - 0.5, nose_heatmap]
        wrist_heatmap = zeros
        for arm in (0, 1):
            upper_axial, upper_lateral, upper_distance = self.to_bone_coordinates(coordinate_grid, arm, 0)
            lower_axial, lower_lateral, lower_distance = self.to_bone_coordinates(coordinate_grid, arm, 1)
            # Near the elbow both bones are equidistant, so the axial offset from the elbow breaks the tie.
            elbow_offset = upper_axial.clip(0.5, 1.5) - 1 + lower_axial.clip(-0.5, 0.5)
            forearm_score = upper_distance - lower_distance + 0.1 * elbow_offset
            lower_weight = 0.5 + 0.5 * np.tanh(forearm_score / ELBOW_BLEND_WIDTH)
            upper_weight = 1 - lower_weight
            weights.append(
                [
                    upper_weight * (1 - upper_axial),
                    upper_weight * upper_axial + lower_weight * (1 - lower_axial),
                    lower_weight * lower_axial,
                    upper_weight * upper_lateral,
                    lower_weight * lower_lateral,
                ]
            )
            upper_heatmap, lower_heatmap = _compute_heatmap(upper_distance), _compute_heatmap(lower_distance)
            arm_heatmap = np.maximum(upper_heatmap, lower_heatmap)
            axial = upper_weight * upper_axial + lower_weight * (1 + lower_axial)
            lateral = upper_weight * upper_lateral + lower_weight * lower_lateral
            pose_maps += [upper_heatmap, lower_heatmap, arm_heatmap * (axial - 1), arm_heatmap * lateral / ARM_RADIUS]
            wrist_heatmap = wrist_heatmap + lower_heatmap * lower_axial.clip(0, 1.5) ** 3
        return np.array(weights, np.float32), np.array([*pose_maps, wrist_heatmap / 2], np.float32)

    @property
    def _torso_axes(self) -> Array:
        return np.array([self.arms[1, 0] - self.neck, self.hip - self.neck])


@dataclass(frozen=True, eq=False)
class BodyCoordinates:
    """The torso and bone coordinates of each pixel of a coordinate grid."""

    skeleton: Skeleton
    torso_coordinates: tuple[Array, Array]  # see `Skeleton.to_torso_coordinates`
    bone_coordinates: list[list[tuple[Array, Array, Array]]]  # [arm][bone]; see `Skeleton.to_bone_coordinates`

    @cached_property
    def arm_distances(self) -> list[Array]:
        """The distance to each arm, in torso lengths."""
        return [np.minimum(upper[2], lower[2]) for upper, lower in self.bone_coordinates]

    @cached_property
    def arm_distance(self) -> Array:
        """The distance to the nearer arm, in torso lengths."""
        return np.asarray(np.minimum(*self.arm_distances))

    def get_arm_coordinates(self, arm: int) -> tuple[Array, Array]:
        """Return the distance to `arm`, and the axial coordinate: 0 at the shoulder, 1 at the elbow, 2 at the wrist."""
        (upper_axial, _, upper_distance), (lower_axial, _, lower_distance) = self.bone_coordinates[arm]
        return self.arm_distances[arm], np.where(upper_distance < lower_distance, upper_axial, 1 + lower_axial)


def _normalize_vector(vector: Array) -> Array:
    length = hypot(*vector)
    return vector / length if length > 1e-6 else np.array([0.0, 1.0])


def _compute_cross_product(a: Array, b: Array) -> float:
    return float(a[0] * b[1] - a[1] * b[0])


def _compute_offsets(origin: Array, coordinate_grid: Array) -> tuple[Array, Array]:
    return coordinate_grid[..., 0] - float(origin[0]), coordinate_grid[..., 1] - float(origin[1])


def _compute_heatmap(distance: Array) -> Array:
    return np.asarray(np.exp(-0.5 * (distance / ARM_RADIUS) ** 2))
