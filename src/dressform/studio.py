"""The try-on pipeline that every interface calls. Only this module schedules its steps concurrently."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from PIL import Image

from dressform.arrays import raise_malloc_mmap_threshold
from dressform.concurrency import prefetch_values, run_concurrently
from dressform.errors import OutfitError, PhotoError, format_path
from dressform.imaging.discovery import find_input_photos
from dressform.imaging.reading import ImageSource
from dressform.matching.search import Candidate, Match, MatchSearch
from dressform.models.session import CORE_COUNT
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.garment_mask import read_mask
from dressform.parsing.image_parser import DEFAULT_PARSER, DEFAULT_SCREENER, ImageParser
from dressform.parsing.labels import Category
from dressform.parsing.lengths import parse_length
from dressform.parsing.person import ParsedPerson
from dressform.results import Garment, Layer, Person, Result
from dressform.tryon.outfits import LAYER_LABELS, order_layers
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions
from dressform.tryon.predictor import Precompute
from dressform.tryon.registry import load_predictor

# The number of concurrent try-ons. At least 2, so that one uses the cores while another is in a single-threaded step.
WORKER_COUNT = max(CORE_COUNT, 2)
DirectoryPath = str | os.PathLike[str]


class Studio:
    """Loads the models once. It has no other state, so threads may share it and the objects that it returns.

    `model`, `matcher`, `parser` and `screener` are each the name of a shipped model or the path of a model directory.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "default",
        device: str = "cpu",
        *,
        matcher: str | os.PathLike[str] = "matcher",
        parser: str | os.PathLike[str] = DEFAULT_PARSER,
        screener: str | os.PathLike[str] = DEFAULT_SCREENER,
    ) -> None:
        raise_malloc_mmap_threshold()
        self._predictor, opened_model = load_predictor(model, device)
        self.fingerprint = opened_model.fingerprint
        self.image_parser = ImageParser(device, parser, screener)
        self._matcher_name = matcher
        self._device = device

    def person(
        self, photo: ImageSource | ParsedPerson | Person, *, mask: ImageSource | None = None, confine: bool = True
    ) -> Person:
        """Preprocess a person photo. `mask` is an image of the same size: white is replaced, and the rest is kept.

        With `confine=False`, `mask` only marks the top to remove, and the new garment may extend beyond it.
        """
        if isinstance(photo, Person) and mask is None:
            if photo.model_fingerprint == self.fingerprint:
                return photo
            preprocessed = photo.preprocessed
        else:
            parsed = self.image_parser.parse_person(photo.parsed if isinstance(photo, Person) else photo)
            mask_photo = None if mask is None else read_mask(mask, parsed.photo, "person")
            preprocessed = PreprocessedPerson(parsed, mask_photo, confine)
        return self._preprocess_person(preprocessed, Precompute.ALL)

    def garment(
        self,
        photo: ImageSource | SegmentedGarment | Garment,
        *,
        category: str | None = None,
        length: str | None = None,
        mask: ImageSource | None = None,
        ahead: bool = True,
    ) -> Garment:
        """Preprocess a garment photo. `category` (top, bottom, outerwear or dress) overrides the detected one.

        `length` (cropped, waist, hip, thigh, knee, calf, ankle or floor) sets where the hem is on the body.
        `mask` is an image of the same size, white on the garment. It replaces the parser's segmentation.
        With `ahead=False`, part of the work is deferred to the first try-on, which is faster if that is the next call.
        """
        category_override = None if category is None else _parse_category(category)
        requested_length = None if length is None else parse_length(length)
        mask_path = Path(mask).absolute() if isinstance(mask, str | os.PathLike) else None
        if isinstance(photo, Garment):
            if mask is None:
                is_same_length = requested_length in (None, photo.segmented.requested_length)
                is_same_model = photo.model_fingerprint == self.fingerprint
                if is_same_model and is_same_length and category_override in (None, photo.category):
                    return photo
                mask_path = photo.mask_path
            photo = photo.segmented
        if isinstance(photo, SegmentedGarment):
            requested_length = requested_length or photo.requested_length
        segmented = self.image_parser.segment_garment(photo, category_override, mask).apply_length(requested_length)
        encoding = self._predictor.preprocess_garment(segmented, eager=ahead)
        return Garment(segmented, self.fingerprint, encoding, mask_path)

    def try_on(
        self,
        person: Person | ImageSource,
        garment: Garment | ImageSource,
        *more: Garment | ImageSource,
        tuck: bool = False,
        closed: bool = False,
    ) -> Result:
        """Render `person` in one or more garments, given in any order. Each is a photo, or comes from any `Studio`.

        `tuck` tucks the top into a new bottom. `closed` closes outerwear, even where a top could be visible.
        """

        def preprocess_garments() -> list[Garment]:
            return [self.garment(source, ahead=False) for source in (garment, *more)]

        if isinstance(person, Person):
            person, garments = self.person(person), preprocess_garments()
        else:
            person, garments = self.preprocess_concurrently(person, preprocess_garments)
        options = TryOnOptions(tuck, closed)
        preprocessed, encoding = person.preprocessed, person.encoding
        image = person.parsed.photo.pixels
        layers: list[Layer] = []
        for index in order_layers([garment.segmented for garment in garments], options):
            if layers:
                previous = layers[-1]
                label = LAYER_LABELS[previous.garment.category]
                preprocessed = preprocessed.apply_layer(previous.prediction, image, label)
                encoding = self._predictor.preprocess_person(preprocessed)
            prefetch_values(*self._predictor.list_lazy_values(encoding, garments[index].encoding))
            prediction = self._predictor.predict_layer(encoding, garments[index].encoding, options)
            prediction.check_exposure(garments[index].segmented.photo.name, person.parsed.photo.name)
            image = prediction.composite_image(preprocessed.parsed.photo.pixels, run_concurrently)
            preprocessed.restore_unmasked_pixels(image)
            layers.append(Layer(preprocessed.parsed, garments[index], prediction))
        return Result(Image.fromarray(image), person, tuple(layers))

    def match(
        self, garment: Garment | ImageSource, people: Iterable[Person | ImageSource] | DirectoryPath, top: int = 5
    ) -> list[Match]:
        """Return the `top` people whose clothing is most similar in shape to `garment`, best first."""
        return self._match_search.rank_people(_unwrap_photo(garment), _iterate_candidates(people), top)

    def match_garments(
        self, person: Person | ImageSource, garments: Iterable[Garment | ImageSource] | DirectoryPath, top: int = 5
    ) -> list[Match]:
        """Return the `top` garments that are most similar in shape to the clothing of `person`, best first."""
        return self._match_search.rank_garments(_unwrap_photo(person), _iterate_candidates(garments), top)

    def preprocess_concurrently(
        self, photo: ImageSource, preprocess_garments: Callable[[], list[Garment]]
    ) -> tuple[Person, list[Garment]]:
        """Preprocess the person in `photo` for one try-on, which is mostly single-threaded, alongside the garments."""

        def preprocess_person() -> Person:
            parsed = self.image_parser.parse_person(photo)
            return self._preprocess_person(PreprocessedPerson(parsed), Precompute.COMMON)

        return run_concurrently(preprocess_person, preprocess_garments)

    def _preprocess_person(self, preprocessed: PreprocessedPerson, precompute: Precompute) -> Person:
        return Person(preprocessed, self.fingerprint, self._predictor.preprocess_person(preprocessed, precompute))

    @cached_property
    def _match_search(self) -> MatchSearch:
        return MatchSearch(self._matcher_name, self.image_parser, self._device)


def _parse_category(name: str) -> Category:
    try:
        return Category(name)
    except ValueError:
        raise OutfitError(f"the category {name!r} is none of {', '.join(Category)}") from None


def _unwrap_photo(photo: Person | Garment | ImageSource) -> ParsedPerson | SegmentedGarment | ImageSource:
    return photo.parsed if isinstance(photo, Person) else photo.segmented if isinstance(photo, Garment) else photo


def _iterate_candidates(photos: Iterable[Person | Garment | ImageSource] | DirectoryPath) -> Iterable[Candidate]:
    if isinstance(photos, str | os.PathLike):
        if not Path(photos).is_dir():
            raise PhotoError(f"{format_path(Path(photos))}: expected a directory, or a list of photos")
        photos = find_input_photos(Path(photos))
    return (Candidate(photo, _unwrap_photo(photo)) for photo in photos)
