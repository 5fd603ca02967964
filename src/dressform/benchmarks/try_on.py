"""Measure try-on latency through the Python API and the command line, at several image sizes."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.imaging.crops import Size
from dressform.metrics.timing import Timing, Workload, measure_median_milliseconds
from dressform.studio import Studio

IMAGE_SIZES = ((192, 256), (768, 1024), (3024, 4032))


def benchmark_try_on(
    person: Array, garment: Array, model: str, device: str, seconds: float, sizes: tuple[Size, ...] = IMAGE_SIZES
) -> Iterator[Timing]:
    """Resize both (H, W, 3) uint8 RGB images to each of `sizes`, and repeat each workload for about `seconds`."""
    studio = Studio(model, device)
    cli_options = ["--model", model, "--device", device]
    with tempfile.TemporaryDirectory() as directory:
        for size in sizes:
            images = [Image.fromarray(pixels).resize(size) for pixels in (person, garment)]
            for name, workload in _create_workloads(studio, images, Path(directory), cli_options).items():
                yield Timing(name, size, measure_median_milliseconds(workload, seconds))


def _create_workloads(
    studio: Studio, images: list[Image.Image], directory: Path, cli_options: list[str]
) -> dict[str, Workload]:
    person_path, garment_path, output_path = (directory / f"{name}.jpg" for name in ("person", "garment", "result"))
    for image, path in zip(images, (person_path, garment_path), strict=True):
        image.save(path, quality=95)
    person_pixels, garment_pixels = map(np.asarray, images)
    person, garment = studio.person(person_pixels), studio.garment(garment_pixels)
    arguments = [str(person_path), str(garment_path), "-o", str(output_path), *cli_options]
    command = [sys.executable, "-m", "dressform", "try", *arguments]
    return {
        "prepare a person": lambda: studio.person(person_pixels),
        "prepare a garment": lambda: studio.garment(garment_pixels),
        "prepared pair": lambda: studio.try_on(person, garment),
        "two JPEGs to a JPEG": lambda: studio.try_on(person_path, garment_path).save(output_path),
        "whole command": lambda: subprocess.run(command, check=True, capture_output=True),
    }
