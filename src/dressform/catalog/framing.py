"""Crop and scale a person to a common size, and replace their background, before any garment is tried on.

Both depend only on the person, so they run once for each, and all of a person's results are aligned.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.catalog.background import Color, add_shadow, estimate_person_matte, replace_background
from dressform.imaging.crops import (
    Box,
    Crop,
    Size,
    resize_image,
    transform_points,
    warp_image_affine,
)
from dressform.parsing.labels import HIP_JOINTS, MIN_KEYPOINT_CONFIDENCE, Joint, ParseLabel
from dressform.parsing.person import ParsedPerson

MARGIN_FRACTION = 0.05  # of the output's height above and below the person, and at least that of its width beside them
EDGE_FRACTION = 0.006  # a person within this fraction of the photo's height from an edge is truncated by it
MAX_PLAIN_DEVIATION = 6  # of 255: how far the edge of a plain background may be from its local mean


@dataclass(frozen=True)
class Framing:
    size: Size | None = None
    background: Color | None = None


def frame_person(person: ParsedPerson, framing: Framing) -> ParsedPerson:
    """Return `person` in a new photo, with their pose and labels in its pixels."""
    pixels, photo_box = person.photo.pixels, Box.from_image(person.photo.pixels)
    person_box = person.crop.get_mask_box(person.label_probabilities[ParseLabel.BACKGROUND] < 0.5) & photo_box
    is_extendable = framing.background is not None or _has_plain_edges(pixels, _is_truncated(person_box.top, photo_box))
    crop = Crop.from_scale(photo_box, 1)
    if framing.size:
        crop = Crop(_choose_box(person, person_box, framing.size, is_extendable), framing.size)
    photo_mask = _draw_photo_mask(crop, photo_box)
    source = Crop.from_scale(crop.box & photo_box, min(crop.scale, 1))
    image = source.extract_image(pixels)
    if framing.background is not None:
        matte = estimate_person_matte(person, source, image)
        image = crop.resample_image(replace_background(image, matte, framing.background), source, cv2.INTER_CUBIC)
        image[~photo_mask] = framing.background
        is_standing = not _is_truncated(photo_box.bottom - person_box.bottom, photo_box)
        image = add_shadow(image, crop.resample_image(matte, source) * photo_mask, is_standing)
    else:
        image = crop.resample_image(image, source, cv2.INTER_CUBIC)
        if not is_extendable:
            image[~photo_mask] = np.median(pixels[::8, [0, -1]].reshape(-1, 3), axis=0)

    label_box = Box.from_points(transform_points(person.crop.box.corners, crop.transform_from_photo))
    label_crop = Crop.from_scale(label_box & Box.from_image(image), person.crop.scale / crop.scale)
    return replace(
        person,
        photo=replace(person.photo, pixels=make_read_only(image), alpha=None),
        pose=make_read_only(transform_points(person.pose, crop.transform_from_photo).astype(person.pose.dtype)),
        crop=label_crop,
        fine_probabilities=make_read_only(_resample_labels(person, crop, label_crop, photo_mask)),
        dataset_maps=None,  # they cover the original photo
    )


def _choose_box(person: ParsedPerson, person_box: Box, size: Size, is_extendable: bool) -> Box:
    """Return the box of the photo to show. An edge of the photo that truncates the body is never inside it."""
    photo_box = Box.from_image(person.photo.pixels)
    is_top_truncated = _is_truncated(person_box.top, photo_box)
    is_bottom_truncated = _is_truncated(photo_box.bottom - person_box.bottom, photo_box)
    top = 0 if is_top_truncated else person_box.top
    bottom = photo_box.bottom if is_bottom_truncated else person_box.bottom
    top_margin, bottom_margin = MARGIN_FRACTION * (not is_top_truncated), MARGIN_FRACTION * (not is_bottom_truncated)
    height = (bottom - top) / (1 - top_margin - bottom_margin)
    aspect_ratio = size[0] / size[1]
    if not (is_top_truncated and is_bottom_truncated):
        height = max(height, person_box.size[0] / (1 - 2 * MARGIN_FRACTION) / aspect_ratio)
    width = height * aspect_ratio

    # Center the torso, so that an outstretched arm does not shift the body, unless that would crop the arm.
    joints = person.pose[[Joint.NECK, *HIP_JOINTS]]
    torso_xs = joints[joints[:, 2] >= MIN_KEYPOINT_CONFIDENCE, 0]
    left = (float(torso_xs.mean()) if len(torso_xs) else (person_box.left + person_box.right) / 2) - width / 2
    left = _clamp_between(left, person_box.left, person_box.right - width)
    y = 0 if is_top_truncated else bottom - (1 - bottom_margin) * height
    if not is_extendable:  # show as much of the photo as possible, since padding is visible
        left = _clamp_between(left, 0, photo_box.right - width)
        if not (is_top_truncated or is_bottom_truncated):
            y = _clamp_between(y, 0, photo_box.bottom - height)
    return Box(round(left), round(y), round(left) + max(round(width), 1), max(round(y + height), round(y) + 1))


def _clamp_between(value: float, first_bound: float, second_bound: float) -> float:
    return sorted([value, first_bound, second_bound])[1]


def _is_truncated(edge_distance: int, photo_box: Box) -> bool:
    return edge_distance <= EDGE_FRACTION * photo_box.bottom


def _has_plain_edges(pixels: Array, is_top_truncated: bool) -> bool:
    """Return whether the edges that a crop may extend are smooth enough to leave no streaks."""
    for edge in (pixels[:, 0], pixels[:, -1], *([] if is_top_truncated else [pixels[0]])):
        samples = resize_image(np.ascontiguousarray(edge[:, None]), (1, 128)).astype(np.float32)
        if np.percentile(np.abs(samples - cv2.blur(samples, (1, 17))), 98) > MAX_PLAIN_DEVIATION:
            return False
    return True


def _draw_photo_mask(crop: Crop, photo_box: Box) -> Array:
    """Return a boolean mask, at `crop.size`, of the pixels that lie inside the photo."""
    corners = np.array([(0, 0), photo_box.size]) - 0.5
    (left, top), (right, bottom) = np.maximum(transform_points(corners, crop.transform_from_photo) + 0.5, 0).round()
    mask = np.zeros(crop.size[::-1], bool)
    mask[int(top) : int(bottom), int(left) : int(right)] = True
    return mask


def _resample_labels(person: ParsedPerson, crop: Crop, label_crop: Crop, photo_mask: Array) -> Array:
    """Return (labels, H, W) probabilities in `label_crop`, a crop of the photo that `crop` produced."""
    matrix = crop.get_transform_to(person.crop) @ np.vstack([label_crop.transform_to_photo, (0, 0, 1)])
    coverage = label_crop.extract_image(photo_mask.astype(np.float32))
    labels = np.array([warp_image_affine(plane, matrix, label_crop.size) for plane in person.fine_probabilities])
    labels *= coverage
    labels[ParseLabel.BACKGROUND] += 1 - coverage
    return labels
