"""Fit a teacher on the human-labelled street photos, and relabel the parser's other examples with it.

    python tools/parser_teacher.py EXAMPLES DATA/street

EXAMPLES is the output of `parser_data.py`, and is changed in place. The teacher is a small decoder on the frozen
features of DINOv2-base, which knows what a region is, and of MobileNet's first stages, which locate its edges.
An interrupted run resumes. Requires `transformers`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from label_fusion import fuse_labels
from safetensors.torch import load_file, save_file
from scipy.io import loadmat
from street_labels import read_label_lookup
from torch import Tensor, nn
from tqdm import tqdm, trange
from transformers import Dinov2Model

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, get_image_size, resize_image
from dressform.imaging.matting import refine_matte
from dressform.networks.hub import download_weights
from dressform.networks.layers import Decoder, ResidualBlock, make_conv_block, make_output_head, upsample_bilinear
from dressform.networks.mobilenet import PRETRAINED_REPOSITORY, PYRAMID_WIDTHS, MobileNet
from dressform.parsing.labels import ARM_LABELS, LEG_LABELS, FineLabel, estimate_torso_length
from dressform.training.recipes.parser.limbs import label_limbs
from dressform.training.scenes import Example

TORSO_LENGTH = 128  # pixels of the decoder's input
TOKEN_STRIDE, PATCH_SIDE = 16, 14  # DINOv2 reads the crop at 14/16 of its size
DINO_LAYERS, DINO_WIDTH = [8, 12], 768
WIDTHS = (16, 32, 64, 128)
STEP_COUNT, BATCH_SIZE, TILE_ROWS, TILE_COLUMNS = 1800, 12, 10, 8  # a tile's size is in tokens
PIXEL_MEAN, PIXEL_DEVIATION = (124, 116, 104), (58, 57, 57)
TAGGED_LABELS = [FineLabel.OUTERWEAR, FineLabel.DRESS, FineLabel.BOTTOM, FineLabel.BAG]
# The labels that cannot occur in each kind of example. Its one upper-body garment is a top, whatever its cut.
ABSENT_LABELS = {
    "studio": [FineLabel.OUTERWEAR, FineLabel.DRESS],
    "shop": [FineLabel.OUTERWEAR, FineLabel.DRESS, FineLabel.BAG, FineLabel.SHOES],
}


class Teacher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet().requires_grad_(False).eval()
        weights = load_file(download_weights(PRETRAINED_REPOSITORY))
        self.backbone.load_state_dict({name: weights[name] for name in self.backbone.state_dict()})
        del self.backbone.blocks[3:]
        input_widths = [*PYRAMID_WIDTHS[:3], len(DINO_LAYERS) * DINO_WIDTH]
        self.lateral = nn.ModuleList(make_conv_block(*pair, 1) for pair in zip(input_widths, WIDTHS, strict=True))
        self.context = ResidualBlock(WIDTHS[-1])
        self.decoder = Decoder(WIDTHS, "bilinear")
        self.heads = nn.ModuleList(make_output_head(width, len(FineLabel)) for width in WIDTHS)

    def forward(self, images: Tensor, tokens: Tensor) -> Tensor:
        """From (B, H, W, 3) uint8 and (B, H/16, W/16, C) features to (B, labels, H/2, W/2) logits."""
        tokens = F.dropout(tokens.permute(0, 3, 1, 2).float(), 0.15, self.training)
        features = [*self.backbone.eval()(normalize_pixels(images)), tokens]
        pyramid = [lateral(level) for lateral, level in zip(self.lateral, features, strict=True)]
        decoded = self.decoder([*pyramid[:-1], self.context(pyramid[-1])])
        logits = self.heads[-1](decoded[-1])
        for head, level in zip(self.heads[-2::-1], decoded[-2::-1], strict=True):
            logits = upsample_bilinear(logits) + head(level)
        return 2 * logits


def normalize_pixels(images: Tensor) -> Tensor:
    return ((images - torch.tensor(PIXEL_MEAN).float()) / torch.tensor(PIXEL_DEVIATION)).permute(0, 3, 1, 2)


def compute_crop(example: Example) -> Crop:
    torso_length = estimate_torso_length(example.pose)
    left, top, width, height = cv2.boundingRect(example.labels)
    corners = np.array([(left, top), (left + width, top + height)])
    box = Box.from_points(corners, 0.08 * torso_length) & Box.from_image(example.image)
    token_counts = np.round(np.multiply(box.size, TORSO_LENGTH / torso_length / TOKEN_STRIDE))
    columns, rows = token_counts.clip((TILE_COLUMNS, TILE_ROWS), 40).astype(int).tolist()
    return Crop(box, (columns * TOKEN_STRIDE, rows * TOKEN_STRIDE))


@torch.no_grad()
def extract_tokens(dino: Dinov2Model, example: Example, crop: Crop) -> Tensor:
    columns, rows = (side // TOKEN_STRIDE for side in crop.size)
    image = Crop(crop.box, (columns * PATCH_SIDE, rows * PATCH_SIDE)).extract_image(example.image)
    states = dino(normalize_pixels(torch.tensor(image)[None]), output_hidden_states=True).hidden_states
    return torch.cat([dino.layernorm(states[layer][0, 1:]) for layer in DINO_LAYERS], 1).view(rows, columns, -1).half()


def fit_teacher(teacher: Teacher, dino: Dinov2Model, files: Sequence[Path]) -> None:
    samples = []
    for example in map(Example.load, tqdm(files, "features", mininterval=20)):
        crop = compute_crop(example)
        labels = cv2.resize(example.labels[crop.box.slices], crop.size, interpolation=cv2.INTER_NEAREST_EXACT)
        labels[np.isin(labels, [*ARM_LABELS, *LEG_LABELS])] = FineLabel.SKIN
        image = crop.extract_image(example.image)
        samples.append((torch.tensor(image), extract_tokens(dino, example, crop), torch.tensor(labels)))
    counts = sum(torch.bincount(labels.flatten(), minlength=len(FineLabel)) for *_, labels in samples)
    weights = (counts.max() / (counts + 1)).pow(0.15).float()
    optimizer = torch.optim.AdamW(teacher.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, STEP_COUNT, pct_start=0.05)
    rng = np.random.default_rng(0)
    for _ in trange(STEP_COUNT, desc="fit", mininterval=20):
        tiles = [sample_tile(samples[index], rng) for index in rng.integers(len(samples), size=BATCH_SIZE)]
        images, tokens, labels = map(torch.stack, zip(*tiles, strict=True))
        targets = labels[:, rng.integers(2) :: 2, rng.integers(2) :: 2].long()
        optimizer.zero_grad()
        F.cross_entropy(teacher(images, tokens), targets, weights).backward()
        optimizer.step()
        schedule.step()


def sample_tile(maps: Sequence[Tensor], rng: np.random.Generator) -> list[Tensor]:
    """Crop the same random tile from an image, its tokens and its labels, and flip half of them."""
    tile_size = np.array([TILE_ROWS, TILE_COLUMNS])
    slack = maps[1].shape[:2] - tile_size
    corner = rng.integers(-tile_size // 3, slack + tile_size // 3).clip(0, slack)  # the borders are sampled as often
    flipped_axes = [1] * rng.integers(2)
    bounds = [(stride * corner, stride * (corner + tile_size)) for stride in (TOKEN_STRIDE, 1, TOKEN_STRIDE)]
    return [x[start[0] : end[0], start[1] : end[1]].flip(flipped_axes) for x, (start, end) in zip(maps, bounds)]  # noqa: B905


@torch.no_grad()
def predict_labels(teacher: Teacher, dino: Dinov2Model, example: Example, absent_labels: list[FineLabel]) -> Array:
    crop = compute_crop(example)
    logits = teacher(torch.tensor(crop.extract_image(example.image))[None], extract_tokens(dino, example, crop)[None])
    logits[0, absent_labels] = -torch.inf
    image, scores = np.ascontiguousarray(example.image[crop.box.slices]), {}
    for label, probability in enumerate(logits[0].softmax(0).contiguous().numpy()):
        if probability.max() > 0.3:
            resized = resize_image(probability, get_image_size(image))
            scores[label] = resized + (refine_matte(resized, image, 2 / crop.scale) if resized.max() > 0.5 else resized)
    labels = np.zeros_like(example.labels)
    labels[crop.box.slices] = np.take(list(scores), np.argmax(list(scores.values()), axis=0))
    # The examples' faces and hands are located by keypoints, more precisely than in the street photos.
    is_skin = np.isin(labels, [FineLabel.SKIN, FineLabel.FACE, FineLabel.HANDS])
    is_known = is_skin & np.isin(example.labels, [FineLabel.SKIN, FineLabel.FACE, FineLabel.HANDS])
    labels[is_known] = example.labels[is_known]
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("example_directory", "street_directory"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    directory = args.example_directory
    dino = torch.ao.quantization.quantize_dynamic(Dinov2Model.from_pretrained("facebook/dinov2-base"), {nn.Linear})
    teacher, weights_path = Teacher().to(memory_format=torch.channels_last), directory / "teacher.safetensors"
    if not weights_path.exists():
        fit_teacher(teacher, dino, sorted((directory / "street").glob("*.npz")))
        save_file({name: tensor.contiguous() for name, tensor in teacher.state_dict().items()}, weights_path)
    teacher.load_state_dict(load_file(weights_path))
    teacher.eval()

    label_lookup = read_label_lookup(args.street_directory / "labels.txt")
    files = [file for kind in ("shop", "studio", "unlabeled-street") for file in (directory / kind).glob("*.npz")]
    finish_time = weights_path.stat().st_mtime
    for file in tqdm(sorted(files, key=lambda file: file.stem[::-1]), "label", mininterval=20):
        if file.stat().st_mtime < finish_time:
            absent_labels = ABSENT_LABELS.get(file.parent.name, [])
            if (tags_path := args.street_directory / "tags" / f"{file.stem}.mat").exists():
                present_labels = label_lookup[loadmat(tags_path)["tags"].ravel()]
                absent_labels = [label for label in TAGGED_LABELS if label not in present_labels]
            example = Example.load(file)
            labels = predict_labels(teacher, dino, example, absent_labels)
            if file.parent.name in ABSENT_LABELS:  # studio photos, which the teacher was not fitted on
                labels = fuse_labels(example.image, example.labels, labels)
            label_limbs(labels, example.pose)
            replace(example, labels=labels).save(file)


if __name__ == "__main__":
    main()
