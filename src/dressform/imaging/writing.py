"""Validate output paths and write images without the metadata of the inputs."""

import codecs
import io
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from dressform.errors import ImageTooLargeError, OutputError, format_path
from dressform.files import open_atomic

SYNTHETIC_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/compositeSynthetic"/>'
    "</rdf:RDF></x:xmpmeta>"
)
_JPEG_OPTIONS = {"format": "JPEG", "quality": 95, "subsampling": 0}
ENCODER_OPTIONS: dict[str, dict[str, Any]] = {
    ".jpg": _JPEG_OPTIONS,
    ".jpeg": _JPEG_OPTIONS,
    ".png": {"format": "PNG", "compress_level": 2},
    ".webp": {"format": "WEBP", "quality": 95, "method": 2},
    ".avif": {"format": "AVIF", "quality": 90, "speed": 8},
}
# The limits of libjpeg and libwebp, and the largest side that libavif decodes by default.
MAX_SIDE_BY_FORMAT = {"JPEG": 65_500, "WEBP": 16_383, "AVIF": 32_768}


def is_own_image(path: Path) -> bool:
    """Return whether the file at `path` came from `encode_output_image`, without decoding its pixels.

    Other generators use the same IPTC source type, so the whole XMP packet must match. Editors that preserve the packet
    usually add EXIF, which Dressform never writes.
    """
    try:
        if not path.is_file():  # opening a FIFO would block
            return False
        with Image.open(path, formats=sorted({options["format"] for options in ENCODER_OPTIONS.values()})) as image:
            return image.info.get("xmp") == SYNTHETIC_XMP.encode() and not image.info.get("exif")
    except Exception:  # Pillow's parsers raise many types on a malformed header
        return False


def check_output_path(path: Path, inputs: Iterable[Path], suffixes: Collection[str] = ENCODER_OPTIONS) -> None:
    """Raise `OutputError` if `path` has none of `suffixes`, cannot be a file, or is one of `inputs`."""
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{format_path(path)}: the name must end in one of {', '.join(suffixes)}")
    try:
        if not path.parent.is_dir():
            raise OutputError(f"{format_path(path)}: its directory does not exist")
        if path.is_dir():
            raise OutputError(f"{format_path(path)}: this is a directory")
        if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
            raise OutputError(f"{format_path(path)}: this is one of the inputs; choose another name")
    except OSError as error:
        raise OutputError(f"{format_path(path)}: {error.strerror}") from error


def check_replaceable(path: Path, is_own_output: Callable[[Path], bool] = is_own_image) -> None:
    """Raise unless `path` is absent, empty, or a regular file that `is_own_output` accepts."""
    try:
        if not path.exists(follow_symlinks=False):
            return
        if path.is_file() and (path.stat().st_size == 0 or is_own_output(path)):
            return
    except OSError as error:
        raise OutputError(f"{format_path(path)}: {error.strerror}") from error
    raise OutputError(
        f"{format_path(path)}: exists and is not an earlier output of this command; "
        "choose another output, or pass --overwrite to replace it"
    )


def has_csv_header(path: Path, columns: Iterable[str]) -> bool:
    """Return whether the first line of the file at `path` is exactly `columns`."""
    with path.open("rb") as file:
        return file.readline(4096).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") == ",".join(columns).encode()


def write_image(image: Image.Image, path: Path, inputs: Iterable[Path] = ()) -> None:
    """Write atomically, marked as a synthetic composite, and never over one of `inputs`."""
    check_output_path(path, inputs)
    try:
        with open_atomic(path) as file:
            file.write(encode_output_image(image, path.suffix))
    except ImageTooLargeError as error:
        raise ImageTooLargeError(f"{format_path(path)}: {error}") from None
    except (OSError, ValueError) as error:
        raise OutputError(f"{format_path(path)}: {getattr(error, 'strerror', None) or error}") from error


def encode_output_image(image: Image.Image, suffix: str, quality: int | None = None) -> bytes:
    """Encode `image` in the format of `suffix`, marked as a synthetic composite.

    `quality` overrides the format's default in `ENCODER_OPTIONS`. PNG is lossless and ignores it.
    """
    options: dict[str, Any] = ENCODER_OPTIONS[suffix.lower()] | ({} if quality is None else {"quality": quality})
    max_side = MAX_SIDE_BY_FORMAT.get(output_format := options["format"])
    if max_side and max(image.size) > max_side:
        raise ImageTooLargeError(
            f"the image is {image.width} x {image.height} px, but {output_format} is limited to {max_side:,} px "
            "a side; use PNG"
        )
    file, png_text = io.BytesIO(), PngImagePlugin.PngInfo()  # Pillow ignores `xmp` for PNG
    png_text.add_itxt("XML:com.adobe.xmp", SYNTHETIC_XMP)
    image.save(file, xmp=SYNTHETIC_XMP.encode(), pnginfo=png_text, **options)
    return file.getvalue()
