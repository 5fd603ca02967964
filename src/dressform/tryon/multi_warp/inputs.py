"""Build the multi-warp network's inputs, for inference and for training."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.errors import NoPersonError
from dressform.imaging.crops import Crop, Size
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.tryon.designs import MAX_INPUT_SIDE
from dressform.tryon.preprocessing import add_alpha_channel, compute_dataset_garment_crop
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.skeleton import Skeleton


def get_mask_size(input_size: Size) -> Size:
    """Return `input_size` scaled to a longer side of `MAX_INPUT_SIDE`: the resolution of multi-warp's masks."""
    return input_size[0] * MAX_INPUT_SIDE // max(input_size), input_size[1] * MAX_INPUT_SIDE // max(input_size)


def build_garment_input(garment: SegmentedGarment, input_size: Size) -> Array:
    """Return (H, W, 4) uint8 RGBA at `get_mask_size`: the garment, inpainted past its contour, and its matte."""
    crop = compute_dataset_garment_crop(garment, get_mask_size(input_size))
    matte = garment.resample_matte(crop)
    image = inpaint_smooth(crop.extract_image(garment.photo.pixels), dilate_mask(matte, -1) > 0.9)
    return add_alpha_channel(cv2.convertScaleAbs(image), matte)


def crop_source_garment(
    person: ParsedPerson, input_size: Size, upper_body: UpperBodyInputs | None = None
) -> tuple[Array, Crop]:
    """Crop the photo around the source garment. Return (H, W, 4) uint8 RGBA at `get_mask_size`, and the crop.

    Alpha is the source garment's mask. If `upper_body` was built from a user's mask, that replaces the parser's.
    """
    user_masks = upper_body if upper_body and upper_body.from_mask else None
    regions = RegionMap.from_parsed_person(person, Skeleton.from_parsed_person(person))
    if user_masks:
        box = user_masks.detail_crop.get_mask_box(user_masks.erase_mask > 0)
    else:
        box = regions.crop.get_mask_box(regions.probabilities[Region.SOURCE_GARMENT] > 0.5)
    if not box:
        raise NoPersonError(f"{person.photo.name}: no top found on the person, and multi-warp only repaints one")
    crop = Crop(box.expand_to_aspect_ratio(input_size, 1.12), get_mask_size(input_size))
    image = crop.extract_image(person.photo.pixels)
    if user_masks:
        mask = crop.resample_image(user_masks.erase_mask, user_masks.detail_crop) > 0
    else:  # dilated, because the source garment's color bleeds past its edge
        mask = dilate_mask(regions.compute_matte(crop, image, Region.SOURCE_GARMENT), 2) > 0.3
    return add_alpha_channel(image, mask), crop


def build_person_input(person_image: Array) -> Array:
    """Return a copy of `person_image`, (H, W, 4) uint8, that is opaque gray wherever its alpha mask is nonzero."""
    gray = np.full_like(person_image, 128)
    gray[..., 3] = 255
    return cv2.copyTo(gray, cv2.extractChannel(person_image, 3), person_image.copy())
