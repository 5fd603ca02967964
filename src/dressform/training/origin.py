"""Record a run's inputs, so that it is never resumed with other data or another base model."""

import csv
import shlex
from dataclasses import dataclass

from dressform.errors import ModelError, format_path
from dressform.models.manifest import Manifest, Model
from dressform.training.recipe import SKIPPED_FILENAME, DataSource, SampleFiles

DATA_MISMATCH, BASE_MODEL_MISMATCH = "was trained on other data", "has another --from"


@dataclass(frozen=True)
class Origin:
    """Samples are identified by content hash, so they can be moved, renamed and reordered."""

    start_fingerprint: str | None
    used_hashes: list[str]
    skipped_hashes: list[str]

    @classmethod
    def from_samples(cls, base_model: Model | None, sample_files: SampleFiles) -> Origin:
        """`sample_files` is the result of `Recipe.hash_samples`, whose usable samples must have been labelled."""
        used_hashes = {key for key, files in sample_files.items() if files[0].exists()}
        return cls(
            base_model.fingerprint if base_model else None,
            sorted(used_hashes),
            sorted(sample_files.keys() - used_hashes),
        )

    def check_inputs(self, source: DataSource, base_model: Model | None, sample_files: SampleFiles) -> None:
        """Raise unless these are the run's inputs. Skipped samples may have been removed."""
        if self.start_fingerprint != (base_model.fingerprint if base_model else None):
            raise _create_mismatch_error(source, BASE_MODEL_MISMATCH)
        if sample_files.keys() - set(self.skipped_hashes) != set(self.used_hashes):
            raise _create_mismatch_error(source, DATA_MISMATCH)


def check_unrecorded_origin(
    source: DataSource, base_model: Model | None, sample_files: SampleFiles, manifest: Manifest | None
) -> None:
    """Check a run whose checkpoint has no `Origin` against its manifest and label cache, where it has them."""
    if manifest and manifest.commands:
        *base_commands, command = manifest.commands
        arguments = shlex.split(command)
        if ("--from" in arguments, base_commands) != (
            bool(base_model),
            base_model.manifest.commands if base_model else [],
        ):
            raise _create_mismatch_error(source, BASE_MODEL_MISMATCH)
    cached_files = set(source.label_directory.glob("*.npz"))
    if cached_files and not source.shared_label_directory:
        uncached_count = sum(map(cached_files.isdisjoint, sample_files.values()))
        if uncached_count == len(sample_files) or uncached_count > _count_skipped_pairs(source):
            raise _create_mismatch_error(source, DATA_MISMATCH)
    elif manifest and manifest.commands and arguments[2:3] != [source.path.absolute().name]:
        raise _create_mismatch_error(source, DATA_MISMATCH)


def _count_skipped_pairs(source: DataSource) -> int:
    try:
        with (source.run_directory / SKIPPED_FILENAME).open(encoding="utf-8", errors="replace", newline="") as file:
            return sum(1 for _ in csv.DictReader(file))
    except OSError, csv.Error:
        return 0


def _create_mismatch_error(source: DataSource, cause: str) -> ModelError:
    return ModelError(
        f"{format_path(source.run_directory)}: this run {cause};"
        " repeat its command, or train into another directory --from this"
    )
