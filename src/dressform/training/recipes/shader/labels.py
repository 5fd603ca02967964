"""The labels that the shader recipe caches for a pair: the person, and the garment as the base model warps it."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.training.recipes.default.labels import BodyLabels, Surface, label_body
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8, GARMENT_PARTS
from dressform.tryon.default.predictor import PartWarpPredictor
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions
from dressform.tryon.rules.regions import Region

# In log RGB. Above these, the garment has a print, or the photo differs from it by more than shading.
PRINT_THRESHOLD, HUE_THRESHOLD, BRIGHTNESS_THRESHOLD = 0.5, 0.15, 0.7
MIN_PLAIN_FRACTION = 0.4  # of the garment's area


class ShadingLabel(IntEnum):
    NONE = 0
    FACE = 1
    HANDS = 2
    PLAIN = 3  # fabric that differs from the warped garment only by shading


@dataclass(frozen=True, eq=False)
class ShadingPairLabels(BodyLabels):
    unlit: Array  # (H, W, 3) uint8: the warped garment, scaled to the photo's mean color
    colour: Array  # (3,) the garment image's mean color
    marks: Array  # (H, W) uint8 `ShadingLabel`


def label_shading_pair(
    predictor: PartWarpPredictor, parsed_person: ParsedPerson, segmented_garment: SegmentedGarment
) -> ShadingPairLabels:
    body, crop = label_body(parsed_person)
    garment = predictor.preprocess_garment(segmented_garment)
    assert garment.upper is not None
    warps = list(
        predictor.predict_layer(PreprocessedPerson(parsed_person), garment, TryOnOptions()).iterate_warps(crop)
    )
    unlit, *sleeves = (colors for colors, _ in warps[-len(GARMENT_PARTS) :])  # a long coat's skirt precedes these
    for sleeve, surface in zip(sleeves, (Surface.LEFT_SLEEVE, Surface.RIGHT_SLEEVE), strict=True):
        unlit[body.surfaces == surface] = sleeve[body.surfaces == surface]

    visible_garment = (body.regions == Region.SOURCE_GARMENT) & (body.surfaces != Surface.OUTSIDE)
    garment_mask = dilate_mask(visible_garment.view(np.uint8), -1) > 0
    plain_mask = find_plain_fabric(body.person, unlit, garment_mask) if garment_mask.any() else garment_mask
    if plain_mask.any():
        photo_mean, unlit_mean = (image[plain_mask].mean(axis=0) for image in (body.person, unlit))
        color_gain = (photo_mean + GAIN_OFFSET_UINT8) / (unlit_mean + GAIN_OFFSET_UINT8)
        unlit = ((unlit + GAIN_OFFSET_UINT8) * color_gain - GAIN_OFFSET_UINT8).round().clip(0, 255).astype(np.uint8)
    face, hands = (
        parsed_person.resample_probability([label], crop) > 0.85 for label in (ParseLabel.FACE, ParseLabel.HANDS)
    )
    marks = np.select([plain_mask, face, hands], [ShadingLabel.PLAIN, ShadingLabel.FACE, ShadingLabel.HANDS])
    return ShadingPairLabels(**vars(body), unlit=unlit, colour=garment.upper.mean_color, marks=marks.astype(np.uint8))


def find_plain_fabric(photo: Array, unlit: Array, garment_mask: Array) -> Array:
    """Return the (H, W) bool mask of the fabric on which shading is supervised, from (H, W, 3) uint8 images.

    Prints are excluded, because the warp never aligns them exactly with the photo.
    """
    log_photo, log_unlit = (
        np.log(image + np.float32(GAIN_OFFSET_UINT8)) for image in (cv2.medianBlur(photo, 3), unlit)
    )
    log_photo, log_unlit = (values - np.median(values[garment_mask], axis=0) for values in (log_photo, log_unlit))
    log_gain = (log_photo - log_unlit).mean(axis=2)
    hue_error = np.abs(log_photo - log_unlit - log_gain[..., None]).max(axis=2)
    print_mask = (np.abs(log_unlit).max(axis=2) > PRINT_THRESHOLD) & (dilate_mask(garment_mask.view(np.uint8), -3) > 0)
    outlier_mask = (
        (hue_error > HUE_THRESHOLD + 0.3 * np.abs(log_gain)) | (log_gain > BRIGHTNESS_THRESHOLD)
    ) & garment_mask
    plain_mask = garment_mask & (
        dilate_mask(print_mask.view(np.uint8), 7) + dilate_mask(outlier_mask.view(np.uint8), 1) == 0
    )
    return np.asarray(plain_mask & (plain_mask.sum() > MIN_PLAIN_FRACTION * garment_mask.sum()))
