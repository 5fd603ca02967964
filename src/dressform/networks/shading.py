"""The default model's shading network, for inpainted skin and the garment, and its training discriminator."""

from collections.abc import Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import (
    Decoder,
    Encoder,
    HiddenConv2d,
    concatenate_channels,
    make_conv_block,
    make_output_head,
)
from dressform.tryon.default.shading_inputs import SHADING_CHANNEL_COUNT
from dressform.tryon.skeleton import POSE_CHANNEL_COUNT

# Five output channels are unused: ONNX Runtime's fast int8 kernel needs a multiple of 16.
OUTPUT_CHANNEL_COUNT = 16
WIDTHS = (16, 48, 64, 128, 160)
LOG_GAIN_SCALE = 0.1


class ShadingOutput(NamedTuple):
    """Log gains in the person crop."""

    skin_log_gains: Tensor  # (B, 3, H, W): RGB, relative to the person's skin tone
    fine_log_gains: Tensor  # (B, 2, 2H, 2W): garment and skin; the caller applies a 2x2 box filter


class ShadingNetwork(nn.Module):
    """Run once per person and garment, on the result of `build_shading_input` and the pose maps."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = make_conv_block(SHADING_CHANNEL_COUNT, WIDTHS[0])
        self.halving = make_conv_block(WIDTHS[0], WIDTHS[1], stride=2)
        self.posing = make_conv_block(WIDTHS[1] + POSE_CHANNEL_COUNT, WIDTHS[1])
        self.encoder, self.decoder = Encoder(WIDTHS[1:]), Decoder(WIDTHS, "bilinear")
        self.light = make_output_head(WIDTHS[0], OUTPUT_CHANNEL_COUNT, kernel_size=3)

    def forward(self, shading_input: Tensor, pose_maps: Tensor) -> ShadingOutput:
        stem_features = self.stem(concatenate_channels([shading_input]))
        features = concatenate_channels([self.halving(stem_features), pose_maps.to(stem_features.dtype)])
        pyramid = self.encoder(self.posing(features))
        log_gains = LOG_GAIN_SCALE * self.light(self.decoder([stem_features, *pyramid])[0]).float().contiguous()
        return ShadingOutput(log_gains[:, :3], F.pixel_shuffle(log_gains[:, 3:11], 2))


class PatchDiscriminator(nn.ModuleList):
    """One patch discriminator head for each feature map of a frozen network, concatenated with the layout."""

    def __init__(self, in_channels: Sequence[int], width: int = 128) -> None:
        super().__init__(
            nn.Sequential(
                HiddenConv2d(channels, width, 1),
                nn.LeakyReLU(0.2, inplace=True),
                HiddenConv2d(width, width, 3, stride=2, padding=1),
                nn.LeakyReLU(0.2, inplace=True),
                HiddenConv2d(width, width, 3, padding=1),
                nn.LeakyReLU(0.2, inplace=True),
                nn.Conv2d(width, 1, 1),
            )
            for channels in in_channels
        )
