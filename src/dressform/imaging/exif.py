"""Read EXIF tags. A mistyped or damaged tag never prevents decoding the pixels."""

from typing import Any

from PIL import ExifTags, Image

TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_tag(image: Image.Image, tag: int, directory: ExifTags.IFD | None = None) -> Any:
    """Return the value of `tag` in `directory` (default: IFD0), or None if it is absent or unreadable."""
    try:
        exif = Image.Image.getexif(image)  # the PNG plugin's override would decode the pixels
        return (exif.get_ifd(directory) if directory else exif).get(tag)
    except MemoryError:
        raise
    except Exception:  # Pillow's parser raises whichever exception the malformed value causes
        return None


def get_transposition(image: Image.Image) -> Image.Transpose | None:
    """Return the operation that makes a loaded `image` upright, for an Orientation tag of any field type.

    `ImageOps.exif_transpose` also serialises all other tags, which fails if one of them is mistyped.
    """
    orientation = read_tag(image, ExifTags.Base.Orientation)
    if isinstance(orientation, bytes):
        orientation = orientation.decode("latin-1")
    if isinstance(orientation, str) and orientation:
        orientation = int(orientation[0]) if orientation[0].isdecimal() else ord(orientation[0])
    return TRANSPOSITIONS.get(orientation)
