"""An SQLite cache of shape embeddings, keyed by photo content."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from dressform.arrays import Array
from dressform.imaging.reading import get_decoder_revision, hash_photo
from dressform.matching.matcher import EMBEDDING_SIZE

DATABASE_FILENAME = "codes-v1.sqlite"
COMMIT_BATCH_SIZE = 64
# Change it whenever parsing or `matching.inputs` gives other embeddings with the same weights.
PREPROCESSING_REVISION = b""


def make_cache_key(
    role: str, photo_path: Path, category: str | None, model_fingerprints: str, mask_path: Path | None = None
) -> str:
    """Hash everything that an embedding depends on.

    `model_fingerprints` identifies the matcher, its device and the parser.
    """
    identity = f"{role} {hash_photo(photo_path)} {category} {model_fingerprints}".encode()
    identity += f" {hash_photo(mask_path)}".encode() if mask_path else b""
    return hashlib.sha256(identity + get_decoder_revision(photo_path) + PREPROCESSING_REVISION).hexdigest()[:32]


class EmbeddingCache:
    """SQLite errors are suppressed: a database that cannot be read or written behaves as an empty cache."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._pending_rows: list[tuple[str, bytes]] = []

    def get(self, key: str) -> Array | None:
        with suppress(sqlite3.Error):
            if row := self._database.execute("SELECT code FROM codes WHERE key = ?", [key]).fetchone():
                return np.frombuffer(row[0], "<f4").reshape(-1, EMBEDDING_SIZE)
        return None

    def put(self, key: str, embedding: Array) -> None:
        self._pending_rows.append((key, embedding.astype("<f4").tobytes()))
        if len(self._pending_rows) >= COMMIT_BATCH_SIZE:
            self.commit()

    def commit(self) -> None:
        if self._pending_rows:
            with suppress(sqlite3.Error), self._database as database:
                database.execute("CREATE TABLE IF NOT EXISTS codes (key TEXT PRIMARY KEY, code BLOB) WITHOUT ROWID")
                database.executemany("INSERT OR REPLACE INTO codes VALUES (?, ?)", self._pending_rows)
            self._pending_rows.clear()


@contextmanager
def open_embedding_cache() -> Iterator[EmbeddingCache]:
    directory = Path(os.environ.get("DRESSFORM_CACHE") or user_cache_path("dressform", appauthor=False))
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(directory / DATABASE_FILENAME)
    except OSError, sqlite3.Error:
        database = sqlite3.connect(":memory:")
    with closing(database):
        embedding_cache = EmbeddingCache(database)
        try:
            yield embedding_cache
        finally:
            embedding_cache.commit()
