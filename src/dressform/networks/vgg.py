"""torchvision's VGG (Simonyan and Zisserman 2015) as a feature extractor, with torchvision's state-dict keys."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

BLOCK_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
BLOCK_WIDTHS = (64, 128, 256, 512, 512)
TORCHVISION_CONFIGURATIONS = {"vgg16": "D", "vgg19": "E"}


class Vgg(nn.Module):
    """Map (B, 3, H, W) RGB in [-1, 1] to the outputs of the layers named in `taps`, such as "relu2_1" or "pool3".

    The outputs are in network order. Layers after the last tap are dropped.
    """

    pixel_mean: Tensor
    pixel_deviation: Tensor

    def __init__(self, name: str, taps: Sequence[str], normalize_input: bool = True) -> None:
        """`normalize_input` applies ImageNet's mean and standard deviation, as the pretrained weights expect."""
        from torchvision.models.vgg import cfgs, make_layers  # takes seconds, and many importers build no VGG

        super().__init__()
        self._normalize_input = normalize_input
        self.register_buffer("pixel_mean", 2 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) - 1, persistent=False)
        self.register_buffer("pixel_deviation", 2 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        layer_names = _list_layer_names(name)
        self._tap_indices = [layer_names.index(tap) for tap in taps]
        self.features: nn.Sequential = make_layers(cfgs[TORCHVISION_CONFIGURATIONS[name]])[: max(self._tap_indices) + 1]

    def forward(self, images: Tensor) -> list[Tensor]:
        x = (images - self.pixel_mean) / self.pixel_deviation if self._normalize_input else images
        feature_maps = []
        for index, layer in enumerate(self.features):
            x = layer(x)
            if index in self._tap_indices:
                feature_maps.append(x)
        return feature_maps


def _list_layer_names(network_name: str) -> list[str]:
    names = []
    for block, depth in enumerate(BLOCK_DEPTHS[network_name], start=1):
        for index in range(1, depth + 1):
            names += [f"conv{block}_{index}", f"relu{block}_{index}"]
        names.append(f"pool{block}")
    return names
