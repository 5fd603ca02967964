"""Migrate the weights and optimiser state of release 0.5.0's parser, which had coarse labels and a class head."""

from typing import Any

import torch
from torch import Tensor, nn

from dressform.networks.parser import LOGIT_SCALE
from dressform.parsing.labels import PARENT_LABELS, ParseLabel
from dressform.training.checkpoint import Checkpoint

CLASS_HEAD_NAMES = ("kinds.weight", "kinds.bias")  # the network's last parameters
PARENT_INDICES = torch.tensor(PARENT_LABELS)


def migrate_weights(_: nn.Module, weights: dict[str, Tensor], *__: Any) -> None:
    """A hook for `load_state_dict`. Each label's probability is shared equally among its subclasses."""
    if len(weights["labels.0.bias"]) != len(ParseLabel):
        return
    for name in CLASS_HEAD_NAMES:
        weights.pop(name, None)
    weights |= {name: tensor[PARENT_INDICES] for name, tensor in weights.items() if name.startswith("labels.")}
    weights["labels.0.bias"] -= PARENT_INDICES.bincount()[PARENT_INDICES].log() / LOGIT_SCALE


def migrate_optimizer_state(checkpoint: Checkpoint) -> None:
    """Give each subclass its parent's moments, and drop the class head's."""
    if checkpoint.network is None or CLASS_HEAD_NAMES[0] not in checkpoint.network:
        return
    for progress in checkpoint.stages.values():
        adam = progress.optimiser[-1]
        group = next(group for group in adam["param_groups"] if group["share"] == 1)
        for _ in CLASS_HEAD_NAMES:
            adam["state"].pop(group["params"].pop(), None)
        for moments in adam["state"].values():
            # No other parameter has as many output channels as the label heads.
            moments |= {name: x[PARENT_INDICES] for name, x in moments.items() if x.shape[:1] == (len(ParseLabel),)}
