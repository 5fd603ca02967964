"""torchvision's Inception-v3 (Szegedy et al. 2016) as a frozen feature extractor."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

INPUT_SIDE = 299


class Inception:
    """Inference only: each batch norm is fused into its convolution. `weights` is a torchvision state dict."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        from torchvision.models.inception import BasicConv2d, Inception3  # takes seconds, and only FID and KID need it

        network = Inception3(aux_logits=False, init_weights=False).eval()
        network.fc = nn.Identity()
        network.load_state_dict({key: weights[key] for key in network.state_dict()})
        for block in list(network.modules()):
            if isinstance(block, BasicConv2d):
                block.conv, block.bn = fuse_conv_bn_eval(block.conv, block.bn), nn.Identity()
        self._network = network.requires_grad_(False).to(memory_format=torch.channels_last)

    def __call__(self, images: Tensor) -> Tensor:
        """Map (B, 3, INPUT_SIDE, INPUT_SIDE) RGB in [-1, 1] to (B, 2048) pooled features."""
        features: Tensor = self._network(images)
        return features.float()
