"""Build the Shape Matching Net's person and garment inputs, for both inference and training."""

from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, Size
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import (
    HIP_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    Category,
    Joint,
    ParseLabel,
    estimate_torso_length,
    has_shoulders,
)
from dressform.parsing.person import ParsedPerson

GARMENT_INPUT_SIZE = (96, 96)
PERSON_WIDTH, TORSO_LENGTH, NECK_ROW = 112, 56, 20
UPPER_BODY_HEIGHT, WHOLE_BODY_HEIGHT = 112, 208
GARMENT_MASK_LABELS = (
    [ParseLabel.TOP, ParseLabel.PRODUCT],
    [ParseLabel.OUTERWEAR],
    [ParseLabel.DRESS],
    [ParseLabel.BOTTOM],
)
PERSON_MASK_LABELS = (*GARMENT_MASK_LABELS, [ParseLabel.SKIN, ParseLabel.HANDS])
UPPER_GARMENT_LABELS = [ParseLabel.TOP, ParseLabel.OUTERWEAR, ParseLabel.DRESS, ParseLabel.PRODUCT]
MIN_VISIBLE_TORSO_FRACTION = 0.75


@dataclass(frozen=True)
class MatcherDesign:
    grey: bool = False
    categories: tuple[Category, ...] = (Category.TOP,)  # the person encoder has one attention map for each

    def __post_init__(self) -> None:
        if not 0 < len(self.categories) == len(set(self.categories)):
            raise ValueError("categories must name at least one, and each only once")
        object.__setattr__(self, "categories", tuple(map(Category, self.categories)))  # JSON gives a list of str

    @property
    def person_input_size(self) -> Size:
        return PERSON_WIDTH, UPPER_BODY_HEIGHT if self.categories == (Category.TOP,) else WHOLE_BODY_HEIGHT


def build_person_input(person: ParsedPerson, size: Size) -> Array:
    """Return (H, W, 8) uint8: the person on grey, then one mask for each entry of `PERSON_MASK_LABELS`.

    The crop is scaled so that the torso is `TORSO_LENGTH` pixels long, and centred on the neck at `NECK_ROW`.
    """
    scale = estimate_torso_length(person.pose) / TORSO_LENGTH
    corner = person.pose[Joint.NECK, :2] - scale * np.array([size[0] / 2, NECK_ROW])
    crop = Crop(Box(*(round(edge) for edge in (*corner, *(corner + scale * np.array(size))))), size)
    valid_mask = crop.resample_mask(np.ones(person.label_probabilities.shape[1:], np.float32), person.crop)
    body_mask = (1 - person.resample_probability([ParseLabel.BACKGROUND], crop)) * valid_mask
    masks = [person.resample_probability(labels, crop) * valid_mask for labels in PERSON_MASK_LABELS]
    return _stack_channels(crop.extract_image(person.photo.pixels), body_mask, masks)


def build_garment_input(garment: SegmentedGarment) -> Array:
    """Return (H, W, 4) uint8 of `GARMENT_INPUT_SIZE`: the garment on grey, then its matte."""
    crop = Crop(garment.box.expand_to_aspect_ratio(GARMENT_INPUT_SIZE, 1.1), GARMENT_INPUT_SIZE)
    matte = garment.resample_matte(crop)
    return _stack_channels(crop.extract_image(garment.photo.pixels), matte, [matte])


def is_body_part_visible(person: ParsedPerson, category: Category) -> bool:
    """Return whether the photo shows the part of the body that a garment of `category` covers."""
    pose, torso_length = person.pose, estimate_torso_length(person.pose)
    garment_area = (person.label_probabilities[UPPER_GARMENT_LABELS].sum(axis=0) > 0.5).sum()
    has_torso = (
        garment_area > 0.1 * (torso_length * person.crop.scale) ** 2
        and has_shoulders(pose)
        and pose[Joint.NECK, 1] + MIN_VISIBLE_TORSO_FRACTION * torso_length < len(person.photo.pixels)
    )
    has_legs = pose[[*HIP_JOINTS, Joint.LEFT_KNEE, Joint.RIGHT_KNEE], 2].min() >= MIN_KEYPOINT_CONFIDENCE
    return bool({Category.BOTTOM: has_legs, Category.DRESS: has_torso and has_legs}.get(category, has_torso))


def _stack_channels(image: Array, matte: Array, masks: list[Array]) -> Array:
    """Composite `image` on grey with `matte`, and append `masks`, scaled from [0, 1] to uint8."""
    channels = np.dstack([127.5 + matte[..., None] * (image - np.float32(127.5)), *(255 * mask for mask in masks)])
    return np.asarray(channels.round().clip(0, 255), np.uint8)
