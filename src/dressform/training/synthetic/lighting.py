"""Deferred shading with random lights, and screen-space shadows and ambient occlusion."""

from collections.abc import Sequence

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.training.synthetic.raster import Camera, Fragments, Surface
from dressform.training.synthetic.skeleton import normalize_vectors

GAMMA = 2.2
SHADOW_DISTANCES = (0.012, 0.03, 0.06, 0.1)  # along the ray towards the key light


def compute_vertex_normals(vertices: Array, faces: Array) -> Array:
    first, second, third = vertices.take(faces.T, axis=0)
    face_normals = np.cross(second - first, third - first)
    sums = [np.bincount(faces.ravel(), np.repeat(each, 3), len(vertices)) for each in face_normals.T]
    return normalize_vectors(np.stack(sums, axis=1))


def _compute_visibility(depth: Array, light: Array, pixels_per_meter: float) -> tuple[Array, Array]:
    """Return the (H, W) fractions of the ambient light and of the key `light` that reach each pixel of `depth`."""
    mask = np.isfinite(depth).astype(np.float32)
    depth = np.where(mask > 0, depth, np.float32(1))
    ambient = np.ones_like(depth)
    for radius in (0.012, 0.045):
        size = (2 * round(radius * pixels_per_meter) + 1,) * 2
        mean_depth = cv2.blur(depth * mask, size) / cv2.blur(mask, size).clip(1e-3)
        ambient *= 1 - 0.4 * ((depth - mean_depth) / radius).clip(0, 1)
    shadow = np.zeros_like(depth)
    for distance in SHADOW_DISTANCES:
        shift = np.column_stack([np.eye(2), np.round(-light[:2] * distance * pixels_per_meter)])
        occluder = cv2.warpAffine(depth, shift, depth.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=(1,))
        shadow = np.maximum(shadow, smoothstep(depth + float(light[2]) * distance - occluder, 0, 0.012))
    return ambient, 1 - cv2.blur(shadow, (5, 5))


def shade_fragments(
    rng: np.random.Generator, surfaces: Sequence[Surface], fragments: Sequence[Fragments], depth: Array, camera: Camera
) -> tuple[Array, Array, Array]:
    """Return the uint8 (H, W, 3) RGB image and albedo, both extended past the silhouette, and the (H, W) labels."""
    key, fill = normalize_vectors(rng.uniform([-1.1, -1.1, -1], [1.1, 0.1, -0.6], (2, 3))).astype(np.float32)
    halfway = normalize_vectors(key + np.array([0, 0, -1], np.float32))
    ambient_gain = rng.uniform(0.2, 0.65)
    key_gain, fill_gain = (1.15 - ambient_gain) * rng.uniform(0.6, 1.15), rng.uniform(0, 0.25)
    tint = (1 + rng.normal(0, 0.025) * np.array([1, 0, -1.3])).astype(np.float32)
    ambient, lit = (each.ravel() for each in _compute_visibility(depth, key, camera.pixels_per_meter))
    colors, labels = np.zeros((2, depth.size, 3), np.float32), np.zeros(depth.size, np.uint8)
    for surface, visible in zip(surfaces, fragments, strict=True):
        pixels = visible.pixels
        if not len(pixels):
            continue
        albedo, labels[pixels] = surface.paint(visible.interpolate_attribute(surface.coordinates))
        normals = compute_vertex_normals(surface.vertices, surface.faces) @ camera.rotation.T
        normals = normalize_vectors(visible.interpolate_attribute(normals))
        is_interior = normals[:, 2] > 0.3
        normals[is_interior] *= -1
        light = ambient_gain * (0.75 - 0.2 * normals[:, 1] - 0.25 * normals[:, 2]) + fill_gain * (normals @ fill).clip(
            0
        )
        light = light * ambient[pixels] + key_gain * (normals @ key).clip(0) * (0.2 + 0.8 * lit[pixels])
        light *= 1 - 0.45 * is_interior
        sheen = (surface.gloss + 0.02) * (normals @ halfway).clip(0) ** 14 * lit[pixels]
        colors[1, pixels] = albedo
        colors[0, pixels] = (albedo * light[:, None] ** (1.25 / GAMMA) + sheen[:, None]) * tint
    labels = labels.reshape(depth.shape)
    _, nearest = cv2.distanceTransformWithLabels(
        (labels == 0).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    foreground = (colors.take(np.flatnonzero(labels), axis=1) * 255).clip(0, 255).astype(np.uint8)
    image, albedo = foreground.take(nearest.astype(np.intp) - 1, axis=1)
    return cv2.GaussianBlur(image, (3, 3), rng.uniform(0.45, 0.7)), albedo, labels
