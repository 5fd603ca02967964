"""Building blocks shared by the networks."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def make_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution, batch norm and ReLU, which ONNX Runtime fuses into one kernel."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def make_output_head(in_channels: int, out_channels: int, kernel_size: int = 1) -> nn.Conv2d:
    """Return a zero-initialized convolution, so that a residual prediction starts at its baseline."""
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def concatenate_channels(feature_maps: Sequence[Tensor]) -> Tensor:
    """Concatenate (B, C, H, W) maps along C, in channels-last format, in which CPU convolutions train fastest."""
    x = torch.cat(list(feature_maps), dim=1) if len(feature_maps) > 1 else feature_maps[0]
    return x.contiguous(memory_format=torch.channels_last)


def upsample_bilinear(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def downsample_by_two(x: Tensor) -> Tensor:
    """Average each 2x2 block. ONNX Runtime's `AveragePool` takes several times as long."""
    rows = x[:, :, ::2] + x[:, :, 1::2]
    return 0.25 * (rows[..., ::2] + rows[..., 1::2])


def apply_box_filter(x: Tensor, side: int) -> Tensor:
    """Average the `side` x `side` window at each pixel, with zero padding. This too avoids `AveragePool`."""
    height, width = x.shape[2:]
    x = F.pad(x, (side // 2,) * 4)
    rows = reduce(torch.add, (x[:, :, offset : offset + height] for offset in range(side)))
    return reduce(torch.add, (rows[..., offset : offset + width] for offset in range(side))) / side**2


def disable_autocast(x: Tensor) -> torch.autocast:
    """Return a context manager that disables mixed precision on the device of `x`."""
    return torch.autocast(x.device.type, enabled=False)


def normalize_images(images: Tensor) -> Tensor:
    """Convert (B, H, W, C) uint8 to (B, C, H, W) float32 in [-1, 1]."""
    return images.permute(0, 3, 1, 2).to(torch.float32, copy=True).mul_(1 / 127.5).sub_(1)


def normalize_rgba_images(images: Tensor) -> Tensor:
    """Convert (B, H, W, 4) uint8 to (B, 4, H, W) float32: RGB in [-1, 1] and alpha in [0, 1]."""
    return torch.cat([normalize_images(images[..., :3]), images[:, None, :, :, 3].float() / 255], dim=1)


class HiddenConv2d(nn.Conv2d):
    """A convolution that the optimizer treats as a hidden layer, although it has a bias like an output layer."""


class UpsampleConv2d(HiddenConv2d):
    """Equivalent to 2x upsampling followed by a 3x3 convolution, with about a third of the arithmetic.

    Both steps are linear, so the channels are mixed first, at the input resolution, once for each of the nine taps.
    Upsampling, shifting and summing the taps is then one fixed matrix for the rows and one for the columns.
    """

    def __init__(self, in_channels: int, out_channels: int, mode: Literal["nearest", "bilinear"]) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        batch_size, _, height, width = x.shape
        assert self.bias is not None
        taps = F.conv2d(x, self.weight.permute(0, 3, 2, 1).flatten(0, 2)[..., None, None])
        upsampled_rows = self._build_upsampling_matrix(height, x) @ taps.reshape(batch_size, -1, 3 * height, width)
        column_taps = upsampled_rows.reshape(batch_size, -1, 3, 2 * height, width).transpose(2, 3).flatten(3)
        upsampled = column_taps @ self._build_upsampling_matrix(width, x).T
        return upsampled + self.bias.to(upsampled.dtype)[:, None, None]

    def _build_upsampling_matrix(self, side: int, x: Tensor) -> Tensor:
        """Return the (2 * side, 3 * side) weights of each tap of each input position in each output position."""
        source_indices = torch.arange(side, device=x.device)
        target_indices = torch.arange(2 * side, device=x.device)
        distance = ((target_indices / 2 - 0.25).clamp(0, side - 1)[:, None] - source_indices).abs()
        weights = (distance < 0.5).float() if self.mode == "nearest" else (1 - distance).clamp(min=0)
        padded = F.pad(weights, (0, 0, 1, 1))
        return torch.cat([padded[tap : tap + 2 * side] for tap in range(3)], dim=1)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(make_conv_block(width, width), make_conv_block(width, width)[:2])

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.branch(x))


class Encoder(nn.Module):
    """Map (B, widths[0], H, W) to a feature pyramid, finest first. Each level has half the previous resolution."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                make_conv_block(fine, coarse, stride=2),
                ResidualBlock(coarse) if coarse > 64 else make_conv_block(coarse, coarse),
            )
            for fine, coarse in pairwise(widths)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        pyramid = [x]
        for stage in self.stages:
            pyramid.append(stage(pyramid[-1]))
        return pyramid


class Decoder(nn.Module):
    """Merge a feature pyramid top-down. The result has the same shapes and order, finest first."""

    def __init__(self, widths: Sequence[int], mode: Literal["nearest", "bilinear"] = "nearest") -> None:
        super().__init__()
        self.mode = mode
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(make_conv_block(fine, fine) for fine in widths[:-1])

    def forward(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        decoded = [pyramid[-1]]
        for level in reversed(range(len(self.merge))):
            coarse = F.interpolate(self.narrow[level](decoded[0]), scale_factor=2.0, mode=self.mode)
            decoded.insert(0, self.merge[level](pyramid[level] + coarse))
        return decoded
