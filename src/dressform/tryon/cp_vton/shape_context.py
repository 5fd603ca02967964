"""Warp one contour onto another by matching shape contexts (Belongie, Malik and Puzicha 2002), with no learning."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.errors import ModelError
from dressform.imaging.crops import get_image_size, make_coordinate_grid

POINT_COUNT = 100
ITERATION_COUNT = 4
ANGLE_BIN_COUNT = 12
RADIUS_BIN_EDGES = np.geomspace(1 / 8, 2, 5)  # in mean distances between points
OUTLIER_COST = 0.25
SPLINE_SMOOTHING = 1.0
GRID_STRIDE = 4  # the spline is smooth, so it is evaluated on a coarser grid


def estimate_shape_context_warp(garment_mask: Array, target_mask: Array) -> Array:
    """Return the (H, W, 2) sampling grid, xy in pixels, that warps `garment_mask` onto `target_mask`."""
    try:
        from scipy.interpolate import RBFInterpolator
        from scipy.optimize import linear_sum_assignment
    except ImportError:
        raise ModelError("shape-context matching needs SciPy, which the `train` extra installs") from None
    if min(garment_mask.sum(), target_mask.sum()) < POINT_COUNT:
        return make_coordinate_grid(target_mask.shape)

    garment_points, target_points = _sample_contour(garment_mask), _sample_contour(target_mask)
    scale = _compute_pairwise_distances(target_points).mean()
    garment_contexts = _compute_shape_contexts(garment_points)[None]
    warped_points = target_points
    for _ in range(ITERATION_COUNT):
        contexts = _compute_shape_contexts(warped_points)[:, None]
        costs = 0.5 * ((contexts - garment_contexts) ** 2 / (contexts + garment_contexts + 1e-9)).sum(axis=2)
        # A quarter of the points may be outliers, for example where hair or an arm occludes the contour.
        rows, columns = linear_sum_assignment(np.pad(costs, (0, POINT_COUNT // 4), constant_values=OUTLIER_COST))
        is_matched = (rows < POINT_COUNT) & (columns < POINT_COUNT)
        spline = RBFInterpolator(
            target_points[rows[is_matched]] / scale, garment_points[columns[is_matched]], smoothing=SPLINE_SMOOTHING
        )
        warped_points = spline(target_points / scale)
    coarse_grid = make_coordinate_grid(
        (target_mask.shape[0] // GRID_STRIDE, target_mask.shape[1] // GRID_STRIDE), GRID_STRIDE
    )
    sampling_grid: Array = spline(coarse_grid.reshape(-1, 2) / scale).reshape(coarse_grid.shape).astype(np.float32)
    return cv2.resize(sampling_grid, get_image_size(target_mask))


def _sample_contour(mask: Array) -> Array:
    """Return `POINT_COUNT` evenly spaced xy points on the outer contours of `mask`."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate(contours)[:, 0]
    return np.asarray(points[np.linspace(0, len(points), POINT_COUNT, endpoint=False).astype(int)], float)


def _compute_pairwise_distances(points: Array) -> Array:
    return np.asarray(np.linalg.norm(points[None] - points[:, None], axis=2))


def _compute_shape_contexts(points: Array) -> Array:
    """Return a log-polar histogram for each point, of the offsets to the other points."""
    offsets, distances = points[None] - points[:, None], _compute_pairwise_distances(points)
    radius_bins = np.digitize(distances / distances.mean(), RADIUS_BIN_EDGES)
    angles = np.arctan2(offsets[..., 1], offsets[..., 0])
    angle_bins = np.floor(angles * ANGLE_BIN_COUNT / (2 * np.pi)).astype(int) % ANGLE_BIN_COUNT
    is_counted = (radius_bins < len(RADIUS_BIN_EDGES)) & (distances > 0)
    bin_count = len(RADIUS_BIN_EDGES) * ANGLE_BIN_COUNT
    flat_indices = np.arange(len(points))[:, None] * bin_count + radius_bins * ANGLE_BIN_COUNT + angle_bins
    histograms = np.bincount(flat_indices[is_counted], minlength=len(points) * bin_count).reshape(-1, bin_count)
    return np.asarray(histograms / histograms.sum(axis=1, keepdims=True).clip(min=1))
