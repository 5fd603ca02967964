"""Segment garments photographed at home with SAM 2.1, as training examples for the parser.

    python tools/home_garments.py CLOTHING_DATASET OUTPUT

CLOTHING_DATASET is a clone of github.com/alexeygrigorev/clothing-dataset. Requires `transformers`.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import torch
from sam import load_sam, preprocess_sam_image
from tqdm import tqdm
from transformers import Sam2Model

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size, limit_image_size, resize_image
from dressform.imaging.morphology import dilate_mask
from dressform.imaging.reading import read_photo
from dressform.models.manifest import Model
from dressform.parsing.inference import ARCHITECTURE, ParserSession
from dressform.parsing.labels import GarmentClass, ParseLabel
from dressform.training.scenes import Example

INPUT_SIDE = 512
DATASET_LABELS = {
    GarmentClass.TOP: "T-Shirt Longsleeve Shirt Polo Undershirt Hoodie Top Blouse",
    GarmentClass.OUTERWEAR: "Outwear Blazer",
    GarmentClass.DRESS: "Dress",
    GarmentClass.TROUSERS: "Pants Shorts",
    GarmentClass.SKIRT: "Skirt",
}
MAX_EXAMPLES_PER_CLASS = 250
HELD_OUT_PREFIXES = tuple("cdef")  # images whose names start with these are reserved for testing


@torch.inference_mode()
def segment_garment(sam: Sam2Model, image: Array, coarse_matte: Array, is_trousers: bool) -> Array | None:
    """Return the (H, W) uint8 label map of `image`, or None if no mask is reliable.

    SAM is prompted with points in `coarse_matte`. Its masks are ranked by their IoU with that matte and their
    predicted IoU, and are penalized for touching the image border.
    """
    input_size = INPUT_SIDE, INPUT_SIDE
    coarse_mask = cv2.resize(coarse_matte, input_size) > 0.5
    interior_points = np.argwhere(dilate_mask(coarse_mask.view(np.uint8), -16))[:, ::-1]
    if len(interior_points) < 1000:
        return None
    if is_trousers:  # use the top third, because the coarse mask often includes the gap between the legs
        interior_points = interior_points[: len(interior_points) // 3]
    points = interior_points[np.random.default_rng(0).integers(len(interior_points), size=(1, 3, 4))]
    with torch.autocast("cpu", torch.bfloat16):
        output = sam(preprocess_sam_image(resize_image(image, input_size)), input_points=torch.tensor(points).float())
    logits = output.pred_masks[0].flatten(0, 1).float().numpy()
    predicted_ious = output.iou_scores.flatten().float().numpy()
    masks, coarse_mask = logits > 0, coarse_mask[2::4, 2::4]
    ious = (masks & coarse_mask).sum(axis=(1, 2)) / (masks | coarse_mask).sum(axis=(1, 2))
    border_coverage = masks[:, [0, -1]].mean(axis=(1, 2)) + masks[:, :, [0, -1]].mean(axis=(1, 2))
    best_index = np.argmax(ious * (0.4 if is_trousers else 1) + 2 * predicted_ious - border_coverage)
    if ious[best_index] < 0.5 or predicted_ious[best_index] < 0.85 or border_coverage[best_index] > 0.6:
        return None
    mask = cv2.resize(logits[best_index], get_image_size(image), interpolation=cv2.INTER_CUBIC) > 0
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return cv2.fillPoly(np.zeros(mask.shape, np.uint8), [max(contours, key=cv2.contourArea)], ParseLabel.PRODUCT.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    args = parser.parse_args()

    class_by_label = {label: key for key, labels in DATASET_LABELS.items() for label in labels.split()}
    sam = load_sam(INPUT_SIDE)
    parser_session = ParserSession(Model.open("parser", ARCHITECTURE))
    example_counts = Counter[GarmentClass]()
    rows = csv.DictReader((args.dataset_directory / "images.csv").read_text().splitlines())
    for row in tqdm(sorted(rows, key=lambda row: (row["kids"], row["image"])), mininterval=5):
        name, garment_class = row["image"], class_by_label.get(row["label"])
        if garment_class is None or name.startswith(HELD_OUT_PREFIXES):
            continue
        if example_counts[garment_class] == MAX_EXAMPLES_PER_CLASS:
            continue
        image = limit_image_size(read_photo(args.dataset_directory / "images" / f"{name}.jpg").pixels, INPUT_SIDE)
        coarse_matte = 1 - parser_session.parse_overview(image).label_probabilities[ParseLabel.BACKGROUND]
        if (labels := segment_garment(sam, image, coarse_matte, garment_class == GarmentClass.TROUSERS)) is not None:
            Example(image, labels, np.zeros((18, 3))).save(args.output_directory / "home" / name)
            example_counts[garment_class] += 1


if __name__ == "__main__":
    main()
