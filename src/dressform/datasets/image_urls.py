"""Resolve a table's image URLs to files: under a directory of images, or by downloading them."""

import hashlib
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from dressform.datasets.tables import resolve_image_path
from dressform.errors import DataError, DressformError, OutputError, format_path
from dressform.files import open_atomic
from dressform.imaging.discovery import find_images
from dressform.imaging.reading import count_pixels

URL_PATTERN = re.compile(r"https?://[^/?#]*([^?#]*)", re.IGNORECASE)
UNRESOLVED_URL_MESSAGE = (
    "the images are URLs; pass --images DIR if you have the files, or run catalog or batch with --download"
)
DOWNLOAD_DIRNAME = ".downloads"
DOWNLOAD_THREAD_COUNT = 4
type PathParts = tuple[str, ...]


def get_url_path(url: str) -> str:
    """Return the decoded path of `url`, or `url` itself if it is a file name."""
    return unquote(match[1]) if (match := URL_PATTERN.match(url)) else url.replace("\\", "/")


class ImageResolver:
    """`resolve_cell` returns paths without network access. `complete_files` then downloads those that are missing."""

    def __init__(
        self,
        image_directory: Path | None = None,
        download_directory: Path | None = None,
        allow_private_addresses: bool = False,
    ) -> None:
        if image_directory and not image_directory.is_dir():
            raise DataError(f"{format_path(image_directory)}: --images expects a directory")
        self._image_directory, self._download_directory = image_directory, download_directory
        self._allow_private_addresses = allow_private_addresses
        self._download_urls = dict[Path, str]()
        self._matched_paths = dict[Path, dict[PathParts, str]]()  # the URL paths that resolved to each file

    def resolve_cell(self, directory: Path, cell: str) -> Path:
        """Return the file for `cell`, a URL or a path relative to `directory`. Raises `DataError` if there is none."""
        if not URL_PATTERN.match(cell):
            path = resolve_image_path(directory, cell)
            return path if not self._image_directory or path.is_file() else self._find_file(cell) or path
        try:
            if self._image_directory and (file := self._find_file(cell)):
                return file
        except DataError:
            if not self._download_directory:
                raise
        if self._download_directory:
            name = re.sub(r"[^\w.-]+", "-", PurePosixPath(get_url_path(cell)).name, flags=re.ASCII).strip(".")[-100:]
            path = self._download_directory / hashlib.sha256(cell.encode()).hexdigest()[:24] / (name or "image")
            self._download_urls[path] = cell
            return path
        if self._image_directory:
            raise DataError(f"{cell!r}: no such image under {format_path(self._image_directory)}")
        raise DataError(UNRESOLVED_URL_MESSAGE)

    def complete_files(self) -> dict[Path, str]:
        """Download the files that are not cached, and return an error message for each path that cannot be used."""
        from tqdm import tqdm

        errors = {
            path: f"{format_path(path)}: matches both {' and '.join(map(repr, list(cells.values())[:2]))}; "
            "keep the URLs' directories under --images"
            for path, cells in self._matched_paths.items()
            if len(cells) > 1
        }
        missing = [path for path in self._download_urls if not path.is_file()]
        pool = ThreadPoolExecutor(DOWNLOAD_THREAD_COUNT)
        try:
            messages = pool.map(self._download_image, missing, buffersize=4 * DOWNLOAD_THREAD_COUNT)
            progress = tqdm(messages, "Downloading", len(missing), unit="image", mininterval=1, disable=not missing)
            return errors | {path: message for message, path in zip(progress, missing, strict=True) if message}
        finally:
            pool.shutdown(cancel_futures=True)

    def _download_image(self, path: Path) -> str:
        """Return an error message, or "" on success."""
        from dressform.datasets.downloads import download_file  # importing ssl is slow

        url = self._download_urls[path]
        try:
            content = download_file(url, self._allow_private_addresses)
            count_pixels(content, f"file at {url!r}")  # an error page must not be cached
        except DressformError as error:
            return str(error)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(path) as file:
                file.write(content)
        except OSError as error:
            raise OutputError(f"{format_path(path)}: {error.strerror}") from error
        return ""

    @cached_property
    def _files_by_suffix(self) -> dict[PathParts, list[tuple[PathParts, Path]]]:
        """The files under the image directory, indexed by each trailing part of their relative paths."""
        assert self._image_directory
        index = dict[PathParts, list[tuple[PathParts, Path]]]()
        for path in find_images(self._image_directory):
            parts = _split_path(path.relative_to(self._image_directory).as_posix())
            for start in range(len(parts)):
                index.setdefault(parts[start:], []).append((parts, path))
        return index

    @cached_property
    def _directories(self) -> set[PathParts]:
        relative_paths = {parts for files in self._files_by_suffix.values() for parts, _ in files}
        return {parts[:end] for parts in relative_paths for end in range(1, len(parts))}

    def _find_file(self, cell: str) -> Path | None:
        """Return the file whose path shares the most trailing components with the path of `cell`."""
        parts = _split_path(get_url_path(cell))
        for start in range(len(parts)):
            if not (files := self._files_by_suffix.get(parts[start:])):
                continue
            files = [file for file in files if file[0] == parts[start:]] or files
            if len(files) > 1:
                names = " and ".join(format_path(path) for _, path in files[:2])
                raise DataError(f"{cell!r}: matches {names} equally well")
            ((file_parts, path),) = files
            # If main/ exists and lacks a.jpg, then back/a.jpg is another image, and not main/a.jpg.
            parent = file_parts[: len(file_parts) - len(parts[start:])]
            if start and parent and (*parent[:-1], parts[start - 1]) in self._directories:
                return None
            self._matched_paths.setdefault(path, {})[parts] = cell
            return path
        return None


def _split_path(path: str) -> PathParts:
    return tuple(filter(None, unicodedata.normalize("NFC", path).casefold().split("/")))
