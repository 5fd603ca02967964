"""Regenerate one result with another person, garment type or length."""

from dataclasses import replace
from pathlib import Path

from dressform.catalog.decisions import Override, record_override
from dressform.catalog.executors import execute_locally
from dressform.catalog.job_record import read_job_record
from dressform.catalog.jobs import JobStatus
from dressform.catalog.naming import assign_outputs
from dressform.catalog.report import write_reports
from dressform.catalog.run import generate_results, open_worker
from dressform.datasets.result_names import hash_item
from dressform.errors import DataError
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length


def redo_result(
    directory: Path, output: str, person_hash: str, category: Category | None, length: Length | None
) -> str:
    """Replace the result `output`, now and in later runs, and return the new result's name.

    `category` and `length` override those of its first garment. If the try-on fails, the job is left unchanged.
    """
    if not (config := read_job_record(directory).config):
        raise DataError("this job's options are not recorded; run its command again to enable redo")
    with open_worker(config) as (worker, job_state):
        record = read_job_record(directory)  # again, now that no other job can change it
        job = record.get_results().get(output)
        person = next((person for person in record.people if hash_item(person, directory) == person_hash), None)
        if record.config != config or not job or not person:
            raise DataError("the job has changed since this page was loaded")
        if (person, category, length) == (job.person, job.category_override, job.length_override):
            raise DataError("choose another person, type or length; the same inputs give the same result")
        for other in record.jobs:
            if other.output not in ("", output) and (other.outfit, other.person) == (job.outfit, person):
                raise DataError(f"this product is already paired with that person, as {other.output}")

        new_job = replace(
            job,
            person=person,
            score=job.score if person == job.person else None,
            category_override=category,
            length_override=length,
            origin=job.origin or job.hash_inputs(directory),
            status=JobStatus.WAITING,
            is_edited=False,
        )
        record.jobs = [new_job if other.output == output else other for other in record.jobs]
        assign_outputs([other for other in record.jobs if other.output], config, job_state)
        items = [*record.people, *(item for other in record.jobs for item in other.outfit)]
        generate_results([new_job], worker, job_state, execute_locally, items)
        if new_job.status != JobStatus.DONE:
            raise DataError(new_job.reason)
        record_override(directory, new_job.origin, Override(person_hash, category, length))
        write_reports(record, directory, overwrite=False)
    return new_job.output
