"""timm's MobileNetV3-Large (Howard et al. 2019) as a feature pyramid, without its last convolution and classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PRETRAINED_REPOSITORY, PRETRAINED_LICENCE = "timm/mobilenetv3_large_100.ra_in1k", "Apache-2.0"
PYRAMID_STAGES = (0, 1, 2, 4, 5)
PYRAMID_WIDTHS = (16, 24, 40, 112, 160)


class DepthwiseConv2d(nn.Conv2d):
    """A depthwise convolution that opts out of CPU autocast unless it is 3x3 with stride 1."""

    def __init__(self, channels: int, kernel_size: int, stride: int) -> None:
        super().__init__(channels, channels, kernel_size, stride, kernel_size // 2, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or (self.kernel_size == (3, 3) and self.stride == (1, 1)):
            return super().forward(x)
        # On a CPU the other shapes have no bfloat16 backward kernel, and the fallback is up to 25 times slower.
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


class MobileNet(nn.Module):
    """Map (B, 3, H, W), with ImageNet normalization, to features of `PYRAMID_WIDTHS` at strides 2 to 32.

    The state-dict keys are timm's. Checkpoints and exported graphs store them.
    """

    def __init__(self) -> None:
        import timm  # takes seconds, and most importers of this module build no parser

        super().__init__()
        model = timm.create_model("mobilenetv3_large_100", features_only=True)
        self.conv_stem = model.get_submodule("conv_stem")
        self.bn1 = model.get_submodule("bn1")
        self.blocks = nn.ModuleList(list(model.get_submodule("blocks").children())[: PYRAMID_STAGES[-1] + 1])
        for name, layer in list(self.named_modules()):
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                self.set_submodule(name, DepthwiseConv2d(layer.groups, layer.kernel_size[0], layer.stride[0]))

    def forward(self, images: Tensor) -> list[Tensor]:
        x = F.hardswish(self.bn1(self.conv_stem(images)))
        pyramid = []
        for index, stage in enumerate(self.blocks):
            x = stage(x)
            if index in PYRAMID_STAGES:
                pyramid.append(x)
        return pyramid


class MobileNetModel(nn.Module):
    """The base of a network that reads photos through a `MobileNet`."""

    pixel_mean: Tensor
    pixel_deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("pixel_mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("pixel_deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.backbone = MobileNet()

    def extract_features(self, images: Tensor) -> list[Tensor]:
        """Return the feature pyramid of (B, H, W, 3) uint8 RGB `images`."""
        pixels = images.permute(0, 3, 1, 2).float()
        return list(self.backbone((pixels - self.pixel_mean) / self.pixel_deviation))
