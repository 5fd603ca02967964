"""Parametric backward warps, and sampling with their grids.

A sampling grid is (B, 2, H, W): for each output pixel, the xy of the source image to sample, normalized to [-1, 1].
It is always float32, because bfloat16 would round the coordinates to whole pixels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import disable_autocast


def sample_images(
    images: Tensor, sampling_grids: Tensor, padding: str = "zeros", align_corners: bool = False
) -> Tensor:
    """Sample (B, P, C, H, W) `images` at (B, P, 2, h, w) `sampling_grids`, one image for each of P warps."""
    grid = sampling_grids.flatten(0, 1).permute(0, 2, 3, 1)
    warped = F.grid_sample(images.flatten(0, 1), grid, padding_mode=padding, align_corners=align_corners)
    return torch.unflatten(warped, 0, sampling_grids.shape[:2])


def sample_masks(masks: Tensor, sampling_grids: Tensor) -> Tensor:
    """Like `sample_images`, for (B, P, H, W) `masks`, on which ONNX Runtime's `GridSample` takes twice as long."""
    height, width = masks.shape[2:]
    padded = F.pad(masks, (1, 2, 1, 2)).flatten(2)
    row_stride = width + 3
    x, y = (
        (sampling_grids[:, :, axis].flatten(2) * (side / 2) + (side + 1) / 2).clamp(0, side + 1)
        for axis, side in enumerate((width, height))
    )
    left, top = x.floor(), y.floor()
    top_left_index = (top * row_stride + left).long()
    x_fraction, y_fraction = x - left, y - top
    a, b, c, d = (padded[:, :, offset:].gather(2, top_left_index) for offset in (0, 1, row_stride, row_stride + 1))
    upper, lower = a + x_fraction * (b - a), c + x_fraction * (d - c)
    return torch.unflatten(upper + y_fraction * (lower - upper), 2, sampling_grids.shape[3:])


def sample_garment(garment: Tensor, sampling_grids: Tensor, align_corners: bool = False) -> Tensor:
    """Sample a (B, 4, H, W) `garment` at (B, P, 2, h, w) grids, with border padding for RGB and zeros for alpha."""
    copies = garment[:, None].expand(-1, sampling_grids.shape[1], -1, -1, -1)
    rgb = sample_images(copies[:, :, :3], sampling_grids, "border", align_corners)
    alpha = sample_images(copies[:, :, 3:], sampling_grids, "zeros", align_corners)
    return torch.cat([rgb, alpha], dim=2)


def make_identity_grid(size_wh: tuple[int, int], align_corners: bool = True) -> Tensor:
    """Return the (2, H, W) sampling grid of the identity warp."""
    x, y = (torch.linspace(-1, 1, side) * (1 if align_corners else 1 - 1 / side) for side in size_wh)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


class LinearWarp(nn.Module):
    """A warp that is linear in its parameters, so that its grid is one matrix product with a fixed basis.

    Parameters are (..., 2 * terms): those for x, then those for y. Zeros give the identity warp.
    """

    basis: Tensor

    def __init__(self, size_wh: tuple[int, int], align_corners: bool) -> None:
        super().__init__()
        self.size_wh, self.align_corners = size_wh, align_corners
        self.register_buffer("basis", self._build_basis(), persistent=False)
        self.parameter_count = 2 * (len(self.basis) - 2)

    def compute_basis(self, points: Tensor) -> Tensor:
        """Return (terms, N): the displacement of each of the (2, N) `points` per unit of each parameter."""
        raise NotImplementedError

    def forward(self, parameters: Tensor) -> Tensor:
        # An exported graph computes the basis when it is loaded, which saves megabytes of file size.
        basis = self._build_basis() if torch.compiler.is_exporting() else self.basis
        with disable_autocast(parameters):
            sampling_grids = torch.unflatten(parameters.float(), -1, (2, -1)) @ basis[2:] + basis[:2]
        return torch.unflatten(sampling_grids, -1, self.size_wh[::-1])

    def _build_basis(self) -> Tensor:
        points = make_identity_grid(self.size_wh, self.align_corners).flatten(1)
        return torch.cat([points, self.compute_basis(points)])


class AffineWarp(LinearWarp):
    def compute_basis(self, points: Tensor) -> Tensor:
        return _compute_affine_terms(points)


class ThinPlateSplineWarp(LinearWarp):
    """A thin-plate spline whose parameters are the offsets of `grid` x `grid` control points, in column-major order."""

    def __init__(self, size_wh: tuple[int, int], align_corners: bool, grid: int = 5) -> None:
        self._control_points = make_identity_grid((grid, grid)).transpose(1, 2).flatten(1)
        system = _compute_spline_terms(self._control_points.double(), self._control_points.double())
        constraints = F.pad(system[-3:].T, (0, 0, 0, 3))
        self._inverse_system = torch.cat([system, constraints], dim=1).inverse()[: grid**2].float()
        super().__init__(size_wh, align_corners)

    def compute_basis(self, points: Tensor) -> Tensor:
        return self._inverse_system @ _compute_spline_terms(self._control_points, points)


def _compute_affine_terms(points: Tensor) -> Tensor:
    return torch.cat([points, torch.ones_like(points[:1])])


def _compute_spline_terms(control_points: Tensor, points: Tensor) -> Tensor:
    squared_distances = (control_points[:, :, None] - points[:, None]).square().sum(dim=0)
    return torch.cat([squared_distances * squared_distances.clamp(min=1e-12).log(), _compute_affine_terms(points)])
