"""A person's hips and legs, as edges for each row of a frame. Left and right are the picture's."""

from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.parsing.labels import LEG_JOINTS, MIN_KEYPOINT_CONFIDENCE
from dressform.parsing.lengths import SHIN_TO_TORSO_RATIO, locate_hem
from dressform.parsing.pose import THIGH_TO_TORSO_RATIO
from dressform.tryon.rules.lower.rows import bridged, find_run_edges, smoothed
from dressform.tryon.skeleton import Skeleton

# In torso lengths: the medians over 400 street photos, and for the hips a little less than their clothes.
THIGH, SHIN, HIP_JOINTS = THIGH_TO_TORSO_RATIO, SHIN_TO_TORSO_RATIO, 0.35
CROTCH, WAIST = 0.22, -0.27  # below the hip joints
# Stations run from 0 at the hip joint through 1 at the knee to 2 at the ankle.
STATIONS = (-0.8, -0.35, 0, 0.25, 0.5, 0.75, 0.95, 1.08, 1.3, 1.6, 1.9, 2.2)
RADII = (0.1, 0.1, 0.145, 0.155, 0.138, 0.118, 0.1, 0.097, 0.108, 0.085, 0.057, 0.06)
SIDES = np.array([-1, 1])[:, None]


def leg_joints(pose: Array, skeleton: Skeleton) -> Array:
    """(2, 3, 2): each hip, knee and ankle. Those that the photo does not show are put as if standing."""
    unit, legs = skeleton.torso_length, []
    for side, joints in zip((-1, 1), sorted(LEG_JOINTS, key=lambda leg: pose[leg[0], 0]), strict=True):
        hips_seen = min(pose[leg[0], 2] for leg in LEG_JOINTS) >= MIN_KEYPOINT_CONFIDENCE
        points = [pose[joints[0], :2] if hips_seen else skeleton.hip + np.array([side * HIP_JOINTS * unit / 2, 0])]
        for joint, length in zip(joints[1:], (THIGH, SHIN), strict=True):
            found = (
                hips_seen
                and pose[joint, 2] >= 2 * MIN_KEYPOINT_CONFIDENCE
                and pose[joint, 1] > points[-1][1] + 0.3 * length * unit
            )
            points.append(pose[joint, :2] if found else points[-1] + np.array([0, length * unit]))
        legs.append(points)
    return np.array(legs)


@dataclass(frozen=True, eq=False)
class Legs:
    torso_length: float
    joints: Array
    stations: Array  # (2, H)
    middles: Array  # (2, H)
    bare: Array  # (2, 2, H): for each leg, from its middle to its left and to its right edge
    dressed: Array  # the same to the edge of what the photo shows, or NaN where that is hidden
    ends: Array  # (2,): the row at which each leg meets its shoe

    @classmethod
    def of(cls, joints: Array, unit: float, body: Array, skin: Array, hiding: Array) -> Legs:
        """`body` is a mask of the hips and legs, `skin` its bare part, and `hiding` what is in front of them."""
        rows = np.arange(len(body), dtype=float)
        stations = np.array([_extended(rows, leg[:, 1], (0, 1, 2)) for leg in joints])
        middles = smoothed(np.array([np.interp(rows, leg[:, 1], leg[:, 0]) for leg in joints]), 0.08 * unit)
        slant = np.hypot(1, np.gradient(middles, axis=1))
        radii = smoothed(unit * np.interp(stations, STATIONS, RADII) * slant, 0.03 * unit)

        # The pose is a few pixels out. Where a leg shows both its edges, they tell better.
        edges = _edges(body, hiding, middles)
        widths = edges[:, 1] - edges[:, 0]
        clear = (widths > 1.3 * radii) & (widths < 3.4 * radii)
        errors = np.nan_to_num(edges.mean(axis=1) - middles)
        hips = np.nan_to_num((edges[0, 0] + edges[1, 1]) / 2 - middles.mean(axis=0), nan=np.inf)
        for error, known, station in zip(errors, clear, stations, strict=True):
            on_hips = (station < 0.2) & (np.abs(hips) < 0.08 * unit)
            error[:] = bridged(np.where(on_hips, hips, error), on_hips | known & (station > 0.3))
        middles = middles + smoothed(errors, 0.06 * unit)
        edges = _edges(body, hiding, middles)
        dressed = SIDES * (edges - middles[:, None])

        # A broader person has broader legs, though never broader than their clothes.
        span = (edges[1, 1] - edges[0, 0])[np.abs(stations.mean(axis=0) + 0.05) < 0.2]
        build = np.clip(np.nanmin(span, initial=0.8 * unit) / (0.62 * unit), 1, 1.2) if np.isfinite(span).any() else 1
        is_skin = np.array(
            [skin[rows.astype(int), middle.clip(0, body.shape[1] - 1).astype(int)] for middle in middles]
        )
        bare = np.repeat((build * radii)[:, None], 2, axis=1)
        for leg in (0, 1):
            for side in (0, 1):
                ratio = dressed[leg, side] / bare[leg, side]
                known = (
                    (ratio > np.where(is_skin[leg], 0.65, 0.88))
                    & (ratio < np.where(is_skin[leg], 1.4, 1))
                    & (stations[leg] > 0.35)
                )
                trusted = known | (stations[leg] < 0.2) | (ratio >= 1)
                bare[leg, side] *= 1 + smoothed(bridged(np.where(known, ratio - 1, 0), trusted), 0.05 * unit)

        on_leg = np.isfinite(dressed).any(axis=1) & (stations > 1.8) & (stations < 2.15) & ~is_skin
        ends = np.array([rows[low].max(initial=leg[2, 1]) for low, leg in zip(on_leg, joints, strict=True)])
        return cls(unit, joints, stations, middles, bare, dressed, ends)

    @property
    def hip(self) -> float:
        return float(self.joints[:, 0, 1].mean())

    @property
    def crotch(self) -> float:
        return self.hip + CROTCH * self.torso_length

    @property
    def rows(self) -> Array:
        return np.arange(self.middles.shape[1], dtype=np.float32)

    @property
    def parted(self) -> Array:
        """(H,): from 0 over the pelvis to 1 where there are two legs."""
        return smoothstep(self.rows, self.crotch - 0.14 * self.torso_length, self.crotch + 0.06 * self.torso_length)

    @property
    def back_to_front(self) -> list[int]:
        """The foot that is lower in the picture is nearer."""
        return [0, 1] if self.joints[0, 2, 1] < self.joints[1, 2, 1] else [1, 0]

    def locate_hems(self, hem_position: float) -> Array:
        """(2,): the row of `hem_position` on each leg."""
        return np.array(
            [locate_hem(hem_position, np.r_[rows[0] - self.torso_length, rows]) for rows in self.joints[..., 1]]
        )

    def feet(self, width: int) -> Array:
        """(H, W), 1 where a shoe would be. That is never erased, since a shoe is easily taken for tights."""
        feet = np.zeros((len(self.rows), width), np.float32)
        for middle, end in zip(self.middles[:, -1], self.ends, strict=True):
            across, down = (
                (np.arange(width) - middle) / self.torso_length,
                (self.rows[:, None] - end) / self.torso_length,
            )
            shoe = np.hypot(across / np.interp(down, (0, 0.14), (0.075, 0.13)), (down - 0.1) / 0.17)
            feet = np.maximum(feet, smoothstep(shoe, 1.1, 0.95) * smoothstep(down, 0, 0.03))
        return feet

    def edges(self, reach: Array) -> Array:
        """(2, 2, H) columns, from distances such as `bare`. Over the pelvis the two legs meet in the middle."""
        edges, middle = self.middles[:, None] + SIDES * reach, self.middles.mean(axis=0)
        apart = smoothstep(self.rows, self.crotch - 0.03 * self.torso_length, self.crotch + 0.15 * self.torso_length)
        for leg, inner in ((0, 1), (1, 0)):
            edges[leg, inner] += (1 - apart) * (middle - edges[leg, inner])
        return np.asarray(edges)

    def following(self, wanted: Array, seen: Array) -> Array:
        """A wanted distance to an edge, moved onto the photo's own where that is near. A real outline looks worn."""
        ratio = np.nan_to_num(seen / wanted, nan=0)
        trust = smoothstep(ratio, 0.6, 0.8) * smoothstep(ratio, 1.6, 1.3)
        trust = np.minimum(trust, smoothed(trust, 0.06 * self.torso_length))
        shift = smoothed(trust * (ratio - 1) * wanted, 0.02 * self.torso_length)
        # Across a doubtful stretch, the outline goes on as it was.
        weight = smoothed(trust, 0.15 * self.torso_length)
        onward = smoothed(shift, 0.15 * self.torso_length) / (weight + 0.15)
        return np.asarray(wanted + shift + (1 - smoothed(trust, 0.02 * self.torso_length)) * onward + 0.4)


def _extended(rows: Array, known_rows: Array, values: tuple[float, ...]) -> Array:
    """Interpolated, and continued straight past both ends."""
    before, after = ((rows - known_rows[end]) / np.diff(known_rows)[end] for end in (0, -1))
    return np.asarray(np.interp(rows, known_rows, values) + before.clip(max=0) + after.clip(min=0))


def _edges(body: Array, hiding: Array, middles: Array) -> Array:
    """(2, 2, H) columns of each leg's edges, or NaN where an edge is hidden or is the other leg."""
    rows, width, found = np.arange(len(body)), body.shape[1], []
    for middle, other in zip(middles, middles[::-1], strict=True):
        edges = find_run_edges(body, middle)
        beyond = (edges + SIDES * 1.5).round().astype(int)
        unsure = hiding[rows, beyond.clip(0, width - 1)] | (beyond < 0) | (beyond >= width) | (edges[0] > edges[1])
        found.append(np.where(unsure | (SIDES * (edges - other) > 0) & (SIDES * (other - middle) > 0), np.nan, edges))
    return np.array(found)
