"""Losses for the default model."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dressform.networks.part_warp import GarmentFeatures, WarpLayoutOutput
from dressform.networks.warps import sample_images
from dressform.training.losses import compute_bending_loss, compute_gradient_loss, compute_weighted_mean
from dressform.training.recipe import Batch, LossOutput
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, GAIN_OFFSET, GARMENT_PARTS

STIFFNESS = (2.5, 2.5, 1.2, 1.2, 1.2, 1.2)  # per offset channel; highest for the torso, which has the prints
# Per garment part. Unconstrained, a sleeve's warp matches the contour by stretching a thin strip across the arm.
RIGIDITY = (0.6, 1.2, 1.2)


@dataclass(frozen=True)
class Targets:
    """The target image and the coverage of each class in it. All are (B, C, H, W) in [0, 1]."""

    image: Tensor
    background: Tensor
    bottom: Tensor
    skin_parts: Tensor  # torso and each arm
    garment_parts: Tensor  # torso and each sleeve
    hands: Tensor
    occluded: Tensor  # by the head or the hands
    visible: Tensor  # neither occluded nor outside the photo

    @classmethod
    def from_batch(cls, batch: Batch) -> Targets:
        background, bottom, skin_parts, garment_parts, outside = torch.split(batch["surfaces"], [1, 1, 3, 3, 1], dim=1)
        _, head, hands, _ = torch.split(batch["masks"], 1, dim=1)
        occluded = head + hands
        in_photo = 1 - outside
        return cls(
            batch["person"] / 255,
            background,
            bottom,
            skin_parts,
            garment_parts,
            hands * in_photo,
            occluded,
            (1 - occluded) * in_photo,
        )

    @property
    def skin(self) -> Tensor:
        return self.skin_parts.sum(1, keepdim=True)

    @property
    def garment(self) -> Tensor:
        return self.garment_parts.sum(1, keepdim=True)


def compute_part_warp_losses(batch: Batch, features: GarmentFeatures, output: WarpLayoutOutput) -> LossOutput:
    targets = Targets.from_batch(batch)
    matte = batch["product"][:, 3:]
    textures = (batch["texture"] / 255)[:, None].expand(-1, len(GARMENT_PARTS), -1, -1, -1)
    warps = sample_images(textures, output.sampling_grids, padding="border")
    warped_garment = (warps * targets.garment_parts[:, :, None]).sum(1) / targets.garment.clamp(min=1e-3)

    # Shading is supervised away from edges, where pixels mix with the background and would teach a bright rim.
    garment_weights = _erode_soft_mask(targets.visible * targets.garment)
    skin_weights = _erode_soft_mask(targets.visible * targets.skin + targets.hands)
    garment_log_gain, skin_log_gain = output.log_gains[:, :1], output.log_gains[:, 1:]
    log_image = (targets.image + GAIN_OFFSET).log()
    shading_error = (warped_garment.detach() + GAIN_OFFSET).log() + garment_log_gain - log_image
    skin_error = skin_log_gain - log_image - compute_weighted_mean(skin_log_gain - log_image, skin_weights)
    texture_error = (warped_garment + GAIN_OFFSET) * garment_log_gain.detach().exp() - GAIN_OFFSET - targets.image
    distortions = [
        weight
        * (
            _compute_conformal_distortion(output.sampling_grids[:, index]) * targets.garment_parts[:, index, 1:, 1:]
        ).mean()
        for index, weight in enumerate(RIGIDITY)
    ]
    magnitude = (
        features.shape_parameters.square().mean()
        + output.offsets.abs().mean()
        + compute_weighted_mean(skin_log_gain, skin_weights).abs().mean()
    )
    losses = {
        "layout": _compute_layout_loss(output, targets),
        "outline": 2 * _compute_outline_loss(output, targets),
        "parts": 3 * _compute_part_loss(features, output, targets, matte, batch["knows_inside"]),
        "inside": 40 * _compute_collar_interior_loss(features, batch["inside"], matte * batch["knows_inside"]),
        "print": 12 * _compute_texture_loss(texture_error, garment_weights),
        "bending": compute_bending_loss(output.offsets, output.offsets.new_tensor(STIFFNESS).view(-1, 1, 1)),
        "distortion": torch.stack(distortions).sum(),
        "prior": 0.05 * magnitude,
        "shading": 3 * _compute_relative_l1_loss(shading_error, garment_weights)
        + 2 * compute_gradient_loss(shading_error, garment_weights),
        "skin": 10 * ((skin_error.abs() * skin_weights).mean() + compute_gradient_loss(skin_error, skin_weights)),
        "evenness": 0.5 * compute_gradient_loss(output.log_gains, 1 - garment_weights - skin_weights),
    }

    def get_images() -> list[Tensor]:
        part_probabilities = output.layout_logits.softmax(dim=1)[:, GARMENT_PARTS]
        composite = (part_probabilities[:, :, None] * (warps - 1)).sum(1) + 1
        return [2 * images - 1 for images in (textures[:, 0], part_probabilities, composite, targets.image)]

    return LossOutput(losses, get_images)


def _compute_layout_loss(output: WarpLayoutOutput, targets: Targets) -> Tensor:
    target_layout = torch.cat([targets.background, targets.skin, targets.bottom, targets.garment_parts], dim=1)
    return -(target_layout * output.layout_logits.log_softmax(dim=1) * (1 - 0.85 * targets.occluded)).sum(1).mean()


def _compute_outline_loss(output: WarpLayoutOutput, targets: Targets) -> Tensor:
    """Each warped part should cover exactly its target region, but may extend behind the bottom or an arm."""
    arms = targets.skin_parts[:, 1:] + targets.garment_parts[:, 1:]
    torso = targets.skin_parts[:, :1] + targets.garment_parts[:, :1]
    torso_penalty = targets.background + targets.skin_parts[:, :1] + 0.35 * arms.sum(1, keepdim=True)
    sleeve_penalty = targets.background + targets.skin_parts[:, 1:] + 0.3 * torso
    penalty = torch.cat([torso_penalty, sleeve_penalty], dim=1)
    errors = targets.garment_parts * (1 - output.warped_parts) + penalty * output.warped_parts
    return (targets.visible * errors).sum(1).mean()


def _compute_part_loss(
    features: GarmentFeatures, output: WarpLayoutOutput, targets: Targets, matte: Tensor, has_collar_mask: Tensor
) -> Tensor:
    """Supervise the garment's part labels with the person's, through each warp. Neck skin marks the interior."""
    # These targets are only as accurate as the warp, so with a collar mask they supervise only the choice of part.
    any_part_log_probability = features.log_probabilities[:, : len(GARMENT_PARTS)].logsumexp(dim=1, keepdim=True)
    negative_log_likelihood = (has_collar_mask * any_part_log_probability - features.log_probabilities) * matte
    sampling_grid = output.sampling_grids.detach()
    part_loss = sample_images(negative_log_likelihood[:, : len(GARMENT_PARTS), None], sampling_grid).squeeze(2)
    interior_loss = sample_images(negative_log_likelihood[:, None, len(GARMENT_PARTS) :], sampling_grid[:, :1]).squeeze(
        2
    ) * (1 - has_collar_mask)
    # A warp rarely aligns a thin strap exactly, so weight the strap's pixels up and ignore the skin next to it.
    strap = targets.garment * (1 - F.avg_pool2d(targets.garment, 7, stride=1, padding=3) / 0.45).clamp(min=0)
    near_strap = F.max_pool2d((4 * strap).clamp(max=1), 7, stride=1, padding=3)
    garment_loss = (1 + 4 * near_strap) * (targets.garment_parts * part_loss).sum(1, keepdim=True)
    return (
        targets.visible * (garment_loss + 1.5 * (1 - near_strap) * targets.skin_parts[:, :1] * interior_loss)
    ).mean()


def _compute_collar_interior_loss(features: GarmentFeatures, target_mask: Tensor, weights: Tensor) -> Tensor:
    part_log_probabilities, interior_log_probability = torch.split(
        features.log_probabilities, len(GARMENT_PARTS), dim=1
    )
    logits = interior_log_probability - part_log_probabilities.logsumexp(dim=1, keepdim=True)
    return F.binary_cross_entropy_with_logits(logits, target_mask, weights)


def _compute_texture_loss(error: Tensor, weights: Tensor) -> Tensor:
    """Multi-scale L1. The coarse levels give a gradient to a print that is far from its target position."""
    error = (error - compute_weighted_mean(error, weights)) * weights
    return torch.stack([F.avg_pool2d(error, size).abs().mean() for size in (1, 2, 4, 8)]).mean()


def _compute_conformal_distortion(sampling_grid: Tensor) -> Tensor:
    """Return the per-pixel deviation of a (B, 2, H, W) warp from a similarity transform, which preserves logos."""
    x, y = sampling_grid[:, 0] * CROP_WIDTH, sampling_grid[:, 1] * CROP_HEIGHT
    # The Jacobian is [[a, b], [c, d]].
    a, c = (axis.diff(dim=2)[:, 1:] for axis in (x, y))
    b, d = (axis.diff(dim=1)[:, :, 1:] for axis in (x, y))
    return (((a - d).square() + (b + c).square()) / ((a + d).square() + (b - c).square() + 0.1) + 1e-3).sqrt()


def _erode_soft_mask(mask: Tensor) -> Tensor:
    return F.avg_pool2d(mask, 3, stride=1, padding=1) ** 12


def _compute_relative_l1_loss(error: Tensor, weights: Tensor) -> Tensor:
    """L1 with the global color cast weighted down, because the garment and the person are lit differently."""
    color_cast = compute_weighted_mean(error, weights)
    return ((error - color_cast).abs() * weights).mean() + 0.2 * (color_cast.abs() * weights).mean()
