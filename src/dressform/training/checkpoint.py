"""Save and load a training run's checkpoint."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from dressform.errors import ModelError, OutputError, format_path
from dressform.files import open_atomic
from dressform.metrics.pretrained import load_tensors
from dressform.training.origin import Origin
from dressform.training.provenance import DataTerms
from dressform.training.settings import SettingsDict

CHECKPOINT_FILENAME = "checkpoint.pt"
FORMAT_VERSION = 3
SINGLE_STAGE_NAME = "all"  # the stage name of a recipe that has only one stage


def has_checkpoint(run_directory: Path) -> bool:
    path = run_directory / CHECKPOINT_FILENAME
    return path.exists() and path.stat().st_size > 0


@dataclass
class StageProgress:
    """The saved state of one stage. The field names are stored in the checkpoint."""

    step: int = 0
    seconds: float = 0
    optimiser: Any = None


@dataclass
class Checkpoint:
    path: Path
    identity: SettingsDict  # the recipe and its settings
    network: dict[str, torch.Tensor] | None = None
    stages: dict[str, StageProgress] = field(default_factory=dict)
    origin: Origin | None = None  # None in a new run, and in a checkpoint of release 0.5.0
    terms: DataTerms = field(default_factory=DataTerms)

    @classmethod
    def open(cls, run_directory: Path, identity: SettingsDict) -> Checkpoint:
        """Load the run's checkpoint, or return an empty one. Raise if it was saved with another `identity`."""
        path = run_directory / CHECKPOINT_FILENAME
        if not has_checkpoint(run_directory):
            return cls(path, identity)
        try:
            state = load_tensors(path)
            if state["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{format_path(path)}: this run needs a later release of Dressform")
            if state["format_version"] < FORMAT_VERSION:
                raise ModelError(
                    f"{format_path(path)}: checkpoint format {state['format_version']} is no longer supported "
                    f"(expected {FORMAT_VERSION}); resume it once with Dressform 0.5.0, or train into another directory"
                )
            saved_identity, network = state["identity"], state["network"]
            stages = {name: StageProgress(**progress) for name, progress in state["stages"].items()}
            origin = Origin(**state["origin"]) if state.get("origin") else None
            terms = DataTerms(**state.get("terms", {}))
        except (KeyError, TypeError) as error:
            raise ModelError(f"{format_path(path)}: not a Dressform checkpoint") from error
        for key, value in saved_identity.items():
            if identity.get(key) != value:
                mismatch = f"this run has {key} = {value!r}, not {identity.get(key)!r}"
                raise ModelError(
                    f"{format_path(run_directory)}: {mismatch}; "
                    "to change that, train into another directory --from this"
                )
        return cls(path, identity, network, stages, origin, terms)

    def save(self) -> None:
        stages = {name: vars(progress) for name, progress in self.stages.items()}
        state = {"format_version": FORMAT_VERSION, "identity": self.identity, "network": self.network, "stages": stages}
        state |= {"origin": asdict(self.origin) if self.origin else None, "terms": asdict(self.terms)}
        try:
            with open_atomic(self.path) as file:
                torch.save(state, file)
        except (OSError, RuntimeError) as error:  # `torch.save` raises RuntimeError on a full disk
            raise OutputError(f"{format_path(self.path)}: cannot be saved; is the disk full?") from error
