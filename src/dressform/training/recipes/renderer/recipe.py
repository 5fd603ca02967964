"""The renderer's recipe, which adds a renderer to a default model or trains the one that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from tqdm import tqdm

from dressform.datasets.pairs import ImagePair, Split
from dressform.errors import ModelError
from dressform.imaging.discovery import find_input_photos
from dressform.metrics.images import LPIPS_TAPS, load_lpips_weights
from dressform.models.manifest import Model
from dressform.models.session import BATCH_AXIS_NAME
from dressform.networks.layers import concatenate_channels
from dressform.networks.renderer import Renderer, composite_layers
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_onnx
from dressform.training.label_cache import CachedPairSampler, PairReader, PairRecipe, SampleTransform
from dressform.training.perceptual import PerceptualSettings, VggFeatureExtractor, crop_patches, normalize_features
from dressform.training.recipe import (
    Batch,
    DataSource,
    DataSplits,
    LossOutput,
    Sample,
    Sampler,
    Stage,
    split_validation,
)
from dressform.training.recipes.renderer.dataset import make_renderer_sample
from dressform.training.recipes.renderer.labels import label_photo
from dressform.training.recipes.renderer.losses import (
    AdversarialLoss,
    compute_layer_losses,
    compute_lpips,
)
from dressform.tryon.default.predictor import ARCHITECTURE, PartWarpPredictor, describe_warp_weights
from dressform.tryon.default.renderer_inputs import (
    COARSE_CHANNEL_COUNT,
    COARSE_STRIDE,
    FINE_CHANNEL_COUNT,
    SIDE_MULTIPLE,
)
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions

PHOTOS_DIRNAME = "photos"  # in a split: person photos without a product photo
PATCH_STRIDE = 16


class RendererSettings(PerceptualSettings):
    steps: PositiveInt = 10_000
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.5e-3
    warm_up_steps: NonNegativeInt = 60
    relabel: Literal[True] = True  # data sets' label maps do not separate hands from arms
    perceptual: Literal["vgg16"] = "vgg16"  # as LPIPS is defined
    perceptual_layers: Literal[5] = 5
    adversarial_ratio: NonNegativeFloat = 0.7
    adversarial_delay: NonNegativeInt = 300
    photo_fraction: Annotated[float, Field(ge=0, le=1)] = 0.45
    patch: Annotated[int, Field(ge=64, le=320, multiple_of=32)] | None = None
    widths: tuple[PositiveInt, ...] = (16, 32, 64, 128, 192, 256)
    depths: tuple[PositiveInt, ...] = (1, 2, 2, 2, 2)

    @model_validator(mode="after")
    def check_levels(self) -> Self:
        if not 3 <= len(self.widths) <= SIDE_MULTIPLE.bit_length() or len(self.depths) != len(self.widths) - 1:
            raise ValueError("expected 3 to 6 widths, and one depth fewer")
        return self


@dataclass(frozen=True)
class _MixtureSampler:
    pairs: Sampler
    photos: Sampler
    photo_fraction: float

    def __call__(self, rng: Generator) -> Sample:
        return (self.photos if rng.random() < self.photo_fraction else self.pairs)(rng)


class RendererRecipe(PairRecipe[RendererSettings]):
    architecture, settings_type = ARCHITECTURE, RendererSettings
    keeps_base_graphs = True
    replaced_graphs = ("shader",)
    float_layer_count = 2  # the output heads: a gain in 8 bits would show as bands

    def __init__(self, settings: RendererSettings) -> None:
        super().__init__(settings)
        self._renderer = Renderer(settings.widths, settings.depths)
        self._adversarial_loss = AdversarialLoss(settings.adversarial_ratio, settings.adversarial_delay)
        self.network = nn.ModuleDict({"renderer": self._renderer, "discriminator": self._adversarial_loss})

    def initialize_weights(self, base_model: Model | None) -> None:
        if base_model is None:
            raise ModelError("the renderer recipe adds to a model; name one with --from")
        super().initialize_weights(base_model)
        self._manifest, self._predictor = base_model.manifest, PartWarpPredictor(base_model, use_shading_network=False)

    @property
    def label_cache_suffix(self) -> str:
        return "-renderer"

    @property
    def label_dependencies(self) -> str:
        return describe_warp_weights(self._manifest)

    def list_pairs(self, source: DataSource) -> list[ImagePair]:
        """A photo without a product is listed as its own garment."""
        has_pairs = not source.path.is_dir() or Split.is_split_directory(source.path)
        photos = find_input_photos(source.path / PHOTOS_DIRNAME if has_pairs else source.path)
        return [*(super().list_pairs(source) if has_pairs else []), *(ImagePair(photo, photo) for photo in photos)]

    def label_pair(self, reader: PairReader, pair: ImagePair) -> Sample:
        if pair.garment == pair.person:
            return label_photo(PreprocessedPerson(reader.image_parser.parse_person(pair.person)).parsed, None)
        return self.compute_labels(*reader.parse_pair(pair))

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        """Only a top's warp is close enough to the photo to supervise with. Other types supervise themselves."""
        person, warp = PreprocessedPerson(parsed_person), None
        if segmented_garment.garment_class.category == Category.TOP:
            garment = self._predictor.preprocess_garment(segmented_garment)
            warp = self._predictor.warp_garment(person, garment, TryOnOptions())
        return label_photo(parsed_person, warp)

    def create_transform(self) -> SampleTransform:
        return make_renderer_sample

    def load_data(self, source: DataSource) -> DataSplits:
        files, validation = split_validation(self.cache_labels(source), self.settings.held_out)
        pairs = [file for file in files if _has_garment(file)]
        photos = sorted(set(files).difference(pairs))
        tqdm.write(f"Training on {len(pairs)} pairs and {len(photos)} photos, and validating on {len(validation)}")
        create_sampler = partial(CachedPairSampler, transform=self.create_transform())
        return DataSplits(
            _MixtureSampler(
                create_sampler(pairs or photos), create_sampler(photos or pairs), self.settings.photo_fraction
            ),
            [create_sampler([file]) for file in validation],
        )

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return {"renderer": self._renderer}

    def export_graphs(self) -> dict[str, bytes]:
        batch = torch.export.Dim(BATCH_AXIS_NAME, max=1024)
        rows, columns = (torch.export.Dim(name, min=2, max=64) for name in ("rows", "columns"))
        inputs, axes = [], []
        for stride, channels in ((1, [FINE_CHANNEL_COUNT]), (COARSE_STRIDE, [COARSE_CHANNEL_COUNT]), (1, [])):
            unit = SIDE_MULTIPLE // stride
            inputs.append(torch.zeros(2, 4 * unit, 3 * unit, *channels, dtype=torch.uint8))
            axes.append({0: batch, 1: unit * rows, 2: unit * columns})
        return {"renderer": export_onnx(self._renderer, inputs, axes)}

    def get_calibration_inputs(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        return {"renderer": _get_renderer_inputs(batch)}

    def get_preprocessing(self) -> dict[str, Any]:
        return self._manifest.preprocessing

    def build_stages(self) -> list[Stage]:
        compute_losses = partial(
            self._compute_losses, VggFeatureExtractor(self.settings, LPIPS_TAPS), load_lpips_weights()
        )
        return [Stage(SINGLE_STAGE_NAME, self.network, compute_losses)]

    def _compute_losses(self, extract_features: VggFeatureExtractor, heads: list[Tensor], batch: Batch) -> LossOutput:
        fine = batch["fine"]
        heads[:] = [head.to(fine.device) for head in heads]
        photo, masks, garment, target = (
            image.permute(0, 3, 1, 2).contiguous() / 255
            for image in (fine[..., :3], fine[..., 3:6:2], batch["garment"], batch["target"])
        )
        hidden_mask, garment_mask = masks[:, :1], masks[:, 1:]
        layers = self._renderer(*_get_renderer_inputs(batch))
        image = composite_layers(layers, photo, garment)
        losses = compute_layer_losses(layers, batch["layers"][:, None], hidden_mask, garment_mask)

        compared = [2 * image - 1, 2 * target - 1, masks]
        if side := self.settings.patch:
            corners = _sample_patch_corners(hidden_mask, side)
            compared = [crop_patches(maps, corners, side) for maps in compared]
        images = [concatenate_channels([maps]) for maps in compared[:2]]
        features = [list(map(normalize_features, maps)) for maps in extract_features(*(x.clamp(-1, 1) for x in images))]
        losses["l1"] = (images[0] - images[1]).abs().mean()
        losses["lpips"] = compute_lpips(features[0], features[1], heads)
        losses |= self._adversarial_loss(images, features, compared[2], losses["l1"] + losses["lpips"])
        return LossOutput(
            losses, lambda: [2 * x - 1 for x in (photo.lerp(garment, garment_mask), image.clamp(0, 1), target)]
        )


def _has_garment(label_file: Path) -> bool:
    with np.load(label_file) as stored:
        return "garment" in stored


def _get_renderer_inputs(batch: Batch) -> list[Tensor]:
    return [batch["fine"], batch["coarse"], torch.zeros_like(batch["layers"])]


def _sample_patch_corners(hidden_mask: Tensor, side: int) -> list[list[int]]:
    """The top and left of one patch for each sample, chosen in proportion to its hidden area."""
    areas = F.avg_pool2d(hidden_mask, side, PATCH_STRIDE)
    indices = torch.multinomial(areas.flatten(1) + 1e-6, 1)[:, 0].tolist()
    return [[PATCH_STRIDE * axis for axis in divmod(index, areas.shape[3])] for index in indices]
