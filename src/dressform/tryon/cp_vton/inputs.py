"""Build CP-VTON's network inputs, for inference and for training."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, get_image_size, make_coordinate_grid, transform_points
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import MIN_KEYPOINT_CONFIDENCE, Joint, LipLabel, ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.designs import CP_VTON_INPUT_SIZE
from dressform.tryon.preprocessing import (
    NECK_Y_FRACTION,
    TORSO_LENGTH_FRACTION,
    add_alpha_channel,
    compute_dataset_garment_crop,
)
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import ARM_RADIUS, Skeleton

JOINT_RADIUS = 5
SILHOUETTE_DOWNSAMPLING = 16
SOURCE_GARMENT_LABELS = [LipLabel.UPPER_CLOTHES, LipLabel.DRESS, LipLabel.COAT]
HEAD_LABELS = [LipLabel.HAT, LipLabel.HAIR, LipLabel.SUNGLASSES, LipLabel.FACE]
PLUS_WARP_LABELS = [LipLabel.HAT, LipLabel.SUNGLASSES, LipLabel.FACE]
PLUS_SYNTHESIS_LABELS = [*HEAD_LABELS, LipLabel.PANTS, LipLabel.SKIRT, LipLabel.LEFT_LEG, LipLabel.RIGHT_LEG]
REGION_LABELS = np.array(
    [LipLabel.BACKGROUND, LipLabel.HAIR, LipLabel.GLOVE, LipLabel.SKIN, LipLabel.UPPER_CLOTHES, LipLabel.PANTS],
    np.uint8,
)


@dataclass(frozen=True, eq=False)
class PersonCrop:
    """A person, cropped and resized to `CP_VTON_INPUT_SIZE`."""

    image: Array  # (H, W, 3) uint8 RGB
    labels: Array  # (H, W) uint8 `LipLabel`
    silhouette: Array  # (H, W) uint8, 255 on the person
    pose: Array  # (joints, 3): xy in crop pixels, and confidence

    @classmethod
    def from_parsed_person(cls, person: ParsedPerson, plus: bool) -> tuple[PersonCrop, Crop]:
        """An annotated photo keeps its dataset's framing and labels. Any other is cropped as in VITON-HD."""
        pixels, dataset_maps = person.photo.pixels, person.dataset_maps
        if dataset_maps is None:
            skeleton = Skeleton.from_parsed_person(person)
            regions = RegionMap.from_parsed_person(person, skeleton)
            crop = _compute_person_crop(skeleton, regions, Box.from_image(pixels))
            labels = body = _build_lip_label_map(person, regions, skeleton, crop)
        else:
            crop = Crop(Box.from_image(pixels).expand_to_aspect_ratio(CP_VTON_INPUT_SIZE), CP_VTON_INPUT_SIZE)
            labels, body = (
                crop.resample_image(
                    label_map, Crop(Box.from_image(pixels), get_image_size(label_map)), cv2.INTER_NEAREST
                )
                for label_map in (
                    (dataset_maps.plus_labels, dataset_maps.plus_body)
                    if plus
                    else (dataset_maps.labels, dataset_maps.labels)
                )
            )
        silhouette = np.uint8(255) * (body > 0)
        pose = transform_points(person.pose, crop.transform_from_photo)
        return cls(crop.extract_image(pixels), labels, silhouette, pose), crop

    def select_labels(self, labels: list[LipLabel]) -> Array:
        """Return an (H, W) uint8 mask that is 255 on `labels`."""
        table = np.zeros(256, np.uint8)
        table[labels] = 255
        return cv2.LUT(self.labels, table)

    def build_representations(self, plus: bool) -> tuple[Array, Array]:
        """Return the person representations of the Geometric Matching Module and of the Try-On Module."""
        if plus:
            return self._build_representation(PLUS_WARP_LABELS), self._build_representation(PLUS_SYNTHESIS_LABELS)
        return (self._build_representation(HEAD_LABELS),) * 2

    def _build_representation(self, preserved_labels: list[LipLabel]) -> Array:
        """Return (H, W, 22) uint8: the blurred silhouette, the RGB of `preserved_labels` and a square per joint."""
        width, height = CP_VTON_INPUT_SIZE
        channels = np.zeros((height, width, 4 + len(Joint)), np.uint8)
        # Pillow's filter, because users' checkpoints were trained on its blur.
        downsampled_size = (width // SILHOUETTE_DOWNSAMPLING, height // SILHOUETTE_DOWNSAMPLING)
        downsampled = Image.fromarray(self.silhouette).resize(downsampled_size, Image.Resampling.BILINEAR)
        blurred_silhouette = np.asarray(downsampled.resize(CP_VTON_INPUT_SIZE, Image.Resampling.BILINEAR))
        preserved_image = cv2.copyTo(self.image, self.select_labels(preserved_labels))
        cv2.mixChannels([blurred_silhouette, preserved_image], [channels], [0, 0, 1, 1, 2, 2, 3, 3])
        for joint, (x, y, confidence) in enumerate(self.pose.tolist()):
            if confidence >= MIN_KEYPOINT_CONFIDENCE and x > 1 and y > 1:
                rows, columns = (
                    slice(max(int(center) - JOINT_RADIUS, 0), int(center) + JOINT_RADIUS + 1) for center in (y, x)
                )
                channels[rows, columns, 4 + joint] = 255
        return channels


def _compute_person_crop(skeleton: Skeleton, regions: RegionMap, photo_box: Box) -> Crop:
    """Return a crop that contains the source garment and, where possible, lies inside `photo_box`."""
    aspect_ratio = CP_VTON_INPUT_SIZE[0] / CP_VTON_INPUT_SIZE[1]
    source_box = regions.crop.get_mask_box(regions.probabilities[Region.SOURCE_GARMENT] > 0.5) & photo_box
    required_points = source_box.corners if source_box else skeleton.from_torso_coordinates(np.array([(-1, 0), (1, 1)]))
    min_height = float((np.ptp(required_points, axis=0) / (aspect_ratio, 1)).max()) + 1
    dataset_height = skeleton.torso_length / TORSO_LENGTH_FRACTION
    preferred_height = min(dataset_height, photo_box.size[1], photo_box.size[0] / aspect_ratio)
    size = np.array([aspect_ratio, 1]) * max(preferred_height, 0.7 * dataset_height, min_height)
    corner = np.array([(skeleton.neck[0] + skeleton.hip[0]) / 2, skeleton.neck[1]]) - size * (0.5, NECK_Y_FRACTION)
    slack = photo_box.size - size
    corner = corner.clip(slack.clip(max=0), slack.clip(min=0))
    corner = corner.clip(required_points.max(axis=0) + 1 - size, required_points.min(axis=0))
    return Crop(Box(*(round(edge) for edge in (*corner, *(corner + size)))), CP_VTON_INPUT_SIZE)


def _build_lip_label_map(person: ParsedPerson, regions: RegionMap, skeleton: Skeleton, crop: Crop) -> Array:
    labels = REGION_LABELS[regions.compute_index_map(crop)]
    face_mask = person.resample_probability([ParseLabel.FACE], crop) > 0.5
    labels[(labels == LipLabel.HAIR) & face_mask] = LipLabel.FACE
    skeleton = skeleton.transform_points(crop.transform_from_photo)
    body = skeleton.compute_body_coordinates(make_coordinate_grid(labels.shape))
    leg_mask = (body.torso_coordinates[1] > 1.1) & (body.arm_distance > 1.5 * ARM_RADIUS)
    labels[(labels == LipLabel.SKIN) & leg_mask] = LipLabel.LEFT_LEG
    return np.asarray(labels)


def get_garment_box(garment: SegmentedGarment) -> Box:
    """Return the box of CP-VTON's garment crop. An annotated photo keeps its dataset's framing."""
    if garment.is_annotated:
        return Box.from_image(garment.photo.pixels).expand_to_aspect_ratio(CP_VTON_INPUT_SIZE)
    return compute_dataset_garment_crop(garment, CP_VTON_INPUT_SIZE).box


def composite_on_white(garment: SegmentedGarment, crop: Crop) -> Array:
    """Return (H, W, 4) uint8 RGBA, with the matte as alpha. An annotated photo keeps its own background."""
    image, matte = crop.extract_image(garment.photo.pixels), garment.resample_matte(crop)
    if garment.is_annotated:
        return add_alpha_channel(image, matte > 0.5)
    blend_in_place(image, np.full_like(image, 255), 1 - matte)
    return add_alpha_channel(image, matte)
