"""The renderer: a U-Net that repaints the edited region of a photo as a stack of layers.

From back to front the layers are the background, the body, the garment and the photo itself. Each is a base colour
times a predicted gain. The garment's base is the warped product and the other bases come from the photo, so the
network supplies contours and light but no colour of its own.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import (
    ResidualBlock,
    disable_autocast,
    make_conv_block,
    make_output_head,
    upsample_bilinear,
)
from dressform.tryon.default.inputs import GAIN_OFFSET
from dressform.tryon.default.renderer_inputs import COARSE_CHANNEL_COUNT, COARSE_STRIDE, FINE_CHANNEL_COUNT

OUTPUT_CHANNEL_COUNT = 18  # logits of 3 layers and of 3 body classes, then 4 RGB log gains
MAX_LOG_GAIN = 2.5


class RenderedLayers(NamedTuple):
    """Each is (B, C, H, W) float32. Colours are from 0 to 1, before clipping."""

    background: Tensor  # RGB
    body: Tensor  # RGB of skin, hair and other clothes
    garment_gain: Tensor  # RGB gain
    photo_gain: Tensor  # RGB gain, which casts and removes shadows; 1 outside the editable mask
    body_logit: Tensor  # of the body over the background
    garment_logit: Tensor  # of the garment over both
    photo_alpha: Tensor  # of the photo over all three; 0 in the hidden mask and 1 outside the editable mask
    body_classes: Tensor  # probabilities of skin, hair and clothes


def apply_gain(color: Tensor, gain: Tensor) -> Tensor:
    return (color + GAIN_OFFSET) * gain - GAIN_OFFSET


def composite_layers(layers: RenderedLayers, photo: Tensor, garment: Tensor) -> Tensor:
    """`photo` and the warped `garment` are (B, 3, H, W) from 0 to 1, as is the result before clipping."""
    image = torch.lerp(layers.background, layers.body, layers.body_logit.sigmoid())
    image = torch.lerp(image, apply_gain(garment, layers.garment_gain), layers.garment_logit.sigmoid())
    return torch.lerp(image, apply_gain(photo, layers.photo_gain), layers.photo_alpha)


def _create_stage(width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(depth)))


def _create_downsampler(input_width: int, output_width: int) -> nn.Sequential:
    """An even kernel keeps each level centred on the one above, as bilinear upsampling assumes."""
    layer = nn.Conv2d(input_width, output_width, 4, 2, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(output_width), nn.ReLU(inplace=True))


class Renderer(nn.Module):
    """`widths` has the channels of each level from the full resolution down, and `depths` the residual blocks of
    each level after the first."""

    def __init__(self, widths: tuple[int, ...], depths: tuple[int, ...]) -> None:
        super().__init__()
        self.coarse_level = COARSE_STRIDE.bit_length() - 1
        self.stem = make_conv_block(FINE_CHANNEL_COUNT, widths[0])
        self.coarse_stem = make_conv_block(COARSE_CHANNEL_COUNT, widths[self.coarse_level])[:2]
        self.downsamplers = nn.ModuleList(_create_downsampler(fine, coarse) for fine, coarse in pairwise(widths))
        self.encoder = nn.ModuleList(map(_create_stage, widths[1:], depths, strict=True))
        self.projections = nn.ModuleList(make_conv_block(coarse, fine, 1)[:2] for fine, coarse in pairwise(widths))
        top_stage = nn.Sequential(make_conv_block(widths[0], widths[0]), make_conv_block(widths[0], widths[0]))
        self.decoder = nn.ModuleList([top_stage, *map(_create_stage, widths[1:-1], depths[:-1], strict=True)])
        # The full-resolution level is too narrow to carry the smooth maps as well as the contours.
        self.head = make_output_head(widths[0], OUTPUT_CHANNEL_COUNT)
        self.half_head = make_output_head(widths[1], OUTPUT_CHANNEL_COUNT)

    def forward(self, fine: Tensor, coarse: Tensor, covered: Tensor) -> RenderedLayers:
        """`fine` and `coarse` are batches of `RendererInputs`. `covered` is (B, H, W) uint8, 255 where no skin may be
        painted."""
        fine, coarse = (x.permute(0, 3, 1, 2).float() * (1 / 255) for x in (fine, coarse))
        maps = self._run_unet(2 * fine - 1, 2 * coarse - 1)
        with disable_autocast(maps):
            hidden, editable, garment = _split_channels(fine[:, 3:6].contiguous(), 1)
            maps = maps.float().contiguous()
            body_logit, garment_logit, photo_logit, skin_logit = _split_channels(maps[:, :4], 1)
            log_gains = (0.25 * maps[:, 6:]).clamp(-MAX_LOG_GAIN, MAX_LOG_GAIN)
            background_gain, body_gain, garment_gain = _split_channels(log_gains[:, :9].exp(), 3)
            # ONNX Runtime's `Softmax` would transpose the maps twice.
            weights = torch.cat([skin_logit - 0.1 * covered[:, None].float(), maps[:, 4:6]], dim=1).clamp(-30, 30).exp()
            classes = weights / weights.sum(dim=1, keepdim=True)
            background, *bases = _split_channels(upsample_bilinear(coarse[:, :12].contiguous(), COARSE_STRIDE), 3)
            skin, hair, clothes = (
                base * weight for base, weight in zip(bases, _split_channels(classes, 1), strict=True)
            )
            return RenderedLayers(
                background=apply_gain(background, background_gain),
                body=apply_gain(skin + hair + clothes, body_gain),
                garment_gain=garment_gain,
                photo_gain=(editable * log_gains[:, 9:]).exp(),
                body_logit=2 * body_logit,
                garment_logit=2 * garment_logit + 4 * garment - 2,
                photo_alpha=(1 - hidden) * (1 - editable * (-2 * photo_logit - 3).sigmoid()),
                body_classes=classes,
            )

    def _run_unet(self, fine: Tensor, coarse: Tensor) -> Tensor:
        skips = [self.stem(fine)]
        for level, (downsampler, stage) in enumerate(zip(self.downsamplers, self.encoder, strict=True), start=1):
            x = downsampler(skips[-1])
            skips.append(stage(x + self.coarse_stem(coarse) if level == self.coarse_level else x))
        for projection, stage in zip(self.projections[::-1], self.decoder[::-1], strict=True):
            below = skips.pop()
            skips[-1] = stage(_upsample_features(projection(below)) + skips[-1])
        maps: Tensor = self.head(skips[0]) + _upsample_features(self.half_head(below))
        return maps


def _upsample_features(x: Tensor) -> Tensor:
    with disable_autocast(x):  # autocast would run it in float32
        return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def _split_channels(x: Tensor, count: int) -> list[Tensor]:
    """`Tensor.split` is exported as sequence operators, which ONNX Runtime's quantised graphs cannot run."""
    return [x[:, start : start + count] for start in range(0, x.shape[1], count)]
