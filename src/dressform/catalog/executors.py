"""The executor protocol, and the thread pool that implements it locally."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from dressform.catalog.worker import EmbeddingTask, TryOnTask, Worker
from dressform.studio import WORKER_COUNT


class Executor(Protocol):
    def __call__(self, worker: Worker, tasks: Sequence[EmbeddingTask | TryOnTask]) -> Iterator[tuple[int, Any]]:
        """Yield each task's index and outcome, in any order. Adjacent tasks share input images."""


def execute_locally(worker: Worker, tasks: Sequence[EmbeddingTask | TryOnTask]) -> Iterator[tuple[int, Any]]:
    pending = deque[tuple[int, Future[Any]]]()
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        for index, task in enumerate(tasks):
            pending.append((index, pool.submit(worker, task)))
            while len(pending) > (2 * WORKER_COUNT if index < len(tasks) - 1 else 0):
                finished_index, future = pending.popleft()
                yield finished_index, future.result()
