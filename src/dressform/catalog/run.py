"""Run a list of jobs into an output directory, skipping the results that are up to date."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from dressform.catalog.decisions import ReviewLog
from dressform.catalog.executors import Executor
from dressform.catalog.failures import convert_exception
from dressform.catalog.job_record import JobRecord
from dressform.catalog.job_state import JobState, OutputRecord
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.naming import assign_outputs
from dressform.catalog.report import check_reports, write_reports
from dressform.catalog.result_keys import ResultKeys
from dressform.catalog.storage import describe_conflict, has_content
from dressform.catalog.worker import (
    THUMBNAIL_DIRNAME,
    WARP_DIRNAME,
    GarmentRequest,
    InputImage,
    TryOnTask,
    Worker,
    WorkerConfig,
)
from dressform.datasets.image_urls import ImageResolver
from dressform.datasets.listings import ListingItem, check_resolved_urls
from dressform.datasets.pairs import Split, read_pairs
from dressform.datasets.result_names import GALLERY_FILENAME, MANIFEST_FILENAME, hash_item
from dressform.errors import DataError, DressformError, OutputError, format_path
from dressform.files import hash_file, lock_directory
from dressform.imaging.reading import read_photo
from dressform.imaging.writing import is_own_image

TILE_SIZE = 6  # images of the outer axis per tile; an inner image loaded from the spill file serves them all
EDITED_NOTE = "edited after it was made, and kept; --overwrite makes it again"
OTHER_RELEASE_NOTE = "made by another release, and kept; --overwrite makes it again"


@dataclass(slots=True)
class PendingResult:
    key: str  # a hash of its inputs
    thumbnails: list[str]  # one for each product
    warp_digests: tuple[str, ...]  # of an existing warp image that may be replaced
    jobs: list[TryOnJob] = field(default_factory=list)  # the rows that request it


def read_jobs(table: Path, dataset: Path | None, resolver: ImageResolver) -> list[TryOnJob]:
    get_item = cache(ListingItem)  # rows that name the same image share one instance
    jobs = [
        TryOnJob(
            get_item(pair.garment, pair.sku, pair.category, mask=pair.garment_mask, length=pair.length),
            get_item(pair.person),
            status=JobStatus.FAILED if pair.error_message else JobStatus.WAITING,
            reason=pair.error_message,
            extra_products=pair.extra_garments,
        )
        for pair in read_pairs(table, Split(dataset) if dataset else None, resolver)
    ]
    if not jobs:
        raise DataError(f"{format_path(table)}: lists no pairs")
    check_resolved_urls(table, (job.reason for job in jobs))
    return jobs


@contextmanager
def open_worker(
    config: WorkerConfig, listings: Sequence[Path] = (), tables: Sequence[Path] = ()
) -> Iterator[tuple[Worker, JobState]]:
    """Load the models, then lock the directory. `listings` are products and people to match; `tables` list pairs."""
    directory, inputs = config.output_directory, _identify_files([*listings, *tables])
    for path in (directory, directory / MANIFEST_FILENAME, directory / GALLERY_FILENAME):
        if _identify_files([path]) & inputs:
            raise OutputError(f"{format_path(path)}: this is one of the inputs; choose another output directory")
    worker = Worker(replace(config, output_directory=directory.resolve()))
    _ = worker.studio, listings and worker.matcher
    if not config.overwrite:
        check_reports(directory)
    with lock_directory(directory, THUMBNAIL_DIRNAME, *([WARP_DIRNAME] if config.save_warps else [])), closing(worker):
        _, job_state = worker.cache, JobState(directory)
        job_state.compact()
        yield worker, job_state


def run_jobs(
    jobs: list[TryOnJob],
    worker: Worker,
    job_state: JobState,
    executor: Executor,
    products: Sequence[ListingItem] = (),
    people: Sequence[ListingItem] = (),
    product_table: Path | None = None,
) -> None:
    """Set each job's outcome, and write the reports even if the run is interrupted.

    `products` and `people` are the listings that were matched, if any. No input image is ever replaced.
    """
    config, directory = worker.config, worker.config.output_directory
    waiting_jobs = [job for job in jobs if job.status == JobStatus.WAITING and job.product and job.person]
    unusable_people = {job.person for job in jobs if not job.product}
    usable_people = [person for person in people if person not in unusable_people]
    usable_people = list(dict.fromkeys([*usable_people, *(job.person for job in waiting_jobs if job.person)]))
    write_job_reports = partial(
        write_reports, JobRecord(jobs, config, usable_people, product_table), directory, config.overwrite
    )
    items = {*products, *people, *(item for job in jobs for item in (job.person, *job.outfit) if item)}
    try:
        _apply_overrides(waiting_jobs, usable_people, directory)
        assign_outputs(waiting_jobs, config, job_state)
        generate_results(waiting_jobs, worker, job_state, executor, items, write_job_reports)
    except BaseException:
        with suppress(OutputError):  # a full disk may be the cause
            write_job_reports()
        raise
    write_job_reports()


def generate_results(
    jobs: list[TryOnJob],
    worker: Worker,
    job_state: JobState,
    executor: Executor,
    input_items: Iterable[ListingItem],
    on_replace: Callable[[], None] | None = None,
) -> None:
    """Complete waiting `jobs`, which have their `output`. `on_replace` is called before any old result is replaced."""
    keys, inputs = ResultKeys(worker), _identify_files(path for item in input_items for path in item.paths)
    pending_results = _plan_results(jobs, worker, job_state, keys, inputs)
    tasks = _create_tasks(pending_results, job_state)
    if on_replace and any(task.replaceable_digests for task in tasks):
        on_replace()
    done_count = sum(job.status == JobStatus.DONE for job in jobs)
    total = done_count + len(tasks)
    with tqdm(desc="Dressing", total=total, initial=done_count, unit="picture", mininterval=1) as progress_bar:
        for index, outcome in executor(worker, tasks):
            if isinstance(outcome, OutputError):
                raise outcome
            pending = pending_results[tasks[index].output]
            if not isinstance(outcome, DressformError):
                outcome = OutputRecord(pending.key, **outcome._asdict(), release_key=keys.release_key)
                job_state.record_output(tasks[index].output, outcome)
            for job in pending.jobs:
                _set_outcome(job, outcome)
            progress_bar.update()


def _apply_overrides(jobs: list[TryOnJob], people: list[ListingItem], directory: Path) -> None:
    """Repeat the reviewer's redos, except those whose person is no longer listed or that would duplicate a pair."""
    if not (overrides := ReviewLog(directory).overrides):
        return
    people_by_hash = {hash_item(person, directory): person for person in people}
    origins = [job.hash_inputs(directory) for job in jobs]
    redone_jobs = [
        (job, origin, person)
        for job, origin in zip(jobs, origins, strict=True)
        if origin in overrides and (person := people_by_hash.get(overrides[origin].person_hash))
    ]
    redone_origins = {origin for _, origin, _ in redone_jobs}
    kept_pairs = {
        (job.outfit, job.person) for job, origin in zip(jobs, origins, strict=True) if origin not in redone_origins
    }
    for job, origin, person in redone_jobs:
        if (job.outfit, person) not in kept_pairs:
            job.score = job.score if person == job.person else None
            job.person, job.origin = person, origin
            _, job.category_override, job.length_override = overrides[origin]


def _identify_files(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Return the device and inode of each existing path, so that links and case-insensitive names compare equal."""
    identities = set()
    for path in paths:
        with suppress(OSError, ValueError):
            status = path.stat()
            identities.add((status.st_dev, status.st_ino))
    return identities


def _plan_results(
    jobs: list[TryOnJob], worker: Worker, job_state: JobState, keys: ResultKeys, inputs: set[tuple[int, int]]
) -> dict[str, PendingResult]:
    """Set the outcome of the jobs that need no work, and return the others by output name."""
    config = worker.config
    pending_results: dict[str, PendingResult] = {}
    for job in jobs:
        assert job.person
        path, warp = config.output_directory / job.output, config.output_directory / WARP_DIRNAME / job.output
        try:
            os.fsencode(path)  # raises if the locale cannot represent the name
            key = keys.compute_key(job)
            thumbnails = [f"{keys.hash_photo(product.path)}.jpg" for product in job.outfit]
            job.thumbnail = thumbnails[0]
            if (not config.save_warps or warp.exists()) and _reuse_result(job, key, keys, config, job_state):
                continue
            for output in (path, warp) if config.save_warps else (path,):
                if _identify_files([output]) & inputs:
                    raise DataError(f"{format_path(output)}: this is one of the inputs, so no result is written to it")
            warp_digests = job_state.get_digests(f"{WARP_DIRNAME}/{job.output}")
            if config.save_warps and not warp_digests and job_state.get_record(job.output) and is_own_image(warp):
                warp_digests = (hash_file(warp),)  # the job state may have no digests of warps
            pending_results.setdefault(job.output, PendingResult(key, thumbnails, warp_digests)).jobs.append(job)
        except Exception as error:
            _set_outcome(job, convert_exception(error, path))
    return pending_results


def _reuse_result(job: TryOnJob, key: str, keys: ResultKeys, config: WorkerConfig, job_state: JobState) -> bool:
    """Complete `job` with its existing result if that was generated from the inputs that `key` identifies."""
    path, record = config.output_directory / job.output, job_state.get_record(job.output)
    if not (record and record.key == key and path.is_file() and has_content(path)):
        return False
    if keys.is_from_other_release(record):
        if config.overwrite:
            return False
        record = record._replace(note="; ".join(filter(None, (record.note, OTHER_RELEASE_NOTE))))
    if (digest := hash_file(path)) != record.digest:
        if config.overwrite or digest in job_state.get_digests(job.output):
            return False
        try:
            read_photo(path)
        except DressformError as error:  # a damaged file is kept too, but is not a result
            raise DataError(describe_conflict(path)) from error
        job.is_edited, record = True, record._replace(digest=digest, note=EDITED_NOTE)
    _set_outcome(job, record)
    return True


def _create_tasks(pending_results: dict[str, PendingResult], job_state: JobState) -> list[TryOnTask]:
    """Order the tasks by whichever of products and people is more numerous, so that only the other stays cached."""
    pairs = [
        (
            [
                InputImage("product", item.path, category, item.mask, length)
                for item, category, length in zip(job.outfit, job.categories, job.lengths, strict=True)
            ],
            InputImage("person", job.person.path),
            job,
        )
        for job in (pending.jobs[0] for pending in pending_results.values())
        if job.person
    ]
    products = Counter(product for outfit, _, _ in pairs for product in outfit)
    people = Counter(person for _, person, _ in pairs)
    indices = [{image: index for index, image in enumerate(counts)} for counts in (products, people)]
    outer_axis = int(len(people) > len(products))

    def get_sort_key(pair: tuple[list[InputImage], InputImage, TryOnJob]) -> tuple[int, int]:
        images = pair[0][0], pair[1]
        return indices[outer_axis][images[outer_axis]] // TILE_SIZE, indices[1 - outer_axis][images[1 - outer_axis]]

    tasks = []
    for outfit, person, job in sorted(pairs, key=get_sort_key):
        pending = pending_results[job.output]
        garments = tuple(
            GarmentRequest(image, products[image], thumbnail)
            for image, thumbnail in zip(outfit, pending.thumbnails, strict=True)
        )
        tasks.append(
            TryOnTask(
                person, people[person], garments, job.output, job_state.get_digests(job.output), pending.warp_digests
            )
        )
    return tasks


def _set_outcome(job: TryOnJob, outcome: OutputRecord | DressformError) -> None:
    if isinstance(outcome, DressformError):
        job.status, job.reason = JobStatus.FAILED, str(outcome)
    else:
        job.status, job.reason, job.digest = JobStatus.DONE, outcome.note, outcome.digest
        job.confidence = outcome.confidence
        job.result_categories, job.result_subtypes = outcome.categories, outcome.subtypes
