"""The persistent state of a job, which lets a rerun skip the finished results."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dressform.datasets.result_names import NameClaims
from dressform.errors import OutputError, format_path
from dressform.files import open_atomic
from dressform.imaging.discovery import JOB_STATE_FILENAME, read_job_records

FORMAT_VERSION = 1


class OutputRecord(NamedTuple):
    key: str  # a hash of the result's photos, options and choice of models
    digest: str  # of the result file, to detect a stale, edited or truncated one
    note: str
    confidence: float | None
    categories: Sequence[str] = ()  # of each garment; empty in a record of release 0.5.0, like `release_key`
    release_key: str = ""  # a hash of the version and of all weights
    subtypes: Sequence[str] = ()  # like `categories`


class JobState:
    """JSON lines: a list for each finished result, and an object for each file that is about to be written.

    The second kind identifies a file as the job's own even if the process is killed before it records the first.
    Objects with the key `names` record which product, person or pair has each name.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._records = directory, dict[str, OutputRecord]()
        self._written_digests = dict[str, list[str]]()
        self.name_claims: NameClaims = {}
        with _report_os_errors(directory):
            if (directory / JOB_STATE_FILENAME).exists():
                self._read_records()

    def compact(self) -> None:
        """Create the file, or rewrite it without obsolete lines. The caller must hold the directory's lock."""
        with _report_os_errors(self._directory), open_atomic(self._directory / JOB_STATE_FILENAME) as file:
            file.write(_encode_line({"format_version": FORMAT_VERSION}))
            file.write(_encode_line({"names": self.name_claims}))
            file.writelines(_encode_line([output, *record]) for output, record in self._records.items())
            for name, digests in self._written_digests.items():
                file.writelines(_encode_line({"file": name, "digest": digest}) for digest in digests)

    def get_record(self, output: str) -> OutputRecord | None:
        return self._records.get(output)

    def get_digests(self, name: str) -> tuple[str, ...]:
        """Return the digests that identify `name` as an unchanged output, oldest first, as of the job's start."""
        record = self._records.get(name)
        return *([record.digest] if record else []), *self._written_digests.get(name, ())

    def record_output(self, output: str, record: OutputRecord) -> None:
        _append_record(self._directory, [output, *record])

    def record_name_claims(self, claims: NameClaims) -> None:
        if changes := dict(claims.items() - self.name_claims.items()):
            _append_record(self._directory, {"names": changes})
            self.name_claims |= changes

    def _read_records(self) -> None:
        for fields in read_job_records(self._directory):
            with suppress(ValueError, TypeError, KeyError):
                if isinstance(fields, list):
                    output, *record = fields
                    self._records[output] = OutputRecord(*record)
                    self._written_digests.pop(output, None)
                elif "names" in fields:
                    self.name_claims |= fields["names"]
                elif "file" in fields:
                    # The last write may not have happened, so the digest before it stays valid.
                    digests = self._written_digests.get(fields["file"], [])
                    previous = [digest for digest in digests if digest != fields["digest"]][-1:]
                    self._written_digests[fields["file"]] = [*previous, fields["digest"]]
                elif fields["format_version"] > FORMAT_VERSION:
                    raise OutputError(f"{format_path(self._directory)}: this job needs a later release of Dressform")


def record_write(directory: Path, name: str, digest: str) -> None:
    """Record that the job writes content with `digest` to `directory / name`. Workers may call this concurrently."""
    _append_record(directory, {"file": name, "digest": digest})


def _append_record(directory: Path, record: object) -> None:
    with _report_os_errors(directory), (directory / JOB_STATE_FILENAME).open("ab") as file:
        file.write(_encode_line(record))


@contextmanager
def _report_os_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{format_path(directory)}: {error.strerror}") from error


def _encode_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
