"""Boxes, crops and the affine transforms between them.

Points are (x, y) in pixels, with integer coordinates at pixel centres. Sizes are (width, height).
"""

from dataclasses import dataclass
from math import ceil, floor

import cv2
import numpy as np

from dressform.arrays import Array

Size = tuple[int, int]  # width, height


def get_image_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def resize_image(image: Array, size: Size) -> Array:
    """Upsample or downsample `image` to `size` without aliasing."""
    # Repeated halving also averages every pixel, and is several times as fast as `cv2.INTER_AREA`.
    while image.shape[1] >= 1.7 * size[0] and image.shape[0] >= 1.7 * size[1]:
        image = cv2.resize(image, ((image.shape[1] + 1) // 2, (image.shape[0] + 1) // 2))
    if image.dtype == np.uint8 and size[1] > len(image):  # `cv2.resize` upsamples uint8 at half this speed
        return Crop(Box.from_image(image), size).resample_image(image, Crop.from_scale(Box.from_image(image), 1))
    return cv2.resize(image, size)


def limit_image_size(image: Array, max_side: int) -> Array:
    """Downsample `image`, keeping its aspect ratio, so that neither side exceeds `max_side`."""
    scale = min(1, max_side / max(get_image_size(image)))
    return Crop.from_scale(Box.from_image(image), scale).extract_image(image)


def make_coordinate_grid(shape: tuple[int, ...], stride: int = 1) -> Array:
    """Return (H, W, 2) float32: the pixel coordinates (x, y) of the cell centres of a map of `shape` and `stride`."""
    rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) * stride - 0.5 for side in shape)
    grid = np.empty((2, *shape), np.float32)
    grid[0], grid[1] = columns, rows[:, None]
    return grid.transpose(1, 2, 0)


def transform_points(points: Array, matrix: Array) -> Array:
    """Apply a (2, 3) affine `matrix` to (N, 2 + K) `points`. The last K columns, such as confidence, are copied."""
    return np.column_stack([points[:, :2] @ matrix[:, :2].T + matrix[:, 2], points[:, 2:]])


def warp_image_affine(image: Array, matrix: Array, size: Size, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Return an image of `size` whose pixel p is `image` at `matrix @ p`, with replicated borders.

    There is no low-pass filter, so downsampling aliases.
    """
    if image.shape[2:] == (2,):  # OpenCV is optimised only for one, three or four channels
        return cv2.merge([warp_image_affine(plane, matrix, size, interpolation) for plane in cv2.split(image)])
    return cv2.warpAffine(
        image, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


@dataclass(frozen=True)
class Box:
    """An integer pixel rectangle, with `right` and `bottom` exclusive. It may extend beyond the image."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_image(cls, image: Array) -> Box:
        return cls(0, 0, *get_image_size(image))

    @classmethod
    def from_points(cls, points: Array, margin: float = 0) -> Box:
        low, high = np.floor(points.min(axis=0) - margin), np.ceil(points.max(axis=0) + margin) + 1
        return cls(int(low[0]), int(low[1]), int(high[0]), int(high[1]))

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> Array:
        return np.array([(self.left, self.top), (self.right - 1, self.bottom - 1)], float)

    def __bool__(self) -> bool:
        return min(self.size) > 0

    def __and__(self, other: Box) -> Box:
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def expand_to_aspect_ratio(self, size: Size, zoom: float = 1) -> Box:
        """Return the smallest concentric box with the aspect ratio of `size` that contains this one, times `zoom`."""
        scale = zoom * max(self.size[0] / size[0], self.size[1] / size[1])
        width, height = round(size[0] * scale), round(size[1] * scale)
        left, top = (self.left + self.right - width) // 2, (self.top + self.bottom - height) // 2
        return Box(left, top, left + width, top + height)

    def translate_into(self, other: Box) -> Box:
        """Return this box relative to the top left corner of `other`."""
        return Box(self.left - other.left, self.top - other.top, self.right - other.left, self.bottom - other.top)


@dataclass(frozen=True)
class Crop:
    """A `box` in photo pixels, resampled to `size`. Its output pixels are the crop coordinates."""

    box: Box
    size: Size

    @classmethod
    def from_scale(cls, box: Box, scale: float) -> Crop:
        return cls(box, (max(round(box.size[0] * scale), 1), max(round(box.size[1] * scale), 1)))

    @property
    def scale(self) -> float:
        """Crop pixels per photo pixel, vertically."""
        return self.size[1] / self.box.size[1]

    @property
    def transform_from_photo(self) -> Array:
        return IDENTITY_CROP.get_transform_to(self)

    @property
    def transform_to_photo(self) -> Array:
        return self.get_transform_to(IDENTITY_CROP)

    def get_transform_to(self, other: Crop) -> Array:
        """Return the (2, 3) affine matrix from this crop's coordinates to those of `other`."""
        (width, height), (other_width, other_height) = self.box.size, other.box.size
        scale_x, scale_y = other.size[0] / other_width, other.size[1] / other_height
        step_x, step_y = width / self.size[0], height / self.size[1]
        left, top = self.box.left + step_x / 2 - other.box.left, self.box.top + step_y / 2 - other.box.top
        return np.array([[scale_x * step_x, 0, scale_x * left - 0.5], [0, scale_y * step_y, scale_y * top - 0.5]])

    def resample_image(self, image: Array, source_crop: Crop, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Resample `image` from `source_crop` to this crop, with replicated borders."""
        return warp_image_affine(image, self.get_transform_to(source_crop), self.size, interpolation)

    def resample_mask(self, mask: Array, source_crop: Crop) -> Array:
        """Resample `mask` from `source_crop` to this crop, with 0 outside `source_crop`."""
        return cv2.warpAffine(mask, source_crop.get_transform_to(self), self.size)

    def extract_image(self, photo: Array) -> Array:
        """Resample the full-size `photo` to this crop, with anti-aliasing and replicated borders."""
        clipped_crop = Crop.from_scale(self.box & Box.from_image(photo), self.scale)
        if clipped_crop.box == self.box:
            return resize_image(photo[self.box.slices], self.size)
        return self.resample_image(resize_image(photo[clipped_crop.box.slices], clipped_crop.size), clipped_crop)

    def get_mask_box(self, mask: Array, margin: float = 0.5) -> Box:
        """Return the bounding box, in photo pixels, of a boolean `mask` in this crop. `margin` is in crop pixels."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return Box(0, 0, 0, 0)
        (step_x, _, left), (_, step_y, top) = self.transform_to_photo.tolist()
        left, top = left + x * step_x, top + y * step_y
        right, bottom = left + (width - 1) * step_x, top + (height - 1) * step_y
        padding = margin / self.scale
        return Box(floor(left - padding), floor(top - padding), ceil(right + padding) + 1, ceil(bottom + padding) + 1)


IDENTITY_CROP = Crop(Box(0, 0, 1, 1), (1, 1))  # its crop coordinates equal photo coordinates
