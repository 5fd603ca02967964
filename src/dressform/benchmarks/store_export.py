"""Benchmark the reading of a large store export."""

import csv
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from dressform.benchmarks.catalog import get_peak_megabytes
from dressform.datasets.image_urls import ImageResolver
from dressform.datasets.listings import read_listing
from dressform.metrics.timing import Timing

COLORS, SIZES = ("Lilac", "Peach"), ("XS", "S", "M", "L", "XL")
OTHER_COLUMN_COUNT = 40  # prices, weights, SEO fields and the like
DESCRIPTION = '<p>A soft, "light" top \u2013 cut on the bias.</p>\n' * 40


def benchmark_store_export(row_count: int) -> Timing:
    """The export is read in a new process, so that the peak memory is its own."""
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("spawn")) as process:
        write_shopify_export(path := Path(directory, "products.csv"), row_count)
        return process.submit(_measure_reading, path, row_count).result()


def write_shopify_export(path: Path, row_count: int) -> None:
    """Write products of ten variants, with a distinct image in each row."""
    header = "Handle,Title,Body (HTML),Type,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU"
    header += ",Image Src,Image Position,Image Alt Text,Variant Image"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*header.split(","), *(f"Field {index}" for index in range(OTHER_COLUMN_COUNT))])
        for row_index in range(row_count):
            product_index, variant_index = divmod(row_index, len(COLORS) * len(SIZES))
            color_index, size_index = divmod(variant_index, len(SIZES))
            handle, color, size = f"top-{product_index}", COLORS[color_index], SIZES[size_index]
            url = f"https://cdn.example/s/files/1/0000/0000/files/{handle}-{color}-{{}}.jpg?v=1700000000"
            product_cells = [f"Top {product_index}", DESCRIPTION, "Tops"] if variant_index == 0 else [""] * 3
            variant_cells = ["Color", color, "Size", size, f"{handle}-{color}-{size}"]
            image_cells = [url.format(size_index), variant_index + 1, f"{color} top {row_index}", url.format(0)]
            writer.writerow([handle, *product_cells, *variant_cells, *image_cells, *["19.99"] * OTHER_COLUMN_COUNT])


def _measure_reading(path: Path, row_count: int) -> Timing:
    start_time = time.perf_counter()
    items = read_listing(path, ImageResolver(download_directory=path.parent))  # assigns paths, and downloads nothing
    milliseconds = 1000 * (time.perf_counter() - start_time)
    remark = f"{path.stat().st_size / 1e6:.0f} MB, {len(items):,} colours"
    return Timing(
        f"a store export of {row_count:,} rows", None, milliseconds, megabytes=get_peak_megabytes(), remark=remark
    )
