"""The array type and small array utilities. `docs/design.md` gives the shape, range and coordinate conventions."""

import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's type stubs do not track dtypes, so docstrings state them instead.
Array = NDArray[Any]


def make_read_only(array: Array) -> Array:
    """Clear the writeable flag of `array`, so that threads can share it, and return it."""
    array.flags.writeable = False
    return array


def raise_malloc_mmap_threshold() -> None:
    """Allocate and free 31 MiB, which raises glibc's dynamic mmap threshold to that size.

    Blocks above the threshold are returned to the kernel when freed, so every new large array would page-fault.
    """
    np.empty(31 << 20, np.uint8)


def estimate_size_bytes(value: object) -> int:
    """Estimate the memory that `value` holds from its pickled size, without copying its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    return len(pickle.dumps(value, 5, buffer_callback=buffers.append)) + sum(buffer.raw().nbytes for buffer in buffers)


def compute_magnitude(x: Array, y: Array) -> Array:
    """Return sqrt(x² + y²). `np.hypot` is slow, and the rounding of `cv2.magnitude` depends on memory alignment."""
    return np.asarray(np.sqrt(x * x + y * y))


def smoothstep(values: Array, start: float, stop: float) -> Array:
    """Return the float32 Hermite step from 0 at `start` to 1 at `stop`. `start` may be greater than `stop`."""
    fraction = ((values - start) / (stop - start)).clip(0, 1)
    return np.asarray(fraction * fraction * (3 - 2 * fraction), np.float32)
