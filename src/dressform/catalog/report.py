"""Write a job's reports: its manifest, its gallery and its record."""

import csv
import io
from functools import cache, partial
from pathlib import Path

from dressform.catalog.gallery import DATA_SCRIPT_PATH, render_data_script, render_file_page
from dressform.catalog.job_record import RECORD_FILENAME, JobRecord, encode_job_record
from dressform.catalog.job_state import JobState, record_write
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.storage import describe_conflict, has_content, hash_bytes
from dressform.datasets.result_names import GALLERY_FILENAME, MANIFEST_FILENAME, format_relative_path
from dressform.datasets.tables import escape_formula
from dressform.errors import OutputError, format_path
from dressform.files import hash_file, open_atomic
from dressform.imaging.discovery import JOB_STATE_FILENAME

MANIFEST_COLUMNS = ("sku", "product", "person", "output", "score", "confidence", "status", "reason")
# These identify the reports of a job whose state has no digests of them.
SIGNATURES = {
    MANIFEST_FILENAME: ",".join(MANIFEST_COLUMNS).encode() + b"\r\n",
    GALLERY_FILENAME: b"<title>Review try-ons</title>",
}


def check_reports(directory: Path) -> None:
    """Raise if writing the reports would replace a file that is not an unchanged report of the job in `directory`."""
    job_state = JobState(directory)
    for name, signature in SIGNATURES.items():
        path, digests = directory / name, job_state.get_digests(name)
        try:
            if not has_content(path):
                continue
            if not (directory / JOB_STATE_FILENAME).exists():
                raise OutputError(
                    f"{format_path(directory)}: has a {name} that is not of a Dressform job; "
                    "choose another directory, or pass --overwrite"
                )
            if not (hash_file(path) in digests if digests else signature in path.read_bytes()):
                raise OutputError(describe_conflict(path))
        except OSError as error:
            raise OutputError(f"{format_path(path)}: {error.strerror}") from error


def write_reports(record: JobRecord, directory: Path, overwrite: bool) -> None:
    if not overwrite:
        check_reports(directory)  # a report can be edited while the job runs
    contents = {
        RECORD_FILENAME: encode_job_record(record, directory),
        DATA_SCRIPT_PATH: render_data_script(record, directory).encode(),
        MANIFEST_FILENAME: _format_manifest(record.jobs, directory).encode(errors="backslashreplace"),
        GALLERY_FILENAME: render_file_page().encode(),
    }
    for name, content in contents.items():
        try:
            with open_atomic(directory / name) as file:
                file.write(content)
                file.flush()
                if name in SIGNATURES:
                    record_write(directory, name, hash_bytes(content))
        except OSError as error:
            raise OutputError(f"{format_path(directory / name)}: {error.strerror}") from error


def _format_manifest(jobs: list[TryOnJob], directory: Path) -> str:
    """The columns of an outfit's further products, categories, lengths and masks have the names that `batch` reads."""
    format_item_path, text = cache(partial(format_relative_path, directory)), io.StringIO(newline="")
    garment_count = 1 + max((len(job.extra_products) for job in jobs), default=0)
    suffixes = ["", *map(str, range(2, garment_count + 1))]
    columns = [*MANIFEST_COLUMNS, *(f"garment{suffix}" for suffix in suffixes[1:])]
    columns += [f"{name}{suffix}" for name in ("category", "subtype") for suffix in suffixes]
    if any(any(job.lengths) for job in jobs if job.product):
        columns += [f"length{suffix}" for suffix in suffixes]
    if any(item.mask for job in jobs for item in job.outfit):
        columns += [f"garment{suffix}_mask" for suffix in suffixes]
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for job in jobs:
        paths = [format_item_path(item.path) if item else "" for item in (job.product, job.person)]
        output, score = job.output * (job.status == JobStatus.DONE), None if job.score is None else round(job.score, 4)
        cells = [job.product.sku if job.product else "", *paths, output, score, job.confidence, job.status, job.reason]
        row = dict(zip(MANIFEST_COLUMNS, cells, strict=True))
        row |= {f"subtype{suffix}": subtype for suffix, subtype in zip(suffixes, job.result_subtypes, strict=False)}
        lengths = job.lengths if job.product else []
        row |= {f"length{suffix}": length for suffix, length in zip(suffixes, lengths, strict=False) if length}
        categories = job.result_categories or (job.categories if job.product else [])
        for suffix, item, category in zip(suffixes, job.outfit, categories, strict=False):
            row[f"category{suffix}"] = category
            if suffix:
                row[f"garment{suffix}"] = format_item_path(item.path)
            if item.mask:
                row[f"garment{suffix}_mask"] = format_item_path(item.mask)
        writer.writerow({column: escape_formula(cell) for column, cell in row.items()})
    return text.getvalue()
