"""Recipes that train on person-garment pairs. Each pair is labelled once, and its labels are cached on disk."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from dressform.datasets.annotations import Annotations, CollarInteriorMasks
from dressform.datasets.pairs import ImagePair, Split, read_ground_truth_pairs
from dressform.datasets.tables import open_table_writer
from dressform.errors import DataError, DressformError, OutputError, PhotoError, format_path, is_out_of_memory
from dressform.files import open_atomic
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.image_parser import DEFAULT_PARSER, ImageParser
from dressform.parsing.labels import Category
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import has_checkpoint
from dressform.training.recipe import (
    SKIPPED_COLUMNS,
    SKIPPED_FILENAME,
    DataSource,
    DataSplits,
    Recipe,
    Sample,
    SampleFiles,
    split_validation,
)
from dressform.training.settings import Settings

FORMAT_VERSION = 1
# What identifies the shipped parser in the label keys of release 0.5.0: the SHA-256 of its graph.
LEGACY_PARSER_KEY = "5a36234de9b6c0f9227fc9158bcf6ca2db476476b14d9f3f2e1951b2063ee2ae"
SampleTransform = Callable[[Sample, Generator], Sample]


class PairSettings(Settings):
    relabel: bool = False  # run the parser even where the data set has annotations


@dataclass(frozen=True)
class CachedPairSampler:
    """Samples one of the label `files` at random. It holds only their paths, so memory use is constant."""

    files: Sequence[Path]
    transform: SampleTransform

    def __call__(self, rng: Generator) -> Sample:
        with np.load(self.files[int(rng.integers(len(self.files)))]) as stored:
            return self.transform(dict(stored), rng)


class _LabelPaths(NamedTuple):
    """A pair's content hash and the label files derived from it."""

    content_hash: str
    current: Path
    without_dependencies: Path  # `current` without `PairRecipe.label_dependencies`
    legacy: Path  # the name in release 0.5.0, which also lacks the annotations' cache revision


class PairReader:
    """Hashes and parses the pairs of a data source."""

    def __init__(self, source: DataSource, use_annotations: bool, use_collar_masks: bool) -> None:
        directory = source.split_directory
        self.annotations = Annotations(directory if use_annotations else None)
        self._collar_masks = CollarInteriorMasks(directory if use_collar_masks else None)
        self.image_parser = ImageParser(parser=source.parser)
        self.is_resumed = has_checkpoint(source.run_directory) and not source.shared_label_directory
        self._accepts_legacy_parser = self.is_resumed and source.parser == DEFAULT_PARSER
        self._label_directory = source.label_directory

    def get_label_paths(self, pair: ImagePair, suffix: str, dependencies: str) -> _LabelPaths:
        if pair.error_message:
            raise DataError(pair.error_message)
        key = hashlib.sha256((pair.category or "").encode())
        for file in (
            self.annotations.list_person_files(pair.person)
            + self.annotations.list_garment_files(pair.garment)
            + self._collar_masks.list_files(pair.garment)
            + ([pair.garment_mask] if pair.garment_mask else [])
        ):
            try:
                key.update(file.read_bytes())
            except (OSError, ValueError) as error:
                raise DataError(f"{format_path(file)}: {getattr(error, 'strerror', error)}") from error

        def build_path(parser_key: str, revision: bytes, suffix: str) -> Path:
            label_key = key.copy()
            label_key.update(revision + parser_key.encode())
            return self._label_directory / f"{label_key.hexdigest()[:24]}{suffix}-v{FORMAT_VERSION}.npz"

        revision = self.annotations.get_cache_revision(pair.person, pair.garment)
        # The dependencies follow the pair's key, so that the sorted order and the validation split ignore them.
        dependency_suffix = f"-{hashlib.sha256(dependencies.encode()).hexdigest()[:12]}" if dependencies else ""

        def build_paths(parser_key: str) -> _LabelPaths:
            return _LabelPaths(
                key.hexdigest()[:24],
                build_path(parser_key, revision, suffix + dependency_suffix),
                build_path(parser_key, revision, suffix),
                build_path(parser_key, b"", suffix),
            )

        # A run of release 0.5.0 resumes with its own labels, whose names also determine its validation split.
        if self._accepts_legacy_parser and any(map(Path.exists, (paths := build_paths(LEGACY_PARSER_KEY))[1:])):
            return paths
        return build_paths(self.image_parser.fingerprint)

    def parse_pair(self, pair: ImagePair) -> tuple[ParsedPerson, SegmentedGarment]:
        person = self.image_parser.parse_person(self.annotations.load_person(pair.person))
        garment = self.image_parser.segment_garment(
            self.annotations.load_garment(pair.garment), pair.category, pair.garment_mask
        )
        return person, self._collar_masks.attach_mask(pair.garment, garment)


class PairRecipe[PairSettingsT: PairSettings](Recipe[PairSettingsT]):
    categories: tuple[Category, ...] = (Category.TOP, Category.OUTERWEAR)
    uses_collar_masks = False

    @property
    def label_cache_suffix(self) -> str:
        """The end of a label file's name. It must differ between recipes and designs whose labels differ."""
        return ""

    @property
    def label_dependencies(self) -> str:
        """Identifies any weights or parameters that `compute_labels` reads besides the parser and the design."""
        return ""

    @abstractmethod
    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        """Return the arrays to cache for a pair. A `category` array, if present, is checked on each cache hit."""

    @abstractmethod
    def create_transform(self) -> SampleTransform:
        """Return the function that converts cached labels to a training sample."""

    def list_pairs(self, source: DataSource) -> list[ImagePair]:
        directory = source.split_directory
        return list(read_ground_truth_pairs(source.path, Split(directory) if directory else None))

    def label_pair(self, reader: PairReader, pair: ImagePair) -> Sample:
        parsed_person, segmented_garment = reader.parse_pair(pair)
        self._check_category(pair, segmented_garment.garment_class.category)
        return self.compute_labels(parsed_person, segmented_garment)

    def filter_label_files(self, files: list[Path]) -> list[Path]:
        """Return the label files that the network trains on."""
        return files

    def load_data(self, source: DataSource) -> DataSplits | None:
        training, validation = split_validation(
            self.filter_label_files(self.cache_labels(source)), self.settings.held_out
        )
        if not training:
            return None
        tqdm.write(f"Training on {len(training)} pairs and validating on {len(validation)}")
        return DataSplits(
            CachedPairSampler(training, self.create_transform()),
            [CachedPairSampler([file], self.create_transform()) for file in validation],
        )

    def hash_samples(self, source: DataSource) -> SampleFiles:
        reader = PairReader(source, not self.settings.relabel, self.uses_collar_masks)
        sample_files = {}
        for pair in self.list_pairs(source):
            with suppress(DataError, PhotoError):  # reported by `cache_labels`
                content_hash, *paths = reader.get_label_paths(pair, self.label_cache_suffix, self.label_dependencies)
                sample_files[content_hash] = paths
        return sample_files

    def cache_labels(self, source: DataSource) -> list[Path]:
        """Label each uncached pair, list the unusable ones in `SKIPPED_FILENAME`, and return the label files."""
        reader = PairReader(source, not self.settings.relabel, self.uses_collar_masks)
        if not reader.annotations.is_complete:
            name = "Dressform's parser" if source.parser == DEFAULT_PARSER else f"the parser {Path(source.parser).name}"
            self.ancestors[f"{name}, which labelled the pairs"] = reader.image_parser.model.manifest.licence
        tqdm.write(reader.annotations.describe_sources())
        files = set()
        with open_table_writer(source.run_directory / SKIPPED_FILENAME, SKIPPED_COLUMNS) as write_row:
            for pair in tqdm(self.list_pairs(source), "Labelling", mininterval=5):
                try:
                    files.add(self._cache_pair(reader, pair))
                except OutputError:
                    raise
                except DressformError as error:
                    if is_out_of_memory(error):  # not a property of the pair
                        raise
                    tqdm.write(f"Skipped {error}")
                    write_row([format_path(pair.person), str(error)])
        if not files:
            raise DataError(f"{format_path(source.path)}: no usable pairs")
        # Files are named by content hash, so renaming or reordering the photos does not change this order.
        return sorted(files)

    def _cache_pair(self, reader: PairReader, pair: ImagePair) -> Path:
        paths = reader.get_label_paths(pair, self.label_cache_suffix, self.label_dependencies)
        # Release 0.5.0 did not record the dependencies. They are known to be unchanged only when a run is resumed,
        # which requires the same base model.
        if reader.is_resumed and not paths.current.exists() and paths.without_dependencies.exists():
            try:
                paths.without_dependencies.replace(paths.current)
            except OSError as error:
                raise OutputError(f"{format_path(paths.current.parent)}: {error.strerror}") from error
        if paths.current.exists():
            # A run whose design has other categories may have written this file.
            with np.load(paths.current) as stored:
                if "category" in stored:
                    self._check_category(pair, Category(stored["category"].item()))
        else:
            save_labels(paths.current, self.label_pair(reader, pair))
        return paths.current

    def _check_category(self, pair: ImagePair, category: Category) -> None:
        if category not in self.categories:
            raise DataError(f"{format_path(pair.garment)}: is a {category}, which this recipe does not learn")


def save_labels(path: Path, arrays: Sample) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        with open_atomic(path) as stream:
            np.savez(stream, allow_pickle=False, **arrays)
    except OSError as error:
        raise OutputError(f"{format_path(path.parent)}: {error.strerror}") from error
