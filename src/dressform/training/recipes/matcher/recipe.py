"""The recipe for the Shape Matching Net: its network, data and losses."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from dressform.errors import NoPersonError
from dressform.matching import matcher
from dressform.matching.inputs import (
    GARMENT_INPUT_SIZE,
    PERSON_MASK_LABELS,
    MatcherDesign,
    build_garment_input,
    build_person_input,
    is_body_part_visible,
)
from dressform.networks.layers import normalize_images
from dressform.networks.shape_matching import CONTOUR_SIDE, ShapeMatchingNetwork
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.training.checkpoint import SINGLE_STAGE_NAME
from dressform.training.export import export_onnx
from dressform.training.label_cache import PairRecipe, PairSettings, SampleTransform
from dressform.training.recipe import Batch, LossOutput, Sample, Stage
from dressform.training.recipes.matcher.dataset import make_matcher_sample
from dressform.training.recipes.matcher.losses import compute_squared_distance, compute_triplet_loss


class MatcherSettings(PairSettings):
    steps: PositiveInt = 3000
    batch_size: PositiveInt = 32
    design: MatcherDesign = MatcherDesign()


class MatcherRecipe(PairRecipe[MatcherSettings]):
    architecture, settings_type = matcher.ARCHITECTURE, MatcherSettings
    network: ShapeMatchingNetwork

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__(settings)
        self.design = settings.design
        self.network = ShapeMatchingNetwork(settings.design)
        self.categories = settings.design.categories

    @property
    def label_cache_suffix(self) -> str:
        return "-matcher-{}x{}".format(*self.design.person_input_size)

    def compute_labels(self, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Sample:
        if not is_body_part_visible(parsed_person, category := segmented_garment.garment_class.category):
            raise NoPersonError(f"{parsed_person.photo.name}: shows too little of the body for a {category}")
        views = {
            "person": build_person_input(parsed_person, self.design.person_input_size),
            "product": build_garment_input(segmented_garment),
        }
        return views | {"category": np.array(category.value)}

    def create_transform(self) -> SampleTransform:
        return partial(make_matcher_sample, categories=self.categories)

    def get_graph_modules(self) -> dict[str, nn.Module]:
        return dict(self.network.items())

    def export_graphs(self) -> dict[str, bytes]:
        inputs = {
            "person": torch.zeros(
                1, *self.design.person_input_size[::-1], 3 + len(PERSON_MASK_LABELS), dtype=torch.uint8
            ),
            "product": torch.zeros(1, *GARMENT_INPUT_SIZE[::-1], 4, dtype=torch.uint8),
            "contours": torch.zeros(1, 1, CONTOUR_SIDE, CONTOUR_SIDE),
        }
        return {name: export_onnx(module, [inputs[name]]) for name, module in self.network.items()}

    def get_preprocessing(self) -> dict[str, Any]:
        return matcher.PREPROCESSING | {"design": asdict(self.design)}

    def build_stages(self) -> list[Stage]:
        return [Stage(SINGLE_STAGE_NAME, self.network, self._compute_losses)]

    def _compute_losses(self, batch: Batch) -> LossOutput:
        person = self.network["person"](batch["person"])
        garment = self.network["product"](batch["product"])
        silhouette = F.avg_pool2d(batch["product"][:, None, :, :, 3] / 255, 2)
        contour_code, contour_logits = self.network["contours"](silhouette)
        category_mask = F.one_hot(batch["slot"], len(self.categories))[..., None].float()
        person_visual, person_shape = (
            (embeddings * category_mask).sum(dim=1) for embeddings in (person.visual, person.shape)
        )
        code_distance = compute_squared_distance(person_shape, contour_code) + compute_squared_distance(
            garment.shape[:, 0], contour_code
        )
        losses = {
            "contour": 4 * F.binary_cross_entropy_with_logits(contour_logits, silhouette),
            "visual": compute_triplet_loss(person.visual, category_mask * garment.visual),
            "distance": 0.05 * compute_squared_distance(person_visual, garment.visual[:, 0]),
            "map": 0.1 * code_distance,
            "shape": 2 * compute_triplet_loss(person.shape, category_mask * garment.shape),
        }

        def get_images() -> list[Tensor]:
            attention = (person.attention * category_mask[..., None]).sum(dim=1, keepdim=True)
            attention_image = 2 * attention / attention.amax(dim=(2, 3), keepdim=True) - 1
            return [
                normalize_images(batch["person"])[:, :3],
                attention_image,
                normalize_images(batch["product"])[:, :3],
                (contour_logits / 2).tanh(),
            ]

        return LossOutput(losses, get_images)
