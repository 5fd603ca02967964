"""CP-VTON (Wang et al., ECCV 2018), in the variants that `CpVtonDesign` describes.

Person and garment inputs are (B, H, W, C) uint8, from `tryon.cp_vton.inputs`. Outputs are RGB in [-1, 1] and masks in
[0, 1]. Checkpoints and exported graphs store the names of the submodules.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import (
    HiddenConv2d,
    UpsampleConv2d,
    concatenate_channels,
    normalize_images,
    normalize_rgba_images,
)
from dressform.networks.warps import ThinPlateSplineWarp, sample_garment
from dressform.tryon.designs import CP_VTON_INPUT_SIZE, CpVtonDesign

PERSON_CHANNEL_COUNT = 22
FEATURE_PIXEL_COUNT = (CP_VTON_INPUT_SIZE[0] // 16) * (CP_VTON_INPUT_SIZE[1] // 16)
LEAKY_RELU_SLOPE = 0.2


class WarpOutput(NamedTuple):
    sampling_grid: Tensor  # (B, 2, H, W): xy in the garment crop, normalized to [-1, 1]
    warped: Tensor  # (B, 4, H, W): the garment's RGB and alpha
    offsets: Tensor  # (B, 2 * grid * grid): the displacement of each control point


class TryOnOutput(NamedTuple):
    image: Tensor  # (B, 3, H, W): the result
    rendered: Tensor  # (B, 3, H, W): the generated person, before composition
    mask: Tensor  # (B, 1, H, W): the composition mask, which is 1 where `image` shows the warped garment


class FeatureExtractor(nn.Module):
    """Map the selected `channels` of an image to L2-normalized features at stride 16."""

    def __init__(self, channels: range, width: int) -> None:
        super().__init__()
        self.channels = slice(channels.start, channels.stop)
        widths = [len(channels), *(width * factor for factor in (1, 2, 4, 8, 8, 8))]
        layers: list[nn.Module] = []
        for depth, (in_channels, out_channels) in enumerate(pairwise(widths)):
            conv = _make_conv(in_channels, out_channels, downsample=depth < 4)
            layers += [conv, nn.ReLU(inplace=True), nn.BatchNorm2d(out_channels)]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, image: Tensor) -> Tensor:
        normalized = normalize_rgba_images(image) if image.shape[3] == 4 else normalize_images(image)
        features: Tensor = self.layers(concatenate_channels([normalized[:, self.channels]])).float()
        return features * (features.square().sum(dim=1, keepdim=True) + 1e-6).rsqrt()


class GeometricMatcher(nn.Module):
    """The Geometric Matching Module after feature extraction: correlation, regression and thin-plate spline."""

    def __init__(self, design: CpVtonDesign) -> None:
        super().__init__()
        self.design = design
        self.spline = ThinPlateSplineWarp(CP_VTON_INPUT_SIZE, align_corners=True, grid=design.grid)
        self.layers = nn.Sequential()
        widths = [FEATURE_PIXEL_COUNT, *(design.width * factor for factor in (8, 4, 2, 1))]
        for depth, (in_channels, out_channels) in enumerate(pairwise(widths)):
            conv = _make_conv(in_channels, out_channels, downsample=depth < 2)
            self.layers.extend([conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)])
        self.offsets = nn.Linear(design.width * FEATURE_PIXEL_COUNT // 16, self.spline.parameter_count)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, person_features: Tensor, garment_features: Tensor, garment: Tensor) -> WarpOutput:
        # Channels index the person's positions in column-major order. The spatial axes are the garment's.
        correlation = person_features.transpose(2, 3).flatten(2).mT @ garment_features.flatten(2)
        features = self.layers(concatenate_channels([torch.unflatten(correlation, 2, garment_features.shape[2:])]))
        offsets = self.offsets(features.flatten(1)).float()
        offsets = offsets.tanh() if self.design.variant == "code" else offsets
        sampling_grid = self.spline(offsets)
        warped = sample_garment(normalize_rgba_images(garment), sampling_grid[:, None], self.design.align_corners)
        return WarpOutput(sampling_grid, warped[:, 0], offsets)


class UNet(nn.Module):
    """Six downsampling and six upsampling convolutions."""

    def __init__(self, in_channels: int, out_channels: int, design: CpVtonDesign) -> None:
        super().__init__()
        is_paper_variant = design.variant == "paper"
        widths = [design.width * factor for factor in (1, 2, 4, 8, 8, 8)]
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        self.decoder_slope = LEAKY_RELU_SLOPE if is_paper_variant else 0
        for depth, (fine, coarse) in enumerate(pairwise([in_channels, *widths])):
            is_outermost, is_innermost = depth == 0, depth == len(widths) - 1
            has_norm = is_paper_variant or not (is_outermost or is_innermost)
            norm = nn.InstanceNorm2d(coarse, affine=is_paper_variant) if has_norm else nn.Identity()
            self.down.append(nn.Sequential(_make_conv(fine, coarse, downsample=True), norm))
            fine = out_channels if is_outermost else fine
            mode: Literal["nearest", "bilinear"] = "nearest" if is_paper_variant else "bilinear"
            upsampling = UpsampleConv2d(coarse if is_innermost else 2 * coarse, fine, mode)
            self.up.append(nn.Sequential(upsampling, nn.InstanceNorm2d(fine, affine=is_paper_variant)))

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = [self.down[0](x)]
        for down in self.down[1:]:
            skips.append(down(concatenate_channels([F.leaky_relu(skips[-1], LEAKY_RELU_SLOPE)])))
        features: Tensor = self.up[-1](F.leaky_relu(skips.pop(), self.decoder_slope))
        for up in reversed(self.up[:-1]):
            features = up(F.leaky_relu(torch.cat([skips.pop(), features], dim=1), self.decoder_slope))
        return features.float()


class TryOnModule(nn.Module):
    """Generate the person, and the composition mask that blends in the warped garment."""

    def __init__(self, design: CpVtonDesign) -> None:
        super().__init__()
        self.design = design
        self.unet = UNet(PERSON_CHANNEL_COUNT + 3 + design.plus, 3 if design.synthesis == "no-mask" else 4, design)

    def forward(self, person: Tensor, warped: Tensor) -> TryOnOutput:
        warped_rgb = warped[:, :3]
        matte = [(warped[:, 3:] >= 128 / 255).float()] if self.design.plus else []
        outputs = self.unet(concatenate_channels([normalize_images(person), warped_rgb, *matte]))
        mask = torch.zeros_like(outputs[:, :1]) if self.design.synthesis == "no-mask" else outputs[:, 3:].sigmoid()
        return _compose_output(outputs[:, :3].tanh(), warped_rgb, mask)


class CoarseGenerator(nn.Module):
    """The first stage of the coarse-to-fine baseline: a coarse image and a garment mask, without a warp."""

    def __init__(self, design: CpVtonDesign) -> None:
        super().__init__()
        self.unet = UNet(PERSON_CHANNEL_COUNT + 3, 4, design)

    def forward(self, person: Tensor, garment: Tensor) -> Tensor:
        outputs = self.unet(concatenate_channels([normalize_images(person), normalize_images(garment[..., :3])]))
        return torch.cat([outputs[:, :3].tanh(), outputs[:, 3:].sigmoid()], dim=1)


class RefinementNetwork(nn.Module):
    """The baseline's second stage: only a composition mask between the coarse image and the warped garment."""

    def __init__(self, design: CpVtonDesign) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels in (6, design.width, design.width):
            self.layers.extend(
                [
                    _make_conv(in_channels, design.width),
                    nn.InstanceNorm2d(design.width, affine=True),
                    nn.LeakyReLU(LEAKY_RELU_SLOPE),
                ]
            )
        self.layers.append(nn.Conv2d(design.width, 1, 1))

    def forward(self, coarse_output: Tensor, warped: Tensor) -> TryOnOutput:
        coarse_image, warped_rgb = coarse_output[:, :3], warped[:, :3]
        mask = self.layers(concatenate_channels([coarse_image, warped_rgb])).float().sigmoid()
        return _compose_output(coarse_image, warped_rgb, mask)


class CpVtonNetwork(nn.ModuleDict):
    """The modules of one design, keyed by the names of their exported graphs."""

    def __init__(self, design: CpVtonDesign) -> None:
        super().__init__()
        self.design = design
        if design.warp == "learned":
            self["person"] = FeatureExtractor(range(PERSON_CHANNEL_COUNT), design.width)
            self["product"] = FeatureExtractor(range(3, 4) if design.plus else range(3), design.width)
            self["warper"] = GeometricMatcher(design)
        if design.synthesis == "coarse-to-fine":
            self["sketcher"] = CoarseGenerator(design)
        self["renderer"] = RefinementNetwork(design) if design.synthesis == "coarse-to-fine" else TryOnModule(design)

    def warp_garment(self, person: Tensor, garment: Tensor) -> WarpOutput:
        warp: WarpOutput = self["warper"](self["person"](person), self["product"](garment), garment)
        return warp


def _make_conv(in_channels: int, out_channels: int, downsample: bool = False) -> nn.Conv2d:
    kernel_size, stride = (4, 2) if downsample else (3, 1)
    return HiddenConv2d(in_channels, out_channels, kernel_size, stride, padding=1)


def _compose_output(rendered: Tensor, warped_rgb: Tensor, mask: Tensor) -> TryOnOutput:
    return TryOnOutput(rendered + mask * (warped_rgb - rendered), rendered, mask)
