"""A reviewer's decisions and redo requests, stored in the job's directory as JSON lines. The last line wins."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from dressform.catalog.jobs import TryOnJob
from dressform.datasets.tables import Column, read_table
from dressform.errors import DataError, OutputError, format_path
from dressform.files import hash_file
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length

REVIEW_FILENAME = ".dressform-review"
Decision = Literal["approved", "rejected", "undecided"]
type ResultKey = tuple[str, str]  # the output's name and digest, so that a decision expires when the file changes


class Override(NamedTuple):
    person_hash: str  # `hash_item` of the person to use
    category: Category | None
    length: Length | None


class ReviewLog:
    """A snapshot of the file. Each write is one append, so several processes may share it."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / REVIEW_FILENAME
        self.decisions = dict[ResultKey, Decision]()
        self.overrides = dict[str, Override]()  # by `TryOnJob.origin`
        try:
            lines = self._path.read_bytes().split(b"\n") if self._path.exists() else []
        except OSError as error:
            raise DataError(f"{format_path(self._path)}: {error.strerror}") from error
        for line in filter(None, lines):
            with suppress(ValueError, TypeError, KeyError):  # a kill or a full disk can truncate a line
                entry = json.loads(line)
                if "origin" in entry:
                    category = entry["category"] and Category(entry["category"])
                    length = entry.get("length") and Length(entry["length"])
                    self.overrides[entry["origin"]] = Override(entry["person"], category, length)
                else:
                    self.decisions[entry["output"], entry["digest"]] = entry["decision"]


def record_decisions(directory: Path, keys: Iterable[ResultKey], decision: Decision) -> None:
    _append_entries(directory, [{"output": output, "digest": digest, "decision": decision} for output, digest in keys])


def record_override(directory: Path, origin: str, override: Override) -> None:
    person_hash, category, length = override
    _append_entries(directory, [{"origin": origin, "person": person_hash, "category": category, "length": length}])


def import_approvals(table: Path, directory: Path, results: Mapping[str, TryOnJob]) -> tuple[int, int]:
    """Record the approvals in a gallery's approved.csv, and return how many are valid and how many are not.

    One is invalid if its result changed since, or already has another decision in `directory`.
    """
    decisions, valid_keys, invalid_count = ReviewLog(directory).decisions, [], 0
    for row in read_table(table, [Column("output", required=True), Column("digest"), Column("status")]):
        if not {"output"} <= row.column_names <= {"output", "digest"}:
            raise DataError(f"{format_path(table)}: expected the approved.csv that the gallery exports")
        output = row.cells["output"]
        digest = get_current_digest(directory / output) if output in results else None
        if "digest" in row.column_names:
            is_unchanged = digest == row.cells["digest"]
        else:  # the gallery of release 0.5.0 exported no digests
            is_unchanged = bool(digest) and (directory / output).stat().st_mtime <= table.stat().st_mtime
        if digest and is_unchanged and decisions.get((output, digest), "approved") == "approved":
            valid_keys.append((output, digest))
        else:
            invalid_count += 1
    record_decisions(directory, [key for key in valid_keys if key not in decisions], "approved")
    return len(valid_keys), invalid_count


def get_current_digest(path: Path) -> str | None:
    """Return the digest of the file at `path`, or None if it is unreadable. It is recomputed if the file changed."""
    try:
        status = path.stat()
        return _hash_version(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return None


@lru_cache(1 << 17)
def _hash_version(path: Path, version: tuple[int, ...]) -> str:
    return hash_file(path)


def _append_entries(directory: Path, entries: list[dict[str, str | None]]) -> None:
    try:
        with (directory / REVIEW_FILENAME).open("ab") as file:
            # The leading newline terminates a line that an earlier write left truncated.
            file.write("".join(f"\n{json.dumps(entry)}" for entry in entries).encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OutputError(f"{format_path(directory / REVIEW_FILENAME)}: {error.strerror}") from error
