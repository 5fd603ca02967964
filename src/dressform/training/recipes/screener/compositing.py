"""Image operations that change a photo's background, fabric and colours, but not its labels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Box, Size, get_image_size, resize_image
from dressform.parsing.labels import ParseLabel


@dataclass(frozen=True)
class LabeledImage:
    image: Array  # (H, W, 3) uint8 RGB
    labels: Array  # (H, W) uint8 `ParseLabel`

    @property
    def subject_box(self) -> Box:
        """The bounding box of the foreground, or the whole image if there is none."""
        left, top, width, height = cv2.boundingRect(self.labels)
        return Box(left, top, left + width, top + height) if min(width, height) > 8 else Box.from_image(self.image)

    def select_labels(self, *labels: ParseLabel) -> Array:
        """Return the (H, W) uint8 mask, in {0, 1}, of `labels`."""
        return np.asarray(cv2.LUT(self.labels, np.isin(np.arange(256), labels).view(np.uint8)))

    def extract_window(self, center: Array, size: Array, output_size: Size, degrees: float = 0) -> LabeledImage:
        """Resample a rotated window to `output_size`. Outside the image, borders are replicated as background."""
        image, scale = self.image, output_size / size
        matrix = np.zeros((2, 3))
        matrix[:, :2] = scale[:, None] * cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
        matrix[:, 2] = np.divide(output_size, 2) - matrix[:, :2] @ center
        labels = cv2.warpAffine(self.labels, matrix, output_size, flags=cv2.INTER_NEAREST)
        while scale.max() < 0.6:
            image, scale = cv2.resize(image, None, fx=0.5, fy=0.5), 2 * scale
            matrix[:, :2] *= 2
        return LabeledImage(cv2.warpAffine(image, matrix, output_size, borderMode=cv2.BORDER_REPLICATE), labels)

    def replace_background(self, background: Array) -> LabeledImage:
        return replace(self, image=blend_images(background, self.image, (self.labels > 0).view(np.uint8)))

    def replace_fabric(self, mask: Array, fabric: Array, rng: Generator) -> LabeledImage:
        """Fill the uint8 `mask` with `fabric`, keeping the photo's shading."""
        if np.count_nonzero(mask) < 16:
            return self
        lightness = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        mean, deviation = (value.item() for value in cv2.meanStdDev(lightness, mask=mask))
        shading = (1 + (lightness - mean) * (rng.uniform(0.04, 0.14) / (deviation + 3))).clip(0.6, 1.2)
        return replace(self, image=blend_images(self.image, shade_image(fabric, shading), mask))


def blend_images(background: Array, foreground: Array, mask: Array) -> Array:
    """Composite uint8 images through the uint8 `mask`, in {0, 1}, with a soft edge."""
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.6)
    return np.asarray(cv2.blendLinear(foreground, background, alpha, 1 - alpha))


def shade_image(image: Array, shading: Array) -> Array:
    return np.asarray(cv2.multiply(image, cv2.merge([shading.astype(np.float32)] * 3), dtype=cv2.CV_8U))


def make_smooth_noise(size: Size, cell_counts: tuple[int, int], rng: Generator) -> Array:
    """Return (H, W) float32 of about unit variance, interpolated from a grid of `cell_counts` (columns, rows)."""
    grid = rng.standard_normal(cell_counts[::-1], np.float32)
    return np.asarray(cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC))


def make_plain_image(size: Size, color: Array) -> Array:
    return np.asarray(cv2.repeat(color.clip(0, 255).astype(np.uint8).reshape(1, 1, 3), size[1], size[0]))


def sample_color(rng: Generator) -> Array:
    """Return a pale, dark or arbitrary RGB colour."""
    lightness, chroma = [(rng.uniform(190, 240), 16), (rng.uniform(20, 70), 12), (rng.uniform(70, 190), 45)][
        rng.choice(3, p=(0.45, 0.15, 0.4))
    ]
    return (lightness + rng.normal(0, chroma, 3)).clip(8, 248)


def make_studio_background(size: Size, rng: Generator) -> Array:
    if rng.random() < 0.65:
        return make_plain_image(size, np.full(3, 255))
    color = rng.uniform(205, 250) + rng.normal(0, 3, 3) if rng.random() < 0.7 else sample_color(rng)
    return shade_image(make_plain_image(size, color), 1 + rng.uniform(0, 0.04) * make_smooth_noise(size, (2, 3), rng))


def tile_patch(patch: Array, size: Size, rng: Generator) -> Array:
    """Fill `size` with mirrored copies of `patch` at a random scale."""
    side = max(round(size[1] * rng.uniform(0.12, 0.5)), 2)
    patch = resize_image(patch, (side, side))
    tiled = cv2.copyMakeBorder(patch, 0, size[1], 0, size[0], cv2.BORDER_REFLECT)
    return np.ascontiguousarray(tiled[: size[1], : size[0]])


def augment_colors(image: Array, rng: Generator) -> Array:
    """Randomly mirror the uint8 `image`, and change its sharpness, gamma, white balance and saturation."""
    size = get_image_size(image)
    if rng.random() < 0.5:
        image = cv2.flip(image, 1)
    if rng.random() < 0.25:
        image = cv2.resize(resize_image(image, tuple(round(side * 0.6) for side in size)), size)  # type: ignore[arg-type]
    elif rng.random() < 0.25:
        image = cv2.addWeighted(image, 1.6, cv2.blur(image, (3, 3)), -0.6, 0)
    gain = rng.uniform(0.65, 1.12) if rng.random() < 0.3 else 1
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, 0.05, 3))
    image = cv2.LUT(image, curves.clip(0, 255).astype(np.uint8)[None])
    saturation = 0 if rng.random() < 0.07 else rng.uniform(0.7, 1.2)
    return np.asarray(cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])))
