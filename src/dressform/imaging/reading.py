"""Decode image files to upright sRGB arrays."""

import importlib.util
import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from dressform.arrays import Array, make_read_only
from dressform.errors import PhotoError, format_path
from dressform.files import hash_file
from dressform.imaging.color_spaces import (
    UnsupportedColorError,
    check_tiff_samples,
    convert_to_srgb,
    is_standard_encoding,
)
from dressform.imaging.containers import PNG_SIGNATURE, read_avif_metadata, remove_avif_exif, split_jpeg, split_png
from dressform.imaging.exif import get_transposition

type ImageSource = str | os.PathLike[str] | bytes | Image.Image | Array

MAX_PIXELS = 100_000_000
MIN_SIDE = 32
MAX_SIDE = 32_000  # OpenCV samples with 16-bit coordinates
# An allowlist, because some of Pillow's other plugins run external programs. MPO is read as JPEG.
READABLE_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
# Pillow raises the last five for TIFF and EXIF fields of an unexpected type.
DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError),
    *(TypeError, AttributeError, LookupError, ArithmeticError, struct.error),
)


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright sRGB image. `pixels` is composited on white, so colours under transparent pixels are discarded."""

    pixels: Array  # (H, W, 3) uint8
    alpha: Array | None  # (H, W) uint8, only if some pixel is not opaque
    name: str  # identifies the image in messages
    path: Path | None = None


def read_photo(source: ImageSource, role: str = "photo") -> Photo:
    """Decode `source`, or raise `PhotoError`. `role` names the image in messages if `source` is not a path."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = format_path(path) if path else f"the {role}"
    if not isinstance(source, str | os.PathLike | bytes | Image.Image | np.ndarray):
        raise TypeError(f"{name}: expected a path, bytes, a PIL image or an array, got {type(source).__name__}")
    with _translate_errors(name):
        pixels, alpha = _decode_to_srgb(path or source, name)
    alpha = None if alpha is None else make_read_only(alpha)
    return Photo(make_read_only(pixels), alpha, name, path and path.absolute())


def open_image(path: Path) -> Image.Image:
    """Decode `path` upright and without colour conversion, for images such as label maps."""
    with _translate_errors(format_path(path)), _load_image(path, format_path(path)) as image:
        upright_image = _transpose_image(image, get_transposition(image))
        upright_image.format = image.format
        return upright_image


def count_pixels(content: bytes, role: str) -> int:
    """Return width times height from the header of the image file `content`, without decoding it."""
    with _translate_errors(f"the {role}"):
        image = _open_image(io.BytesIO(content))
        return image.width * image.height


def get_decoder_revision(path: Path) -> bytes:
    """Return the part of a cache key that identifies the colour conversion of `path`, without decoding it.

    It is empty for sRGB and ICC-tagged files, whose stored cache entries have no revision.
    """
    with _translate_errors(format_path(path)), path.open("rb") as file:
        return b"" if is_standard_encoding(_open_image(file)) else b"colour-2"


def hash_photo(path: Path) -> str:
    with _translate_errors(format_path(path)):
        return hash_file(path)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert I/O and decoder exceptions to a `PhotoError` that starts with `name`."""
    try:
        yield
    except Image.DecompressionBombError:
        raise PhotoError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        hint = "" if "HEIF" in _get_formats() else " (HEIC needs the `heic` extra)"
        raise PhotoError(f"{name}: not a JPEG, PNG, WebP or AVIF image, or a damaged one{hint}") from None
    except UnsupportedColorError as error:
        raise PhotoError(f"{name}: {error}; export the image as 8-bit or 16-bit sRGB") from None
    except DECODING_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged: {' '.join(str(error).split())}"
        raise PhotoError(f"{name}: {cause}") from error


@cache
def _get_formats() -> tuple[str, ...]:
    if importlib.util.find_spec("pillow_heif") is None:
        return READABLE_FORMATS
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*READABLE_FORMATS, "HEIF")


def _decode_to_srgb(source: ImageSource, name: str) -> tuple[Array, Array | None]:
    with _load_image(source, name) as image:
        transposition = get_transposition(image)
        image, alpha = convert_to_srgb(image)
    image = _transpose_image(image, transposition)
    if alpha is None or alpha.getextrema()[0] == 255:
        return np.asarray(image), None
    alpha = _transpose_image(alpha, transposition)
    image.paste("white", mask=ImageOps.invert(alpha))
    return np.asarray(image), np.asarray(alpha)


def _transpose_image(image: Image.Image, transposition: Image.Transpose | None) -> Image.Image:
    return image if transposition is None else image.transpose(transposition)


@contextmanager
def _load_image(source: ImageSource, name: str) -> Iterator[Image.Image]:
    """Yield the loaded image while its file is open, because Pillow reads a TIFF's EXIF tags lazily."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise PhotoError(
                f"{name}: expected uint8 (H, W), (H, W, 3) or (H, W, 4), got {source.dtype} {source.shape}"
            )
        _check_size(source.shape[1], source.shape[0], name)
        yield Image.fromarray(source)
    elif isinstance(source, Image.Image):
        _check_size(*source.size, name)
        _restore_cicp(source)
        source.load()
        yield source
    else:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            image = _open_image(file if file.seekable() else io.BytesIO(file.read()))
            _check_size(*image.size, name)
            image.load()
            yield image


def _open_image(file: IO[bytes]) -> Image.Image:
    """Read the header and metadata of a seekable `file`."""
    header, metadata = file.read(16), dict[str, Any]()
    if header.startswith(PNG_SIGNATURE):
        file, metadata = split_png(file)
    try:
        image = Image.open(file, formats=_get_formats())
    except DECODING_ERRORS:
        # The JPEG and AVIF plugins parse EXIF while opening, and reject the file if a tag is malformed.
        if header.startswith(b"\xff\xd8"):
            file, metadata = split_jpeg(_read_content(file))
        elif header[4:8] == b"ftyp":
            file = remove_avif_exif(_read_content(file))
        else:
            _check_tiff_header(file, header)
            raise
        image = Image.open(file, formats=_get_formats())
    if image.format == "AVIF":
        metadata = read_avif_metadata(_read_content(file))
    image.info.update(metadata.items())
    return image


def _check_tiff_header(file: IO[bytes], header: bytes) -> None:
    """Raise `UnsupportedColorError` if the sample format is the reason that Pillow cannot open a TIFF."""
    with suppress(*DECODING_ERRORS):
        tags = TiffImagePlugin.ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])  # "+" is BigTIFF
        file.seek(tags.next)
        tags.load(file)
        check_tiff_samples(tags)


def _restore_cicp(image: Image.Image) -> None:
    """Add the code points that Pillow omits to the `info` of a caller's image, if its file is still available."""
    if image.format not in ("PNG", "AVIF") or "cicp" in image.info:
        return
    stream, filename = getattr(image, "fp", None), getattr(image, "filename", "")
    with suppress(OSError, ValueError):  # closed or deleted
        content = _read_content(stream) if stream else Path(filename).read_bytes()
        metadata = split_png(io.BytesIO(content))[1] if image.format == "PNG" else read_avif_metadata(content)
        if "cicp" in metadata:
            image.info["cicp"] = metadata["cicp"]


def _read_content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limit = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side"
        raise PhotoError(f"{name}: {width}x{height} is larger than the limit of {limit}")
    if min(width, height) < MIN_SIDE:
        raise PhotoError(f"{name}: {width}x{height} is too small; each side needs at least {MIN_SIDE} pixels")
