"""Perceptual losses on the features of a pretrained VGG."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from dressform.metrics.pretrained import download_backbone, load_pretrained_vgg
from dressform.networks.layers import concatenate_channels, disable_autocast
from dressform.training.label_cache import PairSettings


class PerceptualSettings(PairSettings):
    perceptual: Literal["vgg16", "vgg19"] = "vgg16"
    perceptual_weights: Path | None = None  # a local file that replaces the download
    perceptual_layers: Annotated[int, Field(ge=1, le=5)] = 5


class PaperSettings(PerceptualSettings):
    """Settings shared by the CP-VTON and multi-warp recipes."""

    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    warm_up_steps: Annotated[int, Field(ge=0)] = 0
    steady_share: Annotated[float, Field(ge=0, lt=1)] = 0.5
    gradient_limit: NonNegativeFloat = 0
    augment: bool = False
    perceptual_crop: Annotated[int, Field(ge=32)] | None = None


class VggFeatureExtractor:
    def __init__(
        self,
        settings: PerceptualSettings,
        layer_names: Sequence[str],
        crop_size: int | None = None,
        normalize_input: bool = True,
    ) -> None:
        hint = "; name a file of torchvision's weights with --set perceptual_weights=FILE"
        path = settings.perceptual_weights or download_backbone(settings.perceptual, hint)
        self._vgg = load_pretrained_vgg(
            settings.perceptual, layer_names[: settings.perceptual_layers], path, normalize_input
        )
        self._crop_size = crop_size

    def __call__(self, *batches: Tensor) -> list[list[Tensor]]:
        """Return the feature maps of each (B, 3, H, W) batch in [-1, 1]. All batches get the same random crops."""
        self._vgg.to(batches[0].device)
        if side := self._crop_size:
            max_offset = (torch.tensor(batches[0].shape[2:]) - side).clamp(min=0)
            # The mean of two uniform variates favours the center, where the garment is.
            corners = (torch.rand(2, len(batches[0]), 2).mean(dim=0) * max_offset).long().tolist()
            batches = tuple(crop_patches(images, corners, side) for images in batches)
        return [self._vgg(concatenate_channels([images])) for images in batches]


def normalize_features(features: Tensor) -> Tensor:
    """RMS-normalise (B, C, H, W) `features` over channels, so that faint folds weigh as much as strong edges."""
    with disable_autocast(features):
        return F.rms_norm(features.permute(0, 2, 3, 1), features.shape[1:2], eps=1e-4).permute(0, 3, 1, 2)


def crop_patches(images: Tensor, corners: Sequence[Sequence[int]], side: int) -> Tensor:
    """Crop a `side` x `side` patch from each of the (B, C, H, W) `images`, with its top left at (y, x) in `corners`."""
    return torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in zip(images, corners, strict=True)])


def compute_l1_distance(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the mean L1 distance. Under autocast, `F.l1_loss` would copy both inputs to float32."""
    return (predicted - target).abs().mean().float()


def compute_gram_matrix(features: Tensor) -> Tensor:
    """Return the (B, C, C) Gram matrices of (B, C, H, W) `features`, divided by C * H * W."""
    vectors = features.permute(0, 2, 3, 1).flatten(1, 2)
    return (vectors.mT @ vectors).float() / vectors[0].numel()
