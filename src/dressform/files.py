"""Atomic file writes, directory locks and content hashes."""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dressform.errors import OutputError, format_path

TEMPORARY_FILE_GLOB = f".{'[0-9a-f]' * 16}.part"


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only if the block exits without an exception.

    It inherits the mode and group of the file that it replaces. A symbolic link is kept and its target is replaced.
    """
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    try:
        previous_stat = path.stat()
    except FileNotFoundError:
        previous_stat = None
    if previous_stat and not stat.S_ISREG(previous_stat.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    mode = 0o600 if previous_stat else 0o666
    file = open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    try:
        with file:
            if previous_stat:
                _copy_permissions(previous_stat, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(previous_stat: os.stat_result, descriptor: int) -> None:
    mode, current_stat = previous_stat.st_mode & 0o777, os.fstat(descriptor)
    if current_stat.st_gid != previous_stat.st_gid:
        try:
            os.fchown(descriptor, -1, previous_stat.st_gid)
        except OSError:  # the user's own group gets no more access than other users had
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if current_stat.st_uid != previous_stat.st_uid:
        with suppress(OSError):  # only root may change the owner
            os.fchown(descriptor, previous_stat.st_uid, -1)
    with suppress(OSError):  # FAT and some network file systems have no modes
        os.fchmod(descriptor, mode)


@contextmanager
def lock_directory(directory: Path, *subdirectories: str) -> Iterator[None]:
    """Create `directory` and `subdirectories`, and hold an exclusive lock on `directory`.

    On exit, delete the temporary files that a killed process left in them.
    """
    from filelock import FileLock, Timeout  # deferred: it imports asyncio, which would slow down `dressform try`

    lock = FileLock(directory / ".lock", blocking=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        for name in subdirectories:
            (directory / name).mkdir(exist_ok=True)
    except Timeout:
        raise OutputError(f"{format_path(directory)}: another job is writing to this directory") from None
    except OSError as error:
        raise OutputError(f"{format_path(directory)}: {error.strerror}") from error
    try:
        yield
    finally:
        for parent in (directory, *(directory / name for name in subdirectories)):
            for temporary_path in parent.glob(TEMPORARY_FILE_GLOB):
                temporary_path.unlink(missing_ok=True)
        lock.release()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
