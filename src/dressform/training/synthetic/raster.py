"""A perspective camera and a scanline rasteriser with a depth buffer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array


@dataclass(frozen=True)
class Surface:
    """A triangle mesh whose shaders take (N, K) interpolated `coordinates`."""

    vertices: Array  # (V, 3)
    faces: Array  # (F, 3)
    coordinates: Array  # (V, K)
    paint: Callable[[Array], tuple[Array, Array | int]]  # returns RGB albedo in [0, 1], and `FineLabel`s
    clip: Callable[[Array], Array] | None = None  # returns True for the fragments to keep
    gloss: float = 0.0
    depth_bias: float = 0.0  # towards the camera


@dataclass(frozen=True)
class Camera:
    """A camera that looks along z after `rotation` about `target`. Pixel centres have integer coordinates."""

    rotation: Array  # (3, 3)
    target: Array  # (3,)
    distance: float
    pixels_per_meter: float  # at the depth of `target`
    principal_point: Array  # (2,) x and y
    shape: tuple[int, int]  # height and width

    def project_points(self, points: Array) -> Array:
        """Return the float32 (N, 3) pixel x, pixel y and depth behind `target` of (N, 3) `points`."""
        projected = (points - self.target) @ self.rotation.T
        scale = self.pixels_per_meter / (1 + projected[:, 2:] / self.distance)
        projected[:, :2] = projected[:, :2] * scale + self.principal_point
        return np.asarray(projected, np.float32)


def fit_camera(points: Array, rotation: Array, distance: float, pixels_per_meter: float, margin: int = 8) -> Camera:
    """Return the camera whose image is the bounding box of (N, 3) `points` plus `margin` pixels."""
    target = (points.min(axis=0) + points.max(axis=0)) / 2
    pixels = Camera(rotation, target, distance, pixels_per_meter, np.zeros(2), (0, 0)).project_points(points)[:, :2]
    width, height = np.ceil(np.ptp(pixels, axis=0)).astype(int) + 2 * margin
    return Camera(rotation, target, distance, pixels_per_meter, margin - pixels.min(axis=0), (int(height), int(width)))


@dataclass(frozen=True)
class Fragments:
    """The pixels at which one surface is the closest."""

    pixels: Array  # (N,) indices into the flattened image
    corners: Array  # (N, 3) vertex indices
    barycentrics: Array  # (N, 3) float32

    def interpolate_attribute(self, values: Array) -> Array:
        """Return the (N, K) interpolation of per-vertex (V, K) `values`."""
        corner_values = np.asarray(values, np.float32).take(self.corners, axis=0)
        return np.asarray(np.einsum("nc,nck->nk", self.barycentrics, corner_values))

    def select_subset(self, mask: Array) -> Fragments:
        indices = np.flatnonzero(mask)
        return Fragments(self.pixels[indices], self.corners.take(indices, 0), self.barycentrics.take(indices, 0))


def expand_ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return, for all integers of all ranges [`starts`, `stops`), the index of the range and the integer."""
    counts = (stops - starts).clip(0).astype(np.intp)
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) + (starts.astype(np.intp) - np.cumsum(counts) + counts)[indices]


def _scan_triangles(points: Array, faces: Array, shape: tuple[int, int]) -> tuple[Fragments, Array]:
    """Return all fragments of `faces` with projected vertices `points`, and their depths."""
    x, y, z = (points[:, axis][faces.T] for axis in range(3))
    area = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    first_rows, last_rows = np.ceil(y.min(axis=0)).clip(0), np.floor(y.max(axis=0)).clip(None, shape[0] - 1)
    triangles, rows = expand_ranges(first_rows, np.where(np.abs(area) > 1e-5, last_rows + 1, 0))
    x, y, z, area = x.take(triangles, 1), y.take(triangles, 1), z.take(triangles, 1), area[triangles]
    # On a row, each barycentric coordinate is slope * (column - x[0]) + intercept, and must not be negative.
    x1, x2, y1, y2 = x[[1, 2, 0]], x[[2, 0, 1]], y[[1, 2, 0]], y[[2, 0, 1]]
    slopes = (y1 - y2) / area
    intercepts = (x2 - x1) * (rows.astype(np.float32) - y1) / area + slopes * (x[0] - x1)
    roots = x[0] - intercepts / np.where(slopes == 0, 1, slopes)
    first_columns = np.ceil(np.where(slopes > 0, roots, 0).max(axis=0) - 1e-3).clip(0)
    last_columns = np.floor(np.where(slopes < 0, roots, shape[1]).min(axis=0) + 1e-3).clip(None, shape[1] - 1)
    spans, columns = expand_ranges(first_columns, last_columns + 1)
    offsets = columns.astype(np.float32) - x[0][spans]
    barycentrics = (slopes.take(spans, 1) * offsets + intercepts.take(spans, 1)).clip(0, 1)
    barycentrics /= barycentrics.sum(axis=0)
    fragments = Fragments(rows[spans] * shape[1] + columns, faces.take(triangles[spans], 0), barycentrics.T)
    return fragments, (barycentrics * z.take(spans, 1)).sum(axis=0)


def rasterize_surfaces(surfaces: Sequence[Surface], camera: Camera) -> tuple[list[Fragments], Array]:
    """Return the visible fragments of each surface, and the float32 (H, W) depth, which is infinite where empty."""
    depth_buffer = np.full(camera.shape[0] * camera.shape[1], np.inf, np.float32)
    surface_indices = np.full(len(depth_buffer), -1)
    candidates = []
    for index, surface in enumerate(surfaces):
        fragments, depth = _scan_triangles(camera.project_points(surface.vertices), surface.faces, camera.shape)
        depth -= surface.depth_bias
        if surface.clip is not None:
            depth[~surface.clip(fragments.interpolate_attribute(surface.coordinates))] = np.inf
        np.minimum.at(depth_buffer, fragments.pixels, depth)
        candidates.append(fragments.select_subset((depth == depth_buffer[fragments.pixels]) & np.isfinite(depth)))
        surface_indices[candidates[-1].pixels] = index
    visible = [each.select_subset(surface_indices[each.pixels] == index) for index, each in enumerate(candidates)]
    return visible, depth_buffer.reshape(camera.shape)
