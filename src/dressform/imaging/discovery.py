"""Find the image files in a directory tree."""

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dressform.imaging.writing import is_own_image

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".mpo",
    ".png",
    ".webp",
    ".avif",
    ".heic",
    ".heif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
)
JOB_STATE_FILENAME = ".dressform-job"  # in a job's output directory
STUDY_DATABASE_FILENAME, STUDY_IMAGE_DIRNAME = "study.sqlite", "pictures"  # in a study's directory


def find_images(directory: Path) -> list[Path]:
    """Return the non-hidden image files under `directory`, by suffix, sorted. Each directory is visited once."""
    paths, visited, roots = [], set(directory.resolve().parents), deque([directory])
    while roots:
        for parent, directory_names, file_names in os.walk(roots.popleft()):
            if (resolved := Path(parent).resolve()) in visited:
                directory_names.clear()
                continue
            visited.add(resolved)
            directory_names[:] = sorted(name for name in directory_names if name[0] != ".")
            # Links are followed last, so that a directory inside the tree is listed under its real name.
            roots += [Path(parent, name) for name in directory_names if Path(parent, name).is_symlink()]
            paths += [
                Path(parent, name) for name in file_names if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != "."
            ]
    return sorted(paths)


def find_input_photos(directory: Path) -> list[Path]:
    """Like `find_images`, without Dressform's outputs, even a job's edited results and a study's unmarked copies."""
    paths, results, study_directories = find_images(directory), set[Path](), set[Path]()
    for parent in {path.parent for path in paths}:
        if parent.name == STUDY_IMAGE_DIRNAME and parent.with_name(STUDY_DATABASE_FILENAME).exists():
            study_directories.add(parent)
        with suppress(OSError):
            results |= {parent / str(record[0]) for record in read_job_records(parent) if isinstance(record, list)}
    return [path for path in paths if not (path in results or path.parent in study_directories or is_own_image(path))]


def read_job_records(directory: Path) -> Iterator[Any]:
    """Yield the JSON records of the job state in `directory`. Raise `OSError` if there is none."""
    with (directory / JOB_STATE_FILENAME).open("rb") as file:
        for line in file:
            with suppress(ValueError):  # a kill or a full disk can truncate a line
                if record := json.loads(line):
                    yield record
