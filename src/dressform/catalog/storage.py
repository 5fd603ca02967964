"""Write a job's images without replacing a file that the job did not write, or that was edited since."""

import errno
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from PIL import Image

from dressform.catalog.job_state import record_write
from dressform.errors import DressformError, ImageTooLargeError, OutputError, format_path
from dressform.files import hash_file, open_atomic
from dressform.imaging.writing import encode_output_image

# These concern one path. Any other error, such as a full disk, would fail every later row too.
PATH_ERRNOS = (errno.EISDIR, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.ELOOP, errno.EPERM, errno.EACCES)


def hash_bytes(content: bytes) -> str:
    """Return the digest that `hash_file` gives for a file with `content`."""
    return hashlib.sha256(content).hexdigest()[:32]


def has_content(path: Path) -> bool:
    return os.path.lexists(path) and not (path.is_file() and path.stat().st_size == 0)


def describe_conflict(path: Path) -> str:
    return f"{format_path(path)}: kept, as it is not an unchanged output of this job; move it, or pass --overwrite"


def store_image(
    image: Image.Image,
    directory: Path,
    name: str,
    replaceable_digests: Collection[str],
    overwrite: bool,
    quality: int | None = None,
) -> str:
    """Write `directory / name` and return its digest. An existing file must have one of `replaceable_digests`.

    Raises `OutputError` only if the whole job must stop.
    """
    path = directory / name
    try:
        content = encode_output_image(image, path.suffix, quality)
    except (ImageTooLargeError, OSError, ValueError) as error:
        raise DressformError(f"{format_path(path)}: cannot be encoded: {error}") from error
    digest = hash_bytes(content)
    try:
        if (
            not overwrite
            and has_content(path)
            and not (path.is_file() and hash_file(path) in (digest, *replaceable_digests))
        ):
            raise DressformError(describe_conflict(path))
        record_write(directory, name, digest)
        with open_atomic(path) as file:
            file.write(content)
    except OSError as error:
        error_type = DressformError if error.errno in PATH_ERRNOS else OutputError
        raise error_type(f"{format_path(path)}: {error.strerror}") from error
    return digest
