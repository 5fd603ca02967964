"""The review page and its data. gallery.html and `dressform review` share both."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dressform.catalog.job_record import JobRecord
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.worker import THUMBNAIL_DIRNAME
from dressform.datasets.listings import ListingItem
from dressform.datasets.result_names import Outfit, format_relative_path, hash_item

# A page that is opened as a file cannot fetch JSON, but it can load a script again to see a later run's results.
DATA_SCRIPT_PATH = f"{THUMBNAIL_DIRNAME}/gallery-data.js"
SCRIPT_NAMES = ("gallery_storage.js", "gallery.js")


@cache
def read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def render_file_page() -> str:
    """Return gallery.html, with its style and scripts inline."""
    style, script = read_asset("gallery.css"), "".join(map(read_asset, SCRIPT_NAMES))
    style_hash, script_hash = (
        base64.b64encode(hashlib.sha256(code.encode()).digest()).decode() for code in (style, script)
    )
    policy = (
        f"default-src 'none'; img-src 'self' file:; style-src 'sha256-{style_hash}'; "
        f"script-src 'self' file: 'sha256-{script_hash}'"
    )
    return read_asset("gallery_template.html").format(
        head=f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<style>{style}</style>',
        source=DATA_SCRIPT_PATH,
        scripts=f"<script>{script}</script>",
    )


def render_served_page() -> str:
    return read_asset("gallery_template.html").format(
        head='<link rel="icon" href="data:,">\n<link rel="stylesheet" href="/assets/gallery.css">',
        source="server",
        scripts="\n".join(f'<script src="/assets/{name}"></script>' for name in SCRIPT_NAMES),
    )


def render_data_script(record: JobRecord, directory: Path) -> str:
    def get_url(path: Path) -> str:
        return quote(format_relative_path(directory, path), errors="surrogateescape")

    return f"window.galleryData = {json.dumps(build_gallery_data(record, directory, get_url, ''))};\n"


def build_gallery_data(
    record: JobRecord, directory: Path, get_input_url: Callable[[Path], str], result_url_prefix: str
) -> dict[str, Any]:
    """Results are grouped by outfit, and refer to `products` and `people` by index. Lowest confidence is first."""
    jobs_by_outfit = dict[Outfit, list[TryOnJob]]()
    for job in sorted(record.get_results().values(), key=lambda job: 1 if job.confidence is None else job.confidence):
        jobs_by_outfit.setdefault(job.outfit, []).append(job)
    dressed_people = (job.person for jobs in jobs_by_outfit.values() for job in jobs if job.person)
    person_indices = {person: index for index, person in enumerate(dict.fromkeys([*record.people, *dressed_people]))}
    person_files = _shorten_paths(person.path for person in person_indices)
    product_files = _shorten_paths(item.path for outfit in jobs_by_outfit for item in outfit)
    sku_counts = Counter(item.sku for item in {item for outfit in jobs_by_outfit for item in outfit})

    def describe_product(item: ListingItem) -> str:
        if item.is_from_store:
            return f"{', '.join(filter(None, [item.title, item.color]))} ({item.style})"
        if item.sku:
            return item.sku if sku_counts[item.sku] == 1 else f"{item.sku} ({product_files[item.path]})"
        return product_files[item.path]

    return {
        "products": [
            {
                "name": " + ".join(map(describe_product, outfit)),
                "sku": outfit[0].sku,
                "file": " + ".join(product_files[item.path] for item in outfit),
                "urls": [get_input_url(item.path) for item in outfit],
                "thumbnailUrl": "" if result_url_prefix else f"{THUMBNAIL_DIRNAME}/{jobs[0].thumbnail}",
            }
            for outfit, jobs in jobs_by_outfit.items()
        ],
        "people": [
            {"id": hash_item(person, directory), "name": person_files[person.path], "url": get_input_url(person.path)}
            for person in person_indices
        ],
        "results": [
            {
                "output": job.output,
                "digest": job.digest,
                "url": f"{result_url_prefix}{quote(job.output)}?v={job.digest}",
                "product": product_index,
                "person": person_indices[job.person],
                "score": job.score,
                "confidence": job.confidence,
                "note": job.reason,
                "category": job.category_override,
                "length": job.length_override,
            }
            for product_index, jobs in enumerate(jobs_by_outfit.values())
            for job in jobs
            if job.person
        ],
        "omissions": list(
            dict.fromkeys(job.reason for job in record.jobs if job.status in (JobStatus.FAILED, JobStatus.SKIPPED))
        ),
    }


def _shorten_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Return each path's file name, preceded by as many directories as tell it apart from the others."""
    unique_paths = set(paths)
    counts = Counter(path.parts[start:] for path in unique_paths for start in range(len(path.parts)))
    return {
        path: "/".join(
            next((path.parts[-n:] for n in range(1, len(path.parts)) if counts[path.parts[-n:]] == 1), path.parts)
        )
        for path in unique_paths
    }
