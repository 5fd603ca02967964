"""Losses for the parser."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dressform.parsing.labels import FineLabel
from dressform.training.recipe import Batch
from dressform.training.recipes.parser.canvas import IGNORE_LABEL

# Unweighted, thin and rare classes lose every uncertain pixel to their surroundings.
LABEL_WEIGHTS = {FineLabel.BACKGROUND: 0.8, FineLabel.JEWELRY: 2.5, FineLabel.BELT: 2, FineLabel.OTHER: 1.5}


def compute_parser_losses(
    batch: Batch, label_logits: Tensor, joint_logits: Tensor, instance_offsets: Tensor
) -> dict[str, Tensor]:
    """`batch` comes from `make_parser_sample`. The other arguments are the network's (B, C, H, W) float32 outputs."""
    target_offsets, is_defined = torch.split(batch["owners"], 3, dim=1)
    weights = label_logits.new_tensor([LABEL_WEIGHTS.get(label, 1) for label in FineLabel])
    return {
        "labels": 4 * F.cross_entropy(label_logits, batch["labels"].long(), weights, ignore_index=IGNORE_LABEL),
        "where": 0.6 * _compute_joint_location_loss(joint_logits, batch["heat"]),
        "whether": 20 * F.binary_cross_entropy_with_logits(joint_logits, batch["heat"]),
        "owners": 0.4 * ((instance_offsets - target_offsets).abs() * is_defined).sum() / is_defined.sum().clamp(min=1),
    }


def _compute_joint_location_loss(joint_logits: Tensor, heatmaps: Tensor) -> Tensor:
    """KL divergence of a spatial softmax. It learns locations much faster than the per-cell visibility loss does."""
    targets = heatmaps.flatten(2) / heatmaps.sum((2, 3))[..., None].clamp(min=1)
    return (torch.xlogy(targets, targets) - targets * joint_logits.flatten(2).log_softmax(2)).sum(2).mean()
