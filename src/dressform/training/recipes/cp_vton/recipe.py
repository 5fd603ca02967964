"""The recipe for CP-VTON: the warp stage, then the try-on stage."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from dressform.imaging.crops import Crop
from dressform.networks.cp_vton import PERSON_CHANNEL_COUNT, CpVtonNetwork, TryOnOutput
from dressform.networks.layers import normalize_images, normalize_rgba_images
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.training.export import export_onnx
from dressform.training.label_cache import PairRecipe, SampleTransform
from dressform.training.losses import blend_over_white
from dressform.training.perceptual import PaperSettings, VggFeatureExtractor
from dressform.training.recipe import Batch, LossOutput, Sample, Stage
from dressform.training.recipes.cp_vton.dataset import make_cp_vton_sample
from dressform.training.recipes.cp_vton.losses import (
    REFINER_SKIPPED_LAYERS,
    MaskTarget,
    compute_mask_loss,
    compute_perceptual_loss,
    compute_refiner_mask_losses,
    compute_warp_losses,
)
from dressform.training.settings import UnitFraction
from dressform.tryon.cp_vton import predictor as cp_vton
from dressform.tryon.cp_vton.inputs import PersonCrop, composite_on_white, get_garment_box
from dressform.tryon.designs import CP_VTON_INPUT_SIZE, CpVtonDesign


class CpVtonSettings(PaperSettings):
    steps: PositiveInt = 400_000
    batch_size: PositiveInt = 4
    design: CpVtonDesign = CpVtonDesign()
    warp_share: UnitFraction = 0.5
    sketch_share: UnitFraction = 0.5  # of the budget that remains after the warp stage
    shift: NonNegativeInt | None = None  # replaces the warp with the worn garment, shifted by up to this many pixels
    perceptual_weight: NonNegativeFloat = 1
    mask_weight: NonNegativeFloat = 1
    mask_target: MaskTarget = "one"
    outline_weight: NonNegativeFloat = 0
    bending_weight: NonNegativeFloat = 0


class CpVtonRecipe(PairRecipe[CpVtonSettings]):
    architecture, settings_type = cp_vton.ARCHITECTURE, CpVtonSettings
    network: CpVtonNetwork

    def __init__(self, settings: CpVtonSettings) -> None:
        super().__init__(settings)
        self.design = settings.design
        self.network = CpVtonNetwork(settings.design)

    @property
    def label_cache_suffix(self) -> str:
        return "-cp-vton-plus" if self.design.plus else "-cp-vton"

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        person_crop, _ = PersonCrop.from_parsed_person(parsed_person, self.design.plus)
        garment_crop = Crop(get_garment_box(segmented_garment), CP_VTON_INPUT_SIZE)
        return asdict(person_crop) | {"product": composite_on_white(segmented_garment, garment_crop)}

    def create_transform(self) -> SampleTransform:
        return partial(
            make_cp_vton_sample, plus=self.design.plus, augment=self.settings.augment, shift=self.settings.shift
        )

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return dict(self.network.items())

    def export_graphs(self) -> dict[str, bytes]:
        return export_cp_vton_graphs(self.network)

    @torch.no_grad()
    def get_calibration_inputs(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        if self.design.warp != "learned" or self.design.synthesis == "coarse-to-fine":
            return {}
        person, garment = batch.get("person_for_warp", batch["person"]), batch["product"]
        warped = self.network.eval().warp_garment(person, garment).warped
        return {"person": [person], "product": [garment], "renderer": [batch["person"], warped]}

    def get_preprocessing(self) -> dict[str, Any]:
        return cp_vton.PREPROCESSING | {"design": asdict(self.design)}

    def build_stages(self) -> list[Stage]:
        network, stages = self.network, []
        if self.design.warp == "learned":
            warp_modules = nn.ModuleList(network[name] for name in ("person", "product", "warper"))
            stages.append(Stage("warp", warp_modules, self._compute_warp_losses, self.settings.warp_share))
        remaining_fraction = 1 - sum(stage.budget_fraction for stage in stages)
        if remaining_fraction:
            _ = self._feature_extractor  # report missing VGG weights before the warp stage is trained
        if self.design.synthesis != "coarse-to-fine":
            return [*stages, Stage("try-on", network["renderer"], self._compute_try_on_losses, remaining_fraction)]
        return [
            *stages,
            Stage(
                "sketch",
                network["sketcher"],
                self._compute_sketch_losses,
                remaining_fraction * self.settings.sketch_share,
            ),
            Stage(
                "refine",
                network["renderer"],
                self._compute_refinement_losses,
                remaining_fraction * (1 - self.settings.sketch_share),
            ),
        ]

    def render_batch(self, batch: Batch) -> tuple[Tensor, TryOnOutput]:
        """Return the (B, 4, H, W) warped garments and the renderer's output for them."""
        context, target_masks = batch["person"], batch["truth"][..., 3] / 255
        if "sketcher" in self.network:
            context = self.network["sketcher"](batch["person"], batch["product"])
            target_masks = context[:, 3]
        warped = self._warp_garments(batch, target_masks)
        return warped, self.network["renderer"](context, warped)

    @cached_property
    def _feature_extractor(self) -> VggFeatureExtractor:
        # The authors' code taps the first layer of each block, and passes VGG its [-1, 1] images unnormalised.
        is_paper_variant = self.design.variant == "paper"
        layer_names = [f"relu{block}_{2 if is_paper_variant else 1}" for block in range(1, 6)]
        return VggFeatureExtractor(
            self.settings, layer_names, self.settings.perceptual_crop, normalize_input=is_paper_variant
        )

    def _compute_warp_losses(self, batch: Batch) -> LossOutput:
        warp = self.network.warp_garment(batch.get("person_for_warp", batch["person"]), batch["product"])
        target = normalize_rgba_images(batch["truth"])
        offsets = warp.offsets.reshape(-1, 2, self.design.grid, self.design.grid)
        settings = self.settings
        losses = compute_warp_losses(warp.warped, offsets, target, settings.outline_weight, settings.bending_weight)
        return LossOutput(
            losses, lambda: [normalize_images(batch["product"])[:, :3], warp.warped[:, :3], blend_over_white(target)]
        )

    def _compute_try_on_losses(self, batch: Batch) -> LossOutput:
        target = normalize_rgba_images(batch["truth"])
        warped, (image, rendered, mask) = self.render_batch(batch)
        losses = {"pixels": F.l1_loss(image, target[:, :3]), "perceptual": self._compute_perceptual_loss(image, target)}
        if self.design.synthesis == "composition" and self.settings.mask_weight:
            mask_loss = compute_mask_loss(mask, warped, target, self.settings.mask_target)
            losses["mask"] = self.settings.mask_weight * mask_loss
        return LossOutput(losses, lambda: [warped[:, :3], rendered, 2 * mask - 1, image, target[:, :3]])

    def _compute_sketch_losses(self, batch: Batch) -> LossOutput:
        sketch = self.network["sketcher"](batch["person"], batch["product"])
        target = normalize_rgba_images(batch["truth"])
        losses = {
            "pixels": F.l1_loss(sketch[:, :3], target[:, :3]),
            "perceptual": self._compute_perceptual_loss(sketch[:, :3], target),
            "mask": F.l1_loss(sketch[:, 3], target[:, 3]),
        }
        return LossOutput(losses, lambda: [sketch[:, :3], 2 * sketch[:, 3:] - 1, target[:, :3]])

    def _compute_refinement_losses(self, batch: Batch) -> LossOutput:
        target = normalize_rgba_images(batch["truth"])
        warped, (image, coarse, mask) = self.render_batch(batch)
        skipped_layer_count = min(REFINER_SKIPPED_LAYERS, self.settings.perceptual_layers - 1)
        losses = {"perceptual": self._compute_perceptual_loss(image, target, skipped_layer_count)}
        losses |= compute_refiner_mask_losses(mask, self.settings.mask_weight)
        return LossOutput(losses, lambda: [warped[:, :3], coarse, 2 * mask - 1, image, target[:, :3]])

    def _warp_garments(self, batch: Batch, target_masks: Tensor) -> Tensor:
        """Warp the garments with the frozen network, or by shape context matching to the (B, H, W) `target_masks`."""
        if "shifted" in batch:
            return normalize_rgba_images(batch["shifted"])
        if self.design.warp == "learned":
            return self.network.warp_garment(batch.get("person_for_warp", batch["person"]), batch["product"]).warped
        pairs = zip(batch["product"].cpu().numpy(), (target_masks > 0.5).cpu().numpy(), strict=True)
        warped = np.stack([cp_vton.warp_with_shape_context(*pair)[1] for pair in pairs])
        return torch.from_numpy(warped).to(target_masks.device)

    def _compute_perceptual_loss(self, image: Tensor, target: Tensor, skipped_layer_count: int = 0) -> Tensor:
        return self.settings.perceptual_weight * compute_perceptual_loss(
            self._feature_extractor, image, target, skipped_layer_count
        )


def make_example_inputs(network: CpVtonNetwork) -> dict[str, list[Tensor]]:
    """Map each graph name to zero tensors of its input shapes and dtypes."""
    width, height = CP_VTON_INPUT_SIZE
    person, garment = (torch.zeros(1, height, width, count, dtype=torch.uint8) for count in (PERSON_CHANNEL_COUNT, 4))
    features = [torch.zeros(1, 8 * network.design.width, height // 16, width // 16) for _ in range(2)]
    sketch, warped = (torch.zeros(1, 4, height, width) for _ in range(2))
    return {
        "person": [person],
        "product": [garment],
        "warper": [*features, garment],
        "sketcher": [person, garment],
        "renderer": [sketch if "sketcher" in network else person, warped],
    }


def export_cp_vton_graphs(network: CpVtonNetwork, store_float16: bool = True) -> dict[str, bytes]:
    inputs = make_example_inputs(network)
    return {name: export_onnx(module, inputs[name], store_float16=store_float16) for name, module in network.items()}
