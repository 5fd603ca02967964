"""Garment landmarks, which are fixed points of the pattern and so correspond between views."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from scipy.ndimage import map_coordinates

from dressform.arrays import Array
from dressform.training.synthetic.envelopes import Part
from dressform.training.synthetic.patterns import BOTTOM_CUTS, Garment, Panel
from dressform.training.synthetic.raster import Camera, Surface
from dressform.training.synthetic.skeleton import SIDE_SIGNS

SHOULDER_Y = 0.06


class Landmark(IntEnum):
    """Points on a garment's front. Each left landmark directly follows its right one. Cuffs end sleeves or legs."""

    NECK_CENTER = 0
    HEM_CENTER = 1
    CROTCH = 2
    RIGHT_NECK = 3
    LEFT_NECK = 4
    RIGHT_SHOULDER = 5
    LEFT_SHOULDER = 6
    RIGHT_ARMPIT = 7
    LEFT_ARMPIT = 8
    RIGHT_WAIST = 9  # of a bottom
    LEFT_WAIST = 10
    RIGHT_HEM = 11
    LEFT_HEM = 12
    RIGHT_OUTER_CUFF = 13
    LEFT_OUTER_CUFF = 14
    RIGHT_INNER_CUFF = 15
    LEFT_INNER_CUFF = 16


def _find_shoulder_seam(panel: Panel) -> tuple[float, float]:
    """Return the first and the last y of the shoulder seam or strap. They are equal for a strapless panel."""
    y = np.arange(panel.rows[0], panel.rows[-1], 0.0005)
    is_fabric = panel.compute_edge_distances(np.column_stack([np.ones_like(y), y]))[0] >= 0
    start = int(is_fabric.argmax())
    stop = start + int(np.append(is_fabric[start:], False).argmin()) - 1
    return y[start], np.clip(SHOULDER_Y, y[start], y[stop])


def _locate_landmarks(garment: Garment, panel: Panel) -> dict[int, tuple[float, float]]:
    """Return the tube coordinates of the landmarks on `panel`."""
    first_y, last_y, is_bottom = panel.rows[0], panel.rows[-1], garment.cut in BOTTOM_CUTS
    points: dict[int, tuple[float, float]] = {}
    if panel.part != Part.TORSO:
        side = int(panel.part in (Part.LEFT_ARM, Part.LEFT_LEG))
        points[Landmark.RIGHT_OUTER_CUFF + side] = SIDE_SIGNS[side], last_y
        points[Landmark.RIGHT_INNER_CUFF + side] = -SIDE_SIGNS[side], last_y
        if is_bottom:
            points[Landmark.RIGHT_WAIST + side] = SIDE_SIGNS[side], first_y
        if panel.part == Part.LEFT_LEG:
            points[Landmark.CROTCH] = -0.85, min(garment.armpit_y + 0.03, last_y)
        return points
    points[Landmark.HEM_CENTER] = 0, last_y
    for side, sign in enumerate(SIDE_SIGNS):
        points[Landmark.RIGHT_HEM + side] = sign, last_y - panel.hem_rise
        if is_bottom:
            points[Landmark.RIGHT_WAIST + side] = sign, first_y
            continue
        neck_y, shoulder_y = _find_shoulder_seam(panel)
        points[Landmark.NECK_CENTER] = 0, panel.front_edge[1][0]
        points[Landmark.RIGHT_NECK + side] = sign, neck_y
        points[Landmark.RIGHT_SHOULDER + side] = sign, shoulder_y
        points[Landmark.RIGHT_ARMPIT + side] = sign, garment.armpit_y + 0.03
    return points


def project_landmarks(garment: Garment, surfaces: Sequence[Surface], camera: Camera) -> Array:
    """Return the float32 (len(Landmark), 3) x, y and 1, or zeros where `garment` has no such landmark."""
    landmarks = np.zeros((len(Landmark), 3), np.float32)
    for panel, surface in zip(garment.panels, surfaces, strict=True):
        points = _locate_landmarks(garment, panel)
        u, y = np.array(list(points.values())).T
        grid = camera.project_points(surface.vertices).reshape(len(panel.rows), -1, 3)
        indices = [np.interp(y, panel.rows, np.arange(len(grid))), (u + 1) / 4 * (grid.shape[1] - 1)]
        pixels = [map_coordinates(grid[..., axis], indices, order=1, mode="nearest") for axis in (0, 1)]
        landmarks[list(points)] = np.column_stack([*pixels, np.ones(len(u))])
    return landmarks
