"""The renderer's losses: L1, LPIPS and an adversarial loss on the image, and regularisers on its layers."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.discriminator import PIXEL_CHANNEL_COUNT, Discriminator
from dressform.networks.layers import concatenate_channels, disable_autocast
from dressform.networks.renderer import RenderedLayers
from dressform.training.recipes.renderer.dataset import UNLABELLED
from dressform.tryon.default.renderer_inputs import Layer

BALANCE_INTERVAL = 16  # steps
MAX_ADVERSARIAL_WEIGHT = 0.3


def compute_lpips(predicted: Sequence[Tensor], target: Sequence[Tensor], heads: Sequence[Tensor]) -> Tensor:
    """From normalised VGG16 features and LPIPS's weight for each channel."""
    with disable_autocast(predicted[0]):
        differences = (first - second for first, second in zip(predicted, target, strict=True))
        errors = [difference.square().mean(dim=(0, 2, 3), dtype=torch.float32) for difference in differences]
    return torch.stack([(error * head).mean() for error, head in zip(errors, heads, strict=True)]).sum()


def compute_layer_losses(layers: RenderedLayers, target: Tensor, hidden: Tensor, garment: Tensor) -> dict[str, Tensor]:
    """`target` is the (B, 1, H, W) `Layer` of each pixel. `hidden` and `garment` are the input masks."""
    is_labelled, is_garment = hidden * (target != UNLABELLED), (target == Layer.GARMENT).float()
    is_body = (target != Layer.BACKGROUND) * (1 - is_garment)
    body_class = layers.body_classes.gather(1, (target.long() - Layer.SKIN).clamp(0, 2))
    cross_entropy = (
        F.binary_cross_entropy_with_logits(layers.garment_logit, is_garment, reduction="none")
        + F.binary_cross_entropy_with_logits(layers.body_logit, is_body, reduction="none") * (1 - is_garment)
        - (body_class + 1e-4).log() * is_body
    )
    # Contours are sharpened at the photo's size, so a layer must not rely on being translucent.
    garment_alpha, body_alpha = layers.garment_logit.sigmoid(), layers.body_logit.sigmoid()
    translucency = (1 - garment_alpha) * garment_alpha + (1 - garment_alpha.detach()) * body_alpha * (1 - body_alpha)
    mean_gain = (layers.garment_gain * garment).sum(dim=(2, 3)) / (garment.sum(dim=(2, 3)) + 1)
    log_gain = layers.garment_gain.log()
    chroma = log_gain - log_gain.mean(dim=1, keepdim=True)
    edit = (layers.photo_gain - 1).abs().mean() + 0.3 * ((1 - layers.photo_alpha) * (1 - hidden)).mean()
    return {
        "layers": 0.12 * (cross_entropy * is_labelled).mean() + 0.12 * (translucency * hidden).mean(),
        "color": 0.1 * (mean_gain - 1).abs().mean() + 0.5 * chroma.square().mean() + 0.004 * log_gain.square().mean(),
        "edit": 0.08 * edit,
    }


class AdversarialLoss(nn.Module):
    """The non-saturating GAN loss, weighted so that its gradient is `ratio` times as large as the reconstruction
    loss's. The weight is 0 for `delay` steps, while the discriminator learns, and rises over as many again."""

    step_count: Tensor
    balance: Tensor

    def __init__(self, ratio: float, delay: int) -> None:
        super().__init__()
        self.network, self.ratio, self.delay = Discriminator(), ratio, delay
        self.register_buffer("step_count", torch.tensor(0))
        self.register_buffer("balance", torch.tensor(0.0))

    def forward(
        self, images: Sequence[Tensor], features: Sequence[Sequence[Tensor]], masks: Tensor, reconstruction: Tensor
    ) -> dict[str, Tensor]:
        """`images`, from -1 to 1, and their `features` are the rendered batch's, then the real one's. The first
        channel of `masks` is the hidden mask."""
        padding = masks.new_zeros(len(masks), PIXEL_CHANNEL_COUNT - 3 - masks.shape[1], *masks.shape[2:])
        fake, real = (
            [concatenate_channels([3 * image, masks, padding]), *maps[2:]]
            for image, maps in zip(images, features, strict=True)
        )
        self.network.requires_grad_(False)
        logits = self.network(fake)
        self.network.requires_grad_(True)
        weights = [(3 * F.adaptive_avg_pool2d(masks[:, :1], logit.shape[2:])).clamp(max=1) for logit in logits]

        def compute_loss(logits: Sequence[Tensor], sign: int) -> Tensor:
            pairs = zip(logits, weights, strict=True)
            return torch.stack([(F.softplus(-sign * x) * w).sum() / (w.sum() + 1) for x, w in pairs]).mean()

        generator = compute_loss(logits, 1)
        discriminator = compute_loss(self.network(real), 1) + compute_loss(self.network([x.detach() for x in fake]), -1)
        if self.training:
            self._update_balance(images[0], masks[:, :1], reconstruction, generator)
        ramp = (self.step_count / max(self.delay, 1) - min(self.delay, 1)).clamp(0, 1)
        weight = ramp * (self.ratio * self.balance).clamp(max=MAX_ADVERSARIAL_WEIGHT)
        return {"adversarial": weight * generator, "discriminator": discriminator}

    def _update_balance(self, image: Tensor, hidden: Tensor, reconstruction: Tensor, generator: Tensor) -> None:
        if (step := int(self.step_count)) % BALANCE_INTERVAL == 0:
            first, second = (
                (torch.autograd.grad(loss, image, retain_graph=True)[0] * hidden).norm()
                for loss in (reconstruction, generator)
            )
            self.balance.lerp_((first / (second + 1e-12)).clamp(max=1), 0.2 if step else 1)
        self.step_count += 1
