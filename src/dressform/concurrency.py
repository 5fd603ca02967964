"""A shared thread pool and lazy values, for overlapping inference and codecs, which release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from threading import Lock
from typing import Any, Protocol

MAX_THREAD_COUNT = 64  # an upper bound: the pool starts threads on demand


def submit_task[T](function: Callable[[], T]) -> Future[T]:
    """Run `function` in the shared thread pool."""
    return _get_thread_pool(os.getpid()).submit(function)


@cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """Return one persistent pool per process: threads are slow to start, and a forked child inherits none."""
    return ThreadPoolExecutor(MAX_THREAD_COUNT, "dressform")


class StepRunner(Protocol):
    """Runs two independent steps. An algorithm takes one as a parameter, so its caller does the scheduling."""

    def __call__[A, B](self, first: Callable[[], A], second: Callable[[], B], /) -> tuple[A, B]: ...


def run_sequentially[A, B](first: Callable[[], A], second: Callable[[], B], /) -> tuple[A, B]:
    return first(), second()


def run_concurrently[A, B](first: Callable[[], A], second: Callable[[], B], /) -> tuple[A, B]:
    """Run `first` in this thread and `second` in the pool. If both raise, the error of `first` propagates."""
    future = submit_task(second)
    try:
        return first(), future.result()
    finally:
        wait([future])  # after an error too, or the caller could close a file that `second` is still reading


class LazyValue[T]:
    """A value that is computed once, by the first thread that calls the instance."""

    def __init__(self, function: Callable[[], T] | None, results: Sequence[T] = ()) -> None:
        self._function, self._results = function, results
        self._locks: dict[int, Lock] = {}  # by process ID: a forked child may inherit a lock that is held

    def __call__(self) -> T:
        with self._locks.setdefault(os.getpid(), Lock()):
            if self._function:
                self._results = [self._function()]
                self._function = None
            return self._results[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyValue, (None, [self()])

    @property
    def is_pending(self) -> bool:
        return self._function is not None


def prefetch_values(*values: LazyValue[Any]) -> None:
    """Compute the pending `values` in order in the thread pool. A failed value raises again when it is called."""
    if pending := [value for value in values if value.is_pending]:
        submit_task(lambda: [value() for value in pending])
