"""Random choices and noise."""

from collections.abc import Mapping

import cv2
import numpy as np

from dressform.arrays import Array


def choose_weighted[T](rng: np.random.Generator, weights: Mapping[T, float]) -> T:
    """Return a key of `weights` with a probability proportional to its value."""
    cumulative = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))]


def sample_noise(rng: np.random.Generator, shape: tuple[int, ...], cell_counts: tuple[int, int]) -> Array:
    """Return smooth float32 noise of `shape` (H, W) and about unit variance, from a lattice of `cell_counts`."""
    lattice = rng.standard_normal(cell_counts, np.float32)
    return cv2.resize(lattice, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def sample_tile(tile: Array, x: Array, y: Array) -> Array:
    """Return the nearest texels of `tile` (S, S, ...), which covers [0, 1)² and repeats mirrored, at `x` and `y`."""
    size = len(tile)
    rows, columns = ((np.abs((values + 1) % 2 - 1) * (size - 0.01)).astype(np.intp) for values in (y, x))
    return np.asarray(tile.reshape(size * size, *tile.shape[2:]).take(rows * size + columns, axis=0))
