"""Embedding losses for the Shape Matching Net."""

import torch
from torch import Tensor

TRIPLET_MARGIN = 0.3


def compute_triplet_loss(person_embeddings: Tensor, garment_embeddings: Tensor) -> Tensor:
    """Both inputs are (B, categories, D). A garment's is zero outside its category. Other samples are negatives."""
    scores = garment_embeddings.flatten(1) @ person_embeddings.flatten(1).T
    positive_scores = scores.diagonal()
    negative_mask = 1 - torch.eye(len(scores), device=scores.device)
    violations = (
        torch.stack([scores - positive_scores[:, None], scores - positive_scores[None]]).add(TRIPLET_MARGIN).relu()
        * negative_mask
    )
    # Average over the violating triplets only, or the easy ones would dilute the gradient.
    return violations.sum() / (violations > 0).sum().clamp(min=1)


def compute_squared_distance(predicted: Tensor, target: Tensor) -> Tensor:
    return (predicted - target).square().sum(dim=1).mean()
