"""An in-memory cache of prepared photos, under unguessable ids."""

import secrets
import threading

from cachetools import TTLCache

from dressform.arrays import estimate_size_bytes
from dressform.results import Garment, Person
from dressform.web.errors import ApiError
from dressform.web.limits import Limits


class PreparedStore:
    """A thread-safe cache that evicts the least recently used entries when it exceeds `limits.prepared_bytes`."""

    def __init__(self, limits: Limits) -> None:
        self._entries: TTLCache[str, tuple[Person | Garment, int]] = TTLCache(
            limits.prepared_bytes, limits.prepared_seconds, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()

    def add_entry(self, prepared: Person | Garment) -> str:
        """Store `prepared` and return its id."""
        key, byte_count = secrets.token_urlsafe(24), estimate_size_bytes(prepared)
        if byte_count > self._entries.maxsize:
            raise ApiError(413, "too_large", "the photo is too large to keep; send it with each request instead")
        with self._lock:
            self._entries[key] = prepared, byte_count
        return key

    def get_entry[T: (Person, Garment)](self, key: str, expected_type: type[T], remove: bool = False) -> T:
        with self._lock:
            prepared, byte_count = self._entries.pop(key, (None, 0))
            if prepared is not None and not (remove and isinstance(prepared, expected_type)):
                self._entries[key] = prepared, byte_count  # reinsertion resets the expiry time
        if not isinstance(prepared, expected_type):
            type_name = expected_type.__name__.lower()
            raise ApiError(404, "unknown_id", f"no {type_name} has this id; it may have expired", f"{type_name}_id")
        return prepared

    def evict_expired(self) -> None:
        with self._lock:
            self._entries.expire()
