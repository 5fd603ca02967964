"""Map a manifest's architecture to its predictor. A new try-on model is registered here."""

import os
from collections.abc import Callable
from typing import Any

from dressform.errors import ModelError
from dressform.models.manifest import Model
from dressform.tryon.cp_vton import predictor as cp_vton
from dressform.tryon.default import predictor as part_warp
from dressform.tryon.multi_warp import predictor as multi_warp
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.predictor import RawPredictor, TryOnPredictor
from dressform.tryon.rules.layer_geometry import PartWarpGarmentInputs

type PersonInputs = PreprocessedPerson | cp_vton.CpVtonPersonInputs | multi_warp.MultiWarpPersonInputs
type GarmentInputs = PartWarpGarmentInputs | cp_vton.CpVtonGarmentInputs | multi_warp.MultiWarpGarmentInputs
# The architecture is known at run time only. The model's fingerprint pairs inputs with the predictor that made them.
type AnyPredictor = TryOnPredictor[Any, Any]
type AnyRawPredictor = RawPredictor[Any, Any]

PREDICTORS: dict[str, Callable[[Model, str], AnyPredictor]] = {
    part_warp.ARCHITECTURE: part_warp.PartWarpPredictor,
    cp_vton.ARCHITECTURE: cp_vton.CpVtonPredictor,
    multi_warp.ARCHITECTURE: multi_warp.MultiWarpPredictor,
}


def load_predictor(name_or_directory: str | os.PathLike[str], device: str = "cpu") -> tuple[AnyPredictor, Model]:
    """Load a shipped model or a model directory. Return its predictor and the model that it was loaded from."""
    model = Model.open(name_or_directory, *PREDICTORS)
    return PREDICTORS[model.manifest.architecture](model, device), model


def load_raw_predictor(name_or_directory: str | os.PathLike[str], device: str = "cpu") -> AnyRawPredictor:
    """Load a model that implements `RawPredictor`, or raise `ModelError`."""
    predictor, model = load_predictor(name_or_directory, device)
    if not isinstance(predictor, RawPredictor):
        architecture = model.manifest.architecture
        raise ModelError(f"only cp-vton and multi-warp models have raw output; got architecture {architecture!r}")
    return predictor
