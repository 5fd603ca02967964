"""Convert decoded samples to 8-bit sRGB, from the colour space that the file declares."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from dressform.arrays import Array
from dressform.imaging.exif import read_tag

type Chromaticities = tuple[float, ...]  # CIE x and y of white, red, green and blue

D65, ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
SRGB = (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
ADOBE_RGB, ADOBE_RGB_GAMMA = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
UNSPECIFIED = 2
# ITU-T H.273, table 2.
CICP_CHROMATICITIES: dict[int, Chromaticities] = {
    **dict.fromkeys((0, 1, UNSPECIFIED), SRGB),
    4: (*ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *P3_PRIMARIES),
    12: (*D65, *P3_PRIMARIES),
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# Table 3. BT.709 and its equivalents specify a camera's curve, not a display's, so they are displayed as sRGB.
CICP_GAMMAS: dict[int, float | None] = {
    **dict.fromkeys((0, 1, UNSPECIFIED, 6, 7, 11, 12, 13, 14, 15)),
    4: 2.2,
    5: 2.8,
    8: 1.0,
}
HDR_TRANSFER_NAMES = {16: "PQ", 18: "HLG"}
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
STRIP_PIXELS = 1 << 18  # bounds the floating-point temporaries


class UnsupportedColorError(Exception):
    """The samples have no defined sRGB equivalent. The message gives the cause."""


@dataclass(frozen=True)
class ColorSpace:
    chromaticities: Chromaticities = SRGB
    gamma: float | None = None  # the decoding exponent; None for the sRGB transfer function
    is_full_range: bool = True


def convert_to_srgb(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """Return the RGB image and its alpha channel, if any. An opaque sRGB `image` is returned without a copy."""
    color_space, profile, alpha = get_color_space(image), image.info.get("icc_profile"), None
    image = _reduce_to_8_bits(image)
    if image.has_transparency_data:
        is_gray = image.mode in ("L", "LA", "La")
        image = image.convert("LA" if is_gray else "RGBA")
        alpha, image = image.getchannel("A"), image.convert("L" if is_gray else "RGB")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if profile and color_space is None:
        image = _apply_profile(image, profile)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if color_space in (None, ColorSpace()) else _apply_color_space(image, color_space), alpha


def get_color_space(image: Image.Image) -> ColorSpace | None:
    """Return the colour space that `image` declares, or None if it declares none or its ICC profile has precedence."""
    metadata = image.info
    cicp = metadata.get("cicp")
    if nclx := metadata.get("nclx_profile"):
        cicp = nclx["color_primaries"], nclx["transfer_characteristics"], True
    # Only in a PNG do code points override an ICC profile.
    if metadata.get("icc_profile") and not (cicp and image.format == "PNG"):
        return None
    if cicp and cicp != (UNSPECIFIED, UNSPECIFIED, True):
        return _parse_cicp(*cicp)
    if "srgb" in metadata or image.mode in ("CMYK", "LAB"):
        return None
    if "gamma" in metadata or "chromaticity" in metadata:
        encoding_exponent = metadata.get("gamma")
        gamma = 1 / encoding_exponent if isinstance(encoding_exponent, float) and encoding_exponent else None
        return _parse_colorimetry(metadata.get("chromaticity", SRGB), gamma)
    return _read_exif_color_space(image)


def is_standard_encoding(image: Image.Image) -> bool:
    """Return whether the samples span 8 or 16 bits from black to white, in sRGB or the space of an ICC profile."""
    color_space = get_color_space(image)
    overrides_profile = color_space is not None and "icc_profile" in image.info
    return color_space in (None, ColorSpace()) and not overrides_profile and _get_gray_range(image) == (0, 65535)


def check_tiff_samples(tags: Mapping[int, Any]) -> None:
    """Reject sample formats for which TIFF defines neither a white level nor a transfer function."""
    sample_format = np.max(tags.get(ExifTags.Base.SampleFormat, 1))
    bit_depth = np.max(tags.get(ExifTags.Base.BitsPerSample, 1))
    if sample_format != 1 or bit_depth > 16:
        sample_type = {1: "unsigned integer", 2: "signed integer", 3: "floating-point"}.get(sample_format, "untyped")
        raise UnsupportedColorError(f"{bit_depth}-bit {sample_type} TIFF samples have no defined white level")


def _parse_cicp(primaries: int, transfer: int, is_full_range: bool) -> ColorSpace:
    if transfer in HDR_TRANSFER_NAMES:
        raise UnsupportedColorError(f"the HDR transfer function {HDR_TRANSFER_NAMES[transfer]} is not supported")
    if transfer not in CICP_GAMMAS or primaries not in CICP_CHROMATICITIES:
        raise UnsupportedColorError(f"CICP colour primaries {primaries} with transfer {transfer} are not supported")
    return ColorSpace(CICP_CHROMATICITIES[primaries], CICP_GAMMAS[transfer], is_full_range)


def _read_exif_color_space(image: Image.Image) -> ColorSpace | None:
    """DCF marks Adobe RGB as ColorSpace 65535 with the interoperability index R03. Some cameras write ColorSpace 2."""
    code = read_tag(image, ExifTags.Base.ColorSpace, ExifTags.IFD.Exif)
    if code == 1:
        return None
    if code == 2 or read_tag(image, ExifTags.Interop.InteropIndex, ExifTags.IFD.Interop) in ("R03", b"R03", b"R03\0"):
        return ColorSpace(ADOBE_RGB, ADOBE_RGB_GAMMA)
    white, primaries = read_tag(image, ExifTags.Base.WhitePoint), read_tag(image, ExifTags.Base.PrimaryChromaticities)
    if isinstance(white, tuple) and isinstance(primaries, tuple):
        return _parse_colorimetry(white + primaries, read_tag(image, ExifTags.Base.Gamma, ExifTags.IFD.Exif))
    return None


def _parse_colorimetry(chromaticities: Any, gamma: Any) -> ColorSpace | None:
    """Return None for malformed values. Encoders describe sRGB by its rounded chromaticities and a gamma of 2.2."""
    try:
        points, exponent = np.array(chromaticities, float).reshape(8), float(gamma or 2.2)
    except TypeError, ValueError:
        return None
    if not (0.1 < exponent < 10 and ((points >= 0) & (points <= 1)).all() and points[1] > 0):
        return None
    if abs(np.linalg.det(_get_xyz(tuple(points))[:, 1:])) < 1e-3:  # collinear primaries
        return None
    is_srgb_curve = abs(exponent - 2.2) < 0.05
    if np.abs(points - SRGB).max() < 0.005:
        return ColorSpace(SRGB, None if is_srgb_curve else exponent)
    return ColorSpace(tuple(points.tolist()), exponent if gamma else None)


def _get_gray_range(image: Image.Image) -> tuple[int, int]:
    """Return the black and white levels of an image with over 8 bits. Pillow normalises only shallower TIFFs."""
    tags = getattr(image, "tag_v2", {})
    check_tiff_samples(tags)
    if image.mode in ("I", "F"):
        raise UnsupportedColorError(f"the 32-bit samples of PIL mode {image.mode!r} have no defined white level")
    if not image.mode.startswith("I"):
        return 0, 65535
    max_value = (1 << tags.get(ExifTags.Base.BitsPerSample, (16,))[0]) - 1
    return (max_value, 0) if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else (0, max_value)


def _reduce_to_8_bits(image: Image.Image) -> Image.Image:
    black, white = _get_gray_range(image)
    if not image.mode.startswith("I"):
        return image
    samples = (np.asarray(image) >> max(black, white).bit_length() - 8).astype(np.uint8)  # `convert` would clip
    return Image.fromarray(~samples if black else samples)


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), image.mode, "RGB")
    except ImageCms.PyCMSError:
        return image  # viewers, too, ignore a profile that is damaged or made for another colour model
    if image.mode == "RGB":
        # Most profiles are a variant of sRGB. Converting those would cost time and add rounding errors.
        test_colors = (51 * np.indices((6, 6, 6), np.uint8)).reshape(3, 6, 36).transpose(1, 2, 0)
        if np.abs(np.asarray(transform.apply(Image.fromarray(test_colors)), int) - test_colors).max() <= 2:
            return image
    return transform.apply(image)


def _apply_color_space(image: Image.Image, color_space: ColorSpace) -> Image.Image:
    """Convert with the relative colorimetric intent: white maps to white, and out-of-gamut colours are clipped."""
    signal = np.arange(256) / 255 if color_space.is_full_range else ((np.arange(256) - 16) / 219).clip(0, 1)
    decoding_table = (signal**color_space.gamma if color_space.gamma else _decode_srgb(signal)).astype(np.float32)
    encoding_table = np.searchsorted(_decode_srgb(np.arange(0.5, 255) / 255), np.arange(65536) / 65535).astype(np.uint8)
    matrix = np.linalg.solve(_compute_cone_matrix(SRGB), _compute_cone_matrix(color_space.chromaticities))
    scaled_matrix, pixels = (65535 * matrix.T).astype(np.float32), np.array(image).reshape(-1, 3)
    for start in range(0, len(pixels), STRIP_PIXELS):
        strip = pixels[start : start + STRIP_PIXELS]
        strip[:] = encoding_table[(decoding_table[strip] @ scaled_matrix + 0.5).clip(0, 65535).astype(np.uint16)]
    return Image.fromarray(pixels.reshape(image.height, image.width, 3))


def _decode_srgb(signal: Array) -> Array:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _get_xyz(chromaticities: Chromaticities) -> Array:
    """Return (3, 4) CIE xyz coordinates, with a column each for white, red, green and blue."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    return np.array([x, y, 1 - x - y])


def _compute_cone_matrix(chromaticities: Chromaticities) -> Array:
    """Return the matrix from linear RGB to Bradford cone responses, normalised so that white is (1, 1, 1)."""
    cones = BRADFORD @ _get_xyz(chromaticities)
    white, primaries = cones[:, 0], cones[:, 1:]
    return np.asarray(primaries * np.linalg.solve(primaries, white) / white[:, None])
