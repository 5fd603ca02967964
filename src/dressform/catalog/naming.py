"""Assign each job its output name, keeping the names that earlier runs assigned."""

from contextlib import suppress
from pathlib import Path

from dressform.catalog.job_record import read_manifest
from dressform.catalog.job_state import JobState
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.worker import WorkerConfig
from dressform.datasets.result_names import NameClaims, build_result_names, format_relative_path, hash_item
from dressform.errors import DataError


def assign_outputs(jobs: list[TryOnJob], config: WorkerConfig, job_state: JobState) -> None:
    """Set `output` of each waiting job. The other `jobs` keep theirs, and count for collisions and for {index}."""
    directory = config.output_directory
    claims = dict(job_state.name_claims) or _infer_claims(jobs, directory)
    pairs = [(job.outfit, job.person) for job in jobs if job.person]
    names = build_result_names(pairs, directory, config.name_template, claims)
    job_state.record_name_claims(claims)
    for job in jobs:
        if job.person and job.status == JobStatus.WAITING:
            job.output = names[job.outfit, job.person] + config.suffix


def _infer_claims(jobs: list[TryOnJob], directory: Path) -> NameClaims:
    """Release 0.5.0 recorded no claims, but its manifest shows which item had each half of PRODUCT__PERSON."""
    previous_names, claims = {}, {}
    with suppress(DataError):
        for output, job in read_manifest(directory).get_results().items():
            names = Path(output).stem.casefold().split("__")
            for namespace, item, name in zip(("product", "person"), (job.product, job.person), names, strict=False):
                if item:
                    previous_names[namespace, item.sku, format_relative_path(directory, item.path)] = name
    items = {("product", job.product) for job in jobs} | {("person", job.person) for job in jobs}
    for namespace, item in items if previous_names else ():
        sku = item.sku if item and namespace == "product" else ""  # the manifest has no SKUs of people
        if item and (name := previous_names.get((namespace, sku, format_relative_path(directory, item.path)), "")):
            claims[f"{namespace}/{name}"] = hash_item(item, directory)
    return claims
