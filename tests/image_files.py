"""Generate image files with colour, orientation and text metadata. Each one shows `RED` when decoded correctly."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
from PIL import Image

RED = (200, 30, 40)
RED_IN_P3, RED_IN_ADOBE_RGB = (184, 50, 49), (171, 35, 45)
BYTE, ASCII, SHORT, LONG, RATIONAL = 1, 2, 3, 4, 5
ORIENTATION, X_RESOLUTION = 274, 282


def encode_image(image, file_format, **options):
    stream = io.BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


def create_image(color=RED):
    return Image.new("RGB", (64, 48), color)


def create_png(color, *chunks, after_pixels=False, **options):
    content = encode_image(create_image(color), "PNG", **options)
    offset = len(content) - 12 if after_pixels else 33
    encoded_chunks = (
        struct.pack(">I4s", len(payload), chunk_type) + payload + zlib.crc32(chunk_type + payload).to_bytes(4)
        for chunk_type, payload in chunks
    )
    return b"".join([content[:offset], *encoded_chunks, content[offset:]])


def create_cicp_png(color, primaries, transfer, is_full_range=True, **options):
    return create_png(color, (b"cICP", bytes([primaries, transfer, 0, is_full_range])), **options)


def create_nclx_avif(color, primaries, transfer, mode="RGB"):
    content = bytearray(encode_image(create_image(color).convert(mode), "AVIF", quality=100, subsampling="4:4:4"))
    struct.pack_into(">HH", content, content.index(b"colrnclx") + 8, primaries, transfer)
    return bytes(content)


def create_heic(color, **options):
    stream = io.BytesIO()
    pillow_heif.from_pillow(create_image(color)).save(stream, quality=100, chroma=444, **options)
    return stream.getvalue()


def create_nclx_heic(color, primaries, transfer):
    return create_heic(
        color, color_primaries=primaries, transfer_characteristics=transfer, matrix_coefficients=6, full_range_flag=1
    )


def create_adobe_rgb_exif(color_space=0xFFFF):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: color_space, 0xA005: {1: "R03"}}
    return exif.tobytes()


def pack_directory(*entries):
    """Return a little-endian TIFF header and IFD of (tag, field type, count, inline value) `entries`."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"II*\0" + struct.pack("<IH", 8, len(entries)) + fields + bytes(4)


def create_tiff(samples, photometric=1, bit_depth=None, is_compressed=False, extra_entries=()):
    payload = zlib.compress(samples.tobytes()) if is_compressed else samples.tobytes()
    if bit_depth == 12:
        payload = np.packbits(samples[..., None] >> np.arange(11, -1, -1) & 1).tobytes()
    tags = {256: samples.shape[1], 257: len(samples), 258: bit_depth or 8 * samples.itemsize}
    tags |= {259: 8 if is_compressed else 1, 262: photometric, 273: 512, 277: np.atleast_3d(samples).shape[2]}
    tags |= {278: len(samples), 279: len(payload), 339: " uif".index(samples.dtype.kind)}
    entries = [(tag, LONG, 1, struct.pack("<I", value)) for tag, value in tags.items()]
    return pack_directory(*sorted([*entries, *extra_entries])).ljust(512, b"\0") + payload


def create_file_with_exif(file_format, exif):
    """Substitute `exif` for a valid block of equal length, because encoders reject or repair a malformed one."""
    placeholder = pack_directory((305, ASCII, 4, b"abc\0")).ljust(len(exif), b"\1")
    exif = exif.ljust(len(placeholder), b"\0")
    if file_format == "HEIF":
        content = create_heic(RED, exif=b"Exif\0\0" + placeholder)
    elif file_format == "PNG":
        return create_png(RED, (b"eXIf", exif))
    else:
        content = encode_image(create_image(), file_format, exif=b"Exif\0\0" + placeholder, quality=100)
    assert placeholder in content
    return content.replace(placeholder, exif)


MISTYPED_ENTRIES = [(ORIENTATION, SHORT, 1, b"\6"), (X_RESOLUTION, ASCII, 3, b"72")]
MISTYPED_EXIF = pack_directory(*MISTYPED_ENTRIES)
EXIF_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"]
