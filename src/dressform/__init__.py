"""Virtual try-on from two photos, in milliseconds on a CPU."""

from dressform.errors import (
    DataError,
    DetailShotError,
    DressformError,
    ExposureError,
    GarmentBackViewError,
    GarmentScreeningError,
    LengthError,
    ModelError,
    NoGarmentError,
    NonGarmentError,
    NoPersonError,
    OutfitError,
    OutputError,
    OverlappingGarmentsError,
    PersonBackViewError,
    PhotoError,
)
from dressform.matching.search import Match
from dressform.results import Garment, Person, Result
from dressform.studio import Studio

__all__ = [
    "DataError",
    "DetailShotError",
    "DressformError",
    "ExposureError",
    "Garment",
    "GarmentBackViewError",
    "GarmentScreeningError",
    "LengthError",
    "Match",
    "ModelError",
    "NoGarmentError",
    "NoPersonError",
    "NonGarmentError",
    "OutfitError",
    "OutputError",
    "OverlappingGarmentsError",
    "Person",
    "PersonBackViewError",
    "PhotoError",
    "Result",
    "Studio",
]
