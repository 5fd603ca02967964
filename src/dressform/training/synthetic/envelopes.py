"""Convex cross-sections along the torso and the limbs of a posed body, and the tube meshes around them.

A cross-section is stored as its support function: its extent in each of `DIRECTIONS`. Adding a constant offsets the
contour, the maximum of two is the convex hull of both, and the mean times 2π is the perimeter.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dressform.arrays import Array, smoothstep
from dressform.training.synthetic.raster import expand_ranges
from dressform.training.synthetic.skeleton import (
    SIDE_SIGNS,
    Body,
    Bone,
    blend_transforms,
    compute_swing_rotation,
    get_arm_bones,
    get_leg_bones,
    normalize_vectors,
    transform_points,
)

STATION_STEP = 0.01
ANGLE_STEP = 2 * np.pi / 32
ANGLES = np.arange(32) * ANGLE_STEP
DIRECTIONS = -np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32)  # (x, z): right, front, left, back


class Part(IntEnum):
    """A region of the body, and the garment panel that covers it. A skirt is a `TORSO` panel around both legs."""

    TORSO = 0
    RIGHT_ARM = 1
    LEFT_ARM = 2
    RIGHT_LEG = 3  # with its half of the pelvis
    LEFT_LEG = 4
    HEAD = 5


ARM_PARTS = (Part.RIGHT_ARM, Part.LEFT_ARM)
LEG_PARTS = (Part.RIGHT_LEG, Part.LEFT_LEG)


@dataclass(frozen=True)
class Envelope:
    """Cross-sections at increasing `stations`: the rest y, or on an arm the distance from the shoulder joint."""

    stations: Array  # (R,)
    centers: Array  # (R, 3)
    frames: Array  # (R, 3, 3) with the posed x axis, the direction of increasing station and the z axis as columns
    support: Array  # (R, len(DIRECTIONS))

    @property
    def half_widths(self) -> Array:
        """Return the (R,) quarter perimeters: the half-widths of the tube when it lies flat."""
        return np.asarray(self.support.mean(axis=1) * np.pi / 2)

    def resample_stations(self, stations: Array) -> Envelope:
        """Interpolate at `stations`. Beyond either end, the last cross-section is extruded."""
        position = np.interp(stations, self.stations, np.arange(len(self.stations)))
        lower = position.astype(int).clip(0, len(self.stations) - 2)
        centers, frames, support = (
            values[lower] + ((values[lower + 1] - values[lower]).T * (position - lower)).T
            for values in (self.centers, self.frames, self.support)
        )
        overshoot = stations - stations.clip(self.stations[0], self.stations[-1])
        return Envelope(stations, centers + overshoot[:, None] * frames[:, :, 1], frames, support)

    def add_margin(self, margin: Array | float) -> Envelope:
        """Offset the cross-sections by a scalar or (R,) `margin`."""
        return replace(self, support=self.support + np.reshape(margin, (-1, 1)))

    def enclose_layer(self, layer: Envelope) -> Envelope:
        """Return this envelope enlarged to contain `layer`, which has the same axis."""
        is_covered = np.abs(self.stations - self.stations.clip(*layer.stations[[0, -1]])) < STATION_STEP
        support = np.maximum(self.support, layer.resample_stations(self.stations).support)
        return replace(self, support=np.where(is_covered[:, None], support, self.support))

    def compute_contours(self, column_count: int) -> Array:
        """Return (R, `column_count`, 2) local x and z at equal arc lengths, in the order of `create_tube_grid`."""
        following = np.roll(self.support, -1, axis=1)
        radial = (following + self.support) / (2 * np.cos(ANGLE_STEP / 2))
        tangential = (following - self.support) / (2 * np.sin(ANGLE_STEP / 2))
        corners = -(radial + 1j * tangential) * np.exp(1j * (ANGLES + ANGLE_STEP / 2))  # x + iz
        corners = np.concatenate([corners[:, -1:], corners], axis=1)
        steps = np.diff(corners, axis=1)
        lengths = np.abs(steps) + 1e-9
        lengths /= lengths.sum(axis=1, keepdims=True)
        half = len(ANGLES) // 2
        middle = (self.support[:, half] - self.support[:, 0])[:, None] / 2
        before_middle = ((middle - corners.real[:, :half]) / steps.real[:, :half].clip(1e-9)).clip(0, 1)
        center_front = (lengths[:, :half] * before_middle).sum(axis=1, keepdims=True)
        row_offsets = 2 * np.arange(len(corners))[:, None]  # lets one call interpolate all rows
        known = np.cumulative_sum(lengths, axis=1, include_initial=True) + row_offsets
        queries = (center_front + np.linspace(-0.25, 0.75, column_count)) % 1 + row_offsets
        contours = np.interp(queries, known.ravel(), corners.ravel())
        return np.stack([contours.real, contours.imag], axis=-1)

    def transform_contours(self, contours: Array) -> Array:
        """Return the (R * C, 3) posed vertices of (R, C, 2) local `contours`."""
        vertices = self.centers[:, None] + contours @ self.frames[:, :, ::2].transpose(0, 2, 1)
        return np.asarray(vertices, np.float32).reshape(-1, 3)


@cache
def create_grid_faces(row_count: int, column_count: int) -> Array:
    corners = (np.arange(row_count - 1)[:, None] * column_count + np.arange(column_count - 1)).reshape(-1, 1)
    return (corners + np.array([0, column_count, 1, 1, column_count, column_count + 1])).reshape(-1, 3)


def create_tube_grid(rows: Array, column_count: int) -> tuple[Array, Array]:
    """Return the faces and the (R * C, 2) coordinates (u, value in `rows`) of a tube.

    u is -1 at the right side, 0 at the centre front, 1 at the left side, 2 at the centre back and 3 at the right side.
    """
    coordinates = np.stack(np.meshgrid(np.linspace(-1, 3, column_count), rows), axis=-1).reshape(-1, 2)
    return create_grid_faces(len(rows), column_count), coordinates.astype(np.float32)


def fold_tube_coordinates(coordinates: Array) -> tuple[Array, Array, Array]:
    """Return the lateral fraction in [-1, 1], the row value and the back-half mask of (N, 2) tube `coordinates`."""
    return 1 - np.abs(coordinates[:, 0] - 1), coordinates[:, 1], coordinates[:, 0] > 1


def tighten_support(support: Array) -> Array:
    """Lower the values of (R, K) `support` whose lines do not touch the contour, which would make it self-intersect."""
    for offset in (6, 4, 3, 2, 1, 2, 1, 1):
        neighbors = np.roll(support, offset, axis=1) + np.roll(support, -offset, axis=1)
        support = np.minimum(support, neighbors / (2 * np.cos(offset * ANGLE_STEP)))
    return support


def compute_arm_stations(body: Body, side: int) -> Array:
    """Return the (V,) distance of each vertex from the shoulder joint, along the arm of `side`."""
    joints = body.joints[get_arm_bones(side)]
    upper, lower = normalize_vectors(np.diff(joints, axis=0))
    offsets = body.vertices - joints[1]
    fraction = smoothstep(offsets @ (upper + lower), -0.06, 0.06)
    return np.asarray(body.arm_lengths[0] + (1 - fraction) * (offsets @ upper) + fraction * (offsets @ lower))


def measure_envelopes(body: Body, transforms: Array, vertices: Array) -> dict[Part, Envelope]:
    """Slice the posed `vertices` of `body`, whose bones have `transforms`, into an envelope for each `Part`."""
    arm_weights = [body.weights[:, get_arm_bones(side)].sum(axis=1) for side in (0, 1)]
    is_trunk = arm_weights[0] + arm_weights[1] < 0.55
    # Above the armpits, slice in the posed chest's frame, so that raised shoulders stay inside the envelope.
    chest_y = (vertices - transforms[Bone.CHEST, :, 3]) @ transforms[Bone.CHEST, :, 1]
    rest_y = body.vertices[:, 1]
    y = rest_y + (chest_y - rest_y) * smoothstep(rest_y, 0.25, 0.15) * (1 - body.weights[:, Bone.HEAD])
    trunk_transforms = transforms.copy()
    trunk_transforms[Bone.RIGHT_CLAVICLE : Bone.RIGHT_THIGH] = transforms[Bone.CHEST]

    def slice_part(
        mask: Array, values: Array, start: float, stop: float, axis: Array, knots: Array, is_arm: bool = False
    ) -> Envelope:
        """Slice the vertices in `mask` at levels of `values`. The rest axis passes `axis` (N, 3) at `knots` (N,)."""
        stations = np.arange(start, stop, STATION_STEP)
        edges = body.edges[mask[body.edges[:, 0]] & mask[body.edges[:, 1]]]
        first, second = (values[edges.T] - start) / STATION_STEP
        bounds = np.ceil([np.minimum(first, second), np.maximum(first, second)]).clip(0, len(stations))
        crossings, rows = expand_ranges(*bounds)
        order = np.argsort(rows.astype(np.int16), kind="stable")
        crossings, rows = crossings[order], rows[order]
        fraction = ((rows - first[crossings]) / (second - first)[crossings]).astype(np.float32)[:, None]
        starts, ends = edges[crossings].T
        points = vertices[starts] * (1 - fraction) + vertices[ends] * fraction
        present, offsets, counts = np.unique(rows, return_index=True, return_counts=True)
        stations, rows = stations[present], np.repeat(np.arange(len(present)), counts)
        weights = np.add.reduceat(body.weights[starts], offsets) / counts[:, None]
        weights = gaussian_filter1d(weights, 2.5, axis=0, mode="nearest")
        blended = blend_transforms(weights, transforms if is_arm else trunk_transforms)
        centers = transform_points(blended, np.stack([np.interp(stations, knots, each) for each in axis.T], axis=1))
        frames = blended[:, :, :3]
        if is_arm:
            upper, lower = (compute_swing_rotation(np.array([0, 1, 0]), step) for step in np.diff(axis[:3], axis=0))
            frames = frames @ (upper + (lower - upper) * smoothstep(stations - knots[1], -0.06, 0.06)[:, None, None])
        left, _, right = np.linalg.svd(frames)
        frames = (left @ right).astype(np.float32)
        local = np.einsum("ni,nij->jn", points - centers[rows].astype(np.float32), frames[rows])
        # Where the legs bend differently, points leave their cross-section's plane and need more clearance.
        clearance = 0.5 * (np.abs(local[1]) - 0.01).clip(0) * (stations > body.levels["crotch"])[rows]
        support = np.maximum.reduceat(DIRECTIONS @ local[::2] + clearance, offsets, axis=1).T
        return Envelope(stations, centers, frames, support)

    levels = body.levels
    ends = np.array([levels["crown"] + 0.002, levels["sole"]])
    spine = np.array([[0, level, body.joints[Bone.PELVIS, 2]] for level in ends])
    envelopes = {
        Part.TORSO: slice_part(is_trunk & (body.weights[:, Bone.HEAD] < 0.6), y, -0.06, levels["ankle"], spine, ends),
        Part.HEAD: slice_part(is_trunk, y, ends[0], levels["waist"], spine, ends),
    }
    for side, sign in enumerate(SIDE_SIGNS):
        hip, knee, ankle = body.joints[get_leg_bones(side)]
        leg = np.array([hip - (0, 1, 0), hip, knee, ankle, ankle + np.array([0, 1, 0])])
        is_leg = is_trunk & (sign * body.vertices[:, 0] > -0.002)
        envelopes[LEG_PARTS[side]] = slice_part(is_leg, y, levels["waist"] - 0.1, levels["sole"], leg, leg[:, 1])
        shoulder, elbow, wrist = body.joints[get_arm_bones(side)]
        arm = np.array([shoulder - 0.1 * normalize_vectors(elbow - shoulder), elbow, wrist])
        knots = np.array([-0.1, *np.cumsum(body.arm_lengths)])
        values = compute_arm_stations(body, side)
        arm_mask = (arm_weights[side] > 0.3) | (np.linalg.norm(body.vertices - shoulder, axis=1) < 0.075)
        envelopes[ARM_PARTS[side]] = slice_part(arm_mask, values, -0.055, knots[-1], arm, knots, is_arm=True)
    return envelopes
