"""Outlines as a left and a right edge for each row of a mask."""

import cv2
import numpy as np

from dressform.arrays import Array


def find_outer_edges(mask: Array) -> Array:
    """(2, H): where each row begins and ends. An empty row takes after its neighbours."""
    edges = np.array([mask.argmax(axis=1) - 0.5, mask.shape[1] - 0.5 - mask[:, ::-1].argmax(axis=1)])
    return np.array([bridged(edge, mask.max(axis=1)) for edge in edges])


def find_run_edges(mask: Array, inside: Array) -> Array:
    """(2, H): the ends of the run that each row has at the column `inside`. Where it has none, they cross."""
    columns, at = np.arange(mask.shape[1]), np.rint(inside)[:, None]
    left = np.where(~mask & (columns <= at), columns, -1).max(axis=1) + 0.5
    right = np.where(~mask & (columns >= at), columns, len(columns)).min(axis=1) - 0.5
    return np.array([left, right])


def bridged(values: Array, known: Array) -> Array:
    """Straight lines across the rows that are not known."""
    rows = np.arange(len(values))
    return np.asarray(np.interp(rows, rows[known], values[known])) if known.any() else np.zeros(len(values))


def smoothed(values: Array, radius: float) -> Array:
    """Along the last axis."""
    flat = np.asarray(values, np.float32).reshape(-1, values.shape[-1])
    side = 2 * round(2.5 * radius) + 1
    return cv2.GaussianBlur(flat, (side, 1), radius, borderType=cv2.BORDER_REPLICATE).reshape(values.shape)
