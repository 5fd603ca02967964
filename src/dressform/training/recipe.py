"""The interface between a recipe and the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.random import Generator
from torch import Tensor, nn

from dressform.arrays import Array
from dressform.errors import ModelError, format_path
from dressform.models.manifest import INT8_SUFFIX, Model
from dressform.parsing.image_parser import DEFAULT_PARSER
from dressform.training.export import load_onnx_weights
from dressform.training.settings import Settings

if TYPE_CHECKING:
    from dressform.training.checkpoint import Checkpoint

LABEL_CACHE_DIRNAME = "labels"
SKIPPED_FILENAME, SKIPPED_COLUMNS = "skipped.csv", ("person", "reason")
Sample = dict[str, Array]
# Maps each sample's content hash to the files that may hold it. After `Recipe.load_data`, the first file exists if the
# sample is usable.
SampleFiles = dict[str, list[Path]]
Batch = dict[str, Tensor]
Sampler = Callable[[Generator], Sample]  # must be picklable, for the loader's worker processes


class LossOutput(NamedTuple):
    losses: dict[str, Tensor]  # named, weighted terms, whose sum is minimised
    get_images: Callable[[], list[Tensor]]  # rows of the sample sheet, each (B, 1 or 3, H, W) in [-1, 1]


@dataclass(frozen=True)
class Stage:
    """A phase of training in which `module` is optimised and the rest of the network is frozen."""

    name: str
    module: nn.Module
    compute_losses: Callable[[Batch], LossOutput]
    budget_fraction: float = 1  # of the run's steps or minutes


@dataclass(frozen=True)
class DataSource:
    """The paths of a run's data, label cache and outputs."""

    path: Path
    split: Path | None  # the data set directory against which a pair list's names are resolved
    run_directory: Path
    shared_label_directory: Path | None = None  # a label cache shared between runs
    parser: str = DEFAULT_PARSER  # the name or directory of the model that labels the pairs

    @property
    def split_directory(self) -> Path | None:
        return self.split or (self.path if self.path.is_dir() else None)

    @property
    def label_directory(self) -> Path:
        return self.shared_label_directory or self.run_directory / LABEL_CACHE_DIRNAME


@dataclass(frozen=True)
class DataSplits:
    training: Sampler
    validation: Sequence[Sampler]


class Recipe[SettingsT: Settings](ABC):
    """A network with its data and losses."""

    architecture: str
    settings_type: type[SettingsT]
    network: nn.Module
    keeps_base_graphs = False  # whether the base model's untrained graphs are copied to the output
    replaced_graphs: tuple[str, ...] = ()  # except these, whose job the trained graphs take over
    float_layer_count = 0  # the last convolutions of each graph that stay in float32 when it is quantised

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings
        self.ancestors: dict[str, str] = {}  # name -> licence of each other model that the weights derive from
        self.inherited_graphs: dict[str, bytes] = {}

    @abstractmethod
    def load_data(self, source: DataSource) -> DataSplits | None:
        """Return the samplers, or None if `source` has no samples for gradient descent."""

    @abstractmethod
    def hash_samples(self, source: DataSource) -> SampleFiles:
        """Identify the samples of `source` by content, without labelling them or writing any file."""

    @abstractmethod
    def build_stages(self) -> list[Stage]: ...

    @abstractmethod
    def get_graph_modules(self) -> dict[str, nn.Module]:
        """Map each graph name to the module that it is exported from."""

    @abstractmethod
    def export_graphs(self) -> dict[str, bytes]: ...

    @abstractmethod
    def get_preprocessing(self) -> dict[str, Any]: ...

    def get_calibration_inputs(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        """Map the name of each graph to quantise to its inputs for `batch`."""
        return {}

    def migrate_checkpoint(self, checkpoint: Checkpoint) -> None:  # noqa: B027
        """Update a checkpoint of an earlier release to the current network, in place."""

    def initialize_weights(self, base_model: Model | None) -> None:
        """Load the weights of each graph that `base_model` also has, except those in `restart`."""
        if unknown := set(self.settings.restart) - self.get_graph_modules().keys():
            raise ModelError(
                f"setting 'restart': expected some of {', '.join(self.get_graph_modules())}, got {unknown.pop()!r}"
            )
        if base_model:
            self.inherited_graphs = {
                name: base_model.read_graph(name)
                for name in base_model.manifest.sha256
                if self.keeps_base_graphs and name.removesuffix(INT8_SUFFIX) not in self.replaced_graphs
            }
        for name, module in self.get_graph_modules().items():
            if base_model and name in base_model.manifest.sha256 and name not in self.settings.restart:
                try:
                    load_onnx_weights(module, base_model.read_graph(name))
                except (KeyError, RuntimeError) as error:
                    hint = f"""keep its design, or reset that graph with --set 'restart=["{name}"]'"""
                    raise ModelError(
                        f"{format_path(base_model.directory)}: its {name} has another structure; {hint}"
                    ) from error


def split_validation[Item](items: Sequence[Item], max_validation_count: int) -> tuple[Sequence[Item], Sequence[Item]]:
    """Return (training, validation). Validation takes 5% of `items`, up to `max_validation_count`."""
    validation_count = min(max_validation_count, len(items) // 20)
    return items[validation_count:], items[:validation_count]
