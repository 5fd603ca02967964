"""The recipe for the Multi-warp Try-on Net. The warper and the U-Net are trained jointly."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from dressform.networks.layers import normalize_images, normalize_rgba_images
from dressform.networks.multi_warp import MultiWarpNetwork
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_onnx
from dressform.training.label_cache import PairRecipe, SampleTransform
from dressform.training.losses import blend_over_white, compute_gradient_loss
from dressform.training.perceptual import PaperSettings, VggFeatureExtractor, compute_gram_matrix, compute_l1_distance
from dressform.training.recipe import Batch, LossOutput, Sample, Stage
from dressform.training.recipes.multi_warp.dataset import make_multi_warp_sample
from dressform.training.recipes.multi_warp.losses import compute_cascade_loss
from dressform.tryon.designs import MultiWarpDesign
from dressform.tryon.multi_warp import predictor as multi_warp
from dressform.tryon.multi_warp.inputs import build_garment_input, crop_source_garment, get_mask_size

# The loss weights of Liu et al. 2018, halved because images are in [-1, 1] here and in [0, 1] there.
VALID_WEIGHT, HOLE_WEIGHT, SMOOTHNESS_WEIGHT = 1 / 2, 6 / 2, 0.1 / 2


class MultiWarpSettings(PaperSettings):
    steps: PositiveInt = 200_000
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 2e-4
    design: MultiWarpDesign = MultiWarpDesign()
    beta: NonNegativeFloat = 3
    alpha: NonNegativeFloat = 0.1
    perceptual_layers: Annotated[int, Field(ge=1, le=5)] = 3
    perceptual_weight: NonNegativeFloat = 0.05
    style_weight: NonNegativeFloat = 120
    warper_only: bool = False


class MultiWarpRecipe(PairRecipe[MultiWarpSettings]):
    architecture, settings_type = multi_warp.ARCHITECTURE, MultiWarpSettings
    network: MultiWarpNetwork

    def __init__(self, settings: MultiWarpSettings) -> None:
        super().__init__(settings)
        self.input_size = settings.design.frame_wh
        self.network = MultiWarpNetwork(settings.design)

    @property
    def label_cache_suffix(self) -> str:
        return "-multi-warp-{}x{}".format(*get_mask_size(self.input_size))

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        return {
            "worn": crop_source_garment(parsed_person, self.input_size)[0],
            "product": build_garment_input(segmented_garment, self.input_size),
        }

    def create_transform(self) -> SampleTransform:
        return partial(make_multi_warp_sample, input_size=self.input_size, augment=self.settings.augment)

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"try-on": self.network}

    def export_graphs(self) -> dict[str, bytes]:
        inputs = [torch.zeros(1, *self.input_size[::-1], 4, dtype=torch.uint8) for _ in range(2)]
        return {"try-on": export_onnx(self.network, inputs)}

    def get_preprocessing(self) -> dict[str, Any]:
        return multi_warp.PREPROCESSING | {"design": asdict(self.settings.design)}

    def build_stages(self) -> list[Stage]:
        if self.settings.warper_only:
            return [Stage(SINGLE_STAGE_NAME, self.network.warper, self._compute_warper_losses)]
        extractor = VggFeatureExtractor(
            self.settings, [f"pool{block}" for block in range(1, 6)], self.settings.perceptual_crop
        )
        return [Stage(SINGLE_STAGE_NAME, self.network, partial(self._compute_losses, extractor))]

    def _compute_warper_losses(self, batch: Batch) -> LossOutput:
        warps, parameters = self.network.warp_garment(batch["person"], batch["product"])
        target = normalize_rgba_images(batch["truth"])
        losses = self._compute_warp_terms(warps, parameters, target)
        return LossOutput(losses, lambda: [*blend_over_white(warps).unbind(dim=1), blend_over_white(target)])

    def _compute_warp_terms(self, warps: Tensor, parameters: Tensor, target: Tensor) -> dict[str, Tensor]:
        losses = {"cascade": compute_cascade_loss(warps, target, self.settings.beta)}
        if self.settings.design.warps > 1:
            disagreement = (parameters[:, 1:] - parameters[:, :1]).square().sum(dim=2).mean()
            losses["agreement"] = self.settings.alpha * disagreement
        return losses

    def _compute_losses(self, extractor: VggFeatureExtractor, batch: Batch) -> LossOutput:
        image, warps, parameters = self.network(batch["person"], batch["product"])
        target = normalize_rgba_images(batch["truth"])
        hole = batch["person"][:, None, :, :, 3] / 255
        error = image - target[:, :3]
        composite = target[:, :3] + hole * error
        layers = list(zip(*extractor(composite, target[:, :3]), strict=True))
        feature_distances = [compute_l1_distance(*layer) for layer in layers]
        gram_distances = [compute_l1_distance(*map(compute_gram_matrix, layer)) for layer in layers]
        losses = self._compute_warp_terms(warps, parameters, target) | {
            "hole": HOLE_WEIGHT * (hole * error.abs()).mean(),
            "valid": VALID_WEIGHT * ((1 - hole) * error.abs()).mean(),
            "perceptual": self.settings.perceptual_weight * torch.stack(feature_distances).sum(),
            "style": self.settings.style_weight * torch.stack(gram_distances).sum(),
            "smoothness": SMOOTHNESS_WEIGHT * compute_gradient_loss(composite, hole),
        }
        garment_image = normalize_images(batch["product"])[:, :3]
        return LossOutput(
            losses, lambda: [garment_image, *blend_over_white(warps).unbind(dim=1), composite, target[:, :3]]
        )
