"""The configuration and rows of a directory's latest run, which `review` and `export` read."""

import json
import os
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from dressform.catalog.failures import convert_exception
from dressform.catalog.framing import Framing
from dressform.catalog.job_state import JobState
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.worker import WorkerConfig
from dressform.datasets.listings import ListingItem
from dressform.datasets.result_names import MANIFEST_FILENAME, format_relative_path
from dressform.datasets.tables import Column, read_table
from dressform.errors import DataError, format_path
from dressform.imaging.discovery import JOB_STATE_FILENAME
from dressform.models.manifest import WEIGHTS_DIRECTORY
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length

RECORD_FILENAME = ".dressform-results"
FORMAT_VERSION = 1
ITEM_FIELDS = [item_field.name for item_field in fields(ListingItem)]
JOB_FIELDS = [job_field.name for job_field in fields(TryOnJob)]


@dataclass
class JobRecord:
    jobs: list[TryOnJob]
    config: WorkerConfig | None = None  # unknown for a directory that release 0.5.0 wrote
    people: list[ListingItem] = field(default_factory=list)  # those with whom a result may be redone
    product_table: Path | None = None

    def get_results(self) -> dict[str, TryOnJob]:
        """Return the finished rows by output name."""
        return {job.output: job for job in self.jobs if job.status == JobStatus.DONE}


def encode_job_record(record: JobRecord, directory: Path) -> bytes:
    """Return JSON in which rows refer to items by index, and paths are relative to `directory`."""
    item_indices = dict[ListingItem, int]()

    def get_index(item: ListingItem | None) -> int | None:
        return item_indices.setdefault(item, len(item_indices)) if item else None

    def encode_path(path: Path) -> str:
        return format_relative_path(directory, path)

    jobs = [
        {name: getattr(job, name) for name in JOB_FIELDS}
        | {
            "product": get_index(job.product),
            "person": get_index(job.person),
            "extra_products": list(map(get_index, job.extra_products)),
        }
        for job in record.jobs
    ]
    config = record.config
    if config:
        model, parser, screener = map(_resolve_model, (config.model, config.parser, config.screener))
        config = replace(config, model=model, parser=parser, screener=screener)
    content = {
        "format_version": FORMAT_VERSION,
        "config": config and asdict(config),
        "product_table": record.product_table,
        "people": list(map(get_index, record.people)),
        "jobs": jobs,
        "items": [{name: getattr(item, name) for name in ITEM_FIELDS} for item in item_indices],
    }
    return json.dumps(content, default=encode_path).encode()


def read_job_record(directory: Path) -> JobRecord:
    """`directory` is resolved."""
    path = directory / RECORD_FILENAME
    if not (directory / JOB_STATE_FILENAME).is_file():
        raise DataError(f"{format_path(directory)}: not an output directory of `dressform catalog` or `batch`")
    try:
        record = _decode_record(json.loads(path.read_bytes()), directory) if path.exists() else read_manifest(directory)
    except OSError as error:
        raise DataError(f"{format_path(path)}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise DataError(f"{format_path(path)}: damaged; run the job's command again") from error
    for output in record.get_results():
        try:
            os.fsencode(output)  # the job may have run in another locale
        except UnicodeEncodeError as error:
            raise convert_exception(error, directory / output) from error
    return record


def read_manifest(directory: Path) -> JobRecord:
    """Reconstruct the rows of a job that has no record from its manifest and its state."""
    job_state, get_item, jobs = JobState(directory), cache(ListingItem), []
    columns = [Column(name, required=name == "output") for name in ("sku", "product", "person", "output", "reason")]
    for row in read_table(directory / MANIFEST_FILENAME, columns):
        sku, product, person, output, reason = (row.cells[column.name] for column in columns)
        job = TryOnJob(
            get_item(_join_path(directory, product), sku) if product else None,
            get_item(_join_path(directory, person)) if person else None,
            status=JobStatus.FAILED if reason else JobStatus.WAITING,
            reason=reason,
        )
        if record := job_state.get_record(output):
            job = replace(job, status=JobStatus.DONE, output=output, digest=record.digest, confidence=record.confidence)
        jobs.append(job)
    return JobRecord(jobs)


def _decode_record(content: dict[str, Any], directory: Path) -> JobRecord:
    if content["format_version"] > FORMAT_VERSION:
        raise DataError(f"{format_path(directory)}: this job needs a later release of Dressform")

    def decode_path(text: str | None) -> Any:
        return text and _join_path(directory, text)

    def decode_category(name: str | None) -> Category | None:
        return Category(name) if name else None

    def decode_length(name: str | None) -> Length | None:
        return Length(name) if name else None

    items = {
        index: ListingItem(
            **item
            | {
                "path": decode_path(item["path"]),
                "mask": decode_path(item.get("mask")),
                "category": decode_category(item["category"]),
                "length": decode_length(item.get("length")),
            }
        )
        for index, item in enumerate(content["items"])
    }
    jobs = [
        TryOnJob(
            **job
            | {
                "product": items.get(job["product"]),
                "person": items.get(job["person"]),
                "extra_products": tuple(items[index] for index in job["extra_products"]),
                "status": JobStatus(job["status"]),
                "category_override": decode_category(job["category_override"]),
                "length_override": decode_length(job.get("length_override")),
            }
        )
        for job in content["jobs"]
    ]
    config = content["config"]
    framing = config["framing"] and Framing(
        **{name: value and tuple(value) for name, value in config["framing"].items()}
    )
    config |= {
        "output_directory": directory,
        "dataset_directory": decode_path(config["dataset_directory"]),
        "framing": framing,
        "overwrite": False,  # it applied to one run
    }
    people = [items[index] for index in content["people"]]
    return JobRecord(jobs, WorkerConfig(**config), people, decode_path(content["product_table"]))


def _resolve_model(name_or_directory: str | Path) -> str | Path:
    """Make a model directory absolute, because `review` has another working directory."""
    is_shipped = name_or_directory in [path.name for path in WEIGHTS_DIRECTORY.iterdir()]
    return name_or_directory if is_shipped else str(Path(name_or_directory).resolve())


def _join_path(directory: Path, relative_path: str) -> Path:
    return Path(os.path.normpath(directory / relative_path))
