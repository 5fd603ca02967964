"""Synthesize pairs of every garment category from street photos, by extracting each worn garment as a garment image.

    python tools/street_pairs.py DATA OUTPUT

OUTPUT/pairs.csv lists them together with the ground-truth pairs of tops in `DATA/viton-hd/train`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.datasets.pairs import Split
from dressform.datasets.tables import open_table_writer
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import Category

GARMENT_LABEL_NAMES = {
    Category.BOTTOM: "jeans pants shorts skirt",
    Category.OUTERWEAR: "blazer cardigan coat jacket",
    Category.DRESS: "dress",
}
OCCLUDER_LABEL_NAMES = "accessories bag belt bracelet hair necklace purse scarf tie wallet watch"
MIN_AREA_FRACTION = 0.1  # of the person's area
MIN_VISIBLE_FRACTION = 0.6  # of the garment's area


def synthesize_flat_lay(image: Array, garment_mask: Array, occluder_mask: Array) -> Image.Image | None:
    """Return the garment as RGBA, with occlusions inpainted, rows centered and width scaled to that of a flat lay.

    Return None if less than `MIN_VISIBLE_FRACTION` of it is visible.
    """
    hull = cv2.convexHull(np.argwhere(garment_mask)[:, ::-1].copy())
    hull_mask = cv2.fillConvexPoly(np.zeros(garment_mask.shape, np.uint8), hull, 1) > 0
    amodal_mask = dilate_mask(dilate_mask((garment_mask | (occluder_mask & hull_mask)).view(np.uint8), 2), -2)
    if garment_mask.sum() < MIN_VISIBLE_FRACTION * amodal_mask.sum():
        return None
    left, top, width, height = cv2.boundingRect(amodal_mask)
    rgba = np.dstack([inpaint_smooth(image, garment_mask).clip(0, 255), 255 * amodal_mask])
    rgba = rgba[top : top + height, left : left + width]
    # Centering each row removes the lean of the pose, which a matcher could otherwise use to identify the person.
    centers = np.array([np.flatnonzero(row)[[0, -1]].mean() if row.any() else width / 2 for row in rgba[..., 3]])
    columns = np.arange(-width // 4, width + width // 4) + cv2.blur(centers[:, None], (1, 21)) - width / 2
    rows = np.broadcast_to(np.arange(height)[:, None], columns.shape)
    sampling_grid = np.dstack([columns, rows]).astype(np.float32)
    centered = cv2.remap(rgba.astype(np.uint8), sampling_grid, None, cv2.INTER_LINEAR)
    return Image.fromarray(np.pad(cv2.resize(centered, None, fx=1.25, fy=1), ((16, 16), (0, 0), (0, 0))))


def extract_garments(image: Array, label_map: Array, label_names: list[str]) -> Iterator[tuple[Category, Image.Image]]:
    """Yield a flat lay of each garment that is large enough and not under a coat."""

    def select_labels(names: str) -> Array:
        return np.isin(label_map, [label_names.index(name) for name in names.split()])

    person_mask = label_map > 0
    for category, names in GARMENT_LABEL_NAMES.items():
        garment_mask = select_labels(names)
        is_outerwear = category == Category.OUTERWEAR
        is_under_coat = not is_outerwear and select_labels("coat").any()
        if is_under_coat or garment_mask.sum() <= MIN_AREA_FRACTION * person_mask.sum():
            continue
        occluder_mask = person_mask if is_outerwear else select_labels(OCCLUDER_LABEL_NAMES)
        if garment_image := synthesize_flat_lay(image, garment_mask, occluder_mask):
            yield category, garment_image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data_directory", "output_directory"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    args = parser.parse_args()

    label_names = (args.data_directory / "street/labels.txt").read_text().split()
    street_directory = args.data_directory / "street/train"
    args.output_directory.mkdir(parents=True, exist_ok=True)
    with open_table_writer(args.output_directory / "pairs.csv", ("person", "garment", "category")) as write_row:
        for pair in Split(args.data_directory / "viton-hd/train").iterate_ground_truth_pairs():
            write_row([pair.person, pair.garment, Category.TOP])
        for path in sorted((street_directory / "image").iterdir()):
            image = np.array(Image.open(path))
            label_map = np.array(Image.open(street_directory / f"image-parse/{path.stem}.png"))
            for category, garment_image in extract_garments(image, label_map, label_names):
                filename = f"{path.stem}-{category}.png"
                garment_image.save(args.output_directory / filename, compress_level=1)
                write_row([path, filename, category])


if __name__ == "__main__":
    main()
