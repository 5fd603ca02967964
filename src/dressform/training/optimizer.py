"""Muon for hidden convolution kernels, where it converges in fewer steps, with AdamW for the rest; or plain Adam."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from dressform.networks.layers import HiddenConv2d
from dressform.training.muon import BatchedMuon

MIN_MUON_SIDE = 16
WEIGHT_DECAY = 0.03
MUON_MOMENTUM = 0.95
ADAM_BETAS = (0.5, 0.999)
# The learning rate of a top-level submodule, relative to the others. A backbone is pretrained.
RATE_SCALES = {"backbone": 0.3, "discriminator": 0.4}
# A generator and its discriminator each chase a moving target, so momentum makes them oscillate.
GENERATOR_MOMENTUM, DISCRIMINATOR_BETAS = 0.9, (0.0, 0.99)


def _to_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)


def _is_hidden_kernel(layer: nn.Module, parameter: Tensor) -> bool:
    is_hidden = isinstance(layer, HiddenConv2d) or (isinstance(layer, nn.Conv2d) and layer.bias is None)
    return is_hidden and parameter.ndim == 4 and min(parameter.shape[:2]) >= MIN_MUON_SIDE


class Optimizer:
    """Optimises a channels-last network."""

    def __init__(self, network: nn.Module, algorithm: Literal["muon", "adam"] = "muon") -> None:
        # Muon takes only matrices, so it is given views that share the kernels' memory.
        self._views: list[tuple[Tensor, Tensor]] = []
        groups: dict[tuple[bool, float], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            layer = network.get_submodule(name.rpartition(".")[0])
            is_hidden = algorithm == "muon" and _is_hidden_kernel(layer, parameter)
            optimized = _to_matrix(parameter.detach()) if is_hidden else parameter
            if is_hidden:
                assert optimized.data_ptr() == parameter.data_ptr(), "the network must be channels-last"
                self._views.append((parameter, optimized))
            groups.setdefault((is_hidden, RATE_SCALES.get(name.partition(".")[0], 1)), []).append(optimized)

        def build_parameter_groups(is_hidden: bool) -> list[dict[str, Any]]:
            return [
                {"params": parameters, "share": rate_scale}
                | ({"betas": DISCRIMINATOR_BETAS} if rate_scale == RATE_SCALES["discriminator"] else {})
                for (group_is_hidden, rate_scale), parameters in groups.items()
                if group_is_hidden == is_hidden
            ]

        betas = (0.9, 0.99) if algorithm == "muon" else ADAM_BETAS
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(build_parameter_groups(False), betas=betas, weight_decay=0, fused=True)
        ]
        if self._views:
            muon = BatchedMuon(
                build_parameter_groups(True),
                weight_decay=WEIGHT_DECAY,
                momentum=GENERATOR_MOMENTUM if hasattr(network, "discriminator") else MUON_MOMENTUM,
                adjust_lr_fn="match_rms_adamw",
            )
            self._optimizers.insert(0, muon)

    def step(self, learning_rate: float) -> None:
        for kernel, view in self._views:
            view.grad = None if kernel.grad is None else _to_matrix(kernel.grad)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group["share"]
            optimizer.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self._optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)
