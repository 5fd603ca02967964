"""The recipe for the default model: its network, data and losses."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dressform.models.manifest import Model
from dressform.networks.part_warp import PartWarpNetwork
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_batched_onnx
from dressform.training.label_cache import PairRecipe, PairSettings, SampleTransform
from dressform.training.recipe import Batch, LossOutput, Sample, Stage
from dressform.training.recipes.default.dataset import make_part_warp_sample
from dressform.training.recipes.default.labels import label_pair
from dressform.training.recipes.default.losses import compute_part_warp_losses
from dressform.training.recipes.default.tailoring import fit_tailoring, measure_tailoring
from dressform.tryon.default import predictor as part_warp
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, FINE_CROP_SIZE, build_person_inputs
from dressform.tryon.rules.lower.panels import Tailoring
from dressform.tryon.rules.styling import extract_bodice, normalize_garment
from dressform.tryon.skeleton import Skeleton


class PartWarpRecipe(PairRecipe[PairSettings]):
    architecture, settings_type = part_warp.ARCHITECTURE, PairSettings
    categories = tuple(Category)
    keeps_base_graphs = True
    uses_collar_masks = True
    network: PartWarpNetwork

    def __init__(self, settings: PairSettings) -> None:
        super().__init__(settings)
        self.network = PartWarpNetwork()
        self._tailoring = Tailoring()

    def initialize_weights(self, base_model: Model | None) -> None:
        super().initialize_weights(base_model)
        self._tailoring = base_model.load_design(Tailoring, "tailoring") if base_model else Tailoring()

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        if segmented_garment.garment_class.category == Category.BOTTOM:
            return {"tailoring": measure_tailoring(parsed_person, segmented_garment)}
        garment = normalize_garment(segmented_garment)
        pair = label_pair(parsed_person, extract_bodice(garment) or garment)
        return {name: array for name, array in vars(pair).items() if array is not None}

    def filter_label_files(self, files: list[Path]) -> list[Path]:
        """Fit `Tailoring` to the bottoms, which no network warps, and return the other files."""
        measurements = {}
        for file in files:
            with np.load(file) as stored:
                if "tailoring" in stored:
                    measurements[file] = stored["tailoring"]
        self._tailoring = fit_tailoring(self._tailoring, list(measurements.values()))
        return [file for file in files if file not in measurements]

    def create_transform(self) -> SampleTransform:
        return make_part_warp_sample

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"reader": self.network.reader, "fitter": self.network.fitter}

    def export_graphs(self) -> dict[str, bytes]:
        skeleton = Skeleton(np.array([(4, 4), (3, 8), (3, 12), (9, 4), (10, 8), (10, 12), (6, 12), (6, 1)], float))
        person_inputs = build_person_inputs(np.zeros(FINE_CROP_SIZE[::-1], np.uint8), skeleton)
        garment_input = torch.zeros(1, 4, CROP_HEIGHT, CROP_WIDTH)
        with torch.no_grad():
            features = self.network.eval().reader(garment_input)
        inputs = {
            "reader": [garment_input],
            "fitter": [*(torch.from_numpy(array)[None] for array in person_inputs), *features[:3]],
        }
        return {name: export_batched_onnx(module, inputs[name]) for name, module in self.get_graph_modules().items()}

    @torch.no_grad()
    def get_calibration_inputs(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        features = self.network.reader(batch["product"])
        return {
            "reader": [batch["product"]],
            "fitter": [batch["masks"], batch["weights"], batch["pose"], *features[:3]],
        }

    def get_preprocessing(self) -> dict[str, Any]:
        return part_warp.PREPROCESSING | {"tailoring": asdict(self._tailoring)}

    def build_stages(self) -> list[Stage]:
        return [Stage(SINGLE_STAGE_NAME, self.network, self._compute_losses)]

    def _compute_losses(self, batch: Batch) -> LossOutput:
        return compute_part_warp_losses(
            batch, *self.network(batch["product"], batch["masks"], batch["weights"], batch["pose"])
        )
