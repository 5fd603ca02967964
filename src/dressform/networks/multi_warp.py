"""The Multi-warp Try-on Net (Li et al. 2020): several warps of a garment, and a U-Net that inpaints from them.

Inputs are (B, H, W, 4) uint8, from `tryon.multi_warp.inputs`. Output RGB is in [-1, 1] and alpha in [0, 1].
Checkpoints and exported graphs store the names of the submodules.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import (
    Decoder,
    Encoder,
    concatenate_channels,
    make_conv_block,
    make_output_head,
    normalize_rgba_images,
)
from dressform.networks.warps import AffineWarp, ThinPlateSplineWarp, make_identity_grid, sample_garment
from dressform.tryon.designs import MultiWarpDesign

REGRESSOR_INPUT_SIZE = (96, 128)  # independent of `frame_wh`, so that weights transfer between resolutions
WARP_OUTPUT_SCALE, RESIDUAL_OUTPUT_SCALE = 0.03, 0.3


class MultiWarpOutput(NamedTuple):
    image: Tensor  # (B, 3, H, W): the generated image, including the region outside the mask
    warps: Tensor  # (B, k, 4, H, W): the warped garment's RGB and alpha
    parameters: Tensor  # (B, k, N): the parameters of each of the k warps


class WarpRegressor(nn.Module):
    """Regress the parameters of every warp from the garment and the inpainting mask."""

    grid: Tensor

    def __init__(self, design: MultiWarpDesign, parameter_count: int) -> None:
        super().__init__()
        self.register_buffer("grid", make_identity_grid(REGRESSOR_INPUT_SIZE), persistent=False)
        widths = [design.width * factor for factor in (1, 2, 4, 6, 6)]
        self.stem, self.encoder = make_conv_block(7, widths[0], stride=2), Encoder(widths)
        feature_pixel_count = (REGRESSOR_INPUT_SIZE[0] // 32) * (REGRESSOR_INPUT_SIZE[1] // 32)
        self.warps = nn.Linear(feature_pixel_count * widths[-1], design.warps * parameter_count)
        self.output_shape = (design.warps, parameter_count)

    def forward(self, garment: Tensor, mask: Tensor) -> Tensor:
        resized = F.interpolate(concatenate_channels([garment, mask]), REGRESSOR_INPUT_SIZE[::-1], mode="bilinear")
        grid = self.grid.expand(resized.shape[0], -1, -1, -1)
        features = self.encoder(self.stem(concatenate_channels([resized, grid])))[-1]
        return WARP_OUTPUT_SCALE * torch.unflatten(self.warps(features.flatten(1)).float(), 1, self.output_shape)


class InpaintingNetwork(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 3, 4, 6, 8)]
        self.stem, self.encoder, self.decoder = make_conv_block(in_channels, width), Encoder(widths), Decoder(widths)
        self.colours = make_output_head(width, 3)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.colours(self.decoder(self.encoder(self.stem(x)))[0])
        return RESIDUAL_OUTPUT_SCALE * residual.float()


class MultiWarpNetwork(nn.Module):
    def __init__(self, design: MultiWarpDesign) -> None:
        super().__init__()
        self.design = design
        warp_class = AffineWarp if design.transform == "affine" else ThinPlateSplineWarp
        self.transform = warp_class(design.frame_wh, align_corners=False)
        self.warper = WarpRegressor(design, self.transform.parameter_count)
        self.inpainter = InpaintingNetwork(4 + 4 * (1 if design.blended else design.warps), design.width)

    def warp_garment(self, person: Tensor, garment: Tensor) -> tuple[Tensor, Tensor]:
        """Return `MultiWarpOutput.warps` and `MultiWarpOutput.parameters`, without running the U-Net."""
        garment = normalize_rgba_images(garment)
        parameters = self.warper(garment, person[:, None, :, :, 3].float() / 255)
        return sample_garment(garment, self.transform(parameters)), parameters

    def forward(self, person: Tensor, garment: Tensor) -> MultiWarpOutput:
        warps, parameters = self.warp_garment(person, garment)
        person = normalize_rgba_images(person)
        image, mask = person[:, :3], person[:, 3:]
        warp_channels = warps.mean(dim=1) if self.design.blended else warps.flatten(1, 2)
        # The U-Net predicts a residual to the pasted first warp, so it need not learn to copy its input.
        pasted = image + mask * (warp_channels[:, :3] - image)
        residual = self.inpainter(concatenate_channels([person, warp_channels]))
        return MultiWarpOutput(pasted + residual, warps, parameters)
