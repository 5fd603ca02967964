"""The entry point for parsing person and garment photos."""

import hashlib
import os
from contextlib import suppress

from dressform.errors import GarmentMaskError, NoGarmentError, NoPersonError
from dressform.imaging.crops import Box
from dressform.imaging.reading import ImageSource, Photo, read_photo
from dressform.models.manifest import Model
from dressform.parsing import screening_labels
from dressform.parsing.garment import SegmentedGarment, segment_clothing, segment_garment
from dressform.parsing.garment_mask import (
    binarize_mask,
    get_mask_box,
    is_worn_garment,
    read_garment_mask,
    segment_masked_garment,
)
from dressform.parsing.inference import ARCHITECTURE, ParserSession
from dressform.parsing.labels import Category
from dressform.parsing.person import ParsedPerson, parse_person
from dressform.parsing.screening import UNWORN_MARGIN, Screener, Screening, get_person_box
from dressform.parsing.worn_garment import extract_worn_garment

DEFAULT_PARSER, DEFAULT_SCREENER = "parser", "screener"


class ImageParser:
    """Runs a parser and a screener. Inputs that are already parsed, such as a dataset's, are passed through."""

    def __init__(
        self,
        device: str = "cpu",
        parser: str | os.PathLike[str] = DEFAULT_PARSER,
        screener: str | os.PathLike[str] = DEFAULT_SCREENER,
    ) -> None:
        """`parser` and `screener` are each the name of a shipped model or the path of a model directory."""
        self.model = Model.open(parser, ARCHITECTURE)
        self.screener_model = Model.open(screener, screening_labels.ARCHITECTURE)
        self._session = ParserSession(self.model, device)
        self._screener = Screener(self.screener_model, device)

    @property
    def fingerprint(self) -> str:
        """Identifies every model that this object runs. It is part of the key of everything derived from a parse."""
        return hashlib.sha256((self.model.fingerprint + self.screener_model.fingerprint).encode()).hexdigest()[:24]

    def parse_person(self, photo: ImageSource | ParsedPerson) -> ParsedPerson:
        """Parse the subject of `photo`, or raise `NoPersonError`, also if they face away."""
        if isinstance(photo, ParsedPerson):
            return photo
        person = parse_person(self._session, read_photo(photo, "person photo"))
        self._screener.check_person(person)
        return person

    def segment_garment(
        self, photo: ImageSource | SegmentedGarment, category: Category | None = None, mask: ImageSource | None = None
    ) -> SegmentedGarment:
        """Segment a product photo, or extract the garment from a photo of a person, or raise `NoGarmentError`.

        `category` overrides the class. `mask`, of the photo's size and white on the garment, overrides the matte, and
        the photo is then not screened.
        """
        if mask is not None:
            garment_photo = _get_source_photo(photo)
            return self._apply_mask(garment_photo, read_garment_mask(mask, garment_photo), category)
        if isinstance(photo, SegmentedGarment):
            return photo.restrict_to_category(category)
        garment_photo = read_photo(photo, "garment photo")
        try:
            subject = segment_garment(self._session, garment_photo) or parse_person(self._session, garment_photo)
        except (NoGarmentError, NoPersonError) as error:
            screening = self._screener.screen_garment(garment_photo, Box.from_image(garment_photo.pixels))
            if _is_worn_bottom(screening, category):  # a long skirt can hide every joint
                return screening.apply_to_garment(segment_clothing(self._session, garment_photo), category)
            if isinstance(error, NoGarmentError):
                raise
            raise NoGarmentError(
                f"{garment_photo.name}: shows a person, but too little of them to extract a garment"
            ) from error
        if isinstance(subject, ParsedPerson):
            screening = self._screener.screen_garment(garment_photo, get_person_box(subject), subject)
            return _extract_garment(subject, screening, category)
        screening = self._screener.screen_garment(garment_photo, subject.box)
        if _is_worn_bottom(screening, category):
            subject = segment_clothing(self._session, garment_photo)
        return screening.apply_to_garment(subject, category)

    def _apply_mask(self, photo: Photo, mask: Photo, category: Category | None) -> SegmentedGarment:
        if is_worn_garment(self._session, photo, mask):
            with suppress(NoPersonError):  # without a pose, the mask alone still identifies the garment
                person = parse_person(self._session, photo)
                screening = self._screener.classify_box(photo, get_mask_box(binarize_mask(mask)), UNWORN_MARGIN)
                return _extract_garment(person, screening, category, mask)
        garment = segment_masked_garment(photo, mask)
        return self._screener.classify_cutout(garment).apply_to_garment(garment, category)


def _is_worn_bottom(screening: Screening, category: Category | None) -> bool:
    is_bottom = screening.select_class().category == Category.BOTTOM and category in (None, Category.BOTTOM)
    return screening.is_worn and is_bottom


def _extract_garment(
    person: ParsedPerson, screening: Screening, category: Category | None, mask: Photo | None = None
) -> SegmentedGarment:
    garment = extract_worn_garment(person, screening.select_class(category), mask)
    return screening.apply_to_garment(garment, category)


def _get_source_photo(photo: ImageSource | SegmentedGarment) -> Photo:
    if not isinstance(photo, SegmentedGarment):
        return read_photo(photo, "garment photo")
    if photo.is_from_person:
        raise GarmentMaskError(
            f"{photo.photo.name}: the prepared garment is a crop of a person; pass the original photo with the mask"
        )
    return photo.photo
