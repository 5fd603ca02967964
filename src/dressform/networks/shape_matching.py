"""The Shape Matching Net (Li et al. 2020): embeddings in which garments and people of the same shape are close.

Inputs are (B, H, W, C) uint8, from `matching.inputs`. All embeddings are L2-normalized. Checkpoints and exported graphs
store the names of the submodules.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.matching.inputs import GARMENT_INPUT_SIZE, PERSON_MASK_LABELS, MatcherDesign
from dressform.matching.matcher import EMBEDDING_SIZE
from dressform.networks.layers import Encoder, concatenate_channels, make_conv_block, normalize_images
from dressform.networks.warps import make_identity_grid

WIDTHS = (24, 40, 64, 96)
VISUAL_EMBEDDING_SIZE = 64
ATTENTION_HEAD_COUNT = 4  # per garment category, so that the neckline, sleeves and hem can each have one
CONTOUR_SIDE = GARMENT_INPUT_SIZE[0] // 2


class Embedding(NamedTuple):
    shape: Tensor  # (B, categories, EMBEDDING_SIZE): the embedding that matching compares
    visual: Tensor  # (B, categories, VISUAL_EMBEDDING_SIZE)
    attention: Tensor  # (B, categories, H/16, W/16)


class VisualEncoder(nn.Module):
    """Pool RGB and mask features by attention into a visual embedding per category, then project to shape space."""

    grid: Tensor

    def __init__(
        self, mask_count: int, input_size: tuple[int, int], category_count: int, grayscale: bool, to_shape: nn.Module
    ) -> None:
        super().__init__()
        self.register_buffer("grid", make_identity_grid(input_size), persistent=False)
        self.category_count = category_count
        self.grayscale = grayscale
        self.to_shape = to_shape
        self.stem, self.encoder = make_conv_block(3 + mask_count + 2, WIDTHS[0], stride=2), Encoder(WIDTHS)
        self.attention = nn.Conv2d(WIDTHS[-1], category_count * ATTENTION_HEAD_COUNT, 1)
        self.visual = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(ATTENTION_HEAD_COUNT * WIDTHS[-1], VISUAL_EMBEDDING_SIZE)
        )

    def forward(self, image: Tensor) -> Embedding:
        batch_size = image.shape[0]
        rgb, masks = torch.split(normalize_images(image), [3, image.shape[3] - 3], dim=1)
        if self.grayscale:
            rgb = rgb.mean(dim=1, keepdim=True).expand_as(rgb)
        grid = self.grid.expand(batch_size, -1, -1, -1)
        features = self.encoder(self.stem(concatenate_channels([rgb, masks, grid])))[-1]
        attention = self.attention(features).flatten(2).softmax(dim=2)
        pooled = (attention @ features.flatten(2).mT).reshape(batch_size, self.category_count, -1)
        visual = F.normalize(self.visual(pooled).float(), dim=2)
        attention_maps = attention.reshape(
            batch_size, self.category_count, ATTENTION_HEAD_COUNT, *features.shape[2:]
        ).mean(dim=2)
        return Embedding(F.normalize(self.to_shape(visual).float(), dim=2), visual, attention_maps)


class ContourAutoencoder(nn.Module):
    """Encode only a garment's contour, so that its embedding, the visual encoders' target, has no color in it."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 24, 32, 48)
        bottleneck_size = (CONTOUR_SIDE // 8,) * 2
        feature_count = widths[-1] * bottleneck_size[0] * bottleneck_size[1]
        self.encoder = nn.Sequential(
            make_conv_block(1, widths[0]),
            *(make_conv_block(fine, coarse, stride=2) for fine, coarse in pairwise(widths)),
        )
        self.narrow = nn.Linear(feature_count, EMBEDDING_SIZE)
        self.decoder = nn.Sequential(
            nn.Linear(EMBEDDING_SIZE, feature_count), nn.Unflatten(1, (widths[-1], *bottleneck_size))
        )
        for coarse, fine in pairwise(widths[::-1]):
            self.decoder.extend([make_conv_block(coarse, fine), nn.Upsample(scale_factor=2)])
        self.decoder.append(nn.Conv2d(widths[0], 1, 3, padding=1))

    def forward(self, silhouette: Tensor) -> tuple[Tensor, Tensor]:
        """Map a (B, 1, CONTOUR_SIDE, CONTOUR_SIDE) mask to its contour's embedding and its reconstruction logits."""
        contour = F.max_pool2d(silhouette, 3, 1, 1) - silhouette
        embedding = F.normalize(self.narrow(self.encoder(contour).flatten(1)).float(), dim=1)
        return embedding, self.decoder(EMBEDDING_SIZE**0.5 * embedding).float()


class ShapeMatchingNetwork(nn.ModuleDict):
    def __init__(self, design: MatcherDesign) -> None:
        super().__init__()
        to_shape = nn.Sequential(
            nn.Linear(VISUAL_EMBEDDING_SIZE, 128), nn.ReLU(), nn.Linear(128, EMBEDDING_SIZE, bias=False)
        )
        category_count = len(design.categories)
        self["person"] = VisualEncoder(
            len(PERSON_MASK_LABELS), design.person_input_size, category_count, design.grey, to_shape
        )
        self["product"] = VisualEncoder(1, GARMENT_INPUT_SIZE, 1, design.grey, to_shape)
        self["contours"] = ContourAutoencoder()
