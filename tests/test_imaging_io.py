import contextlib
import io
import os
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import encode_image
from PIL import ExifTags, Image, ImageCms, ImageFile

from dressform import OutputError, PhotoError
from dressform.imaging.reading import read_photo
from dressform.imaging.writing import ENCODER_OPTIONS, encode_output_image, write_image

PIXELS = cv2.resize(np.random.default_rng(0).integers(60, 200, (4, 3, 3), np.uint8), (96, 128))
IMAGE = Image.fromarray(PIXELS)


def compute_mean_error(pixels, expected=PIXELS):
    return np.abs(pixels.astype(float) - expected).mean()


def encode_heic():
    stream = io.BytesIO()
    pillow_heif.from_pillow(IMAGE).save(stream, quality=95)
    return stream.getvalue()


ENCODINGS = {
    "jpeg": lambda: encode_image(IMAGE, "JPEG", quality=95),
    "png": lambda: encode_image(IMAGE, "PNG"),
    "webp": lambda: encode_image(IMAGE, "WEBP", quality=95),
    "avif": lambda: encode_image(IMAGE, "AVIF", quality=95),
    "mpo": lambda: encode_image(IMAGE, "MPO", save_all=True, append_images=[IMAGE.rotate(180)], quality=95),
    "heic": encode_heic,
    "cmyk": lambda: encode_image(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "palette": lambda: encode_image(IMAGE.quantize(256), "PNG"),
    "opaque alpha": lambda: encode_image(IMAGE.convert("RGBA"), "PNG"),
    "16-bit": lambda: cv2.imencode(".png", PIXELS[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "damaged profile": lambda: encode_image(IMAGE, "PNG", icc_profile=b"not a profile"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_decodes_to_the_same_pixels(encoding):
    photo = read_photo(ENCODINGS[encoding]())
    assert compute_mean_error(photo.pixels) < 3
    assert photo.alpha is None


def test_16_bit_gray_is_scaled_and_not_clipped():
    gray = PIXELS[..., 0]
    photo = read_photo(encode_image(Image.fromarray(gray.astype(np.uint16) * 257), "PNG"))
    assert compute_mean_error(photo.pixels, gray[..., None]) == 0


@pytest.mark.parametrize("is_pil_image", [False, True])
@pytest.mark.parametrize(("tag", "angle"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_applied(tag, angle, is_pil_image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    content = encode_image(IMAGE.rotate(angle, expand=True), "JPEG", exif=exif, quality=95)
    assert compute_mean_error(read_photo(Image.open(io.BytesIO(content)) if is_pil_image else content).pixels) < 3


def create_display_p3_profile():
    """Return the sRGB profile with Display P3 primaries. Both have the same transfer function and white point."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def test_display_p3_is_converted_to_srgb():
    srgb_red_in_p3 = Image.new("RGB", (40, 40), (234, 51, 35))
    assert (
        compute_mean_error(
            read_photo(encode_image(srgb_red_in_p3, "PNG", icc_profile=create_display_p3_profile())).pixels, (255, 0, 0)
        )
        < 3
    )


def test_an_srgb_profile_changes_no_pixel():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert compute_mean_error(read_photo(encode_image(IMAGE, "PNG", icc_profile=profile)).pixels) == 0


def test_colors_under_transparent_pixels_are_discarded():
    alpha = np.zeros(PIXELS.shape[:2], np.uint8)
    alpha[:50] = 255
    source = Image.fromarray(np.dstack([PIXELS, alpha]))
    photo = read_photo(source)
    assert (photo.pixels[50:] == 255).all()
    assert (photo.pixels[:50] == PIXELS[:50]).all()
    assert (photo.alpha == alpha).all()
    assert (np.asarray(source)[..., :3] == PIXELS).all()


def test_input_array_is_copied():
    pixels = PIXELS.copy()
    photo = read_photo(pixels)
    pixels[:] = 0
    assert compute_mean_error(photo.pixels) == 0


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(10_001, 10_000), (30_000, 30_000), (40_000, 40)])
def test_oversized_image_is_rejected_before_decoding(size, monkeypatch):
    content = encode_image(Image.new("1", size), "PNG", compress_level=1)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(PhotoError, match="100 megapixels"):
        read_photo(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JPEG"),
        (b"<html>404</html>", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 99 99\n", "not a JPEG"),
        (ENCODINGS["jpeg"]()[:1500], "damaged"),
        (encode_image(Image.new("RGB", (1, 1)), "PNG"), "too small"),
        (None, "No such file"),
    ],
    ids=["empty", "page", "postscript", "truncated", "tiny", "missing"],
)
def test_error_names_the_file_and_the_cause_on_one_line(tmp_path, content, cause):
    path = tmp_path / "Été\n사진.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(PhotoError, match=rf"Été\\n사진\.jpg: .*{cause}"):
        read_photo(path)


@pytest.mark.parametrize("array", [PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS.ravel()])
def test_ambiguous_array_is_rejected(array):
    with pytest.raises(PhotoError, match="expected uint8"):
        read_photo(array)


@given(st.sampled_from(["jpeg", "png", "webp", "avif", "mpo"]), st.integers(0, 600), st.binary(min_size=1, max_size=8))
def test_corruption_raises_no_exception_other_than_photo_error(encoding, offset, noise):
    content = bytearray(ENCODINGS[encoding]())
    content[offset : offset + len(noise)] = noise
    with contextlib.suppress(PhotoError):
        pixels = read_photo(bytes(content)).pixels
        assert (pixels.dtype, pixels.shape[2:]) == (np.uint8, (3,))


@pytest.mark.parametrize("encoding", ["jpeg", "png", "webp", "avif", "heic"])
def test_truncated_file_is_rejected(encoding):
    content = ENCODINGS[encoding]()
    with pytest.raises(PhotoError, match="damaged"):
        read_photo(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("suffix", ENCODER_OPTIONS)
def test_output_is_marked_synthetic(tmp_path, suffix):
    path = tmp_path / f"out{suffix.upper()}"
    write_image(IMAGE, path)
    with Image.open(path) as written:
        assert b"digitalsourcetype/compositeSynthetic" in written.info["xmp"]
        assert compute_mean_error(np.asarray(written.convert("RGB"))) < 3


@pytest.mark.parametrize("suffix", ENCODER_OPTIONS)
def test_quality_applies_only_to_lossy_formats(suffix):
    default, low_quality = encode_output_image(IMAGE, suffix), encode_output_image(IMAGE, suffix, quality=30)
    if suffix == ".png":
        assert low_quality == default
    else:
        assert len(low_quality) < len(default)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_not_overwritten_under_another_name(tmp_path, link):
    original = tmp_path / "me.png"
    original.write_bytes(b"original")
    link(original, tmp_path / "alias.png")
    with pytest.raises(OutputError, match="one of the inputs"):
        write_image(IMAGE, tmp_path / "alias.png", [original])
    assert original.read_bytes() == b"original"


def test_failed_write_keeps_the_previous_file_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.jpg"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OutputError, match="No space left"):
        write_image(IMAGE, path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"
