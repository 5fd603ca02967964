"""The renderer's cached labels: a person photo at training scale, its label map and, for a pair, the warped garment.

Images are stored as JPEG and maps as PNG, about 55 kB for each photo, so that a data set is small enough to copy to
a GPU machine.
"""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, transform_points
from dressform.imaging.matting import refine_matte
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ParseLabel, estimate_torso_length
from dressform.parsing.person import ParsedPerson
from dressform.training.recipe import Sample
from dressform.tryon.default.renderer_inputs import GARMENT_LABELS, LAYER_LABELS, Layer
from dressform.tryon.default.rough_warp import RoughWarp
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import Skeleton

MAX_TORSO_LENGTH = 240  # pixels
MIN_SIDE, MIN_MARGIN = 1.75, 0.15  # torso lengths
GARMENT_MARGIN = 12  # pixels of the warped garment that are stored past its contour


def label_photo(person: ParsedPerson, warp: RoughWarp | None) -> Sample:
    """Return `image`, `labels` and `pose`. With the `warp` of the top that the person wears, also `garment` and
    `parts`, which is 1 on its torso and 2 on its sleeves."""
    crop = _compute_crop(person)
    image = cv2.resize(person.photo.pixels[crop.box.slices], crop.size, interpolation=cv2.INTER_AREA)
    labels = _compute_label_map(_get_probabilities(person, wears_top=warp is not None), person.crop, crop, image)
    record = {
        "image": _encode_array(image, quality=92 if crop.scale < 1 else 85),
        "labels": _encode_array(labels),
        "pose": transform_points(person.pose, crop.transform_from_photo).astype(np.float32),
    }
    if warp:
        masks, garment = warp.rasterize_masks(crop), warp.sample_garment(crop)
        is_near = dilate_mask((masks.garment | (labels == ParseLabel.TOP)).view(np.uint8), GARMENT_MARGIN)
        garment[is_near == 0] = cv2.mean(garment, is_near)[:3]
        record["garment"] = _encode_array(garment, quality=85)
        record["parts"] = _encode_array(masks.garment.view(np.uint8) + masks.sleeves)
    return record


def decode_array(encoded: Array) -> Array:
    array = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
    assert array is not None
    return array if array.ndim == 2 else cv2.cvtColor(array, cv2.COLOR_BGR2RGB)


def _encode_array(array: Array, quality: int = 100) -> Array:
    if array.ndim == 2:
        return cv2.imencode(".png", array, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1]
    return cv2.imencode(".jpg", array[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]


def _compute_crop(person: ParsedPerson) -> Crop:
    torso_length = estimate_torso_length(person.pose)
    body = person.crop.get_mask_box(person.label_probabilities[ParseLabel.BACKGROUND] < 0.5)
    margin = np.maximum((MIN_SIDE * torso_length - np.array(body.size)) / 2, MIN_MARGIN * torso_length)
    box = Box.from_points(body.corners + np.array([-margin, margin])) & Box.from_image(person.photo.pixels)
    return Crop.from_scale(box, min(1, MAX_TORSO_LENGTH / torso_length))


def _get_probabilities(person: ParsedPerson, wears_top: bool) -> Array:
    """If the person is known to wear a top, their clothes are split into a top and a bottom as in a try-on."""
    probabilities = person.label_probabilities.copy()
    probabilities[ParseLabel.TOP] += probabilities[ParseLabel.PRODUCT]
    if wears_top:
        regions = RegionMap.from_parsed_person(person, Skeleton.from_parsed_person(person)).probabilities
        probabilities *= regions[Region.SOURCE_GARMENT] <= 0.9
        probabilities[GARMENT_LABELS] = 0
        probabilities[[ParseLabel.TOP, ParseLabel.BOTTOM]] = regions[[Region.SOURCE_GARMENT, Region.BOTTOM]]
    return probabilities


def _compute_label_map(probabilities: Array, parser_crop: Crop, crop: Crop, image: Array) -> Array:
    """(H, W) `ParseLabel` in `crop`, with boundaries moved onto the edges of `image` wherever colours differ."""

    def resample_labels(labels: list[ParseLabel]) -> Array:
        return crop.resample_image(probabilities[labels].sum(axis=0), parser_crop)

    def refine_labels(labels: list[ParseLabel]) -> Array:
        coarse = resample_labels(labels)
        if coarse.max() <= 0.5:
            return coarse
        return np.asarray(refine_matte(coarse, image, crop.scale / parser_crop.scale) + 0.3 * coarse)

    skin_labels = LAYER_LABELS[Layer.SKIN]
    skin = np.take(skin_labels, np.argmax([resample_labels([label]) for label in skin_labels], axis=0))
    garment = np.take(GARMENT_LABELS, np.argmax([refine_labels([label]) for label in GARMENT_LABELS], axis=0))
    others = [ParseLabel.BACKGROUND, ParseLabel.HAIR, ParseLabel.OTHER]
    groups = [skin_labels, GARMENT_LABELS, *([label] for label in others)]
    group_index = np.argmax([refine_labels(labels) for labels in groups], axis=0)
    labels = np.choose(group_index, [skin, garment, *(np.full_like(skin, label) for label in others)])
    return np.asarray(cv2.medianBlur(labels.astype(np.uint8), 3))
