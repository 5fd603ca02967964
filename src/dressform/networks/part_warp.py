"""The default model's garment encoder, and the network that warps the garment's parts and predicts the layout.

`WarpLayoutNetwork` receives part masks and a short embedding but no garment pixels, so it cannot repaint or fade a
print. Garment coordinates are xy, normalized to [-1, 1] across the garment crop. Checkpoints and exported graphs store
the names of the submodules.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import (
    Decoder,
    Encoder,
    apply_box_filter,
    concatenate_channels,
    disable_autocast,
    downsample_by_two,
    make_conv_block,
    make_output_head,
    upsample_bilinear,
)
from dressform.networks.warps import sample_masks
from dressform.tryon.default.inputs import BODY_MASK_REGIONS, CROP_HEIGHT, CROP_WIDTH, GARMENT_PARTS, LayoutClass
from dressform.tryon.skeleton import BONE_LENGTH, POSE_CHANNEL_COUNT

EMBEDDING_SIZE = 32
# Hidden features have unit scale and heads are zero-initialized, so these set each output's effective learning rate.
LOGIT_SCALE, SHAPE_SCALE, OFFSET_SCALE, LOG_GAIN_SCALE = 3, 0.1, 0.03, 0.1


class GarmentFeatures(NamedTuple):
    parts: Tensor  # (B, 3, H, W): masks in [0, 1] of the torso and each sleeve, without the garment's interior
    anchors: Tensor  # (B, 3, ANCHOR_COUNT, 2): see `Skeleton.build_warp_inputs`
    embedding: Tensor  # (B, EMBEDDING_SIZE) in [-1, 1]
    log_probabilities: Tensor  # (B, 4, H, W): the three parts and the interior, before the matte is applied
    shape_parameters: Tensor  # (B, 16): the input of `compute_anchors`


class WarpLayoutOutput(NamedTuple):
    sampling_grids: Tensor  # (B, 3, 2, H, W): for each part, the garment coordinates of each person pixel
    layout_logits: Tensor  # (B, len(LayoutClass), H, W)
    log_gains: Tensor  # (B, 4, H, W): one for the garment and three for skin
    warped_parts: Tensor  # (B, 3, H, W): the part masks in the person crop
    offsets: Tensor  # (B, 6, H/8, W/8): the learned residual to the anchors' coarse grids


def compute_anchors(shape: Tensor) -> Tensor:
    """Decode (B, 16) `shape` parameters to the (B, 3, ANCHOR_COUNT, 2) anchors of each part. Zeros give a T-shirt.

    Bones are parametrized by length and angle, so that a short sleeve's unobserved wrist stays plausible.
    """
    neck = torch.stack([0.3 * shape[:, 0], shape[:, 1] - 0.68], dim=1)
    half_width = 0.4 * shape[:, 2, None].exp()
    shoulder_offset = half_width * torch.stack([torch.ones_like(shape[:, 3]), 0.3 * shape[:, 3]], dim=1)
    torso_length = 1.2 * (shape[:, 2, None] + shape[:, 4, None]).exp()
    hip = neck + torso_length * torch.stack([0.3 * shape[:, 5], torch.ones_like(shape[:, 5])], dim=1)
    zeros = torch.zeros_like(neck)
    parts = [[neck - shoulder_offset, neck + shoulder_offset, hip, zeros, zeros]]
    for side, arm in ((-1, shape[:, 6:11]), (1, shape[:, 11:16])):
        joints, normals = [neck + side * shoulder_offset], []
        for bone, rest_angle in enumerate((0.3, 0.15)):
            angle = side * (rest_angle + arm[:, bone])
            bone_length = BONE_LENGTH * torso_length * arm[:, 2 + bone, None].exp()
            joints.append(joints[-1] + bone_length * torch.stack([angle.sin(), angle.cos()], dim=1))
            normals.append(torso_length * arm[:, 4, None].exp() * torch.stack([-angle.cos(), angle.sin()], dim=1))
        parts.append([*joints, *normals])
    anchors = torch.stack([torch.stack(part, dim=1) for part in parts], dim=1)
    return anchors * shape.new_tensor([CROP_HEIGHT / CROP_WIDTH, 1])


def _amplify_edges(garment: Tensor) -> Tensor:
    """Amplify low-contrast edges. On black or white fabric, a neckline differs from the interior by a few levels."""
    matte = garment[:, 3:]
    log_lightness = (garment[:, :3].mean(dim=1, keepdim=True) + 1.1).log()
    solid_mask = (4 * matte - 3).relu()
    local_mean = apply_box_filter(log_lightness * solid_mask, 5) / (apply_box_filter(solid_mask, 5) + 1e-4)
    high_pass = (log_lightness - local_mean) * solid_mask
    # The edges are added along the red-blue axis, which leaves lightness unchanged.
    return garment + high_pass / (high_pass.abs() + 0.03) * garment.new_tensor([0.7, 0, -0.7, 0])[:, None, None]


class GarmentEncoder(nn.Module):
    """Run once per garment, on the result of `tryon.default.inputs.build_garment_input`."""

    grid: Tensor

    def __init__(self, widths: tuple[int, ...] = (16, 32, 48, 64, 96, 128)) -> None:
        super().__init__()
        axes = torch.meshgrid(torch.linspace(-1, 1, CROP_HEIGHT), torch.linspace(-1, 1, CROP_WIDTH), indexing="ij")
        self.register_buffer("grid", torch.stack(axes), persistent=False)
        self.stem, self.encoder, self.decoder = make_conv_block(6, widths[0]), Encoder(widths), Decoder(widths)
        self.parts = make_output_head(widths[0], len(GARMENT_PARTS) + 1)
        self.summary = nn.Sequential(make_conv_block(widths[-1], 32, kernel_size=1), nn.Flatten(), nn.Dropout(0.1))
        feature_pixel_count = (CROP_HEIGHT // 32) * (CROP_WIDTH // 32)
        self.shape, self.coder = (
            nn.Linear(32 * feature_pixel_count, 16),
            nn.Linear(32 * feature_pixel_count, EMBEDDING_SIZE),
        )
        for parameter in self.shape.parameters():
            nn.init.zeros_(parameter)

    def forward(self, garment: Tensor) -> GarmentFeatures:
        enhanced = _amplify_edges(garment)
        grid = self.grid.expand(garment.shape[0], -1, -1, -1)
        pyramid = self.encoder(self.stem(concatenate_channels([enhanced, grid])))
        summary = self.summary(pyramid[-1])
        logits = LOGIT_SCALE * self.parts(self.decoder(pyramid)[0]).float().contiguous()
        logits = logits - logits.detach().amax(dim=1, keepdim=True)
        # ONNX Runtime's `LogSoftmax` is slow on feature maps.
        log_probabilities = logits - logits.exp().sum(dim=1, keepdim=True).log()
        shape = 0.3 * SHAPE_SCALE * self.shape(summary).float()
        parts = log_probabilities[:, : len(GARMENT_PARTS)].exp() * garment[:, 3:]
        embedding = (0.2 * self.coder(summary)).tanh().float()
        return GarmentFeatures(parts, compute_anchors(shape), embedding, log_probabilities, shape)


class ConditionalUNet(nn.Module):
    """A U-Net whose two coarsest levels are conditioned on the garment embedding."""

    def __init__(self, stem: nn.Module, widths: tuple[int, ...], output_level: int = 0) -> None:
        super().__init__()
        self.stem, self.encoder, self.decoder = stem, Encoder(widths), Decoder(widths[output_level:])
        self.coded = nn.ModuleList(nn.Linear(EMBEDDING_SIZE, width) for width in widths[-2:])
        self.output_level = output_level

    def forward(self, feature_maps: list[Tensor], embedding: Tensor) -> Tensor:
        pyramid = self.encoder(self.stem(concatenate_channels(feature_maps)))
        coarse = [
            level + layer(embedding)[..., None, None] for level, layer in zip(pyramid[-2:], self.coded, strict=True)
        ]
        features: Tensor = self.decoder(pyramid[self.output_level : -2] + coarse)[0]
        return features


class WarpLayoutNetwork(nn.Module):
    """Run once per person and garment, on the results of `build_person_inputs` and `GarmentEncoder`."""

    def __init__(self) -> None:
        super().__init__()
        in_channels = len(BODY_MASK_REGIONS) + POSE_CHANNEL_COUNT + len(GARMENT_PARTS)
        self.warper = ConditionalUNet(make_conv_block(in_channels, 48, stride=2), (48, 80, 96, 128), output_level=1)
        self.offsets = make_output_head(80, 2 * len(GARMENT_PARTS), kernel_size=3)
        self.layout = ConditionalUNet(make_conv_block(in_channels, 32, kernel_size=1), (32, 48, 80, 96, 128))
        self.outputs = make_output_head(32, len(LayoutClass) + 4)

    def forward(
        self,
        body_masks: Tensor,
        anchor_weights: Tensor,
        pose_maps: Tensor,
        parts: Tensor,
        anchors: Tensor,
        embedding: Tensor,
    ) -> WarpLayoutOutput:
        with disable_autocast(anchors):  # bfloat16 would round the grids to whole pixels
            coarse_grids = torch.unflatten(
                anchors.transpose(2, 3) @ anchor_weights.flatten(3), 3, anchor_weights.shape[3:]
            )
        coarse_parts = sample_masks(parts, coarse_grids)
        features = self.warper([downsample_by_two(body_masks), pose_maps, coarse_parts.detach()], embedding)
        offsets = OFFSET_SCALE * self.offsets(features).float()
        # Repeated 2x upsampling smooths the kinks that a single bilinear step would leave in stripes.
        flat_grids = upsample_bilinear(coarse_grids.flatten(1, 2) + upsample_bilinear(upsample_bilinear(offsets)))
        sampling_grids = torch.unflatten(flat_grids, 1, (len(GARMENT_PARTS), 2))
        warped_parts = sample_masks(parts, sampling_grids)

        layout_inputs = [body_masks, F.interpolate(pose_maps, scale_factor=2.0), warped_parts.detach()]
        outputs = self.outputs(self.layout(layout_inputs, embedding)).float().contiguous()
        logits, log_gains = outputs[:, : len(LayoutClass)], outputs[:, len(LayoutClass) :]
        return WarpLayoutOutput(sampling_grids, LOGIT_SCALE * logits, LOG_GAIN_SCALE * log_gains, warped_parts, offsets)


class PartWarpNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reader, self.fitter = GarmentEncoder(), WarpLayoutNetwork()

    def forward(
        self, garment: Tensor, body_masks: Tensor, anchor_weights: Tensor, pose_maps: Tensor
    ) -> tuple[GarmentFeatures, WarpLayoutOutput]:
        features = self.reader(garment)
        # Without dropout, the warp network could memorize each training pair by its embedding.
        embedding = F.dropout(features.embedding, 0.2, self.training)
        # The part masks have their own loss. The silhouette loss would shrink them to hide a poor warp.
        parts = features.parts.detach()
        return features, self.fitter(body_masks, anchor_weights, pose_maps, parts, features.anchors, embedding)
