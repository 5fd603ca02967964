"""The interface that every try-on model implements."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol, runtime_checkable

from PIL import Image

from dressform.concurrency import LazyValue
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import LayerPrediction, TryOnOptions


class Precompute(Enum):
    """Which of a person's lazily computed inputs to compute immediately. It affects timing only."""

    NONE = auto()
    COMMON = auto()  # those that most garments need
    ALL = auto()  # those that any garment needs


class TryOnPredictor[PersonInputsT, GarmentInputsT](Protocol):
    """A loaded model with its own preprocessing. Its methods are thread-safe and start no threads."""

    def preprocess_person(self, person: PreprocessedPerson, precompute: Precompute = Precompute.NONE) -> PersonInputsT:
        """Compute the inputs that depend on the person only."""

    def preprocess_garment(self, segmented_garment: SegmentedGarment, *, eager: bool = True) -> GarmentInputsT:
        """Compute the inputs that depend on the garment only. With `eager=False`, some may stay lazy."""

    def list_lazy_values(self, person: PersonInputsT, garment: GarmentInputsT) -> Sequence[LazyValue[object]]:
        """Return the lazy inputs that the caller may evaluate concurrently with `predict_layer`."""
        return ()

    def predict_layer(self, person: PersonInputsT, garment: GarmentInputsT, options: TryOnOptions) -> LayerPrediction:
        """Predict one garment on one person, without compositing it."""


class RawOutput(NamedTuple):
    image: Image.Image
    warped_garments: Image.Image  # concatenated horizontally


@runtime_checkable
class RawPredictor[PersonInputsT, GarmentInputsT](Protocol):
    """An optional extension of `TryOnPredictor`, for networks that generate a whole image."""

    def preprocess_raw_person(self, parsed_person: ParsedPerson) -> PersonInputsT:
        """Compute the network's person inputs, without the masks that compositing needs."""

    def preprocess_garment(self, segmented_garment: SegmentedGarment, *, eager: bool = True) -> GarmentInputsT: ...

    def predict_raw(self, person: PersonInputsT, garment: GarmentInputsT) -> RawOutput:
        """Return the output at the network's resolution, with no compositing and no exposure check."""
