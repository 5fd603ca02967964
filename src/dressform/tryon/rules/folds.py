"""Borrow the old top's folds where it is plain: they are real, and they suit the pose and the light."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.matting import compute_median_color
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.default.inputs import GAIN_OFFSET

# Blur radii, in torso lengths. Finer detail is seams and weave; coarser is the body, which the network shades.
FINEST, COARSEST = 0.008, 0.09
DEEPEST = 0.2  # log gain
# Past any of these it is print, not shade: log light from the median, colour off its line, fine contrast.
PRINT_CONTRAST, PRINT_CHROMA = 0.75, 0.14
PRINT_EDGE = 0.075


def extract_folds(image: Array, worn: Array, unit: float) -> Array:
    """(H, W) log gains from a picture, its old top's mask, and the torso length in its pixels."""
    inside = dilate_mask(worn.astype(np.float32), -0.02 * unit)
    if inside.sum() < 0.05 * unit**2:
        return np.zeros_like(inside)
    colour = image.astype(np.float32) / 255
    median = compute_median_color(colour, inside > 0)
    # Shade moves a colour along the line from black through the top's own; print moves it off that line.
    axis = (median + GAIN_OFFSET) / np.linalg.norm(median + GAIN_OFFSET)
    brightness = cv2.transform(colour, axis[None])
    chroma = cv2.transform(np.abs(cv2.transform(colour, np.eye(3) - np.outer(axis, axis))), np.ones((1, 3)))
    chroma = np.abs(chroma - np.abs(median - axis * (median @ axis)).sum())
    light = cv2.log((brightness + GAIN_OFFSET) / float(median @ axis + GAIN_OFFSET))

    smooth = cv2.GaussianBlur(cv2.medianBlur(light, 5), (0, 0), FINEST * unit)
    edges = cv2.blur(np.abs(light - smooth), (5, 5))
    printed = ((np.abs(light) > PRINT_CONTRAST) | (chroma > PRINT_CHROMA) | (edges > PRINT_EDGE)) * inside
    plain = inside * (1 - dilate_mask(printed, 0.03 * unit))
    # Between the motifs of a busy print, what looks like shade is mostly more print.
    trust = float(np.clip(4 * plain.sum() / inside.sum() - 1.4, 0, 1))

    body = _blurred(smooth * plain, COARSEST * unit) / (_blurred(plain, COARSEST * unit) + 1e-3)
    fade = (2 * _blurred(plain, 0.015 * unit) - 1).clip(0, 1)
    return np.asarray(trust * fade * DEEPEST * np.tanh((smooth - body) / DEEPEST), np.float32)


def _blurred(values: Array, radius: float) -> Array:
    box = (2 * round(1.2 * radius) + 1,) * 2
    return cv2.blur(cv2.blur(values, box), box)
