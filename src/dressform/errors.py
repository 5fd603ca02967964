"""Errors that a user can act on. Each message is one line that names the file and the cause."""

import errno
import re
from pathlib import Path

OUT_OF_MEMORY_PATTERN = re.compile(
    r"Insufficient memory|bad[_ ]alloc|(?:Failed to|can't|Cannot) allocate memory|not enough memory|out of memory"
    r"|_ALLOC_FAILED|failed to map segment|can't start new thread",
    re.IGNORECASE,
)


class DressformError(Exception):
    """The base class of all of Dressform's exceptions."""


class PhotoError(DressformError):
    """An image is missing, corrupt, too large or too small."""


class GarmentMaskError(PhotoError):
    """A garment mask cannot be read, is empty, or does not have the size of its photo."""


class NoPersonError(DressformError):
    """No usable person was detected in the person photo."""


class NoGarmentError(DressformError):
    """No usable garment was detected in the garment photo."""


class PersonBackViewError(NoPersonError):
    """The person is seen from behind."""


class GarmentScreeningError(NoGarmentError):
    """The garment photo is readable, but shows something that cannot be tried on. Each subclass is one cause."""


class NonGarmentError(GarmentScreeningError):
    """The garment photo shows an accessory or another object."""


class DetailShotError(GarmentScreeningError):
    """The garment photo is a close-up of part of a garment."""


class GarmentBackViewError(GarmentScreeningError):
    """The garment photo shows a worn garment from behind."""


class OverlappingGarmentsError(GarmentScreeningError):
    """The garment photo shows several unworn garments that cover each other."""


class ExposureError(DressformError):
    """The try-on would leave the chest or groin bare."""


class OutfitError(DressformError):
    """The garments cannot be combined, or the model does not support the combination."""


class LengthError(OutfitError):
    """A length is unknown, is not valid for the garment's category, or cannot be drawn by the model."""


class DataError(DressformError):
    """A pair list, table, annotation or recipe is invalid."""


class OutputError(DressformError):
    """A result cannot be written to the requested path."""


class ImageTooLargeError(OutputError):
    """One image exceeds the dimensions that its output format supports. Other images can still be written."""


class ModelError(DressformError):
    """A model is unknown, missing, damaged or from a later release."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception that it was raised from, is an allocation failure.

    OpenCV, ONNX Runtime and PyTorch's CPU allocator use generic exception types, so their messages are matched.
    """
    while error is not None:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
            return True
        # The messages of DressformError and OSError contain file names, which could match.
        if not isinstance(error, DressformError | OSError) and OUT_OF_MEMORY_PATTERN.search(str(error)):
            return True
        error = error.__cause__
    return False


def format_path(path: Path) -> str:
    """Return `path` with line breaks and terminal control characters escaped."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(path))
