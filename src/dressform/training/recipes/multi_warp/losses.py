"""The cascade loss of Li et al. 2020."""

import torch
from torch import Tensor

from dressform.training.losses import blend_over_white


def compute_warp_errors(warps: Tensor, target: Tensor) -> Tensor:
    """Return the (B, k, H, W) L1 errors of (B, k, 4, H, W) `warps` against the (B, 4, H, W) RGBA `target`.

    Alpha is compared too, because white fabric over a white background has no color error.
    """
    color_errors = (blend_over_white(warps) - blend_over_white(target)[:, None]).abs().mean(dim=2)
    return color_errors + (warps[:, :, 3] - target[:, 3:]).abs()


def compute_cascade_loss(warps: Tensor, target: Tensor, beta: float) -> Tensor:
    """Each warp is penalised only at the pixels where its error is lower than that of all earlier warps."""
    errors = compute_warp_errors(warps, target) * (1 + beta * target[:, 3:])
    min_errors = [errors[:, 0]]
    for error in errors.unbind(dim=1)[1:]:
        min_errors.append(torch.minimum(min_errors[-1], error))
    return torch.stack(min_errors).mean()
