"""Benchmark the embedding search, and catalogues of several sizes."""

import contextlib
import io
import math
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.catalog.executors import execute_locally
from dressform.catalog.framing import Framing
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.run import open_worker, run_jobs
from dressform.catalog.worker import EmbeddingTask, TryOnTask, Worker, WorkerConfig
from dressform.datasets.listings import ListingItem
from dressform.errors import DressformError
from dressform.imaging.crops import Size
from dressform.matching.matcher import EMBEDDING_SIZE
from dressform.matching.ranking import EmbeddingSet, search_top_k
from dressform.metrics.timing import Timing, measure_median_milliseconds
from dressform.studio import Studio

EMBEDDING_COUNT, TOP_K = 400_000, 25
PERSON_COUNT = 25


def benchmark_search(seconds: float) -> Iterator[Timing]:
    values = np.random.default_rng(0).standard_normal((EMBEDDING_COUNT + 1, EMBEDDING_SIZE), np.float32)
    query, keys = (EmbeddingSet(part, np.zeros(len(part), int)) for part in (values[:1], values[1:]))
    milliseconds = measure_median_milliseconds(
        lambda: list(search_top_k(query, keys, np.ones((1, 1), bool), TOP_K)), seconds
    )
    yield Timing(f"top {TOP_K} of {EMBEDDING_COUNT:,} codes", None, milliseconds)


def benchmark_catalog(
    person: Array, garment: Array, model: str, device: str, counts: Sequence[int], size: Size = (768, 1024)
) -> Iterator[Timing]:
    """Each catalogue runs in a new process, so that its peak memory is its own."""
    images = [Image.fromarray(pixels).resize(size) for pixels in (person, garment)]
    for count in counts:
        with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("spawn")) as process:
            timings = process.submit(
                _measure_catalog, images, WorkerConfig(Path(directory), model, device=device), count
            ).result()
        yield from timings


def benchmark_framing(
    person: Array, garment: Array, model: str, device: str, count: int, size: Size = (768, 1024)
) -> Timing:
    """Compare whole catalogues, including the framing of each person. Both variants run twice, alternately."""
    images = [Image.fromarray(pixels).resize(size) for pixels in (person, garment)]
    seconds = dict.fromkeys([None, Framing(size, (244, 241, 236))], 0.0)
    for framing in [*seconds, *reversed(seconds)]:
        with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stderr(io.StringIO()):
            jobs = _create_jobs(images, Path(directory), count)
            with open_worker(WorkerConfig(Path(directory), model, device=device, framing=framing)) as (worker, state):
                start_time = time.perf_counter()
                run_jobs(jobs, worker, state, execute_locally)
                seconds[framing] += time.perf_counter() - start_time
        if failed_job := next((job for job in jobs if job.status != JobStatus.DONE), None):
            raise DressformError(failed_job.reason)
    plain_milliseconds, framed_milliseconds = (1000 * total / (2 * count) for total in seconds.values())
    return Timing(f"each of {count:,}, framed on a colour", size, framed_milliseconds, "plain", plain_milliseconds)


def _create_jobs(images: list[Image.Image], directory: Path, count: int) -> list[TryOnJob]:
    """Write copies of the person's and the garment's image, and pair every product with the same people."""
    people, products = (
        [ListingItem(directory / f"{role}-{index}.jpg") for index in range(image_count)]
        for role, image_count in (("person", min(PERSON_COUNT, count)), ("product", math.ceil(count / PERSON_COUNT)))
    )
    for image, items in zip(images, (people, products), strict=True):
        for item in items:
            image.save(item.path, quality=95)
    return [TryOnJob(product, person) for product in products for person in people][:count]


def _measure_catalog(images: list[Image.Image], config: WorkerConfig, count: int) -> list[Timing]:
    jobs = _create_jobs(images, config.output_directory, count)
    finish_times: list[float] = []
    first_uses: dict[object, int] = {}

    def execute_timed(worker: Worker, tasks: Sequence[EmbeddingTask | TryOnTask]) -> Iterator[tuple[int, Any]]:
        for index, outcome in execute_locally(worker, tasks):
            first_uses.setdefault(tasks[index][0], len(finish_times))
            finish_times.append(time.perf_counter())
            yield index, outcome

    with open_worker(config) as (worker, job_state), contextlib.redirect_stderr(io.StringIO()):
        run_jobs(jobs, worker, job_state, execute_timed)
    megabytes = get_peak_megabytes()
    # Timing starts once every person is preprocessed. It includes the preprocessing of the products.
    first_index = min(max(first_uses.values()), count - 2)
    milliseconds_per_result = 1000 * (finish_times[-1] - finish_times[first_index]) / (count - 1 - first_index)

    studio = Studio(config.model, config.device)
    prepared = (
        studio.person(config.output_directory / "person-0.jpg"),
        studio.garment(config.output_directory / "product-0.jpg"),
    )
    single_milliseconds = measure_median_milliseconds(lambda: studio.try_on(*prepared), min(count / 500, 2))
    return [
        Timing(
            f"each of a catalogue of {count:,}",
            images[0].size,
            milliseconds_per_result,
            "a prepared pair, unsaved",
            single_milliseconds,
            megabytes,
        )
    ]


def get_peak_megabytes() -> float | None:
    if sys.platform != "linux":
        return None
    # `getrusage` would count the parent's peak too.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
