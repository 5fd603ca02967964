"""Procedural images of what the photo datasets lack: scarves, belts, jewellery, cards and back views of skirts."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size
from dressform.parsing.labels import ParseLabel
from dressform.training.recipes.screener.compositing import (
    LabeledImage,
    blend_images,
    make_plain_image,
    make_smooth_noise,
    sample_color,
    shade_image,
)

METAL_COLORS = np.array([(222, 180, 100), (195, 195, 198), (190, 140, 90)])
PRODUCT = ParseLabel.PRODUCT.value


def draw_object(fabric: Array, rng: Generator) -> LabeledImage:
    """Draw an object that is not a garment, at the size of the uint8 RGB `fabric`."""
    functions = _draw_loop, _draw_strips, _draw_wrapped_scarf, _draw_jewelry, _draw_card
    return functions[rng.choice(len(functions), p=(0.25, 0.15, 0.25, 0.25, 0.1))](fabric, rng)


def _draw_wrapped_scarf(fabric: Array, rng: Generator) -> LabeledImage:
    """A loop above hanging ends, with a ragged outline and sometimes an open weave."""
    size = get_image_size(fabric)
    loop, ends = _draw_loop(fabric, rng), _draw_strips(fabric, rng)
    loop = loop.extract_window(np.multiply(size, (0.5, 0.9)), np.multiply(size, rng.uniform(1.2, 2, 2)), size)
    mask = np.maximum(loop.labels, ends.labels) > 0
    outline = cv2.blur(mask.astype(np.float32), (9, 9)) + rng.uniform(0, 0.12) * make_smooth_noise(size, (40, 50), rng)
    is_hole = make_smooth_noise(size, (60, 70), rng) > rng.uniform(0.4, 3)
    labels = ((outline > 0.5) | mask) * ~is_hole * np.uint8(PRODUCT)
    return LabeledImage(blend_images(ends.image, loop.image, (loop.labels > 0).view(np.uint8)), labels)


def _draw_loop(fabric: Array, rng: Generator) -> LabeledImage:
    """A scarf, a coiled belt or a bangle: an annulus with folds along its circumference."""
    width, height = size = get_image_size(fabric)
    rows, columns = np.indices((height, width), np.float32)
    radius_x = width * rng.uniform(0.3, 0.48)
    radius_y = min(radius_x * np.exp(rng.uniform(-1.2, 0.7)), 0.48 * height)
    x, y = (columns - width / 2) / radius_x, (rows - height / 2) / radius_y
    irregularity = rng.uniform(0, 0.08)
    radius, angle = cv2.cartToPolar(x.astype(np.float32), y.astype(np.float32))
    radius += irregularity * make_smooth_noise(size, (5, 6), rng)
    inner_radius = np.hypot(x, y + rng.uniform(0, 0.4)) + irregularity * make_smooth_noise(size, (5, 6), rng)
    mask = (radius < 1) & (inner_radius > rng.uniform(0.05, 0.8))
    folds = make_smooth_noise((128, 128), (int(rng.integers(3, 9)), int(rng.integers(10, 40))), rng)
    folds = cv2.remap(folds, angle * np.float32(20), radius * np.float32(120), cv2.INTER_LINEAR)
    return LabeledImage(shade_image(fabric, 1 - rng.uniform(0.06, 0.3) * np.abs(folds)), mask * np.uint8(PRODUCT))


def _draw_strips(fabric: Array, rng: Generator) -> LabeledImage:
    """A hanging scarf, a tie or a straight belt, optionally with a fringe."""
    width, height = size = get_image_size(fabric)
    labels = np.zeros((height, width), np.uint8)
    thickness, steps = round(width * rng.uniform(0.06, 0.32)), np.linspace(0, 1, 24)
    is_horizontal, has_fringe = rng.random() < 0.3, rng.random() < 0.6
    for _ in range(1 if is_horizontal else rng.integers(1, 3)):
        offsets = 0.5 + rng.uniform(0, 0.14) * np.sin(steps * rng.uniform(2, 8) + rng.uniform(0, 7))
        points = np.column_stack([offsets, 0.14 + steps * rng.uniform(0.55, 0.72)])
        points = ((points[:, ::-1] if is_horizontal else points) * size).astype(np.int32)
        cv2.polylines(labels, [points], False, PRODUCT, thickness)
        for start in points[-1] + rng.uniform(-0.5, 0.5, (12 * has_fringe, 1)) * (thickness, 0):
            end = np.add(start, (rng.normal(0, 4), 0.5 * thickness + 0.08 * height))
            cv2.polylines(labels, [np.array([start, end], np.int32)], False, PRODUCT)
    folds = make_smooth_noise(size, (4, 40) if is_horizontal else (30, 6), rng)
    return LabeledImage(shade_image(fabric, 1 - rng.uniform(0.05, 0.25) * np.abs(folds)), labels)


def _draw_jewelry(fabric: Array, rng: Generator) -> LabeledImage:
    """Strands of beads on arcs: a necklace or a bracelet, or two copies as earrings."""
    width, height = get_image_size(fabric)
    is_pair = rng.random() < 0.45
    width //= 1 + is_pair
    image, labels = np.full((height, width, 3), 200, np.uint8), np.zeros((height, width), np.uint8)
    colors = METAL_COLORS[rng.integers(len(METAL_COLORS))], sample_color(rng)
    radii = np.array([width * rng.uniform(0.2, 0.42), min(width * rng.uniform(0.12, 0.9), 0.42 * height)])
    for _ in range(rng.integers(1, 6)):
        is_stud = is_pair and rng.random() < 0.15
        bead_radius = round(width * 0.35) if is_stud else int(rng.choice([1, 1, 2, 3, 5, 7]))
        bead_count = 1 if is_stud else round(radii.sum() * 2 / bead_radius)
        angles = np.linspace(-1, 1, bead_count) * rng.choice([np.pi, np.pi, 2])
        taper = 1 + rng.uniform(-0.3, 0.6) * np.cos(angles)[:, None] * (0.5, 0)
        points = np.column_stack([np.sin(angles), np.cos(angles)]) * radii * taper * rng.uniform(0.7, 1) * (not is_stud)
        color = colors[rng.integers(2)]
        for x, y in np.add(points, (width / 2, height / 2 + rng.normal(0, 6))).astype(int).tolist():
            cv2.circle(labels, (x, y), bead_radius, PRODUCT, cv2.FILLED)
            for fraction, gain in ((1, 0.7), (0.75, 1), (0.25, 1.35)):
                cv2.circle(image, (x, y), round(fraction * bead_radius), (gain * color).tolist(), cv2.FILLED)
    return LabeledImage(np.tile(cv2.blur(image, (2, 2)), (1, 1 + is_pair, 1)), np.tile(labels, (1, 1 + is_pair)))


def _draw_card(fabric: Array, rng: Generator) -> LabeledImage:
    """A gift card, a size chart or a placeholder: a rectangle with text."""
    width, height = size = get_image_size(fabric)
    image = fabric.copy() if rng.random() < 0.3 else make_plain_image(size, sample_color(rng))
    left, top = round(width * rng.uniform(0, 0.15)), round(height * rng.uniform(0, 0.33))
    color, scale = sample_color(rng).tolist(), rng.uniform(0.3, 1)
    for row in np.linspace(top, height - top, rng.integers(3, 12)).astype(int).tolist()[1:-1]:
        text = "".join(rng.choice(list(string.ascii_letters + string.digits + " " * 12), rng.integers(4, 20)))
        cv2.putText(image, text, (left + 8, row), cv2.FONT_HERSHEY_SIMPLEX, scale, color)
    labels = np.zeros((height, width), np.uint8)
    labels[top : height - top, left : width - left] = PRODUCT
    return LabeledImage(image, labels)


def draw_skirt(person: LabeledImage, fabric: Array, rng: Generator, is_divided: bool = False) -> LabeledImage | None:
    """Cover the trousers or shorts of `person`, whose feet are visible, with a skirt. Return None if there are none.

    With `is_divided`, a gap from the crotch to the hem makes it wide trousers.
    """
    bottom_mask = person.select_labels(ParseLabel.BOTTOM)
    _, waist_row, bottom_width, bottom_height = cv2.boundingRect(bottom_mask)
    leg_length = person.subject_box.bottom - waist_row
    if min(bottom_width, bottom_height) < 16:
        return None
    hem_row = waist_row + round(leg_length * rng.uniform(min(bottom_height / leg_length, 0.88), 0.95))
    if is_divided or rng.random() < 0.5:
        hem_row = waist_row + round(leg_length * rng.uniform(0.86, 0.95))
    rows = np.arange(len(bottom_mask))[:, None]
    leg_mask = np.where(rows > waist_row + 0.45 * leg_length, person.labels > 0, bottom_mask > 0) & (rows < hem_row)
    hull = cv2.convexHull(cv2.findNonZero(leg_mask.view(np.uint8)))[:, 0].astype(float)
    depth = ((hull[:, 1] - waist_row) / leg_length).clip(0, 1)
    hull[:, 0] += np.sign(hull[:, 0] - hull[:, 0].mean()) * depth * leg_length * rng.uniform(0, 0.16)
    mask = cv2.fillPoly(np.zeros_like(bottom_mask), [cv2.convexHull(hull.astype(np.int32))], 1)
    size = get_image_size(mask)
    folds = make_smooth_noise(size, (round(size[0] / bottom_width * rng.uniform(6, 20)), 3), rng)
    mask[rows > hem_row - 0.008 * leg_length * (1 + folds[hem_row - 1])] = 0
    mask[(rows < waist_row + min(0.4 * leg_length, 0.7 * bottom_height)) & (person.labels > 0) & (bottom_mask == 0)] = 0
    # The hips keep their shading, which shows the facing direction, and folds deepen towards the hem.
    fold_weight = ((rows - waist_row) / (0.3 * leg_length) - 0.3).clip(0, 1).astype(np.float32)
    hips = person.replace_fabric(bottom_mask, fabric, rng).image
    skirt = shade_image(fabric, 1.03 - rng.uniform(0.04, 0.18) * np.abs(folds))
    if is_divided:
        crotch_row = waist_row + leg_length * rng.uniform(0.24, 0.33)
        leg_depth = ((rows - crotch_row) / (hem_row - crotch_row)).clip(0, 1)
        hip_x, hem_x = (np.flatnonzero(leg_mask[row - 8 : row].any(axis=0)) for row in (round(crotch_row), hem_row))
        if not (len(hip_x) and len(hem_x)):
            return None
        distance = np.abs(np.arange(size[0]) - hip_x.mean() - leg_depth * (hem_x.mean() - hip_x.mean())) / leg_length
        gap_width = rng.uniform(0, 0.045) * (leg_depth - rng.uniform(0, 0.6))
        skirt = shade_image(skirt, 1 - rng.uniform(0.3, 0.6) * (leg_depth > 0) * np.exp(-distance / 0.012))
        mask[distance < gap_width] = 0
    hip_weight = (1 - fold_weight) * bottom_mask
    skirt = cv2.blendLinear(hips, skirt, hip_weight, 1 - hip_weight)
    labels = np.where(mask, np.uint8(ParseLabel.BOTTOM), person.labels)
    return LabeledImage(blend_images(person.image, skirt, mask), labels)


def lengthen_top(top: LabeledImage, rng: Generator) -> LabeledImage:
    """Stretch and flare the lower half of an unworn top without long sleeves, to make a dress."""
    box, width = top.subject_box, top.labels.shape[1]
    waist_row, stretch = box.top + 0.55 * box.size[1], rng.uniform(2.6, 4.2)
    rows, columns = np.indices((round(waist_row + stretch * (box.bottom - waist_row)) + 8, width), np.float32)
    depth = np.maximum(rows - waist_row, 0) / (len(rows) - waist_row)
    center = (box.left + box.right) / 2
    flare = (
        1 + rng.uniform(0, 0.5) * depth - rng.uniform(0, 0.2) * np.exp(-(((rows - waist_row) * 4 / box.size[1]) ** 2))
    )
    map_x = (center + (columns - center) / flare).astype(np.float32)
    map_y = np.minimum(rows, waist_row + (rows - waist_row) / stretch).astype(np.float32)
    image = cv2.remap(top.image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return LabeledImage(image, cv2.remap(top.labels, map_x, map_y, cv2.INTER_NEAREST))


def shorten_top(top: LabeledImage, rng: Generator) -> LabeledImage:
    """Cut an unworn top on a plain background to a cropped top, which must not be taken for an accessory."""
    box, image, labels = top.subject_box, top.image.copy(), top.labels.copy()
    hem_row = box.top + round(box.size[1] * rng.uniform(0.3, 0.7))
    image[hem_row:], labels[hem_row:] = image[0, 0], ParseLabel.BACKGROUND
    return LabeledImage(image, labels)
