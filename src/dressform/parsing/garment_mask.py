"""Segment a garment photo with the user's mask instead of the parser's labels."""

import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.errors import GarmentMaskError, PhotoError
from dressform.imaging.crops import Box, Crop
from dressform.imaging.matting import refine_matte
from dressform.imaging.reading import ImageSource, Photo, read_photo
from dressform.parsing.garment import (
    MATTE_SIDE,
    MIN_AREA_FRACTION,
    MIN_SIDE,
    SegmentedGarment,
)
from dressform.parsing.inference import ParserSession
from dressform.parsing.labels import ParseLabel
from dressform.parsing.pose import detect_people

MASK_EDGE_TOLERANCE = 4  # in matte pixels: the expected error of a hand-drawn outline


def read_mask(source: ImageSource, photo: Photo, role: str) -> Photo:
    """Decode a mask for `photo`, or raise `PhotoError`. `role` is "person" or "garment"."""
    mask = read_photo(source, "mask" if role == "person" else f"{role} mask")
    if mask.pixels.shape != photo.pixels.shape:
        expected, actual = ("{1}x{0}".format(*image.pixels.shape) for image in (photo, mask))
        raise PhotoError(f"{mask.name}: expected the size of the upright {role} photo, {expected}, got {actual}")
    return mask


def read_garment_mask(source: ImageSource, photo: Photo) -> Photo:
    """Decode a mask that marks a garment in `photo`, or raise `GarmentMaskError`."""
    try:
        mask = read_mask(source, photo, "garment")
    except PhotoError as error:
        raise GarmentMaskError(str(error)) from error
    is_white = binarize_mask(mask)
    if not is_white.any():
        raise GarmentMaskError(f"{mask.name}: the mask is empty; expected opaque white pixels on the garment")
    if min(size := get_mask_box(is_white).size) < MIN_SIDE:
        raise GarmentMaskError(
            f"{mask.name}: expected a white region of at least {MIN_SIDE}x{MIN_SIDE}, got {size[0]}x{size[1]}"
        )
    if (area_fraction := np.count_nonzero(is_white) / is_white.size) < MIN_AREA_FRACTION:
        raise GarmentMaskError(
            f"{mask.name}: expected at least {MIN_AREA_FRACTION:.1%} of the mask to be white, got {area_fraction:.2%}"
        )
    return mask


def binarize_mask(mask: Photo) -> Array:
    """Return (H, W) uint8 in photo pixels: 255 where `mask` is white and opaque, else 0."""
    is_white = mask.pixels[..., 1] > 127
    return np.asarray(np.uint8(255) * (is_white if mask.alpha is None else is_white & (mask.alpha > 127)))


def get_mask_box(mask: Array) -> Box:
    """Return the bounding box of the non-zero pixels of the (H, W) uint8 `mask`."""
    return Crop.from_scale(Box.from_image(mask), 1).get_mask_box(mask > 0) & Box.from_image(mask)


def is_worn_garment(parser: ParserSession, photo: Photo, mask: Photo) -> bool:
    """Return whether `mask` covers more of a person than of a product, which may have a person printed on it."""
    overview = parser.parse_overview(photo.pixels)
    is_white = overview.label_crop.extract_image(binarize_mask(mask)) > 127
    product_area = overview.label_probabilities[ParseLabel.PRODUCT][is_white].sum()
    return any((person.mask & is_white).sum() > product_area for person in detect_people(overview))


def segment_masked_garment(photo: Photo, mask: Photo) -> SegmentedGarment:
    """Use `mask`, aligned to the photo's edges, as the matte of an unclassified garment."""
    is_white = binarize_mask(mask)
    box = get_mask_box(is_white)
    padded_box = Box.from_points(box.corners, 0.1 * max(box.size)) & Box.from_image(photo.pixels)
    crop = Crop.from_scale(padded_box, MATTE_SIDE / max(padded_box.size))
    image = crop.extract_image(photo.pixels)
    matte = refine_matte(crop.extract_image(is_white) / np.float32(255), image, MASK_EDGE_TOLERANCE)
    return SegmentedGarment(photo, box, crop, make_read_only(matte))
