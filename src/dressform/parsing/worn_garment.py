"""Extract a garment from a photo of a person who is wearing it."""

from dataclasses import replace

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.errors import NoGarmentError
from dressform.imaging.crops import Box, Crop, transform_points
from dressform.imaging.matting import inpaint_smooth, refine_matte
from dressform.imaging.morphology import dilate_mask
from dressform.imaging.reading import Photo
from dressform.parsing.garment import MATTE_SIDE, SegmentedGarment, select_largest_component
from dressform.parsing.garment_mask import MASK_EDGE_TOLERANCE, binarize_mask, get_mask_box
from dressform.parsing.labels import Category, FineLabel, GarmentClass, Joint, estimate_torso_length
from dressform.parsing.lengths import measure_hem_position
from dressform.parsing.person import ParsedPerson

OCCLUDER_LABELS = [FineLabel.HAIR, FineLabel.HANDS, FineLabel.OTHER, FineLabel.BAG, FineLabel.JEWELRY, FineLabel.BELT]
MIN_AREA = 0.15  # in square torso lengths
# Bottoms are measured as flat lays, so they are widened. The warp for tops is trained on ghost-mannequin photos.
FLAT_TO_WORN_WIDTH_RATIOS = {Category.BOTTOM: 1.35}


def extract_worn_garment(
    person: ParsedPerson, garment_class: GarmentClass, mask: Photo | None = None
) -> SegmentedGarment:
    """Crop the garment of `garment_class` and inpaint its occluded parts, or raise `NoGarmentError`.

    `mask`, of the photo's size, is white on the garment's visible pixels and replaces the parser's labels for them.
    """
    category = garment_class.category
    pose = transform_points(person.pose, person.crop.transform_from_photo)
    torso_length = estimate_torso_length(pose)
    user_mask = None if mask is None else binarize_mask(mask)
    if user_mask is None:
        coarse_mask = _compute_garment_probability(person, category, pose)
        component = select_largest_component(dilate_mask((coarse_mask > 0.5).view(np.uint8), 2) > 0)
        coarse_mask *= component
        if coarse_mask.sum() < MIN_AREA * torso_length**2:
            raise NoGarmentError(f"{person.photo.name}: shows a person, but no {category} on them")
        coarse_box = person.crop.get_mask_box(component)
    else:
        coarse_mask, coarse_box = person.crop.extract_image(user_mask) / np.float32(255), get_mask_box(user_mask)

    box = Box.from_points(coarse_box.corners, 0.1 * max(coarse_box.size)) & Box.from_image(person.photo.pixels)
    scale = min(1, 2 * MATTE_SIDE / max(box.size))
    width_ratio = FLAT_TO_WORN_WIDTH_RATIOS.get(category, 1)
    crop = Crop(box, (round(box.size[0] * scale * width_ratio), round(box.size[1] * scale)))
    image = crop.extract_image(person.photo.pixels)
    label_cell_size = max(crop.scale / person.crop.scale, 1)
    if user_mask is None:
        visible_mask = refine_matte(crop.resample_image(coarse_mask, person.crop), image, label_cell_size)
    else:
        visible_mask = refine_matte(crop.extract_image(user_mask) / np.float32(255), image, MASK_EDGE_TOLERANCE)
    occluders = person.sum_fine_probabilities(OCCLUDER_LABELS)
    occluded_mask = crop.resample_image(
        _estimate_occluded_mask(coarse_mask > 0.5, occluders, torso_length), person.crop
    )
    confident_mask = dilate_mask(visible_mask, -0.5 * label_cell_size) > 0.9
    inpaint_mask = (dilate_mask(occluded_mask, label_cell_size) > 0.1) & ~confident_mask
    image = np.where(inpaint_mask[..., None], cv2.convertScaleAbs(inpaint_smooth(image, confident_mask)), image)

    matte = np.maximum(visible_mask, occluded_mask)
    image_crop = Crop(Box.from_image(image), crop.size)
    return SegmentedGarment(
        replace(person.photo, pixels=make_read_only(image), alpha=None),
        image_crop.get_mask_box(matte > 0.5) & image_crop.box,
        image_crop,
        make_read_only(matte),
        class_probabilities=np.eye(len(GarmentClass))[garment_class],
        is_from_person=True,
        measured_hem_position=measure_hem_position(person, coarse_mask > 0.5, category),
    )


def _compute_garment_probability(person: ParsedPerson, category: Category, pose: Array) -> Array:
    """Return the (H, W) probability of the garment in `person.crop`, the frame of `pose`.

    The photo is known to present a garment of `category`, so the labels that the parser confuses with it count too.
    """
    top, outerwear, bottom, dress = (
        person.sum_fine_probabilities([label])
        for label in (FineLabel.TOP, FineLabel.OUTERWEAR, FineLabel.BOTTOM, FineLabel.DRESS)
    )
    depths = (np.arange(len(top))[:, None] - pose[Joint.NECK, 1]) / estimate_torso_length(pose)
    upper = top + outerwear + dress
    match category:
        case Category.BOTTOM:
            return np.asarray(bottom + dress * (depths > 0.8))
        case Category.DRESS:
            return np.asarray(upper + bottom)
        case Category.OUTERWEAR:
            return np.asarray(upper)
        case Category.TOP:
            return np.asarray(upper * (depths <= 1.35))


def _estimate_occluded_mask(garment_mask: Array, occluders: Array, torso_length: float) -> Array:
    """Return the part of the morphological closing of `garment_mask` where the probability `occluders` is high."""
    padded = np.pad(garment_mask.view(np.uint8), radius := round(0.2 * torso_length))
    closed = dilate_mask(dilate_mask(padded, radius), -radius)[radius:-radius, radius:-radius]
    return cv2.blur((closed & dilate_mask((occluders > 0.4).view(np.uint8), 1)).astype(np.float32), (3, 3))
