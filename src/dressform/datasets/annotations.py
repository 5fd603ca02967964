"""Read a data set's label maps, poses and garment masks, in the CP-VTON and VITON-HD layouts."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.datasets.label_conversion import (
    compute_joint_coverage,
    convert_lip_labels,
    draw_face_mask,
    is_lip_numbering,
)
from dressform.datasets.label_maps import LABELS_FILE_HINT, LABELS_FILENAME, LabelMapping, read_label_map
from dressform.datasets.poses import read_poses
from dressform.errors import DataError, format_path
from dressform.imaging.crops import Box, Crop, get_image_size, resize_image, transform_points
from dressform.imaging.reading import Photo, get_decoder_revision, open_image, read_photo
from dressform.parsing.garment import MATTE_SIDE, SegmentedGarment
from dressform.parsing.labels import LipLabel
from dressform.parsing.person import DatasetParseMaps, ParsedPerson

PARSE_DIRECTORIES = ("image-parse", "image-parse-v3", "image-parse-new")
POSE_DIRECTORIES = ("pose", "openpose_json", "openpose-json")
VITON_HD_DIRECTORIES = ("image-parse-v3", "openpose-json", "openpose-img", "openpose_img")
LABEL_MAP_SIDE = 256  # the longer side of `ParsedPerson.label_probabilities`, in pixels
ASPECT_RATIO_TOLERANCE = 0.02


@dataclass(frozen=True)
class AnnotationDirectory:
    """Annotation files, indexed by the stem of the image that each belongs to."""

    path: Path
    files: dict[str, Path]

    @classmethod
    def find_first(cls, split: Path, *names: str) -> AnnotationDirectory | None:
        for path in (split / name for name in names):
            if path.is_dir():
                return cls(path, {file.stem.removesuffix("_keypoints"): file for file in sorted(path.glob("[!.]*"))})
        return None

    def get_file(self, image_path: Path) -> Path:
        if image_path.stem not in self.files:
            raise DataError(f"{format_path(image_path)}: {self.path.name}/ has no file for it")
        return self.files[image_path.stem]


class Annotations:
    """Loads an image's annotation if the split has that kind, and otherwise returns its path for the parser."""

    def __init__(self, split: Path | None = None) -> None:
        def find_directory(*names: str) -> AnnotationDirectory | None:
            return AnnotationDirectory.find_first(split, *names) if split else None

        self._parses = find_directory(*PARSE_DIRECTORIES)
        self._poses = find_directory(*POSE_DIRECTORIES)
        self._masks = find_directory("cloth-mask")
        self._plus_parses, self._plus_bodies = find_directory("image-parse-new"), find_directory("image-mask")
        self._labels_file = split / LABELS_FILENAME if split and (split / LABELS_FILENAME).exists() else None
        is_viton_hd = split is not None and any((split / name).is_dir() for name in VITON_HD_DIRECTORIES)
        self._label_mapping = (
            LabelMapping.from_file(self._labels_file) if self._labels_file else LabelMapping.from_lip(is_viton_hd)
        )
        # `image-parse/` with `openpose_json/` can hold LIP's labels (10 is a jumpsuit) or VITON-HD's (10 is the neck).
        has_openpose_directory = self._poses is not None and self._poses.path.name == "openpose_json"
        self._is_neck_ambiguous = has_openpose_directory and not (is_viton_hd or self._label_mapping.is_explicit)
        self._has_viton_hd_necks = is_viton_hd and not self._label_mapping.is_explicit

    @property
    def is_complete(self) -> bool:
        """Whether the split has label maps, poses and garment masks, so that the parser is not needed."""
        return bool(self._parses and self._poses and self._masks)

    def describe_sources(self) -> str:
        person_source = "the parser"
        if self._parses and self._poses:
            numbering = f"as {LABELS_FILENAME} says" if self._labels_file else "as LIP"
            person_source = f"{self._parses.path.name}/, numbered {numbering}, and {self._poses.path.name}/"
        elif self._parses or self._poses:
            person_source += ", since label maps and pose files are only of use together"
        return f"People are labelled by {person_source}; products by {'cloth-mask/' if self._masks else 'the parser'}"

    def list_person_files(self, photo: Path) -> list[Path]:
        """Return every file that `load_person` reads for `photo`."""
        if not (self._parses and self._poses):
            return [photo]
        directories = filter(None, (self._parses, self._poses, self._plus_parses, self._plus_bodies))
        return [photo, *(directory.get_file(photo) for directory in directories), *filter(None, [self._labels_file])]

    def list_garment_files(self, photo: Path) -> list[Path]:
        return [photo, self._masks.get_file(photo)] if self._masks else [photo]

    def get_cache_revision(self, person_path: Path, garment_path: Path) -> bytes:
        """Return what a label cache's key needs besides the files' content: the rules by which they are interpreted.

        It is empty where no such rule applies, so that stored entries without a revision remain valid.
        """
        revision = get_decoder_revision(person_path) + get_decoder_revision(garment_path)
        if self._parses and self._poses:
            if self._has_viton_hd_necks and self._parses.path.name != "image-parse-v3":
                revision += b"neck-10"
            if self._is_neck_ambiguous:
                revision += b"neck-10-inferred"
            if self._plus_bodies:
                revision += b"body-nonzero"
        return revision

    def load_person(self, path: Path) -> ParsedPerson | Path:
        if not (self._parses and self._poses):
            return path
        photo, parse_file, pose_file = read_photo(path), self._parses.get_file(path), self._poses.get_file(path)
        labels = self._read_label_map(parse_file, photo)
        photo_to_label_map = Crop(Box.from_image(photo.pixels), get_image_size(labels)).transform_from_photo
        # If the file lists several people, select the pose that best overlaps the label map.
        poses = read_poses(pose_file)
        pose = max(
            poses,
            key=lambda pose: (
                compute_joint_coverage(labels > 0, transform_points(pose, photo_to_label_map)) * pose[:, 2].sum()
            ),
        )
        joints = transform_points(pose, photo_to_label_map)
        if compute_joint_coverage(labels > 0, joints) < 0.6:
            cause = "was it made for an image of another size than {}x{}?".format(*get_image_size(photo.pixels))
            raise DataError(f"{format_path(pose_file)}: the joints do not lie on the labelled person; {cause}")
        if self._is_neck_ambiguous:
            neck_labels = np.where(labels == LipLabel.JUMPSUIT, np.uint8(LipLabel.SKIN), labels)
            labels = neck_labels if is_lip_numbering(neck_labels, joints) else labels  # otherwise 10 covers the chest
        if not self._label_mapping.is_explicit and not is_lip_numbering(labels, joints):
            cause = "read as LIP, it has no face at the nose or no clothes on the chest"
            raise DataError(
                f"{format_path(parse_file)}: {cause}, so it seems to be numbered another way; {LABELS_FILE_HINT}"
            )
        if not self._label_mapping.has_label(LipLabel.FACE):
            labels[(labels == LipLabel.SKIN) & draw_face_mask(labels.shape, joints)] = LipLabel.FACE

        plus_labels = self._read_label_map(self._plus_parses.get_file(path), photo) if self._plus_parses else labels
        body = _read_body_mask(self._plus_bodies.get_file(path), photo) if self._plus_bodies else plus_labels
        crop = Crop.from_scale(Box.from_image(photo.pixels), min(1, LABEL_MAP_SIDE / max(photo.pixels.shape)))
        probabilities = convert_lip_labels(plus_labels, crop, transform_points(pose, crop.transform_from_photo))
        return ParsedPerson(
            photo,
            make_read_only(pose),
            crop,
            make_read_only(probabilities),
            1,
            DatasetParseMaps(labels, plus_labels, body),
        )

    def load_garment(self, path: Path) -> SegmentedGarment | Path:
        if not self._masks:
            return path
        photo, file = read_photo(path), self._masks.get_file(path)
        crop = Crop.from_scale(Box.from_image(photo.pixels), min(1, MATTE_SIDE / max(photo.pixels.shape)))
        matte = resize_image(_read_binary_mask(file, photo).astype(np.float32), crop.size)
        if matte[[0, -1]].mean() + matte[:, [0, -1]].mean() > 1.5 or not (matte > 0.5).any():
            raise DataError(f"{format_path(file)}: expected a white garment on black, but it is empty or inverted")
        return SegmentedGarment(
            photo, crop.get_mask_box(matte > 0.5) & crop.box, crop, make_read_only(matte), is_annotated=True
        )

    def _read_label_map(self, file: Path, photo: Photo) -> Array:
        return check_aspect_ratio(read_label_map(file, self._label_mapping), file, photo.pixels)


class CollarInteriorMasks:
    """Optional masks of the collar's interior for a split's garments. Only training reads them."""

    def __init__(self, split: Path | None = None) -> None:
        directory = AnnotationDirectory.find_first(split, "cloth-inside") if split else None
        self._files = directory.files if directory else {}

    def list_files(self, photo: Path) -> list[Path]:
        return [self._files[photo.stem]] if photo.stem in self._files else []

    def attach_mask(self, photo: Path, segmented_garment: SegmentedGarment) -> SegmentedGarment:
        if not (file := self._files.get(photo.stem)):
            return segmented_garment
        mask = 255 * _read_binary_mask(file, segmented_garment.photo)
        size = get_image_size(segmented_garment.photo.pixels)
        return replace(segmented_garment, collar_interior_mask=resize_image(mask, size))


def _read_binary_mask(file: Path, photo: Photo) -> Array:
    """Return an (H, W) uint8 mask, 1 on white. The file may be a JPEG, hold 0 and 1, or have an alpha channel."""
    image = read_photo(file)
    gray = cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY) if image.alpha is None else image.alpha
    return check_aspect_ratio((gray > (127 if gray.max() > 1 else 0)).view(np.uint8), file, photo.pixels)


def _read_body_mask(file: Path, photo: Photo) -> Array:
    """Return 1 for every non-zero pixel, as CP-VTON+ reads `image-mask`. In a JPEG, low values are ringing."""
    if open_image(file).format in ("JPEG", "MPO"):
        return _read_binary_mask(file, photo)
    mask = read_photo(file)
    values = mask.pixels.max(axis=2) if mask.alpha is None else mask.alpha
    return check_aspect_ratio((values > 0).view(np.uint8), file, photo.pixels)


def check_aspect_ratio(image: Array, file: Path, photo: Array) -> Array:
    """Return `image`, which was read from `file`, or raise `DataError` unless it has the aspect ratio of `photo`."""
    (width, height), (photo_width, photo_height) = get_image_size(image), get_image_size(photo)
    if abs(width * photo_height / (height * photo_width) - 1) > ASPECT_RATIO_TOLERANCE:
        raise DataError(
            f"{format_path(file)}: expected the aspect ratio of its photo, {photo_width}x{photo_height};"
            f" got {width}x{height}"
        )
    return image
