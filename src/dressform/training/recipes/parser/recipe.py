"""The recipe for the parser: its network, data and losses."""

from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat
from safetensors.torch import load_file
from torch import Tensor, nn

from dressform.files import hash_file
from dressform.models.manifest import Model
from dressform.networks.hub import download_weights
from dressform.networks.layers import normalize_images
from dressform.networks.mobilenet import PRETRAINED_LICENCE, PRETRAINED_REPOSITORY
from dressform.networks.parser import ParserNetwork
from dressform.parsing import inference
from dressform.parsing.labels import PARENT_LABELS
from dressform.training.checkpoint import SINGLE_STAGE_NAME, Checkpoint
from dressform.training.export import export_batched_onnx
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
from dressform.training.recipes.parser.canvas import SCENE_HEIGHT, SCENE_WIDTH
from dressform.training.recipes.parser.dataset import make_parser_sample
from dressform.training.recipes.parser.losses import compute_parser_losses
from dressform.training.recipes.parser.migration import migrate_optimizer_state, migrate_weights
from dressform.training.recipes.parser.scenes import SceneGenerator, find_examples
from dressform.training.settings import Settings
from dressform.tryon.visualization import LABEL_COLORS


class ParserSettings(Settings):
    learning_rate: PositiveFloat = 1.5e-3


class ParserRecipe(Recipe[ParserSettings]):
    architecture, settings_type = inference.ARCHITECTURE, ParserSettings
    network: ParserNetwork

    def __init__(self, settings: ParserSettings) -> None:
        super().__init__(settings)
        self.network = ParserNetwork()
        self.network.register_load_state_dict_pre_hook(migrate_weights)  # type: ignore[no-untyped-call]
        self.ancestors[PRETRAINED_REPOSITORY] = PRETRAINED_LICENCE

    def initialize_weights(self, base_model: Model | None) -> None:
        if base_model is None or self.settings.restart:
            backbone = self.network.backbone
            weights = load_file(download_weights(PRETRAINED_REPOSITORY))
            backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
        super().initialize_weights(base_model)

    def migrate_checkpoint(self, checkpoint: Checkpoint) -> None:
        migrate_optimizer_state(checkpoint)

    def load_data(self, source: DataSource) -> DataSplits:
        training_files, validation_files = {}, {}
        for kind, files in find_examples(source.path).items():
            training_files[kind], validation_files[kind] = split_validation(files, self.settings.held_out)
        validation_count = self.settings.held_out if all(validation_files.values()) else 0
        return DataSplits(
            partial(make_parser_sample, SceneGenerator(training_files)),
            [partial(make_parser_sample, SceneGenerator(validation_files))] * validation_count,
        )

    def hash_samples(self, source: DataSource) -> SampleFiles:
        examples = find_examples(source.path)
        return {f"{kind}/{hash_file(file)}": [file] for kind, files in examples.items() for file in files}

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"parser": self.network}

    def export_graphs(self) -> dict[str, bytes]:
        rows, columns = (
            inference.SIDE_MULTIPLE * torch.export.Dim(name, min=2, max=512) for name in ("rows", "columns")
        )
        example = torch.zeros(1, SCENE_HEIGHT, SCENE_WIDTH, 3, dtype=torch.uint8)
        return {"parser": export_batched_onnx(self.network, [example], {1: rows, 2: columns})}

    def get_preprocessing(self) -> dict[str, Any]:
        return inference.PREPROCESSING

    def build_stages(self) -> list[Stage]:
        return [Stage(SINGLE_STAGE_NAME, self.network, self._compute_losses)]

    def _compute_losses(self, batch: Batch) -> LossOutput:
        outputs = [output.float() for output in self.network(batch["image"])]
        label_logits, joint_logits, *_ = outputs

        def get_images() -> list[Tensor]:
            palette = label_logits.new_tensor([LABEL_COLORS[label] for label in PARENT_LABELS])
            return [
                normalize_images(batch["image"]),
                normalize_images(palette[label_logits.argmax(dim=1)]),
                2 * joint_logits.amax(dim=1, keepdim=True).sigmoid() - 1,
            ]

        return LossOutput(compute_parser_losses(batch, *outputs), get_images)
