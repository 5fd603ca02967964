"""Load SAM 2.1 for the labeling tools. Requires `transformers`."""

import torch
from torch import Tensor
from transformers import Sam2Config, Sam2Model

from dressform.arrays import Array

HUB_REPOSITORY = "facebook/sam2.1-hiera-tiny"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def load_sam(input_side: int) -> Sam2Model:
    """Configure SAM for square inputs of `input_side` pixels. Its default of 1024 wastes time on small images."""
    config = Sam2Config.from_pretrained(HUB_REPOSITORY)
    config.vision_config.backbone_feature_sizes = [[input_side // stride] * 2 for stride in (4, 8, 16)]
    config.prompt_encoder_config.image_size = input_side
    return Sam2Model.from_pretrained(HUB_REPOSITORY, config=config).to(memory_format=torch.channels_last).eval()


def preprocess_sam_image(image: Array) -> Tensor:
    """Convert an (H, W, 3) RGB image in [0, 255] to a normalized (1, 3, H, W) float32 tensor."""
    return torch.tensor((image / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)[None]
