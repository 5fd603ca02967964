"""The parser: one network for the segmentation and keypoints of person and garment images."""

from torch import Tensor, nn

from dressform.networks.layers import Decoder, ResidualBlock, make_conv_block, make_output_head, upsample_bilinear
from dressform.networks.mobilenet import PYRAMID_WIDTHS, MobileNetModel
from dressform.parsing.labels import FineLabel, Joint

WIDTHS = (16, 32, 64, 96, 128)
LOGIT_SCALE = 2
HEATMAP_LOGIT_BIAS = -5.0  # few pixels are joints, so their initial probability is low


class ParserNetwork(MobileNetModel):
    """Checkpoints and graphs store the attribute names: `owners` is the instance head."""

    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(
            make_conv_block(*channels, kernel_size=1) for channels in zip(PYRAMID_WIDTHS, WIDTHS, strict=True)
        )
        self.context = ResidualBlock(WIDTHS[-1])
        self.decoder = Decoder(WIDTHS)
        self.labels = nn.ModuleList(make_output_head(width, len(FineLabel)) for width in WIDTHS)
        self.joints = nn.Sequential(make_conv_block(WIDTHS[2], WIDTHS[2]), make_output_head(WIDTHS[2], len(Joint)))
        self.owners = make_output_head(WIDTHS[3], 3, kernel_size=3)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take (B, H, W, 3) uint8 RGB, where H and W are multiples of 32, and return:

        - `FineLabel` logits, (B, labels, H/2, W/2);
        - joint heatmap logits, (B, joints, H/8, W/8);
        - instance offsets, (B, 3, H/16, W/16): the xy offset from each pixel to its person's neck, and the log of that
          person's torso length, in the units that `parsing.inference` defines.
        """
        features = self.extract_features(image)
        pyramid = [lateral(level) for lateral, level in zip(self.lateral, features, strict=True)]
        decoded = self.decoder([*pyramid[:-1], self.context(pyramid[-1])])
        # Each level adds a residual to the coarser logits, so the fine levels' few channels are no bottleneck.
        label_logits = self.labels[-1](decoded[-1])
        for level in reversed(range(len(WIDTHS) - 1)):
            label_logits = upsample_bilinear(label_logits) + self.labels[level](decoded[level])
        label_logits = LOGIT_SCALE * label_logits
        joint_logits = self.joints(decoded[2]).float() + HEATMAP_LOGIT_BIAS
        return label_logits, joint_logits, self.owners(decoded[3])
