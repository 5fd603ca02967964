"""The recipe for the screener: its network, data and losses."""

import hashlib
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from safetensors.torch import load_file
from torch import Tensor, nn

from dressform.files import hash_file
from dressform.models.manifest import Model
from dressform.networks.hub import download_weights
from dressform.networks.layers import normalize_images
from dressform.networks.mobilenet import PRETRAINED_LICENCE, PRETRAINED_REPOSITORY, PYRAMID_STAGES
from dressform.networks.screener import ScreenerNetwork
from dressform.parsing import screening_labels
from dressform.parsing.labels import Category
from dressform.parsing.screening_labels import INPUT_SIZE, Subtype
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_batched_onnx, load_onnx_weights
from dressform.training.recipe import (
    Batch,
    DataSource,
    DataSplits,
    LossOutput,
    Recipe,
    SampleFiles,
    Stage,
    split_validation,
)
from dressform.training.recipes.screener.compression import compress_kernels, expand_kernels
from dressform.training.recipes.screener.dataset import SceneGenerator
from dressform.training.recipes.screener.examples import read_examples
from dressform.training.settings import Settings

# Maps each module that follows the backbone to its name in the pretrained weights.
PRETRAINED_HEAD_NAMES = {"expansion.0": "blocks.6.0.conv", "expansion.1": "blocks.6.0.bn1", "embedding": "conv_head"}
LABEL_SMOOTHING = 0.02
SUBTYPE_LOSS_WEIGHT = 0.5


class ScreenerSettings(Settings):
    batch_size: PositiveInt = 32
    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: PositiveFloat = 1.2e-3
    held_out: NonNegativeInt = 128
    # The backbone's stem and this many of its stages keep their weights, which halves the time of a step.
    frozen_stages: Annotated[int, Field(ge=0, le=PYRAMID_STAGES[-1])] = 3


class ScreenerRecipe(Recipe[ScreenerSettings]):
    architecture, settings_type = screening_labels.ARCHITECTURE, ScreenerSettings
    network: ScreenerNetwork

    def __init__(self, settings: ScreenerSettings) -> None:
        super().__init__(settings)
        self.network = ScreenerNetwork()
        self.ancestors[PRETRAINED_REPOSITORY] = PRETRAINED_LICENCE

    def initialize_weights(self, base_model: Model | None) -> None:
        super().initialize_weights(None)  # validates `restart`
        if base_model and not self.settings.restart:
            load_onnx_weights(self.network, expand_kernels(base_model.read_graph("screener")))
        else:
            weights = load_file(download_weights(PRETRAINED_REPOSITORY))
            for name, prefix in ({"backbone": ""} | PRETRAINED_HEAD_NAMES).items():
                module = self.network.get_submodule(name)
                module.load_state_dict({key: weights[f"{prefix}.{key}".lstrip(".")] for key in module.state_dict()})

    def load_data(self, source: DataSource) -> DataSplits:
        # The index is grouped by source. Ordering by a hash spreads the validation examples over all of them.
        examples = sorted(
            read_examples(source.path), key=lambda example: hashlib.sha256(example.image.encode()).digest()
        )
        training, validation = split_validation(examples, self.settings.held_out)
        validation_samplers = [SceneGenerator(source.path, validation)] * len(validation) if validation else []
        return DataSplits(SceneGenerator(source.path, training), validation_samplers)

    def hash_samples(self, source: DataSource) -> SampleFiles:
        sample_files = {}
        for example in read_examples(source.path):
            annotation = example.model_dump_json(exclude={"image", "labels"})
            files = [source.path / name for name in (example.image, example.labels) if name]
            sample_files[hashlib.sha256("".join([annotation, *map(hash_file, files)]).encode()).hexdigest()] = files
        return sample_files

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"screener": self.network}

    def export_graphs(self) -> dict[str, bytes]:
        example = torch.zeros(1, *INPUT_SIZE[::-1], 3, dtype=torch.uint8)
        return {"screener": compress_kernels(export_batched_onnx(self.network, [example]))}

    def get_preprocessing(self) -> dict[str, Any]:
        return screening_labels.PREPROCESSING

    def build_stages(self) -> list[Stage]:
        network = self.network
        pretrained = [*network.backbone.blocks[self.settings.frozen_stages :], network.expansion, network.embedding]
        # The optimiser gives the name `backbone` a lower learning rate.
        trained = nn.ModuleDict({"backbone": nn.ModuleList(pretrained), "classifier": network.classifier})
        return [Stage(SINGLE_STAGE_NAME, trained, self._compute_losses)]

    def _compute_losses(self, batch: Batch) -> LossOutput:
        losses = compute_screener_losses(batch, *self.network(batch["image"]))
        return LossOutput(losses, lambda: [normalize_images(batch["image"])])


def compute_screener_losses(
    batch: Batch, content_logits: Tensor, back_logits: Tensor, category_logits: Tensor, subtype_logits: Tensor
) -> dict[str, Tensor]:
    """Return cross-entropies, averaged over the batch. A sample adds 0 to each term whose target it lacks."""
    content_losses = F.cross_entropy(
        content_logits, batch["content"], ignore_index=-1, reduction="none", label_smoothing=LABEL_SMOOTHING
    )
    back_targets = batch["is_back"].float().clamp(LABEL_SMOOTHING / 2, 1 - LABEL_SMOOTHING / 2)
    back_losses = F.binary_cross_entropy_with_logits(back_logits[:, 0], back_targets, reduction="none")
    subtype_losses = []
    for category in Category:
        indices = [index for index, subtype in enumerate(Subtype) if subtype.category == category]
        subtype_losses.append(_compute_partial_label_loss(subtype_logits[:, indices], batch["subtypes"][:, indices]))
    return {
        "content": content_losses.mean(),
        "facing": (back_losses * (batch["is_back"] >= 0)).mean(),
        "category": _compute_partial_label_loss(category_logits, batch["categories"]),
        "subtype": SUBTYPE_LOSS_WEIGHT * torch.stack(subtype_losses).sum(),
    }


def _compute_partial_label_loss(logits: Tensor, candidate_mask: Tensor) -> Tensor:
    """Return the mean of -log P(the class is in `candidate_mask`), to which a row without candidates adds 0."""
    candidate_mask = candidate_mask | ~candidate_mask.any(dim=1, keepdim=True)
    return (logits.logsumexp(dim=1) - logits.masked_fill(~candidate_mask, -torch.inf).logsumexp(dim=1)).mean()
