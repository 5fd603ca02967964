"""Loss terms that several recipes use."""

import torch
from torch import Tensor


def compute_bending_loss(offsets: Tensor, stiffness: Tensor | float = 1) -> Tensor:
    """Penalise the second differences of (B, C, H, W) `offsets`, which are zero for an affine warp."""
    second_differences = (offsets.diff(n=2, dim=2), offsets.diff(n=2, dim=3), offsets.diff(dim=2).diff(dim=3))
    return torch.stack([(stiffness * (term.square() + 1e-5).sqrt()).mean() for term in second_differences]).sum()


def compute_total_variation_loss(maps: Tensor) -> Tensor:
    return maps.diff(dim=2).abs().mean() + maps.diff(dim=3).abs().mean()


def compute_gradient_loss(error: Tensor, weights: Tensor) -> Tensor:
    """Return the total variation of (B, C, H, W) `error`, each difference weighted by both pixels' `weights`."""
    vertical = error.diff(dim=2).abs() * weights[:, :, 1:] * weights[:, :, :-1]
    horizontal = error.diff(dim=3).abs() * weights[..., 1:] * weights[..., :-1]
    return vertical.mean() + horizontal.mean()


def blend_over_white(garments: Tensor) -> Tensor:
    """Composite (..., 4, H, W) RGBA over white. RGB is in [-1, 1] and alpha in [0, 1]."""
    return 1 + garments[..., 3:, :, :] * (garments[..., :3, :, :] - 1)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted spatial mean of (B, C, H, W) `values`, as (B, C, 1, 1)."""
    return (values * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1)
