"""Read the PNG, JPEG and AVIF metadata that Pillow omits or rejects, into the keys of `Image.info`.

The key "cicp" holds ITU-T H.273 code points: (colour primaries, transfer characteristics, is full range).
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_METADATA_BYTES = 16 << 20  # per chunk, before and after decompression; the remainder is ignored
MAX_KEYWORD_BYTES = 80
PNG_DECODER_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"gAMA", b"cHRM", b"sRGB"}
PNG_METADATA_KEYS = {b"cICP": "cicp", b"iCCP": "icc_profile", b"eXIf": "exif"}
PNG_TEXT_KEYS = {b"XML:com.adobe.xmp": "xmp", b"Raw profile type exif": "Raw profile type exif", b"exif": "exif"}


def split_png(file: IO[bytes]) -> tuple[IO[bytes], dict[str, Any]]:
    """Return a PNG of the chunks that decoding needs, and the colour and orientation metadata.

    All other chunks are skipped without being read, so their size and number cost no memory.
    """
    stream, metadata, file_size = io.BytesIO(), dict[str, Any](), file.seek(0, io.SEEK_END)
    offset, chunk_type = stream.write(PNG_SIGNATURE), b""
    while chunk_type != b"IEND" and offset + 8 <= file_size:
        file.seek(offset)
        length, chunk_type = struct.unpack(">I4s", header := file.read(8))
        key = PNG_METADATA_KEYS.get(chunk_type)
        if chunk_type in PNG_DECODER_CHUNKS:
            stream.write(header)
            stream.write(file.read(min(length + 4, file_size - offset)))
        elif chunk_type in (b"tEXt", b"zTXt", b"iTXt"):
            key = PNG_TEXT_KEYS.get(file.read(min(length, MAX_KEYWORD_BYTES)).partition(b"\0")[0])
        if key and key not in metadata:
            file.seek(offset + 8)
            metadata[key] = None  # a malformed chunk is ignored, and so are its duplicates
            with suppress(zlib.error, struct.error):
                payload = _parse_png_chunk(chunk_type, file.read(min(length, MAX_METADATA_BYTES)))
                metadata[key] = payload.decode("latin-1") if key == "Raw profile type exif" else payload
        offset += length + 12
    stream.seek(0)
    return stream, {key: value for key, value in metadata.items() if value}


def _parse_png_chunk(chunk_type: bytes, payload: bytes) -> Any:
    if chunk_type == b"cICP":
        return struct.unpack("BBx?", payload)
    if chunk_type == b"eXIf":
        return payload
    payload = payload.partition(b"\0")[2]  # after the keyword
    if chunk_type == b"tEXt":
        return payload
    if chunk_type == b"iTXt":
        is_compressed, payload = payload[:1] == b"\1", payload[2:].split(b"\0", 2)[-1]
        return zlib.decompressobj().decompress(payload, MAX_METADATA_BYTES) if is_compressed else payload
    return zlib.decompressobj().decompress(payload[1:], MAX_METADATA_BYTES)


def split_jpeg(content: bytes) -> tuple[IO[bytes], dict[str, Any]]:
    """Return a JPEG whose EXIF segment has an unknown identifier, and that segment's payload."""
    match = re.search(rb"\xff\xe1(..)Exif\0\0", content, re.DOTALL)
    if match is None:
        return io.BytesIO(content), {}
    start, end = match.end(1), match.start(1) + int.from_bytes(match[1])
    return io.BytesIO(content[:start] + b"skip" + content[start + 4 :]), {"exif": content[start:end]}


def read_avif_metadata(content: bytes) -> dict[str, Any]:
    """Return the `nclx` property of the primary item. Alpha planes and gain maps have their own."""
    boxes = _get_meta_boxes(memoryview(content))
    with suppress(KeyError, IndexError, struct.error):
        primary_id, item_properties = int.from_bytes(boxes[b"pitm"][4:]), dict(_iterate_boxes(boxes[b"iprp"]))
        properties = list(_iterate_boxes(item_properties[b"ipco"]))
        for index in _get_property_indices(item_properties[b"ipma"], primary_id):
            box_type, payload = properties[index]
            if box_type == b"colr" and bytes(payload[:4]) == b"nclx":
                # The decoder has already applied the matrix coefficients and the range.
                return {"cicp": (*struct.unpack_from(">HH", payload, 4), True)}
    return {}


def remove_avif_exif(content: bytes) -> IO[bytes]:
    """Return a copy whose EXIF item has an unknown type. An AVIF's orientation is in its `irot` and `imir` boxes."""
    copy = bytearray(content)
    if item_info := _get_meta_boxes(memoryview(copy)).get(b"iinf"):
        item_info[:] = bytes(item_info).replace(b"Exif", b"skip")
    return io.BytesIO(copy)


def _get_meta_boxes(content: memoryview) -> dict[bytes, memoryview]:
    meta_boxes = (payload for box_type, payload in _iterate_boxes(content) if box_type == b"meta")
    return dict(_iterate_boxes(next(meta_boxes, content[:0])[4:]))


def _iterate_boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and payload of each ISO base media box in `content`."""
    while len(content) >= 8:
        size, box_type = struct.unpack_from(">I4s", content)
        header_size, size = (16, int.from_bytes(content[8:16])) if size == 1 else (8, size or len(content))
        if size < header_size:
            return
        yield box_type, content[header_size:size]
        content = content[size:]


def _get_property_indices(ipma: memoryview, item_id: int) -> list[int]:
    """Return the zero-based indices into `ipco` that an `ipma` box associates with `item_id`."""
    id_size, index_size, offset = 4 if ipma[0] else 2, 2 if ipma[3] & 1 else 1, 8
    while offset < len(ipma):
        start = offset + id_size + 1
        end = start + index_size * ipma[start - 1]
        if int.from_bytes(ipma[offset : start - 1]) == item_id:
            entries = (int.from_bytes(ipma[index : index + index_size]) for index in range(start, end, index_size))
            essential_bit = 1 << 8 * index_size - 1
            return [entry % essential_bit - 1 for entry in entries if entry % essential_bit]
        offset = end
    return []
