"""One augmented crop of a cached photo, with the garment that the renderer is to put back."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Size, transform_points
from dressform.imaging.morphology import to_mask
from dressform.parsing.labels import HIP_JOINTS, MIN_KEYPOINT_CONFIDENCE, Joint, ParseLabel, estimate_torso_length
from dressform.training.recipes.renderer.labels import decode_array
from dressform.tryon.default.renderer_inputs import COARSE_STRIDE, estimate_skin_color

CROP_SIZE = (320, 384)
TORSO_LENGTH_RANGE = (180, 240)
MAX_UPSCALING = 1.08  # a blurred target would teach blur
MIN_GARMENT_AREA = 0.2  # square torso lengths


@dataclass(frozen=True, eq=False)
class WornPhoto:
    image: Array  # (H, W, 3) uint8
    labels: Array  # (H, W) `ParseLabel`
    pose: Array  # (18, 3)
    skin_color: Array  # (3,)
    garment_mask: Array  # (H, W) uint8, 0 or 255
    covers_arms: bool  # whether a garment of this type can have sleeves
    covers_legs: bool  # likewise, whether it can reach below the hips
    warped_garment: Array | None  # (H, W, 3) uint8: for a pair, the product as the warp network places it
    warped_parts: Array | None  # (H, W): 1 on its torso and 2 on its sleeves

    @property
    def coarse_size(self) -> Size:
        return self.labels.shape[1] // COARSE_STRIDE, self.labels.shape[0] // COARSE_STRIDE


def crop_worn_photo(record: dict[str, Array], rng: Generator) -> WornPhoto:
    image, labels, pose = decode_array(record["image"]), decode_array(record["labels"]), record["pose"]
    garment_labels = _choose_garment(labels[::4, ::4], estimate_torso_length(pose) / 4, "garment" in record, rng)
    is_garment = np.isin(np.arange(256), garment_labels)
    covers_arms = ParseLabel.BOTTOM not in garment_labels
    covers_legs = ParseLabel.BOTTOM in garment_labels or ParseLabel.DRESS in garment_labels
    matrix = _sample_transform(cv2.LUT(labels, to_mask(is_garment)), pose, covers_legs, rng)

    def crop_array(array: Array) -> Array:
        flags = (cv2.INTER_CUBIC if array.ndim == 3 else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, matrix, CROP_SIZE, flags=flags, borderMode=cv2.BORDER_REFLECT)

    color_matrix, tone_curve = _sample_color_change(rng)

    def change_colors(colors: Array) -> Array:
        return cv2.LUT(cv2.transform(colors, color_matrix), tone_curve)

    skin_color = estimate_skin_color(image[::2, ::2], labels[::2, ::2])
    pose = transform_points(pose, cv2.invertAffineTransform(matrix))
    pose[:, :2] += rng.normal(0, rng.uniform(0, 5), (len(pose), 2))
    labels, has_warp = crop_array(labels), "garment" in record and covers_arms
    return WornPhoto(
        image=change_colors(crop_array(image)),
        labels=labels,
        pose=pose,
        skin_color=change_colors(skin_color.astype(np.uint8)[None, None])[0, 0],
        garment_mask=cv2.LUT(labels, to_mask(is_garment)),
        covers_arms=covers_arms,
        covers_legs=covers_legs,
        warped_garment=change_colors(crop_array(decode_array(record["garment"]))) if has_warp else None,
        warped_parts=crop_array(decode_array(record["parts"])) if has_warp else None,
    )


def _choose_garment(labels: Array, torso: float, is_pair: bool, rng: Generator) -> list[ParseLabel]:
    """The labels of one garment that the photo shows enough of. Each option has its sampling weight."""
    areas = np.bincount(labels.ravel(), minlength=len(ParseLabel)) / torso**2
    options = [
        ([ParseLabel.TOP, ParseLabel.OUTERWEAR], 6 if is_pair else 0.6),
        ([ParseLabel.OUTERWEAR], 0.4),
        ([ParseLabel.BOTTOM], 1.2),
        (
            [ParseLabel.DRESS, ParseLabel.TOP]
            if areas[ParseLabel.DRESS] > areas[ParseLabel.TOP]
            else [ParseLabel.DRESS],
            2,
        ),
    ]
    weights = np.array([weight * (areas[members].sum() > MIN_GARMENT_AREA) + 1e-6 for members, weight in options])
    return options[rng.choice(len(options), p=weights / weights.sum())][0]


def _sample_transform(garment_mask: Array, pose: Array, covers_legs: bool, rng: Generator) -> Array:
    """The (2, 3) matrix from crop pixels to the photo's, about the garment and as far inside the photo as it can be."""
    torso, (left, top, width, height) = estimate_torso_length(pose), cv2.boundingRect(garment_mask)
    step = max(torso / rng.uniform(*TORSO_LENGTH_RANGE), 1 / MAX_UPSCALING)
    steps, angle = step * np.array([rng.uniform(0.82, 1.08), 1]), rng.normal(0, 0.04)
    center = np.array([left + width / 2, top + height / 2]) + torso * rng.uniform(-0.2, 0.2, 2)
    if covers_legs and pose[Joint.RIGHT_KNEE, 2] > MIN_KEYPOINT_CONFIDENCE and rng.random() < 0.8:
        center[1] = pose[HIP_JOINTS, 1].mean() + torso * rng.uniform(0.1, 1.2)
    size = np.array(garment_mask.shape[::-1])
    reach = np.minimum(steps * CROP_SIZE / 2, size / 2)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation * steps * np.array([rng.choice([-1, 1]), 1])
    return np.column_stack([linear, center.clip(reach, size - reach) - linear @ CROP_SIZE / 2])


def _sample_color_change(rng: Generator) -> tuple[Array, Array]:
    """A (3, 3) matrix for saturation and white balance, and a table for the tone curve."""
    is_color = rng.random() < 0.97
    saturation, gains = is_color * rng.uniform(0.75, 1.2), np.exp(is_color * rng.uniform(-0.05, 0.05, 3))
    matrix = rng.uniform(0.85, 1.1) * gains[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    gamma = np.exp(rng.triangular(-0.25, 0, 0.5))
    return matrix, (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
