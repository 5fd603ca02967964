"""The data, the budget and the training runs that the experiments share."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from dressform.errors import DataError, format_path
from dressform.metrics.images import Lpips
from dressform.models.manifest import MANIFEST_FILENAME
from dressform.parsing.image_parser import DEFAULT_PARSER, ImageParser
from dressform.training.jobs import TrainingJob, TrainingRun
from dressform.training.label_cache import CachedPairSampler, PairRecipe, SampleTransform
from dressform.training.loader import collate_samples
from dressform.training.recipe import LABEL_CACHE_DIRNAME, Batch, DataSource
from dressform.training.settings import SettingsDict, merge_settings

BATCH_SIZE = 4


@dataclass(frozen=True)
class ExperimentRunner:
    """Stores every run in `output_directory`, so that an interrupted experiment resumes and others reuse its runs."""

    training_path: Path
    test_path: Path
    output_directory: Path
    budget: float = 1  # the scale factor of step counts and try-on counts
    street_directory: Path | None = None  # photos of people in open outerwear
    device: str = "cpu"
    overwrite: bool = False
    parser: str = DEFAULT_PARSER

    @cached_property
    def image_parser(self) -> ImageParser:
        return ImageParser(parser=self.parser)

    def scale_count(self, count: int, min_count: int = 2) -> int:
        return max(round(count * self.budget), min_count)

    def create_run[RecipeT: PairRecipe[Any]](
        self,
        recipe_class: type[RecipeT],
        recipe_name: str,
        directory_prefix: str,
        step_count: int,
        overrides: SettingsDict,
        base_model: str | None = None,
        data_path: Path | None = None,
    ) -> TrainingRun[RecipeT]:
        """Return a run, without training it. `step_count` is scaled by `budget`; equal arguments share a directory."""
        data_path = data_path or self.training_path
        step_count = self.scale_count(step_count)
        defaults: SettingsDict = {"steps": step_count, "batch_size": BATCH_SIZE, "validate_every": step_count}
        settings = merge_settings(defaults, overrides)
        parser_key = () if self.parser == DEFAULT_PARSER else (self.image_parser.fingerprint,)
        key = make_cache_key((data_path.absolute(), self.budget, recipe_name, settings, base_model, *parser_key))
        run_directory = self.output_directory / "runs" / f"{directory_prefix}-{key}"
        source = DataSource(data_path, None, run_directory, self.output_directory / LABEL_CACHE_DIRNAME, self.parser)
        job = TrainingJob(source, recipe_name, settings, base_model, device=self.device, overwrite=self.overwrite)
        return TrainingRun(job, recipe_class)

    @staticmethod
    def train_run[RecipeT: PairRecipe[Any]](run: TrainingRun[RecipeT]) -> RecipeT:
        tqdm.write(f"Run {run.directory.name}")
        run.train()
        return run.recipe

    def ensure_model(self, run: TrainingRun[Any]) -> Path:
        """Train and export `run` unless it is already exported, and return its model directory."""
        if not (run.directory / MANIFEST_FILENAME).exists():
            self.train_run(run)
            run.export_model()
        return run.directory

    def cache_test_labels(self, recipe: PairRecipe[Any]) -> list[Path]:
        source = DataSource(
            self.test_path, None, self.output_directory, self.output_directory / LABEL_CACHE_DIRNAME, self.parser
        )
        label_paths = recipe.cache_labels(source)
        if len(label_paths) < 2:
            raise DataError(
                f"{format_path(self.test_path)}: an experiment needs at least two usable pairs; got {len(label_paths)}"
            )
        return label_paths

    @cached_property
    def lpips(self) -> Lpips:
        return Lpips()


def make_cache_key(dependencies: object) -> str:
    return hashlib.sha256(repr(dependencies).encode()).hexdigest()[:8]


def iterate_test_batches(label_paths: Sequence[Path], transform: SampleTransform) -> Iterator[Batch]:
    """Yield one batch of size 1 for each of `label_paths`, seeded by its index."""
    for index, path in enumerate(tqdm(label_paths, "Scoring", mininterval=5)):
        yield collate_samples([CachedPairSampler([path], transform)(np.random.default_rng(index))])
