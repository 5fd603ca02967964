"""Cache preprocessed images until their last use, in bounded memory."""

import pickle
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dressform.arrays import estimate_size_bytes
from dressform.errors import DressformError

MAX_MEMORY_BYTES = 96 << 20
MIN_FREE_DISK_BYTES = 2 << 30


@dataclass(slots=True)
class _CacheEntry:
    remaining_use_count: int
    creation_lock: threading.Lock = field(default_factory=threading.Lock)
    error: DressformError | None = None
    offset: int | None = None  # of the pickled value in the spill file


class SpillCache:
    """A thread-safe LRU cache that spills values beyond `MAX_MEMORY_BYTES` to a temporary file in `directory`.

    The file is unlinked, so a killed process leaves nothing behind. With less than `MIN_FREE_DISK_BYTES` free,
    evicted values are recomputed instead.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._file = directory, tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._entries: dict[Hashable, _CacheEntry] = {}
        self._memory_values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get_or_create[Value](self, key: Hashable, use_count: int, create_value: Callable[[], Value]) -> Value:
        """Return the value of `key`, which will be requested `use_count` times in total. Errors are cached too."""
        with self._lock:
            entry = self._entries.setdefault(key, _CacheEntry(use_count))
        with entry.creation_lock:
            entry.remaining_use_count -= 1
            if entry.error:
                raise type(entry.error)(*entry.error.args)
            try:
                value: Value = self._load_value(key, entry) or create_value()
            except DressformError as error:
                entry.error = type(error)(*error.args)  # drop the traceback, which references the pixels
                raise
            self._retain_value(key, entry, value)
            return value

    def close(self) -> None:
        with suppress(OSError):  # flushing the buffer fails on a full disk
            self._file.close()

    def _load_value(self, key: Hashable, entry: _CacheEntry) -> Any:
        with self._lock:
            if key in self._memory_values:
                return self._memory_values[key][0]
            with suppress(OSError):
                if entry.offset is not None:
                    self._file.seek(entry.offset)
                    return pickle.load(self._file)
            return None

    def _retain_value(self, key: Hashable, entry: _CacheEntry, value: object) -> None:
        with self._lock:
            _, size = self._memory_values.pop(key, (None, 0))
            if entry.remaining_use_count <= 0:
                self._entries.pop(key, None)
                return
            self._memory_values[key] = value, size or estimate_size_bytes(value)
            while (
                len(self._memory_values) > 2
                and sum(size for _, size in self._memory_values.values()) > MAX_MEMORY_BYTES
            ):
                evicted_key, (evicted_value, evicted_size) = self._memory_values.popitem(last=False)
                self._spill_value(self._entries[evicted_key], evicted_value, evicted_size)

    def _spill_value(self, entry: _CacheEntry, value: object, size: int) -> None:
        with suppress(OSError):
            if entry.offset is None and shutil.disk_usage(self._directory).free > MIN_FREE_DISK_BYTES + size:
                offset = self._file.seek(0, 2)
                pickle.dump(value, self._file, protocol=5)
                self._file.flush()
                entry.offset = offset
