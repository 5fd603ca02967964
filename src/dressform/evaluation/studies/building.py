"""Build a study directory from result images."""

import json
import secrets
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

from dressform.datasets.pairs import ImagePair, find_result_images
from dressform.errors import DataError, OutputError, format_path
from dressform.evaluation.studies.study import SCHEMA, Study, Trial, sample_trials
from dressform.imaging.discovery import STUDY_DATABASE_FILENAME, STUDY_IMAGE_DIRNAME
from dressform.imaging.reading import hash_photo, open_image, read_photo

MAX_IMAGE_HEIGHT = 512


class TrialSpec(NamedTuple):
    given: list[Path]  # the product first
    choices: list[Path]
    is_real: bool | None


def build_pairwise_study(
    pairs: Sequence[ImagePair], directory_a: Path, directory_b: Path, output_directory: Path
) -> Study:
    results_a, results_b = _find_results(pairs, directory_a), _find_results(pairs, directory_b)
    specs = [
        TrialSpec([pair.garment, pair.person], [results_a[pair], results_b[pair]], None)
        for pair in results_a
        if pair in results_b
    ]
    systems = [format_path(directory_a), format_path(directory_b)]
    if not specs:
        raise DataError(f"{systems[0]} and {systems[1]} have no result for the same listed pair")
    return _write_study(specs, systems, output_directory)


def build_realism_study(
    pairs: Sequence[ImagePair], result_directory: Path, real_pairs: Sequence[ImagePair], output_directory: Path
) -> Study:
    specs = [TrialSpec([pair.garment], [path], False) for pair, path in _find_results(pairs, result_directory).items()]
    specs += [TrialSpec([pair.garment], [pair.person], True) for pair in real_pairs]
    # Raises now, and not when a participant joins, if there are too few products.
    sample_trials([Trial(0, hash_photo(spec.given[0]), "", bool(spec.is_real)) for spec in specs])
    return _write_study(specs, [format_path(result_directory)], output_directory)


def _find_results(pairs: Sequence[ImagePair], directory: Path) -> dict[ImagePair, Path]:
    results = find_result_images(pairs, directory)
    if missing := [pair for pair in dict.fromkeys(pairs) if pair not in results]:
        example = f"{format_path(missing[0].garment)} on {format_path(missing[0].person)}"
        message = f"{format_path(directory)}: has no result for {len(missing)} of the pairs, such as {example}"
        print(f"dressform: note: {message}", file=sys.stderr)
    return results


def _write_study(specs: list[TrialSpec], systems: list[str], output_directory: Path) -> Study:
    if output_directory.exists():
        raise OutputError(f"{format_path(output_directory)}: exists already, and may hold votes; choose another name")
    height = min(MAX_IMAGE_HEIGHT, *(open_image(path).height for spec in specs for path in spec.choices))
    try:
        with TemporaryDirectory(dir=output_directory.parent, prefix=".") as temporary_directory:
            staging_directory = Path(temporary_directory, "study")
            image_directory = staging_directory / STUDY_IMAGE_DIRNAME
            image_directory.mkdir(parents=True)

            def copy_images(paths: list[Path]) -> str:
                return json.dumps([_write_anonymous_copy(path, image_directory, height) for path in paths])

            rows = [
                (hash_photo(spec.given[0]), copy_images(spec.given), copy_images(spec.choices), spec.is_real)
                for spec in specs
            ]
            with closing(sqlite3.connect(staging_directory / STUDY_DATABASE_FILENAME)) as database, database:
                database.executescript(SCHEMA)
                database.executemany("INSERT INTO systems VALUES (?)", [[name] for name in systems])
                database.executemany("INSERT INTO trials VALUES (NULL, ?, ?, ?, ?)", rows)
            staging_directory.rename(output_directory)
    except (OSError, sqlite3.Error) as error:
        raise OutputError(f"{format_path(output_directory)}: {getattr(error, 'strerror', error)}") from error
    return Study(output_directory)


def _write_anonymous_copy(path: Path, directory: Path, height: int) -> str:
    """Return the copy's random file name. The original's size, name and metadata would reveal its source."""
    image = Image.fromarray(read_photo(path).pixels)
    filename = f"{secrets.token_hex(12)}.jpg"
    image.resize((max(round(image.width * height / image.height), 1), height)).save(directory / filename, quality=92)
    return filename
