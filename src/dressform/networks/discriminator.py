"""The renderer's patch discriminators: one on pixels, and one on each of VGG16's last three blocks."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

PIXEL_CHANNEL_COUNT = 8  # RGB and masks, padded to suit tensor cores


def _create_head(*layers: tuple[int, int, int, int]) -> nn.Sequential:
    """Each layer is its input channels, output channels, kernel size and stride."""
    head = nn.Sequential()
    for input_width, output_width, kernel, stride in layers:
        head.append(spectral_norm(nn.Conv2d(input_width, output_width, kernel, stride, (kernel - 1) // 2)))
        head.append(nn.LeakyReLU(0.2, inplace=True))
    return head.append(nn.Conv2d(layers[-1][1], 1, 3, padding=1))


class Discriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList([
            _create_head((PIXEL_CHANNEL_COUNT, 48, 4, 2), (48, 96, 4, 2), (96, 160, 4, 2), (160, 160, 3, 1)),
            _create_head((256, 96, 1, 1), (96, 160, 4, 2), (160, 192, 4, 2)),
            _create_head((512, 160, 1, 1), (160, 192, 4, 2), (192, 192, 3, 1)),
            _create_head((512, 192, 1, 1), (192, 192, 3, 1), (192, 192, 4, 2)),
        ])  # fmt: skip

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """From the pixels and the three feature maps to a (B, 1, h, w) map of logits for each, positive for real."""
        return [head(x).float() for head, x in zip(self.heads, inputs, strict=True)]
