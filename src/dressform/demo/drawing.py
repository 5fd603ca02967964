"""Draw smooth, shaded shapes from control points. Masks are (HEIGHT, WIDTH) float32 in [0, 1]."""

from collections.abc import Sequence

import cv2
import numpy as np

from dressform.arrays import Array

WIDTH, HEIGHT = 768, 1024
Point = tuple[float, float]
Color = tuple[int, int, int]
SUBPIXEL_BITS = 4


def interpolate_spline(points: Sequence[Point], *, closed: bool) -> Array:
    """Return (N, 2) samples of a Catmull-Rom spline through `points`. A repeated point makes a corner."""
    padded = np.array(
        [points[-1], *points, points[0], points[1]] if closed else [points[0], *points, points[-1]], float
    )
    a, b, c, d = (padded[n : len(padded) - 3 + n, None] for n in range(4))
    t = np.linspace(0, 1, 12)[:, None]
    spline = b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    return np.asarray(np.where(b == c, b, spline).reshape(-1, 2))


def mirror_points(points: Sequence[Point]) -> list[Point]:
    return [(WIDTH - x, y) for x, y in points]


def make_symmetric_outline(left_half: Sequence[Point]) -> list[Point]:
    """Return a closed outline from `left_half`, whose points are ordered from top to bottom."""
    return [*left_half, *(point for point in mirror_points(left_half[::-1]) if point[0] != WIDTH / 2)]


def rasterize_outline(points: Sequence[Point]) -> Array:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.fillPoly(mask, [_to_fixed_point(interpolate_spline(points, closed=True))], 255, cv2.LINE_AA, SUBPIXEL_BITS)
    return mask / np.float32(255)


def rasterize_strokes(paths: Sequence[Sequence[Point]], width: int) -> Array:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    polylines = [_to_fixed_point(interpolate_spline(path, closed=False)) for path in paths]
    cv2.polylines(mask, polylines, False, 255, width, cv2.LINE_AA, SUBPIXEL_BITS)
    return mask / np.float32(255)


def rasterize_ellipse(x: float, y: float, half_width: float, half_height: float) -> Array:
    return rasterize_outline(
        [(x + half_width * np.cos(angle), y + half_height * np.sin(angle)) for angle in np.arange(12) * np.pi / 6]
    )


def translate_mask(mask: Array, dx: float, dy: float) -> Array:
    return cv2.warpAffine(mask, np.array([[1.0, 0, dx], [0, 1, dy]]), (WIDTH, HEIGHT))


def blur_mask(mask: Array, radius: float) -> Array:
    if radius > 4:
        return cv2.stackBlur(mask, (2 * round(2 * radius) + 1,) * 2)
    return cv2.GaussianBlur(mask, (0, 0), radius)


class Drawing:
    def __init__(self, color: Color) -> None:
        self.color = color
        self._pixels = np.full((HEIGHT, WIDTH, 3), color, np.float32)

    def fill_mask(self, mask: Array, color: Color | Array, roundness: float = 0) -> None:
        """Blend `color` in by `mask`. A `roundness` (the edge radius in pixels) adds light from the upper left."""
        x, y, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
        box = slice(y, y + height), slice(x, x + width)
        fill_colors = np.broadcast_to(np.asarray(color, np.float32), self._pixels.shape)[box]
        if roundness:
            height_map = blur_mask(mask, roundness)
            gradient_y, gradient_x = (roundness * gradient[box] for gradient in np.gradient(height_map))
            fill_colors = fill_colors * (0.7 + 0.3 * height_map[box] + 0.3 * gradient_x + 0.15 * gradient_y)[..., None]
        self._pixels[box] += mask[box][..., None] * (fill_colors - self._pixels[box])

    def shade_mask(self, mask: Array, strength: float) -> None:
        self._pixels *= (1 - strength * mask)[..., None]

    def to_image(self) -> Array:
        return self._pixels.round().clip(0, 255).astype(np.uint8)


def _to_fixed_point(points: Array) -> Array:
    return (points * (1 << SUBPIXEL_BITS)).round().astype(np.int32)
