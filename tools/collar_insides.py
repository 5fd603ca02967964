"""Label the collar interior of each garment image with SAM 2.1, for the default recipe.

    python tools/collar_insides.py SPLIT/cloth SPLIT/cloth-inside

The default model's garment encoder supplies the prompts. No file is written for a low-confidence mask.
Requires `transformers`.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from sam import load_sam, preprocess_sam_image
from tqdm import tqdm
from transformers import Sam2Model

from dressform.arrays import Array
from dressform.errors import DressformError
from dressform.imaging.crops import Box, Crop, get_image_size, transform_points
from dressform.models.manifest import Model
from dressform.models.session import GraphSession
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.image_parser import ImageParser
from dressform.tryon.default.inputs import build_garment_input, compute_garment_crop
from dressform.tryon.default.predictor import ARCHITECTURE
from dressform.tryon.rules.collars import DEEPEST_BACK

INPUT_SIDE = 384
NECK_CORNERS = np.array([(24, -4), (104, 76)])  # (x, y) in the garment crop
MIN_CONFIDENCE = 1.22  # predicted IoU plus half the stability score
MIN_DEEP_NECKLINE_CONFIDENCE = 1.35
MIN_COARSE_MASK_IOU = 0.5


def label_collar_interior(sam: Sam2Model, garment_encoder: GraphSession, garment: SegmentedGarment) -> Array | None:
    """Return an (H, W) uint8 mask of the photo's size, 255 on the collar interior, or None if confidence is low."""
    image = garment.photo.pixels
    garment_crop = compute_garment_crop(garment.box)
    neck_box = Box.from_points(transform_points(NECK_CORNERS, garment_crop.transform_to_photo))
    neck_crop = Crop(neck_box, (INPUT_SIDE, INPUT_SIDE))
    matte = garment.resample_matte(garment_crop)
    part_masks = garment_encoder(build_garment_input(garment_crop.extract_image(image), matte))[0]
    coarse_mask = neck_crop.resample_image(matte - part_masks.sum(axis=0), garment_crop) > 0.35
    _, top, width, _ = cv2.boundingRect((matte > 0.5).view(np.uint8))
    has_deep_neckline = (matte[:, matte.shape[1] // 2] > 0.5).argmax() > top + DEEPEST_BACK * width

    if coarse_mask.any():
        neck_image = stretch_contrast(neck_crop.extract_image(image), garment.resample_matte(neck_crop) > 0.9)
        logits, confidence = refine_mask(sam, neck_image, select_largest_component(coarse_mask))
        if confidence > (MIN_DEEP_NECKLINE_CONFIDENCE if has_deep_neckline else MIN_CONFIDENCE):
            smoothed_logits = cv2.resize(cv2.GaussianBlur(logits.clip(-4, 4), (0, 0), 0.7), neck_crop.size)
            interior_mask = fill_collar_gaps(select_largest_component(smoothed_logits > 0), coarse_mask)
            full_crop = Crop(Box.from_image(image), get_image_size(image))
            return full_crop.resample_mask(interior_mask * np.uint8(255), neck_crop)
    return np.zeros(image.shape[:2], np.uint8) if has_deep_neckline else None


def stretch_contrast(image: Array, garment_mask: Array) -> Array:
    """Stretch the log intensities in `garment_mask` over [0, 255], which exposes seams in black and white fabric."""
    log_intensity = np.log(image + 8.0)
    low, high = np.quantile(log_intensity[garment_mask], [0.005, 0.995])
    return np.asarray(255 * (0.5 + 0.9 * (log_intensity - (low + high) / 2) / max(high - low, 0.5)).clip(0, 1))


@torch.inference_mode()
def refine_mask(sam: Sam2Model, image: Array, coarse_mask: Array) -> tuple[Array, float]:
    """Return the quarter-resolution logits of SAM's best mask for `coarse_mask`, and its confidence.

    The confidence is 0 unless the IoU with `coarse_mask` exceeds `MIN_COARSE_MASK_IOU`.
    """
    x, y, width, height = cv2.boundingRect(coarse_mask.view(np.uint8))
    edge_distance = cv2.distanceTransform(np.pad(coarse_mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    points = []
    for start in (x + int(0.15 * width), x + int(0.6 * width)):  # a positive point on each side of the brand label
        band = edge_distance[:, start : start + max(width // 4, 1)]
        row, column = np.unravel_index(band.argmax(), band.shape)
        points.append((start + column, row))
    points.append(((points[0][0] + points[1][0]) // 2, min(y + height + 0.12 * INPUT_SIDE, INPUT_SIDE - 2)))
    prompt = {"input_points": torch.tensor(points).float()[None, None], "input_labels": torch.tensor([[[1, 1, 0]]])}
    box = torch.tensor([[[x - 4, y, x + width + 4, y + height + 4]]]).float()
    with torch.autocast("cpu", torch.bfloat16):
        embeddings = sam.get_image_embeddings(preprocess_sam_image(image))
        outputs = [sam(image_embeddings=embeddings, input_boxes=boxes, **prompt) for boxes in (None, box)]
    # Without a box prompt, the first two masks are the whole garment and the brand label.
    logits = torch.cat([output.pred_masks[0, 0] for output in outputs])[2:].float().numpy()
    confidences = torch.cat([output.iou_scores[0, 0] for output in outputs])[2:].float().numpy()
    confidences += 0.5 * (logits > 1).sum(axis=(1, 2)) / ((logits > -1).sum(axis=(1, 2)) + 1)
    masks, coarse_mask = logits > 0, coarse_mask[2::4, 2::4]
    ious = (masks & coarse_mask).sum(axis=(1, 2)) / ((masks | coarse_mask).sum(axis=(1, 2)) + 1)
    best_index = np.argmax(confidences + 0.3 * ious)
    return logits[best_index], float(confidences[best_index] * (ious[best_index] > MIN_COARSE_MASK_IOU))


def fill_collar_gaps(interior_mask: Array, coarse_mask: Array) -> Array:
    """Add the brand label and the back of the collar, which SAM segments as separate objects."""

    def accumulate_backward(mask: Array, axis: int) -> Array:
        return np.flip(np.maximum.accumulate(np.flip(mask, axis), axis), axis)

    row_filled_mask = np.maximum.accumulate(interior_mask, axis=1) & accumulate_backward(interior_mask, 1)
    dilated_coarse_mask = cv2.dilate(coarse_mask.view(np.uint8), np.ones((25, 1))) > 0
    return np.asarray(row_filled_mask | (accumulate_backward(row_filled_mask, 0) & dilated_coarse_mask))


def select_largest_component(mask: Array) -> Array:
    component_labels = cv2.connectedComponents(mask.view(np.uint8))[1]
    return np.asarray(mask & (component_labels == np.bincount(component_labels[mask], minlength=1).argmax()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("garment_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    args = parser.parse_args()

    sam = load_sam(INPUT_SIDE)
    image_parser = ImageParser()
    garment_encoder = GraphSession(Model.open("default", ARCHITECTURE).read_graph("reader"))
    args.output_directory.mkdir(exist_ok=True)
    for path in tqdm(sorted(args.garment_directory.iterdir()), mininterval=5):
        try:
            interior_mask = label_collar_interior(sam, garment_encoder, image_parser.segment_garment(path))
        except DressformError as error:
            tqdm.write(f"Skipped {error}")
        else:
            if interior_mask is not None:
                Image.fromarray(interior_mask).save(args.output_directory / f"{path.stem}.png")


if __name__ == "__main__":
    main()
