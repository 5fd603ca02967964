"""Muon (Jordan et al. 2024), with matrices of one shape orthogonalised as a batch."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from dressform.training.hardware import has_bfloat16


class BatchedMuon(torch.optim.Muon):
    """It has the state and the update of `torch.optim.Muon` with Nesterov momentum and `match_rms_adamw`.

    That class launches kernels for each matrix, which starves a GPU, and always computes in bfloat16, which takes ten
    times as long as float32 on a CPU that must emulate it.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict[torch.Size, list[Tensor]](list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
                    if not self.state[matrix]:
                        self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            for shape, matrices in by_shape.items():
                gradients = [matrix.grad for matrix in matrices if matrix.grad is not None]
                momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
                torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
                directions = torch.stack(gradients).lerp_(torch.stack(momenta), group["momentum"])
                updates = _orthogonalize_matrices(directions, group["ns_coefficients"], group["ns_steps"], group["eps"])
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(matrices, list(updates), alpha=-0.2 * group["lr"] * max(shape) ** 0.5)


def _orthogonalize_matrices(
    matrices: Tensor, coefficients: tuple[float, ...], step_count: int, epsilon: float
) -> Tensor:
    """The Newton-Schulz iteration on a (B, M, N) batch."""
    is_tall, (linear, cubic, quintic) = matrices.shape[1] > matrices.shape[2], coefficients
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=epsilon)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(step_count):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return (x.mT if is_tall else x).to(matrices.dtype).contiguous()
