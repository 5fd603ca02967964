"""Combine concurrent inference calls into batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from dressform.arrays import Array

MAX_BATCH_SIZE = 16


@dataclass(frozen=True, eq=False)
class _Call:
    inputs: Sequence[Array]
    outputs: Future[list[Array]] = field(default_factory=Future)


class Batcher:
    """Batch concurrent calls with no batching delay.

    Each batch holds up to `MAX_BATCH_SIZE` queued calls with the input shape of the oldest one. It is padded to a power
    of two, because a GPU selects its kernels again for every new shape.
    """

    def __init__(self, run_batch: Callable[[Sequence[Array]], list[Array]]) -> None:
        self._run_batch = run_batch
        self._lock = threading.Lock()
        self._queue: list[_Call] = []

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        self._queue.append(call := _Call(inputs))
        while not call.outputs.done():
            with self._lock:
                if not call.outputs.done():
                    self._run_next_batch()
        return call.outputs.result()

    def _run_next_batch(self) -> None:
        shape = self._queue[0].inputs[0].shape
        calls = [call for call in self._queue.copy() if call.inputs[0].shape == shape][:MAX_BATCH_SIZE]
        padding = calls[:1] * ((1 << (len(calls) - 1).bit_length()) - len(calls))
        try:
            batch = [np.stack(arrays) for arrays in zip(*(call.inputs for call in calls + padding), strict=True)]
            outputs = self._run_batch(batch)
        except Exception as error:
            for call in calls:
                call.outputs.set_exception(error)
        else:
            for index, call in enumerate(calls):
                call.outputs.set_result([output[index].copy() for output in outputs])  # a view would retain the batch
        for call in calls:
            self._queue.remove(call)
