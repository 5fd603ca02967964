"""Measure the median latency of workloads, alone or interleaved with a baseline."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from dressform.imaging.crops import Size

MIN_RUN_COUNT = 3
ROUND_COUNT = 3
COOLDOWN_SECONDS = 0.2  # lets one runtime's threads stop spin-waiting before the next workload is timed

type Workload = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """One row of a benchmark. The field names are the keys that `dressform bench --json` prints."""

    job: str
    size_wh: Size | None
    milliseconds: float  # the median latency
    peer: str | None = None  # the name of the baseline
    peer_milliseconds: float | None = None
    megabytes: float | None = None  # the peak resident memory of the process
    remark: str | None = None

    def __str__(self) -> str:
        size = "{}x{}".format(*self.size_wh) if self.size_wh else ""
        speedup = f"  {self.peer_milliseconds / self.milliseconds:.2f}x {self.peer}" if self.peer_milliseconds else ""
        memory = f"  peak {self.megabytes:.0f} MB" if self.megabytes else ""
        return f"{size:<12}{self.job:<34}{self.milliseconds:>9.1f} ms{speedup}{memory}  {self.remark or ''}".rstrip()


def measure_median_milliseconds(workload: Workload, seconds: float) -> float:
    """Repeat `workload` for at least `seconds` and `MIN_RUN_COUNT` runs, and return its median latency."""
    return statistics.median(_measure_latencies(workload, seconds, MIN_RUN_COUNT))


def measure_interleaved(workloads: list[Workload], seconds: float) -> list[float]:
    """Return each workload's median latency in milliseconds, over at least `seconds` of runs.

    The workloads alternate for `ROUND_COUNT` rounds, so that background load affects them equally.
    """
    latencies: list[list[float]] = [[] for _ in workloads]
    for _ in range(ROUND_COUNT):
        for workload, workload_latencies in zip(workloads, latencies, strict=True):
            time.sleep(min(COOLDOWN_SECONDS, seconds))
            workload_latencies += _measure_latencies(workload, seconds / ROUND_COUNT, 1)
    return [statistics.median(workload_latencies) for workload_latencies in latencies]


def _measure_latencies(workload: Workload, seconds: float, min_run_count: int) -> list[float]:
    """Return the latency of each run in milliseconds, after one untimed warm-up run."""
    workload()
    latencies: list[float] = []
    while len(latencies) < min_run_count or sum(latencies) < 1000 * seconds:
        start_time = time.perf_counter()
        workload()
        latencies.append(1000 * (time.perf_counter() - start_time))
    return latencies
