import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from image_files import (
    ASCII,
    BYTE,
    EXIF_FORMATS,
    LONG,
    MISTYPED_ENTRIES,
    MISTYPED_EXIF,
    ORIENTATION,
    RED,
    RED_IN_ADOBE_RGB,
    RED_IN_P3,
    X_RESOLUTION,
    create_adobe_rgb_exif,
    create_cicp_png,
    create_file_with_exif,
    create_image,
    create_nclx_avif,
    create_nclx_heic,
    create_png,
    create_tiff,
    encode_image,
    pack_directory,
)
from PIL import Image, ImageCms, ImageOps

from dressform import PhotoError
from dressform.imaging.containers import MAX_METADATA_BYTES, split_jpeg
from dressform.imaging.reading import count_pixels, get_decoder_revision, open_image, read_photo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GRAY = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
ADOBE_RGB_CHRM = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
SRGB_CHRM = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
CONVERTED_FILES = {
    "adobe-jpeg": lambda: encode_image(create_image(RED_IN_ADOBE_RGB), "JPEG", exif=create_adobe_rgb_exif()),
    "adobe-code-2": lambda: encode_image(create_image(RED_IN_ADOBE_RGB), "PNG", exif=create_adobe_rgb_exif(2)),
    "adobe-chrm": lambda: create_png(RED_IN_ADOBE_RGB, (b"cHRM", ADOBE_RGB_CHRM), (b"gAMA", (45471).to_bytes(4))),
    "p3-png": lambda: create_cicp_png(RED_IN_P3, 12, 13),
    "p3-png-over-icc": lambda: create_cicp_png(RED_IN_P3, 12, 13, icc_profile=SRGB_PROFILE),
    "p3-avif": lambda: create_nclx_avif(RED_IN_P3, 12, 13),
    "p3-heic": lambda: create_nclx_heic(RED_IN_P3, 12, 13),
    "bt2020": lambda: create_cicp_png((163, 65, 48), 9, 13),  # by the matrix of ITU-R BT.2087
    "linear": lambda: create_cicp_png((147, 3, 5), 1, 8),
    "linear-gama": lambda: create_png((147, 3, 5), (b"gAMA", (100_000).to_bytes(4))),
    "narrow-range": lambda: create_cicp_png((188, 42, 50), 1, 13, is_full_range=False),
}
SRGB_FILES = {
    "cicp": lambda: create_cicp_png(RED, 1, 13),
    "unspecified": lambda: create_cicp_png(RED, 2, 2),
    "gama-and-chrm": lambda: create_png(RED, (b"cHRM", SRGB_CHRM), (b"gAMA", (45455).to_bytes(4))),
    "zero-gama-and-chrm": lambda: create_png(RED, (b"cHRM", bytes(32)), (b"gAMA", bytes(4))),
    "icc-over-exif": lambda: create_png(RED, exif=create_adobe_rgb_exif(), icc_profile=SRGB_PROFILE),
    "stale-interop-index": lambda: create_png(RED, exif=create_adobe_rgb_exif(1)),
    "text-keys": lambda: create_png(RED, (b"tEXt", b"gamma\x001"), (b"tEXt", b"transparency\0none")),
}


def get_max_error(pixels, expected=RED):
    return np.abs(pixels.astype(int) - expected).max()


@pytest.mark.parametrize("case", CONVERTED_FILES)
def test_declared_color_space_is_converted(case, tmp_path):
    (path := tmp_path / "image").write_bytes(content := CONVERTED_FILES[case]())
    assert get_max_error(read_photo(path).pixels) <= 3
    assert get_decoder_revision(path)
    with Image.open(io.BytesIO(content)) as unloaded_image, Image.open(path) as loaded_image:
        loaded_image.load()
        for image in (unloaded_image, unloaded_image, loaded_image):
            assert get_max_error(read_photo(image).pixels) <= 3


@pytest.mark.parametrize("case", SRGB_FILES)
def test_srgb_pixels_and_cache_keys_are_unchanged(case, tmp_path):
    (path := tmp_path / "image").write_bytes(SRGB_FILES[case]())
    assert get_max_error(read_photo(path).pixels) == 0
    assert get_decoder_revision(path) == b""


@pytest.mark.parametrize("primaries", [4, 5, 6, 7, 8, 9, 11, 12, 22])
def test_neutral_colors_stay_neutral(primaries):
    for level in (0, 1, 128, 255):
        assert get_max_error(read_photo(create_cicp_png((level,) * 3, primaries, 13)).pixels, level) == 0


@pytest.mark.parametrize("create_file", [create_cicp_png, create_nclx_avif, create_nclx_heic])
@pytest.mark.parametrize(
    ("primaries", "transfer", "cause"), [(9, 16, "HDR.*PQ"), (9, 18, "HDR.*HLG"), (10, 13, "primaries 10")]
)
def test_unsupported_color_space_is_rejected(create_file, primaries, transfer, cause):
    with pytest.raises(PhotoError, match=cause):
        read_photo(create_file(RED, primaries, transfer))


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("photometric", [0, 1])
@pytest.mark.parametrize("samples", [GRAY, GRAY * np.uint16(257)], ids=["8-bit", "16-bit"])
def test_gray_tiff_follows_its_photometric_interpretation(samples, photometric, is_compressed):
    content = create_tiff(samples if photometric else ~samples, photometric, is_compressed=is_compressed)
    assert get_max_error(read_photo(content).pixels, GRAY[..., None]) == 0


def test_12_bit_tiff_is_scaled():
    assert get_max_error(read_photo(create_tiff(GRAY * np.uint16(16), bit_depth=12)).pixels, GRAY[..., None]) == 0


@pytest.mark.parametrize("is_rgb", [False, True])
@pytest.mark.parametrize(
    ("dtype", "cause"),
    [
        *((f"f{size}", f"{8 * size}-bit floating-point") for size in (2, 4, 8)),
        *((f"i{size}", f"{8 * size}-bit signed") for size in (1, 2, 4)),
        ("u4", "32-bit unsigned"),
    ],
)
def test_tiff_without_a_white_level_is_rejected(dtype, cause, is_rgb):
    with pytest.raises(PhotoError, match=cause):
        read_photo(create_tiff(np.ones((48, 64, 3 if is_rgb else 1), dtype), 2 if is_rgb else 1))


def test_32_bit_label_map_still_opens(tmp_path):
    (path := tmp_path / "labels.tif").write_bytes(create_tiff(GRAY.astype(np.int32)))
    assert np.array_equal(open_image(path), GRAY)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(orientation, file_format):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    content = encode_image(Image.fromarray(np.dstack([GRAY, ~GRAY])), file_format, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.array_equal(read_photo(content).alpha, expected.getchannel("A"))


@pytest.mark.parametrize("file_format", [*EXIF_FORMATS, "TIFF"])
def test_mistyped_exif_tag_does_not_prevent_rotation(file_format):
    if file_format == "TIFF":
        content = create_tiff(np.asarray(create_image()), 2, extra_entries=MISTYPED_ENTRIES)
    else:
        content = create_file_with_exif(file_format, MISTYPED_EXIF)
    pixels = read_photo(content).pixels
    # AVIF and HEIF store the orientation outside EXIF.
    assert pixels.shape[:2] == ((48, 64) if file_format in ("AVIF", "HEIF") else (64, 48))
    assert get_max_error(pixels) <= 3


@pytest.mark.parametrize("entry", [(BYTE, 1, b"\6"), (ASCII, 2, b"6"), (LONG, 1, b"\6")])
def test_mistyped_orientation_is_applied(entry):
    content = create_file_with_exif("JPEG", pack_directory((ORIENTATION, *entry)))
    for source in (content, Image.open(io.BytesIO(content))):
        assert read_photo(source).pixels.shape[:2] == (64, 48)


def test_split_jpeg_preserves_the_exif_payload():
    exif = pack_directory((ORIENTATION, LONG, 1, b"\6"), (X_RESOLUTION, ASCII, 1, b""), (296, 10, 1, b""))
    stream, metadata = split_jpeg(create_file_with_exif("JPEG", exif))
    assert "exif" not in Image.open(stream).info
    assert metadata == {"exif": b"Exif\0\0" + exif}


@pytest.mark.parametrize("file_format", EXIF_FORMATS)
def test_random_exif_corruption_never_prevents_decoding(file_format):
    rng, tags = np.random.default_rng(0), [ORIENTATION, 282, 296, 318, 319, 700, 0x8769, 0x8825, 0xA005]
    template = create_file_with_exif(file_format, placeholder := pack_directory(*MISTYPED_ENTRIES * 3))
    for _ in range(60):
        entries = [(tag, rng.integers(14), rng.integers(4), rng.bytes(1)) for tag in rng.choice(tags, 6)]
        exif = bytearray(pack_directory(*entries))
        exif[rng.integers(len(exif))] = rng.integers(256)
        content = template.replace(placeholder, exif)
        assert count_pixels(content, "photo") == 48 * 64
        assert get_max_error(read_photo(content).pixels) <= 3


@pytest.mark.parametrize("after_pixels", [False, True])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_png_with_large_xmp_is_read_with_its_orientation(is_compressed, after_pixels):
    xmp = b" " * 1_400_000 + b'<rdf:Description tiff:Orientation="6"/>'
    payload = b"XML:com.adobe.xmp\0" + (b"\1\0\0\0" + zlib.compress(xmp) if is_compressed else b"\0\0\0\0" + xmp)
    pixels = read_photo(create_png(RED, (b"iTXt", payload), after_pixels=after_pixels)).pixels
    assert (pixels.shape[:2], get_max_error(pixels)) == ((64, 48), 0)


def test_png_text_is_read_in_bounded_memory():
    compressed_text = zlib.compress(bytes(5 * MAX_METADATA_BYTES), 1)
    chunks = [(b"zTXt", keyword + b"\0\0" + compressed_text) for keyword in (b"XML:com.adobe.xmp", b"Comment")]
    content = create_png(RED, *chunks * 10)
    tracemalloc.start()
    try:
        pixels, peak_bytes = read_photo(content).pixels, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert get_max_error(pixels) == 0
    assert peak_bytes < 3 * MAX_METADATA_BYTES
