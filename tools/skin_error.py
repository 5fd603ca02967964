"""Measure the color error of synthesized skin, by skin tone.

    python tools/skin_error.py PHOTOS...

One try-on covers each person's bare arms or legs, and a second try-on on its result uncovers them. The error is the
CIELAB distance between the mean colors of the synthesized skin and of the real skin in the same pixels. Errors are
grouped by the lightness of that real skin, and again by the lightness of the face, or of the hands if no face shows.
"""

import argparse
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from dressform import DressformError, Garment, Person, Studio
from dressform.arrays import Array
from dressform.demo.garments import draw_other_garments
from dressform.demo.tops import BACKGROUND_COLOR, draw_tops
from dressform.imaging.crops import Box, Crop
from dressform.imaging.discovery import find_images
from dressform.imaging.morphology import dilate_mask
from dressform.metrics.estimates import estimate_mean
from dressform.parsing.labels import ParseLabel

LIGHTNESS_BIN_EDGES = (50, 60, 70)  # in L*, which depends on the photo's exposure as well as on skin tone
MIN_PIXEL_COUNT = 300


def compute_mean_lab(colors: Array) -> Array:
    """Return the mean CIELAB color of (N, 3) uint8 RGB `colors`."""
    return cv2.cvtColor(colors[None].astype(np.float32) / 255, cv2.COLOR_RGB2LAB)[0].mean(axis=0)


def measure_skin_error(
    studio: Studio, person: Person, long_garment: Garment, short_garment: Garment
) -> tuple[float, float] | None:
    """Return the real skin's L* and the color error, or None if under `MIN_PIXEL_COUNT` pixels are comparable."""
    image = person.parsed.photo.pixels
    full_crop = Crop.from_scale(Box.from_image(image), 1)
    covered = studio.try_on(person, long_garment)
    uncovered = studio.try_on(covered.image, short_garment)
    long_prediction, short_prediction = covered.layers[0].prediction, uncovered.layers[0].prediction
    synthesized_skin = (
        short_prediction.get_revealed_masks(full_crop)[ParseLabel.SKIN]
        * short_prediction.get_erase_mask(full_crop)
        * (1 - short_prediction.get_garment_mask(full_crop))
    )
    real_skin = person.parsed.resample_probability([ParseLabel.SKIN], full_crop)
    covered_skin = real_skin * long_prediction.get_garment_mask(full_crop)
    comparison_mask = dilate_mask((synthesized_skin * covered_skin > 0.9).view(np.uint8), -2) > 0
    if comparison_mask.sum() < MIN_PIXEL_COUNT:
        return None
    real_color = compute_mean_lab(image[comparison_mask])
    synthesized_color = compute_mean_lab(np.asarray(uncovered.image)[comparison_mask])
    return float(real_color[0]), float(np.linalg.norm(synthesized_color - real_color))


def measure_face_lightness(person: Person) -> float | None:
    """Return the mean L* of the face, or of the hands if no face is visible."""
    for label in (ParseLabel.FACE, ParseLabel.HANDS):
        if (mask := person.parsed.label_probabilities[label] > 0.8).any():
            return float(compute_mean_lab(person.parsed.cropped_image[mask])[0])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directories", type=Path, nargs="+")
    args = parser.parse_args()

    studio = Studio()
    trousers = draw_other_garments()["Trousers"]
    shorts = np.where(np.arange(len(trousers))[:, None, None] < 360, trousers, np.uint8(BACKGROUND_COLOR))
    long_and_short_garments = [
        [studio.garment(image, category="top") for image in draw_tops()[1:]],
        [studio.garment(image, category="bottom") for image in (trousers, shorts)],
    ]
    errors_by_bin = defaultdict(list)
    for path in (path for directory in args.photo_directories for path in find_images(directory)):
        for garments in long_and_short_garments:
            with suppress(DressformError):
                person = studio.person(path)
                if measurement := measure_skin_error(studio, person, *garments):
                    limb_lightness, error = measurement
                    for body_part, lightness in {
                        "Limb": limb_lightness,
                        "Face": measure_face_lightness(person),
                    }.items():
                        if lightness is not None:
                            errors_by_bin[body_part, int(np.digitize(lightness, LIGHTNESS_BIN_EDGES))].append(error)
    bin_edges = (0, *LIGHTNESS_BIN_EDGES, 100)
    for (body_part, index), errors in sorted(errors_by_bin.items()):
        print(f"{body_part} L* from {bin_edges[index]} to {bin_edges[index + 1]}: {estimate_mean(errors)}")


if __name__ == "__main__":
    main()
