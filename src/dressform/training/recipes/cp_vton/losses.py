"""Losses for CP-VTON's stages. Images are (B, C, H, W) in [-1, 1]; a fourth channel is a garment mask in [0, 1]."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from dressform.training.losses import blend_over_white, compute_bending_loss, compute_total_variation_loss
from dressform.training.perceptual import VggFeatureExtractor, compute_l1_distance

MaskTarget = Literal["one", "warped", "worn"]
LAYER_WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1)  # from the authors' code; the paper does not state them
# For the refinement stage of the coarse-to-fine baseline.
REFINER_SKIPPED_LAYERS, REFINER_MASK_WEIGHT, REFINER_SMOOTHNESS_WEIGHT = 2, 0.1, 0.25


def compute_warp_losses(
    warped: Tensor, offsets: Tensor, target: Tensor, outline_weight: float, bending_weight: float
) -> dict[str, Tensor]:
    """`offsets` are the (B, 2, grid, grid) displacements of the spline's control points."""
    losses = {"pixels": F.l1_loss(warped[:, :3], blend_over_white(target))}
    if outline_weight:
        losses["outline"] = outline_weight * F.l1_loss(warped[:, 3], target[:, 3])
    if bending_weight:
        losses["bending"] = bending_weight * compute_bending_loss(offsets)
    return losses


def compute_perceptual_loss(
    extractor: VggFeatureExtractor, image: Tensor, target: Tensor, skipped_layer_count: int = 0
) -> Tensor:
    layers = list(zip(LAYER_WEIGHTS, *extractor(image, target[:, :3]), strict=False))[skipped_layer_count:]
    return torch.stack([weight * compute_l1_distance(*features) for weight, *features in layers]).sum()


def compute_mask_loss(mask: Tensor, warped: Tensor, target: Tensor, mask_target: MaskTarget) -> Tensor:
    """Return the L1 distance of the composition `mask` from 1, the warped garment's mask or the worn garment's."""
    targets = {"one": torch.ones_like(mask), "warped": warped[:, 3:], "worn": target[:, 3:]}
    return F.l1_loss(mask, targets[mask_target])


def compute_refiner_mask_losses(mask: Tensor, mask_weight: float) -> dict[str, Tensor]:
    return {
        "mask": REFINER_MASK_WEIGHT * mask_weight * (1 - mask).mean(),
        "smoothness": REFINER_SMOOTHNESS_WEIGHT * compute_total_variation_loss(mask),
    }
