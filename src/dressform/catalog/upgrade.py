"""Keep a catalogue's finished pairs when another release's models would match its products with other people."""

from contextlib import suppress
from dataclasses import replace

from dressform.catalog.job_record import read_job_record
from dressform.catalog.job_state import JobState
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.pairing import is_audience_compatible
from dressform.catalog.result_keys import ResultKeys
from dressform.catalog.worker import Worker
from dressform.datasets.listings import ListingItem
from dressform.datasets.result_names import format_relative_path
from dressform.errors import DressformError


def restore_finished_pairs(
    jobs: list[TryOnJob], people: list[ListingItem], worker: Worker, job_state: JobState
) -> list[TryOnJob]:
    """Return the matched `jobs`, in which each product's results of another release replace its last new matches.

    A result that left the manifest would lose its approval, which may be stored in a browser and unknown here.
    """
    finished_jobs = {} if worker.config.overwrite else _find_finished_jobs(jobs, people, worker, job_state)
    if not finished_jobs:
        return jobs
    jobs_by_product = dict[ListingItem | None, list[TryOnJob]]()
    for job in jobs:
        jobs_by_product.setdefault(job.product, []).append(job)
    for product, finished in finished_jobs.items():
        matches = {job.person: job for job in jobs_by_product[product] if job.person}
        match_count = len(matches)
        for job in finished:
            if job.person and (match := matches.pop(job.person, None)):
                job.score = match.score
        jobs_by_product[product] = [*finished, *list(matches.values())[: max(match_count - len(finished), 0)]]
    return [job for product_jobs in jobs_by_product.values() for job in product_jobs]


def _find_finished_jobs(
    jobs: list[TryOnJob], people: list[ListingItem], worker: Worker, job_state: JobState
) -> dict[ListingItem, list[TryOnJob]]:
    """Return, by product, a waiting job for each result of another release whose inputs are listed and unchanged."""
    directory, keys = worker.config.output_directory, ResultKeys(worker)
    previous_jobs = []
    with suppress(DressformError):  # a new job has no reports
        previous_jobs = [
            (job, record)
            for output, job in read_job_record(directory).get_results().items()
            if (record := job_state.get_record(output)) and keys.is_from_other_release(record)
        ]
    if not previous_jobs:
        return {}
    products = {
        (item.sku, format_relative_path(directory, item.path)): item
        for job in jobs
        if (item := job.product) and not item.error_message
    }
    people_by_path = {format_relative_path(directory, item.path): item for item in people if not item.error_message}
    finished_jobs = dict[ListingItem, list[TryOnJob]]()
    for job, record in previous_jobs:
        product = job.product and products.get((job.product.sku, format_relative_path(directory, job.product.path)))
        person = job.person and people_by_path.get(format_relative_path(directory, job.person.path))
        if product and person and is_audience_compatible(product, person):
            new_job = replace(job, product=product, person=person, status=JobStatus.WAITING, reason="", is_edited=False)
            with suppress(DressformError):  # an unreadable photo is reported by its own row
                if keys.compute_key(new_job) == record.key:
                    finished_jobs.setdefault(product, []).append(new_job)
    return finished_jobs
