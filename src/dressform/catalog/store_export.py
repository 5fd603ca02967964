"""Write the CSV with which a store imports a job's approved results."""

import csv
import io
import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from dressform.catalog.decisions import ReviewLog, get_current_digest
from dressform.catalog.job_record import JobRecord
from dressform.catalog.job_state import JobState, record_write
from dressform.catalog.jobs import TryOnJob
from dressform.catalog.storage import hash_bytes
from dressform.datasets.image_urls import get_url_path
from dressform.datasets.listings import ListingItem
from dressform.datasets.stores.colorways import GENERATED_ALT_SUFFIX
from dressform.datasets.stores.platforms import detect_export
from dressform.datasets.stores.table import StoreImage, StoreProduct
from dressform.errors import DataError, OutputError, format_path
from dressform.files import hash_file, open_atomic
from dressform.imaging.discovery import JOB_STATE_FILENAME
from dressform.imaging.writing import check_replaceable

MAX_ALT_LENGTH = 512  # Shopify's limit


class StoreImport(NamedTuple):
    content: bytes  # the CSV
    outputs: list[str]  # the results that it refers to
    product_count: int
    notes: list[str]  # for the user, such as the approved results that it omits


def list_approved_results(record: JobRecord, directory: Path) -> list[TryOnJob]:
    """Return the current results whose files have the content that was approved."""
    decisions = ReviewLog(directory).decisions
    approved_outputs = {output for (output, _), decision in decisions.items() if decision == "approved"}
    return [
        job
        for output, job in record.get_results().items()
        if output in approved_outputs
        and decisions.get((output, get_current_digest(directory / output) or "")) == "approved"
    ]


def build_store_import(jobs: list[TryOnJob], table: Path, platform_name: str, base_url: str) -> StoreImport:
    """Add each of `jobs`, at `base_url`, to its product in `table`, which is an export of that platform."""
    base_url = _normalize_base_url(base_url)
    platform, header = detect_export(table)
    if not (platform and header) or platform.name != platform_name:
        raise DataError(
            f"{format_path(table)}: not a readable {platform_name} export; pass one with --products, since an import "
            "must repeat each product's existing images"
        )
    products = [product for product in platform.read_products(table, header) if not product.error_message]
    products_by_key = {product.key: product for product in products}
    products_by_sku = dict[str, dict[str, StoreProduct]]()
    for product in products:
        for sku in {product.key, *(variant.sku for variant in product.variants)} - {""}:
            products_by_sku.setdefault(sku, {})[product.key] = product

    def find_product(item: ListingItem) -> StoreProduct | None:
        if item.is_from_store and item.style in products_by_key:
            return products_by_key[item.style]
        matches = list(products_by_sku.get(item.sku, {}).values())
        return matches[0] if len(matches) == 1 else None

    new_images, outputs, notes = dict[str, list[StoreImage]](), [], []
    for job in jobs:
        item = job.outfit[0]
        if not (match := find_product(item)):
            notes.append(
                f"{job.output}: omitted, as the SKU {item.sku!r} identifies no product in {format_path(table)}"
            )
        elif job.output in (PurePosixPath(get_url_path(image.url)).name for image in match.images):
            notes.append(f"{job.output}: omitted, as {match.key!r} already has an image of this name")
        else:
            image = StoreImage(base_url + quote(job.output), _format_alt_text(match.title or match.key, item.color))
            new_images.setdefault(match.key, []).append(image)
            outputs.append(job.output)
    if platform.name == "woocommerce":
        notes.append("WooCommerce's importer has no column for alt text; add it in the media library")
    elif header.find_index("Image Alt Text") is None:
        notes.append(f"{format_path(table)} has no alt text column, so the new images get no alt text")
    text = io.StringIO(newline="")
    csv.writer(text).writerows(platform.build_import_rows(table, header, products, new_images))
    return StoreImport(text.getvalue().encode(), outputs, len(new_images), notes)


def check_export_paths(
    table_path: Path, copy_directory: Path | None, outputs: list[str], directory: Path, overwrite: bool
) -> None:
    """Raise if the export would replace a file that is not an unchanged export of the job in `directory`.

    An import looks like the store's own export, and a retouched copy like a result, so digests identify both.
    """
    if copy_directory and os.path.lexists(copy_directory) and not copy_directory.is_dir():
        raise OutputError(f"{format_path(copy_directory)}: --copy-to expects a directory")
    if copy_directory and (copy_directory / JOB_STATE_FILENAME).exists():
        raise OutputError(f"{format_path(copy_directory)}: --copy-to must not be a job's directory")
    if overwrite:
        return
    job_state = JobState(directory)

    def is_own_export(path: Path) -> bool:
        return hash_file(path) in job_state.get_digests(_get_export_name(path))

    check_replaceable(table_path, is_own_export)
    for path in [copy_directory / output for output in outputs] if copy_directory else ():
        if get_current_digest(path) != get_current_digest(directory / path.name):
            check_replaceable(path, is_own_export)


def copy_results(outputs: list[str], directory: Path, copy_directory: Path) -> None:
    try:
        copy_directory.mkdir(parents=True, exist_ok=True)
        for output in outputs:
            write_export_file((directory / output).read_bytes(), copy_directory / output, directory)
    except OSError as error:
        raise OutputError(f"{format_path(copy_directory)}: {error.strerror}") from error


def delete_rejected_copies(directory: Path, copy_directory: Path) -> list[Path]:
    """Delete and return the unchanged copies that an earlier export made of results that are now rejected."""
    job_state, deleted_paths = JobState(directory), []
    for (output, digest), decision in ReviewLog(directory).decisions.items():
        path = copy_directory / output
        is_rejected_copy = decision == "rejected" and digest in job_state.get_digests(_get_export_name(path))
        if is_rejected_copy and get_current_digest(path) == digest:
            try:
                path.unlink()
            except OSError as error:
                raise OutputError(f"{format_path(path)}: {error.strerror}") from error
            deleted_paths.append(path)
    return deleted_paths


def write_export_file(content: bytes, path: Path, directory: Path) -> None:
    """Write `path`, and record its digest in the state of the job in `directory`."""
    record_write(directory, _get_export_name(path), hash_bytes(content))
    try:
        with open_atomic(path) as file:
            file.write(content)
    except OSError as error:
        raise OutputError(f"{format_path(path)}: {error.strerror}") from error


def _get_export_name(path: Path) -> str:
    return f"export:{path.resolve()}"


def _normalize_base_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or "?" in url or "#" in url:
        raise DataError(f"--base-url expects an http or https URL without a query or a fragment; got {url!r}")
    return parts._replace(path=quote(parts.path.rstrip("/"), "/%:@+~") + "/").geturl()


def _format_alt_text(title: str, color: str) -> str:
    """It starts with fixed words, so that no title can make it a spreadsheet formula."""
    description = f"Model wearing {title}" + (f" in {color}" if color.casefold() not in title.casefold() else "")
    return f"{description[: MAX_ALT_LENGTH - len(GENERATED_ALT_SUFFIX) - 1]} {GENERATED_ALT_SUFFIX}"
