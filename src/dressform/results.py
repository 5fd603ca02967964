"""The objects that `Studio` returns."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from PIL import Image

from dressform.imaging.crops import get_image_size
from dressform.imaging.writing import write_image
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length, find_nearest_length
from dressform.parsing.person import ParsedPerson
from dressform.parsing.screening_labels import Subtype
from dressform.tryon.confidence import estimate_confidence
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import LayerPrediction
from dressform.tryon.registry import GarmentInputs, PersonInputs
from dressform.tryon.visualization import draw_stage_sheet

CENTER_TOLERANCE = 0.08  # as a fraction of the photo's size


@dataclass(frozen=True, eq=False, repr=False)
class Person:
    """A preprocessed person photo, reusable with any number of garments."""

    preprocessed: PreprocessedPerson
    model_fingerprint: str  # of the model that computed `encoding`
    encoding: PersonInputs

    @property
    def parsed(self) -> ParsedPerson:
        return self.preprocessed.parsed

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages about the choices that were made automatically."""
        person_count, name = self.parsed.person_count, self.parsed.photo.name
        return (f"{name}: shows {person_count} people; the most prominent was dressed",) if person_count > 1 else ()


@dataclass(frozen=True, eq=False, repr=False)
class Garment:
    """A preprocessed garment photo, reusable with any number of people."""

    segmented: SegmentedGarment
    model_fingerprint: str
    encoding: GarmentInputs
    mask_path: Path | None = None  # of the user's mask, which no output may replace

    @property
    def category(self) -> Category:
        return self.segmented.garment_class.category

    @property
    def length(self) -> Length | None:
        """The requested length, else the one nearest to the hem's position in an on-model photo, else None."""
        hem_position = self.segmented.hem_position
        return None if hem_position is None else find_nearest_length(hem_position, self.category)

    @property
    def subtype(self) -> Subtype | None:
        """The detected subtype within `category`. None for a dataset's annotated garment, which is not classified."""
        return self.segmented.subtype

    @property
    def notes(self) -> tuple[str, ...]:
        garment, name = self.segmented, self.segmented.photo.name
        if garment.is_from_person:
            return (f"{name}: shows a person, so their {self.category} was lifted from them",)
        if garment.garment_count > 1:
            choice = f"the {self.subtype or self.category} {_describe_position(garment)}"
            return (f"{name}: shows {garment.garment_count} garments; the largest was taken: {choice}",)
        return ()


def _describe_position(garment: SegmentedGarment) -> str:
    """Describe the offset of `garment` from the centre of its photo, along the axis where it is larger."""
    x, y = garment.box.corners.mean(axis=0) / get_image_size(garment.photo.pixels) - 0.5
    if max(abs(x), abs(y)) < CENTER_TOLERANCE:
        return "in the middle"
    if abs(x) >= abs(y):
        return "on the left" if x < 0 else "on the right"
    return "at the top" if y < 0 else "at the bottom"


@dataclass(frozen=True, eq=False)
class Layer:
    """One garment of an outfit, with its prediction."""

    parsed_person: ParsedPerson  # the input of this layer, which includes all earlier layers
    garment: Garment
    prediction: LayerPrediction


@dataclass(frozen=True, eq=False)
class Result:
    """A try-on result. `image` is upright sRGB, at the size of the person photo."""

    image: Image.Image
    person: Person = field(repr=False)
    layers: tuple[Layer, ...] = field(repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.person.notes + tuple(note for layer in self.layers for note in layer.garment.notes)

    @cached_property
    def confidence(self) -> float:
        """The estimated probability that the image looks correct, in [0, 1]: the minimum over the layers."""
        return min(
            estimate_confidence(layer.parsed_person, layer.garment.segmented, layer.prediction) for layer in self.layers
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `image` to `path`, in the format that its suffix selects."""
        write_image(self.image, Path(path), self._list_input_paths())

    def explain(self, path: str | os.PathLike[str]) -> None:
        """Write the last layer's stages to `path` as one image: pose, parse map, matte, warps, mask and result."""
        write_image(self.draw_stages(), Path(path), self._list_input_paths())

    def draw_stages(self) -> Image.Image:
        layer = self.layers[-1]
        return draw_stage_sheet(layer.parsed_person, layer.garment.segmented, layer.prediction, self.image)

    def _list_input_paths(self) -> list[Path]:
        photos = [
            self.person.parsed.photo,
            self.person.preprocessed.mask,
            *(layer.garment.segmented.photo for layer in self.layers),
        ]
        paths = [*(photo.path for photo in photos if photo), *(layer.garment.mask_path for layer in self.layers)]
        return list(filter(None, paths))
