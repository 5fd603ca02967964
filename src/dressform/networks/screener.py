"""The screener: a classifier of a photo's content, facing direction, and garment category and subtype."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dressform.networks.mobilenet import PYRAMID_WIDTHS, MobileNetModel
from dressform.parsing.labels import Category
from dressform.parsing.screening_labels import Content, Subtype

EXPANDED_WIDTH, EMBEDDING_WIDTH = 960, 1280  # of MobileNetV3-Large's last convolutions
OUTPUT_WIDTHS = (len(Content), 1, len(Category), len(Subtype))
DROPOUT = 0.2


class ScreenerNetwork(MobileNetModel):
    """Checkpoints and graphs store the attribute names."""

    def __init__(self) -> None:
        super().__init__()
        self.expansion = nn.Sequential(
            nn.Conv2d(PYRAMID_WIDTHS[-1], EXPANDED_WIDTH, 1, bias=False), nn.BatchNorm2d(EXPANDED_WIDTH), nn.Hardswish()
        )
        self.embedding = nn.Conv2d(EXPANDED_WIDTH, EMBEDDING_WIDTH, 1)
        self.classifier = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(EMBEDDING_WIDTH, sum(OUTPUT_WIDTHS)))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Take (B, H, W, 3) uint8 RGB and return logits:

        - of each `Content`, (B, contents);
        - that the subject is seen from behind, (B, 1);
        - of the `Category` of the garment that the photo presents, (B, categories);
        - of each `Subtype`, (B, subtypes). They are comparable only within one category, and describe the visible
          garment of that category even if the photo presents another.
        """
        features = self.extract_features(image)[-1]
        pooled = F.adaptive_avg_pool2d(self.expansion(features), 1)
        logits: Tensor = self.classifier(F.hardswish(self.embedding(pooled)).flatten(1))
        return torch.split(logits.float(), list(OUTPUT_WIDTHS), dim=1)
