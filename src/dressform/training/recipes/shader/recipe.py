"""The recipe for the shading network, which is added to a trained default model."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from dressform.errors import ModelError
from dressform.models.manifest import Model
from dressform.networks.shading import PatchDiscriminator, ShadingNetwork
from dressform.networks.vgg import BLOCK_DEPTHS, BLOCK_WIDTHS
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_batched_onnx
from dressform.training.label_cache import PairRecipe, SampleTransform
from dressform.training.perceptual import PerceptualSettings, VggFeatureExtractor, crop_patches, normalize_features
from dressform.training.recipe import Batch, LossOutput, Sample, Stage
from dressform.training.recipes.shader.dataset import make_shader_sample
from dressform.training.recipes.shader.labels import label_shading_pair
from dressform.training.recipes.shader.losses import (
    LAYOUT_CHANNEL_COUNT,
    RelitImages,
    compute_adversarial_terms,
    compute_pixel_losses,
    compute_squared_distance,
)
from dressform.tryon.default import predictor as part_warp
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, FINE_CROP_SIZE
from dressform.tryon.default.shading_inputs import SHADING_CHANNEL_COUNT
from dressform.tryon.skeleton import POSE_CHANNEL_COUNT

DISCRIMINATOR_BLOCKS = range(1, 4)  # the indices of the VGG blocks that have a discriminator head


class ShaderSettings(PerceptualSettings):
    steps: PositiveInt = 6000
    batch_size: PositiveInt = 8
    perceptual_layers: Annotated[int, Field(ge=1, le=5)] = 3
    perceptual_weight: NonNegativeFloat = 0.1
    critic_weight: NonNegativeFloat = 0.5
    patch: Annotated[int, Field(ge=32, multiple_of=32)] = 96


class ShaderRecipe(PairRecipe[ShaderSettings]):
    architecture, settings_type = part_warp.ARCHITECTURE, ShaderSettings
    keeps_base_graphs = True
    replaced_graphs = ("renderer",)

    def __init__(self, settings: ShaderSettings) -> None:
        super().__init__(settings)
        blocks = [
            block for block in DISCRIMINATOR_BLOCKS if block < settings.perceptual_layers and settings.critic_weight
        ]
        self._shader = ShadingNetwork()
        self._discriminator = PatchDiscriminator([BLOCK_WIDTHS[block] + LAYOUT_CHANNEL_COUNT for block in blocks])
        self.network = nn.ModuleDict({"shader": self._shader, "critic": self._discriminator})

    def initialize_weights(self, base_model: Model | None) -> None:
        if base_model is None:
            raise ModelError("the shader recipe adds to a model; name one with --from")
        super().initialize_weights(base_model)
        self._manifest = base_model.manifest
        self._predictor = part_warp.PartWarpPredictor(base_model, use_shading_network=False)

    @property
    def label_cache_suffix(self) -> str:
        return f"-worn-{self._manifest.sha256['fitter'][:8]}"

    @property
    def label_dependencies(self) -> str:
        """The labels are warped by the base model's encoder and warp network, in int8 where it has such graphs."""
        return part_warp.describe_warp_weights(self._manifest)

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        return asdict(label_shading_pair(self._predictor, parsed_person, segmented_garment))

    def create_transform(self) -> SampleTransform:
        return make_shader_sample

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"shader": self._shader}

    def export_graphs(self) -> dict[str, bytes]:
        inputs = [
            torch.zeros(1, SHADING_CHANNEL_COUNT, CROP_HEIGHT, CROP_WIDTH),
            torch.zeros(1, POSE_CHANNEL_COUNT, CROP_HEIGHT // 2, CROP_WIDTH // 2),
        ]
        return {"shader": export_batched_onnx(self._shader, inputs)}

    def get_calibration_inputs(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        return {"shader": [batch["scene"], batch["pose"]]}

    def get_preprocessing(self) -> dict[str, Any]:
        return self._manifest.preprocessing

    def build_stages(self) -> list[Stage]:
        layer_names = [
            f"relu{block}_{depth}" for block, depth in enumerate(BLOCK_DEPTHS[self.settings.perceptual], start=1)
        ]
        return [
            Stage(
                SINGLE_STAGE_NAME,
                self.network,
                partial(self._compute_losses, VggFeatureExtractor(self.settings, layer_names)),
            )
        ]

    def _compute_losses(self, extractor: VggFeatureExtractor, batch: Batch) -> LossOutput:
        output = self._shader(batch["scene"], batch["pose"])
        images, losses = compute_pixel_losses(batch, output)
        patch = RelitImages(
            *(_crop_centered_patches(maps, batch["focus"], self.settings.patch) for maps in vars(images).values())
        )
        features, targets = (
            list(map(normalize_features, layers)) for layers in extractor(patch.generated, patch.target)
        )
        # Feature distance alone would regress to the mean of all plausible folds.
        for block, head in zip(DISCRIMINATOR_BLOCKS, self._discriminator, strict=False):
            losses[f"critic{block + 1}"], targets[block] = compute_adversarial_terms(
                head, features[block], targets[block], patch, self.settings.critic_weight
            )
        distances = [compute_squared_distance(*layer) for layer in zip(features, targets, strict=True)]
        losses["perceptual"] = 10 * self.settings.perceptual_weight * torch.stack(distances).sum()
        return LossOutput(
            losses,
            lambda: [images.generated, images.target, 2 * output.fine_log_gains[:, :1], 2 * images.edit_mask - 1],
        )


def _crop_centered_patches(maps: Tensor, centers: Tensor, side: int) -> Tensor:
    if side >= max(FINE_CROP_SIZE):
        return maps
    corners = torch.minimum(centers - side // 2, centers.new_tensor(FINE_CROP_SIZE[::-1]) - side).clamp(min=0).tolist()
    return crop_patches(maps, corners, side)
