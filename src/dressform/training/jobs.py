"""Run a training job, from a recipe name and a data source to a model directory."""

import json
import shlex
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

from dressform.errors import DataError, format_path
from dressform.files import lock_directory
from dressform.imaging.writing import check_replaceable, has_csv_header
from dressform.models.manifest import INT8_SUFFIX, MANIFEST_FILENAME, Model
from dressform.parsing.image_parser import DEFAULT_PARSER
from dressform.training.checkpoint import Checkpoint, has_checkpoint
from dressform.training.hardware import create_accelerator
from dressform.training.loader import BatchDataset
from dressform.training.origin import Origin, check_unrecorded_origin
from dressform.training.provenance import DataTerms, read_manifest
from dressform.training.quantization import quantize_graph
from dressform.training.recipe import (
    LABEL_CACHE_DIRNAME,
    SKIPPED_COLUMNS,
    SKIPPED_FILENAME,
    DataSource,
    DataSplits,
    Recipe,
    SampleFiles,
)
from dressform.training.recipes.cp_vton.recipe import CpVtonRecipe
from dressform.training.recipes.default.recipe import PartWarpRecipe
from dressform.training.recipes.matcher.recipe import MatcherRecipe
from dressform.training.recipes.multi_warp.recipe import MultiWarpRecipe
from dressform.training.recipes.parser.recipe import ParserRecipe
from dressform.training.recipes.renderer.recipe import RendererRecipe
from dressform.training.recipes.screener.recipe import ScreenerRecipe
from dressform.training.recipes.shader.recipe import ShaderRecipe
from dressform.training.settings import Settings, SettingsDict, merge_settings, read_recipe_file, validate_settings
from dressform.training.trainer import Trainer

RECIPES: dict[str, type[Recipe[Any]]] = {
    "default": PartWarpRecipe,
    "renderer": RendererRecipe,
    "shader": ShaderRecipe,
    "cp-vton": CpVtonRecipe,
    "multi-warp": MultiWarpRecipe,
    "matcher": MatcherRecipe,
    "parser": ParserRecipe,
    "screener": ScreenerRecipe,
}
RECIPE_FILES = {file.stem: file for file in Path(__file__).with_name("recipes").glob("*.toml")}
CALIBRATION_SAMPLE_COUNT = 48


@dataclass(frozen=True)
class TrainingJob:
    source: DataSource
    recipe: str | None = None  # a name or a TOML path; if None, the recipe of `base_model`, or "default"
    overrides: SettingsDict = field(default_factory=dict)  # of the recipe's settings
    base_model: str | None = None  # the name or directory of a model to fine-tune
    data_terms: DataTerms = field(default_factory=DataTerms)
    device: str = "auto"
    overwrite: bool = False  # replace files in the run directory that the run did not write


class TrainingRun[RecipeT: Recipe[Any]]:
    """A job's recipe with its initial weights. `recipe_type`, if given, replaces the class in `RECIPES`."""

    def __init__(self, job: TrainingJob, recipe_type: type[RecipeT] | None = None) -> None:
        self._job = job
        self.directory = job.source.run_directory
        self._recipe_name, self._base_model, self._settings = _resolve_job(job)
        self._terms = job.data_terms
        self.accelerator = create_accelerator(job.device)
        self._duration_arguments: list[str] = []
        self._data: DataSplits | None = None
        torch.manual_seed(self._settings.seed)
        self.recipe = cast(RecipeT, (recipe_type or RECIPES[self._recipe_name])(self._settings))
        self.recipe.initialize_weights(self._base_model)
        if not job.overwrite:
            self._check_output_files()

    def train(self) -> None:
        accelerator, settings, source = self.accelerator, self._settings, self._job.source
        with lock_directory(self.directory, LABEL_CACHE_DIRNAME) if accelerator.is_main_process else nullcontext():
            checkpoint = Checkpoint.open(self.directory, {"recipe": self._recipe_name} | settings.get_identity())
            self.recipe.migrate_checkpoint(checkpoint)
            sample_files = self.recipe.hash_samples(source) if accelerator.is_main_process else {}
            if accelerator.is_main_process and has_checkpoint(self.directory):
                self._resume_provenance(checkpoint, sample_files)
            with accelerator.main_process_first():
                stages = self.recipe.build_stages()
                data = self.recipe.load_data(source)
            checkpoint.origin = Origin.from_samples(self._base_model, sample_files)
            checkpoint.terms = self._terms
            if data is None and self._base_model is None:
                raise DataError(
                    f"{format_path(source.path)}: has nothing for the networks to learn; add --from a model"
                )
            steps = Trainer(accelerator, self.recipe.network, data, settings, checkpoint).train(stages) if data else 1
            accelerator.end_training()
            if accelerator.is_main_process:
                checkpoint.save()  # marks the directory as a run, even if it took no step
        self._data = data
        # A time limit gives each stage a step count that `--steps` cannot reproduce.
        is_timed = settings.minutes and len(stages) > 1
        self._duration_arguments = ["--minutes", str(settings.minutes)] if is_timed else ["--steps", str(steps)]

    def export_model(self) -> Model:
        """Write the trained graphs and their manifest to the run directory."""
        job, recipe = self._job, self.recipe
        command = _format_command(job, self._recipe_name, self._settings, self._duration_arguments)
        graphs = recipe.inherited_graphs | recipe.export_graphs()
        if self._data:
            calibration_batch = BatchDataset(
                self._data.training, (self._settings.seed,), range(CALIBRATION_SAMPLE_COUNT)
            )[0]
            graphs |= {
                name + INT8_SUFFIX: quantize_graph(graphs[name], inputs, recipe.float_layer_count)
                for name, inputs in recipe.get_calibration_inputs(calibration_batch).items()
            }
        with lock_directory(self.directory):
            return Model.write(
                self.directory,
                graphs,
                architecture=recipe.architecture,
                preprocessing=recipe.get_preprocessing(),
                **self._terms.build_provenance(
                    job.source.path.absolute().name, command, recipe.ancestors, self._base_model
                ),
            )

    def _check_output_files(self) -> None:
        """Raise if training would replace a file that this run did not write."""
        # A kill while publishing leaves graphs that no manifest lists, so the checkpoint establishes ownership.
        is_run = has_checkpoint(self.directory)
        check_replaceable(
            self.directory / MANIFEST_FILENAME,
            lambda _: is_run and bool(read_manifest(self.directory, self.recipe.architecture)),
        )
        for name in self.recipe.get_graph_modules().keys() | self.recipe.inherited_graphs.keys():
            for suffix in ("", INT8_SUFFIX):
                check_replaceable(self.directory / f"{name}{suffix}.onnx", lambda _: is_run)
        check_replaceable(self.directory / SKIPPED_FILENAME, partial(has_csv_header, columns=SKIPPED_COLUMNS))
        for sheet_path in self.directory.glob("samples-*.png"):
            check_replaceable(sheet_path)

    def _resume_provenance(self, checkpoint: Checkpoint, sample_files: SampleFiles) -> None:
        """Raise if the job's data or base model are not the run's, and keep the run's licences and credits."""
        manifest = read_manifest(self.directory, self.recipe.architecture)
        if checkpoint.origin:
            checkpoint.origin.check_inputs(self._job.source, self._base_model, sample_files)
        else:
            check_unrecorded_origin(self._job.source, self._base_model, sample_files, manifest)
        self._terms = self._terms.merge_previous(checkpoint.terms)
        if manifest:
            self._terms = self._terms.merge_previous(DataTerms(manifest.training_data, manifest.licence))


def run_training_job(job: TrainingJob) -> Model | None:
    """Train and export. Only the main process writes and returns the model; other processes return None."""
    run = TrainingRun[Recipe[Any]](job)
    run.train()
    return run.export_model() if run.accelerator.is_main_process else None


def _resolve_job(job: TrainingJob) -> tuple[str, Model | None, Settings]:
    """Return the recipe name, the base model and the settings.

    In increasing priority, settings come from the recipe's defaults, the base model's design, the recipe file and
    `job.overrides`.
    """
    name, fields = job.recipe, {}
    if name is not None and name not in RECIPES:
        file = RECIPE_FILES.get(name, Path(name))
        fields = read_recipe_file(file)
        name = fields.pop("recipe", None)
        if not isinstance(name, str) or name not in RECIPES:
            raise DataError(f"{format_path(file)}: 'recipe' must be one of {', '.join(RECIPES)}")
    candidates = {
        RECIPES[recipe_name].architecture: recipe_name for recipe_name in ([name] if name else reversed(RECIPES))
    }
    base_model = Model.open(job.base_model, *candidates) if job.base_model else None
    name = candidates[base_model.manifest.architecture] if base_model else name or "default"
    if base_model and "design" in base_model.manifest.preprocessing:
        fields = merge_settings({"design": base_model.manifest.preprocessing["design"]}, fields)
    if "steps" in job.overrides:
        fields.pop("minutes", None)
    return name, base_model, validate_settings(RECIPES[name].settings_type, merge_settings(fields, job.overrides), name)


def _format_command(job: TrainingJob, recipe: str, settings: Settings, duration_arguments: list[str]) -> str:
    """Return the command that reproduces `job`. Paths are reduced to base names, because manifests are shared."""
    source = job.source
    defaults = type(settings)().get_identity()
    arguments = ["dressform", "train", source.path.absolute().name, "--recipe", recipe]
    arguments += ["--dataset", source.split.absolute().name] if source.split else []
    arguments += ["--from", Path(job.base_model).name] if job.base_model else []
    arguments += ["--parser", Path(source.parser).name] if source.parser != DEFAULT_PARSER else []
    for key, value in settings.get_identity().items():
        if value != defaults[key]:
            arguments += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    return shlex.join([*arguments, *duration_arguments, "-o", source.run_directory.absolute().name])
