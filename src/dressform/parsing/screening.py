"""Classify a photo with the screener network, and refuse what cannot be tried on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dressform.arrays import Array
from dressform.errors import (
    DetailShotError,
    GarmentBackViewError,
    NonGarmentError,
    OverlappingGarmentsError,
    PersonBackViewError,
)
from dressform.imaging.crops import Box, Crop
from dressform.imaging.reading import Photo
from dressform.models.manifest import Model
from dressform.models.session import TypedGraph, share_cpu_cores
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category, GarmentClass, Joint, ParseLabel, estimate_torso_length, has_shoulders
from dressform.parsing.person import ParsedPerson
from dressform.parsing.screening_labels import INPUT_SIZE, Content, Subtype

MIN_REFUSAL_PROBABILITY = 0.5  # of the contents in `CONTENT_ERRORS`, summed; ordinary photos stay below 0.25
MIN_BACK_PROBABILITY = 0.7  # a long skirt looks alike from both sides, and a false refusal is the worse error
# Keeps the subtypes of an improbable category in proportion, for when the user selects that category.
MIN_CATEGORY_PROBABILITY = 1e-3
MIN_ASPECT_RATIO = 0.6  # narrower crops are padded, and others are only stretched
# Margins of a subject's box, as fractions of its longer side. The parser may find only part of an unworn garment.
UNWORN_MARGIN, WORN_MARGIN = 0.25, 0.08
UPPER_BODY_ROWS = -0.55, 1.3  # in torso lengths below the neck
LEG_CLOSE_UP_FRACTION = 0.42  # of the height of the legs, for the close-ups of the hips and the feet
CONTENT_ERRORS = {
    Content.DETAIL: (DetailShotError, "shows a close-up of a detail; use a photo of the whole garment"),
    Content.NON_GARMENT: (NonGarmentError, "no garment found; it shows an accessory or another object"),
    Content.OVERLAPPING: (OverlappingGarmentsError, "shows overlapping garments; use a photo of one garment"),
}


class ScreenerGraphOutputs(NamedTuple):
    content_logits: Array
    back_logit: Array
    category_logits: Array
    subtype_logits: Array


@dataclass(frozen=True, eq=False)
class Screening:
    """The screener's predictions for one crop."""

    content_probabilities: Array  # indexed by `Content`
    back_logit: float  # meaningful only for a person or a worn garment
    subtype_probabilities: Array  # of the presented garment, in the order of `Subtype`, summing to 1

    @classmethod
    def from_logits(cls, logits: ScreenerGraphOutputs) -> Screening:
        category_probabilities = np.maximum(_compute_softmax(logits.category_logits), MIN_CATEGORY_PROBABILITY)
        probabilities = np.zeros(len(Subtype))
        for category, category_probability in zip(Category, category_probabilities, strict=True):
            is_in_category = [subtype.category == category for subtype in Subtype]
            probabilities[is_in_category] = category_probability * _compute_softmax(
                logits.subtype_logits[is_in_category]
            )
        return cls(
            _compute_softmax(logits.content_logits), logits.back_logit.item(), probabilities / probabilities.sum()
        )

    @property
    def class_probabilities(self) -> Array:
        """Indexed by `GarmentClass`."""
        return np.bincount([subtype.garment_class for subtype in Subtype], self.subtype_probabilities)

    @property
    def is_worn(self) -> bool:
        return bool(self.content_probabilities[Content.WORN] > self.content_probabilities[Content.UNWORN])

    def select_class(self, category: Category | None = None) -> GarmentClass:
        """Return the most probable class of `category`, or of any category if that is None."""
        classes = [garment_class for garment_class in GarmentClass if category in (None, garment_class.category)]
        return classes[self.class_probabilities[classes].argmax()]

    def apply_to_garment(self, garment: SegmentedGarment, category: Category | None) -> SegmentedGarment:
        """Return `garment` with these probabilities, conditioned on `category` if one is given."""
        return replace(
            garment, class_probabilities=self.class_probabilities, subtype_probabilities=self.subtype_probabilities
        ).restrict_to_category(category)

    def check_content(self, photo: Photo) -> None:
        """Raise a `GarmentScreeningError` unless the crop shows one whole garment."""
        if self.content_probabilities[list(CONTENT_ERRORS)].sum() >= MIN_REFUSAL_PROBABILITY:
            error_type, cause = CONTENT_ERRORS[max(CONTENT_ERRORS, key=self.content_probabilities.item)]
            raise error_type(f"{photo.name}: {cause}")


class Screener:
    def __init__(self, model: Model, device: str = "cpu") -> None:
        with share_cpu_cores():
            self._graph = TypedGraph(model.read_graph("screener"), ScreenerGraphOutputs, device)

    def classify_box(self, photo: Photo, box: Box, margin: float = 0) -> Screening:
        """Classify `box`, with `margin` times its longer side around it, at the input's aspect ratio if it fits."""
        padded_box = Box.from_points(box.corners, margin * max(box.size)).expand_to_aspect_ratio(INPUT_SIZE)
        box = padded_box & Box.from_image(photo.pixels) or Box.from_image(photo.pixels)
        if box.size[0] < MIN_ASPECT_RATIO * box.size[1]:
            box = box.expand_to_aspect_ratio((round(MIN_ASPECT_RATIO * INPUT_SIZE[1]), INPUT_SIZE[1]))
        return Screening.from_logits(self._graph(Crop(box, INPUT_SIZE).extract_image(photo.pixels)))

    def classify_cutout(self, garment: SegmentedGarment) -> Screening:
        """Classify `garment` alone, on white, so that nothing else in its photo affects the result."""
        crop = Crop(garment.box.expand_to_aspect_ratio(INPUT_SIZE, 1 + 2 * WORN_MARGIN), INPUT_SIZE)
        is_garment = garment.resample_matte(crop)[..., None] > 0.5
        image = np.where(is_garment, crop.extract_image(garment.photo.pixels), np.uint8(255))
        return Screening.from_logits(self._graph(image))

    def check_person(self, person: ParsedPerson) -> None:
        """Raise `PersonBackViewError` if the subject faces away. Only the subject's crop is read."""
        box = _compute_upper_body_box(person) if has_shoulders(person.pose) else get_person_box(person)
        close_up = self.classify_box(person.photo, box)
        # A second crop must confirm a refusal. Front views, which are most photos, cost one pass.
        if _is_back_view([close_up]) and _is_back_view(
            [close_up, self.classify_box(person.photo, get_person_box(person), WORN_MARGIN)]
        ):
            raise PersonBackViewError(
                f"{person.photo.name}: the person is seen from behind; use a photo from the front"
            )

    def screen_garment(self, photo: Photo, box: Box, person: ParsedPerson | None = None) -> Screening:
        """Classify the unworn garment or the `person` in `box`, or raise a `GarmentScreeningError`."""
        screening = self.classify_box(photo, box, WORN_MARGIN if person else UNWORN_MARGIN)
        screening.check_content(photo)
        if screening.is_worn:
            close_up_boxes = []
            if screening.select_class().category == Category.BOTTOM:
                close_up_boxes = _compute_leg_boxes(box)
            elif person and has_shoulders(person.pose):
                close_up_boxes = [_compute_upper_body_box(person)]
            if _is_back_view([screening, *(self.classify_box(photo, close_up) for close_up in close_up_boxes)]):
                raise GarmentBackViewError(f"{photo.name}: shows the garment from behind; use a photo of its front")
        return screening


def get_person_box(person: ParsedPerson) -> Box:
    return person.crop.get_mask_box(person.label_probabilities[ParseLabel.BACKGROUND] < 0.5) or person.crop.box


def _compute_upper_body_box(person: ParsedPerson) -> Box:
    offsets = np.column_stack([(0, 0), UPPER_BODY_ROWS]) * estimate_torso_length(person.pose)
    return Box.from_points(person.pose[Joint.NECK, :2] + offsets)


def _compute_leg_boxes(box: Box) -> list[Box]:
    """Return boxes of the hips and the feet, which show the facing direction but are small in the whole `box`."""
    center_x, height = (box.left + box.right) // 2, max(round(LEG_CLOSE_UP_FRACTION * box.size[1]), 1)
    return [Box(center_x, top, center_x + 1, top + height) for top in (box.top, box.bottom - height)]


def _is_back_view(screenings: list[Screening]) -> bool:
    mean_logit = np.mean([screening.back_logit for screening in screenings])
    return bool(mean_logit >= np.log(MIN_BACK_PROBABILITY / (1 - MIN_BACK_PROBABILITY)))


def _compute_softmax(logits: Array) -> Array:
    odds = np.exp(logits.astype(float) - logits.max())
    return np.asarray(odds / odds.sum())
