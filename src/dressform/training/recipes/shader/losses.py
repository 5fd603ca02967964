"""Losses for the shading network. Its gains are applied to flat skin and the warped garment, within the photo."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.layers import concatenate_channels, disable_autocast, upsample_bilinear
from dressform.networks.shading import ShadingOutput
from dressform.training.losses import compute_gradient_loss, compute_weighted_mean
from dressform.training.recipe import Batch
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8

LAYOUT_CHANNEL_COUNT = 8  # of `RelitImages.layout`


@dataclass(frozen=True)
class RelitImages:
    """All are (B, C, H, W) at `FINE_CROP_SIZE`. Images are in [-1, 1], masks in [0, 1]."""

    generated: Tensor
    target: Tensor
    edit_mask: Tensor  # 1 where `generated` may differ from `target`
    layout: Tensor  # the discriminator's condition: skin, bottom, garment, head, hands, sleeves and `edit_mask`


def compute_pixel_losses(batch: Batch, output: ShadingOutput) -> tuple[RelitImages, dict[str, Tensor]]:
    """Return the relit images and their pixel losses."""
    log_target, log_unlit = (
        (batch[name].permute(0, 3, 1, 2) + GAIN_OFFSET_UINT8).log() for name in ("person", "unlit")
    )
    synthesized_skin, plain_fabric, skin_mask = torch.split(batch["masks"] / 255, 1, dim=1)
    fine_gains = F.avg_pool2d(F.pad(output.fine_log_gains, (1, 0, 1, 0), "reflect"), 2, stride=1)
    log_garment = log_unlit + batch["depths"][..., None, None] * fine_gains[:, :1]
    log_skin = batch["tone"].log()[..., None, None] + upsample_bilinear(output.skin_log_gains) + fine_gains[:, 1:]

    # At inference, synthesized skin is blended into real skin, which hides a color cast. Only `tone` penalises it.
    color_cast = compute_weighted_mean(log_skin - log_target, synthesized_skin)
    garment_error = (log_garment - log_target).mean(dim=1, keepdim=True)
    skin_error = log_skin - color_cast - log_target
    edit_mask = synthesized_skin + plain_fabric
    losses = {
        "tone": 0.5 * color_cast.abs().mean() + 2 * (color_cast - color_cast.mean(dim=1, keepdim=True)).abs().mean(),
        "skin": 10 * (skin_error.abs() * skin_mask).mean() + 5 * compute_gradient_loss(skin_error, synthesized_skin),
        "cloth": 4 * F.avg_pool2d(garment_error * plain_fabric, 4).abs().mean(),
        "prior": 0.05 * (fine_gains.abs().mean() + output.skin_log_gains.abs().mean()),
    }
    log_generated = log_target + synthesized_skin * skin_error + plain_fabric * (log_garment - log_target)
    generated, target = (
        ((image.exp() - GAIN_OFFSET_UINT8) / 127.5 - 1).clamp(-1, 1.02) for image in (log_generated, log_target)
    )
    scene = batch["scene"]
    layout = torch.cat([upsample_bilinear(torch.cat([scene[:, :5], scene[:, 11:13]], dim=1)), edit_mask], dim=1)
    return RelitImages(generated, target, edit_mask, layout), losses


def compute_squared_distance(generated: Tensor, target: Tensor) -> Tensor:
    with disable_autocast(generated):
        return F.mse_loss(generated, target).float()


def compute_adversarial_terms(
    head: nn.Module, generated: Tensor, target: Tensor, images: RelitImages, adversarial_weight: float
) -> tuple[Tensor, Tensor]:
    """Return the discriminator's hinge loss on two feature maps, and a regression target for `generated`.

    The regression target is `target`, moved against the generator's adversarial gradient by `adversarial_weight` times
    the distance between the two maps. The adversarial fraction of the gradient is thus independent of the
    discriminator's confidence, and one backward pass trains both networks.
    """
    layout = F.avg_pool2d(images.layout, images.layout.shape[2] // generated.shape[2]).to(generated.dtype)
    generated = generated.detach().requires_grad_()
    fake_logits, real_logits = (
        head(concatenate_channels([features, layout])).float() for features in (generated, target)
    )
    weights = F.avg_pool2d(images.edit_mask, images.edit_mask.shape[2] // fake_logits.shape[2])
    weights = weights / (weights.sum() + 1)
    loss = (weights * ((1 + fake_logits).relu() + (1 - real_logits).relu())).sum()
    if not torch.is_grad_enabled():
        return loss, target
    (gradient,) = torch.autograd.grad((weights * F.softplus(-fake_logits)).sum(), generated, retain_graph=True)
    with disable_autocast(gradient):
        return loss, target - gradient * (
            adversarial_weight * (generated.detach() - target).norm() / (gradient.norm() + 1e-20)
        )
