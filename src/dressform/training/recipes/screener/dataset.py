"""Training samples for the screener: examples that are reframed, recoloured and composited as shops show them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.errors import DataError, format_path
from dressform.imaging.crops import Box, Size, get_image_size
from dressform.parsing.labels import LEG_JOINTS, Category, Joint, ParseLabel, estimate_torso_length
from dressform.parsing.screening_labels import INPUT_SIZE, Content, Subtype
from dressform.training.recipe import Sample
from dressform.training.recipes.screener.compositing import (
    LabeledImage,
    augment_colors,
    blend_images,
    make_plain_image,
    make_studio_background,
    sample_color,
    tile_patch,
)
from dressform.training.recipes.screener.drawn_objects import draw_object, draw_skirt, lengthen_top, shorten_top
from dressform.training.recipes.screener.examples import ScreeningExample

UPPER_LABELS = ParseLabel.TOP, ParseLabel.OUTERWEAR, ParseLabel.DRESS
GROUP_SIZE_EXPONENT = 0.4
BACK_VIEW_WEIGHT = 2.2  # relative to a group of front views of the same size
LEG_LENGTH = 2.15  # from the waist to the sole, in torso lengths


@dataclass(frozen=True)
class Scene:
    """An image of `INPUT_SIZE` and its targets. An empty or None target is unknown."""

    image: Array
    content: Content | None
    is_back: bool | None = None
    categories: frozenset[Category] = frozenset()  # the presented garment is of one of these
    subtypes: tuple[Subtype, ...] = ()  # as in `ScreeningExample`


@dataclass(frozen=True)
class Body:
    """A person's vertical landmarks, in image pixels. They may be outside the image."""

    center_x: float
    neck_row: float
    torso_length: float

    def get_row(self, torso_lengths: float) -> float:
        return self.neck_row + torso_lengths * self.torso_length


class ExamplePool:
    """Weights each group of one source, facing direction and class by their size to the `GROUP_SIZE_EXPONENT`."""

    def __init__(self, examples: Sequence[ScreeningExample], is_member: Callable[[ScreeningExample], bool]) -> None:
        self.examples = [example for example in examples if is_member(example)]
        keys = [(example.source, example.is_back, self._get_class_key(example)) for example in self.examples]
        counts = Counter(keys)
        weights = [(BACK_VIEW_WEIGHT if key[1] else 1) * counts[key] ** (GROUP_SIZE_EXPONENT - 1) for key in keys]
        self._cumulative_weights = np.cumsum(weights)

    @staticmethod
    def _get_class_key(example: ScreeningExample) -> object:
        if example.content != "worn" or _is_bottom_photo(example):
            return example.subtypes
        return _get_presented_categories(example) if example.is_back is False else None

    def sample_example(self, rng: Generator) -> ScreeningExample:
        return self.examples[int(self._cumulative_weights.searchsorted(rng.uniform(0, self._cumulative_weights[-1])))]


def _is_bottom_photo(example: ScreeningExample) -> bool:
    return example.content == "worn" and example.categories == {Category.BOTTOM}


def _is_full_length(example: ScreeningExample) -> bool:
    joints = [Joint.NECK, *(leg[2] for leg in LEG_JOINTS)]
    has_upper_garment = bool(example.categories - {Category.BOTTOM})
    return example.pose is not None and has_upper_garment and min(example.pose[joint][2] for joint in joints) > 0.2


def _has_upper_body(example: ScreeningExample) -> bool:
    return example.content == "worn" and example.pose is not None and not _is_bottom_photo(example)


def _has_legs(example: ScreeningExample) -> bool:
    return example.labels is not None and (_is_bottom_photo(example) or _is_full_length(example))


class SceneGenerator:
    """A picklable `Sampler`. It makes only the kinds of scene for which `examples` have material."""

    def __init__(self, directory: Path, examples: Sequence[ScreeningExample]) -> None:
        self._directory = directory
        self._cut_outs = ExamplePool(examples, lambda example: example.content == "unworn" and bool(example.labels))
        self._all = ExamplePool(examples, lambda _: True)
        upper_bodies, legs = ExamplePool(examples, _has_upper_body), ExamplePool(examples, _has_legs)

        shop_garments = ExamplePool(self._cut_outs.examples, lambda example: example.is_back is False)  # front views

        def select_content(*contents: str) -> ExamplePool:
            return ExamplePool(examples, lambda example: example.content in contents)

        kinds = [
            (0.22, self._make_garment_scene, select_content("unworn")),
            (0.04, self._make_garment_scene, shop_garments),
            (0.05, self._make_garment_scene, select_content("non_garment")),
            (0.06, self._make_object_scene, self._cut_outs),
            (0.03, self._make_group_scene, self._cut_outs),
            (
                0.04,
                self._make_group_scene,
                shop_garments,
            ),
            (0.015, self._make_fabric_scene, self._cut_outs),
            (0.02, self._make_unchanged_scene, select_content("detail", "overlapping")),
            (0.04, self._make_unchanged_scene, select_content("worn")),
            (0.17, self._make_full_length_scene, ExamplePool(examples, _is_full_length)),
            (0.17, self._make_upper_body_scene, upper_bodies),
            (0.08, self._make_upper_detail_scene, upper_bodies),
            (0.15, self._make_lower_body_scene, legs),
            (0.07, self._make_lower_detail_scene, legs),
        ]
        self._kinds = [kind for kind in kinds if kind[2].examples]
        weights = np.array([weight for weight, _, _ in self._kinds])
        self._probabilities = weights / weights.sum()

    def __call__(self, rng: Generator) -> Sample:
        """Return `image`, `content` and `is_back` (-1 if unknown), and the masks `categories` and `subtypes`."""
        _, make_scene, pool = self._kinds[rng.choice(len(self._kinds), p=self._probabilities)]
        scene = make_scene(pool.sample_example(rng), rng)
        return {
            "image": augment_colors(scene.image, rng),
            "content": np.array(-1 if scene.content is None else scene.content, np.int64),
            "is_back": np.array(-1 if scene.is_back is None else scene.is_back, np.int64),
            "categories": np.array([category in scene.categories for category in Category]),
            "subtypes": np.array([subtype in scene.subtypes for subtype in Subtype]),
        }

    def _read_example(self, example: ScreeningExample, flags: int = cv2.IMREAD_COLOR) -> LabeledImage:
        image = cv2.cvtColor(self._read_image(example.image, flags), cv2.COLOR_BGR2RGB)
        if example.labels is None:
            return LabeledImage(image, np.full(image.shape[:2], ParseLabel.PRODUCT, np.uint8))
        labels = self._read_image(example.labels, cv2.IMREAD_GRAYSCALE)
        return LabeledImage(image, cv2.resize(labels, get_image_size(image), interpolation=cv2.INTER_NEAREST_EXACT))

    def _read_image(self, name: str, flags: int) -> Array:
        encoded = np.fromfile(self._directory / name, np.uint8)
        image = cv2.imdecode(encoded, flags) if len(encoded) else None
        if image is None:
            raise DataError(f"{format_path(self._directory / name)}: not an image")
        return image

    def _read_person(self, example: ScreeningExample, reduction: int) -> tuple[LabeledImage, Body]:
        """Decode at 1 / `reduction` of the stored size; `reduction` is 1 or 2."""
        person = self._read_example(example, cv2.IMREAD_COLOR if reduction == 1 else cv2.IMREAD_REDUCED_COLOR_2)
        box = person.subject_box
        if example.pose is None or _is_bottom_photo(example):
            torso_length = 0.93 * box.size[1] / LEG_LENGTH
            return person, Body((box.left + box.right) / 2, box.top - 0.6 * torso_length, torso_length)
        pose = np.array(example.pose) / (reduction, reduction, 1)
        return person, Body(pose[Joint.NECK, 0], pose[Joint.NECK, 1], max(estimate_torso_length(pose), 8))

    def _make_fabric(self, size: Size, rng: Generator) -> Array:
        if rng.random() < 0.65 or not self._cut_outs.examples:
            return make_plain_image(size, sample_color(rng))
        garment = self._read_example(self._cut_outs.sample_example(rng), cv2.IMREAD_REDUCED_COLOR_2)
        patch = garment.extract_window(garment.subject_box.corners.mean(axis=0), np.full(2, 50.0), (50, 50))
        return tile_patch(patch.image, size, rng)

    def _make_background(self, rng: Generator, photo_probability: float) -> Array:
        if rng.random() > photo_probability:
            return make_studio_background(INPUT_SIZE, rng)
        photo = self._read_image(self._all.sample_example(rng).image, cv2.IMREAD_REDUCED_COLOR_2)
        strip = photo[:, : max(photo.shape[1] // 7, 1), ::-1]  # the subject is rarely near the edge
        return np.asarray(cv2.resize(np.hstack([strip, strip[:, ::-1]]), INPUT_SIZE))

    def _frame_object(self, source: LabeledImage, box: Box, rng: Generator, max_degrees: float = 6) -> LabeledImage:
        size = np.array([_sample_aspect_ratio(rng), 1])
        size *= max(box.size / size) * (1 + rng.uniform(0, 0.7) ** 2)
        center = box.corners.mean(axis=0) + rng.normal(0, 0.02, 2) * size
        return source.extract_window(center, size, INPUT_SIZE, rng.uniform(-1, 1) * rng.uniform(0, max_degrees))

    def _make_unchanged_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        source = self._read_example(example, cv2.IMREAD_REDUCED_COLOR_2)
        content, size = Content[example.content.upper()], np.array(get_image_size(source.image), float)
        scale = rng.uniform(0.7 if content == Content.DETAIL else 0.92, 1, 2)
        window = source.extract_window(size * (0.5 + (1 - scale) * rng.uniform(-0.5, 0.5, 2)), size * scale, INPUT_SIZE)
        if content != Content.WORN:
            return Scene(window.image[..., rng.permutation(3)] if rng.random() < 0.2 else window.image, content)
        return Scene(window.image, content, example.is_back, _get_presented_categories(example), example.subtypes)

    def _make_garment_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        """An unworn garment or another object, on its own background or a new one."""
        is_garment, subtypes = example.content == "unworn", example.subtypes
        source = self._read_example(example, cv2.IMREAD_REDUCED_COLOR_2)
        is_on_white = source.image[0].min() > 225
        is_cut_out = example.labels is not None and rng.random() < 0.45 and _has_clean_mask(source)
        if is_on_white and subtypes in ((Subtype.T_SHIRT,), (Subtype.TANK_TOP,)) and rng.random() < 0.25:
            source, subtypes = lengthen_top(source, rng), (Subtype.DRESS,)
        elif is_on_white and example.labels and example.categories == {Category.TOP} and rng.random() < 0.12:
            source = shorten_top(source, rng)
        box = source.subject_box if is_cut_out or is_on_white else Box.from_image(source.image)
        if is_cut_out or is_on_white:
            window = self._frame_object(source, box, rng, 8 if is_garment else 40)
        else:
            size = np.array(box.size) * rng.uniform(0.88, 1.08, 2)
            degrees = rng.normal(0, 4) + (90 * rng.integers(4) if rng.random() < (0.04 if is_garment else 0.4) else 0)
            window = source.extract_window(box.corners.mean(axis=0), size, INPUT_SIZE, degrees)
        if is_cut_out and rng.random() < 0.25:
            window = window.replace_fabric(
                window.select_labels(ParseLabel.PRODUCT), self._make_fabric(INPUT_SIZE, rng), rng
            )
        elif is_cut_out and is_garment and rng.random() < 0.08:  # drawn objects are not alone in lacking shading
            window = LabeledImage(self._make_fabric(INPUT_SIZE, rng), window.labels)
        image = window.image[..., rng.permutation(3)] if rng.random() < 0.3 else window.image
        if is_cut_out:
            background = self._make_background(rng, 0.5 if is_on_white else 0.05)
            image = LabeledImage(np.ascontiguousarray(image), window.labels).replace_background(background).image
        categories = frozenset(subtype.category for subtype in subtypes)
        return Scene(image, Content[example.content.upper()], example.is_back, categories, subtypes)

    def _make_object_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        fabric = (
            self._make_fabric_scene(example, rng).image if rng.random() < 0.4 else self._make_fabric(INPUT_SIZE, rng)
        )
        drawn = draw_object(fabric, rng)
        background = self._make_background(rng, 0.15)
        return Scene(
            background if rng.random() < 0.05 else drawn.replace_background(background).image, Content.NON_GARMENT
        )

    def _make_fabric_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        source = self._read_example(example)
        box = source.subject_box
        size = np.array([_sample_aspect_ratio(rng), 1]) * min(box.size) * rng.uniform(0.25, 0.5)
        center = box.corners.mean(axis=0) + rng.uniform(-0.25, 0.25, 2) * box.size
        return Scene(source.extract_window(center, size, INPUT_SIZE, rng.normal(0, 10)).image, Content.DETAIL)

    def _make_group_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        """Several unworn garments. If they do not overlap, the scene presents the one at its centre."""
        is_overlapping, count, disorder = rng.random() < 0.8, rng.choice([2, 2, 2, 3]), rng.random() ** 2
        direction = np.array([1, rng.normal(0, 0.3 * disorder)] if rng.random() < 0.8 else [rng.normal(0, 0.3), 1])
        spacing = rng.uniform(0.25, 0.8) if is_overlapping else rng.uniform(1.05, 1.3)
        step = spacing * direction / np.abs(direction).max()  # in garment sizes
        extent = rng.uniform(1.05, 1.6, 2) + is_overlapping * np.abs(step) * (count - 1)
        image, coverage = self._make_background(rng, 0.3), np.zeros(INPUT_SIZE[::-1], np.uint8)
        for index in range(count):
            other = self._cut_outs.sample_example(rng) if index else example
            garment = self._read_example(other, cv2.IMREAD_REDUCED_COLOR_2)
            box = garment.subject_box
            offset = step * (index - (count - 1) / 2 if is_overlapping else (0, 1, -1)[index])
            center, degrees = (
                box.corners.mean(axis=0) + offset * box.size,
                rng.normal(0, 15 * disorder if is_overlapping else 2),
            )
            window = garment.extract_window(center, extent * box.size, INPUT_SIZE, degrees)
            mask = (window.labels > 0).view(np.uint8)
            image, coverage = blend_images(image, window.image, mask), coverage + mask
        if not is_overlapping:
            return Scene(image, Content.UNWORN, None, frozenset(example.categories), example.subtypes)
        return Scene(image, Content.OVERLAPPING if np.sum(coverage > 1) > 0.03 * np.sum(coverage > 0) else None)

    def _frame_person(
        self, person: LabeledImage, center_x: float, rows: tuple[float, float], rng: Generator, is_recolored: bool
    ) -> Array:
        """Crop `rows`, and randomly replace the background and, unless `is_recolored` already, the fabrics."""
        size = np.array([_sample_aspect_ratio(rng), 1]) * max(rows[1] - rows[0], 8)
        center = np.array([center_x + rng.normal(0, 0.04) * size[0], np.mean(rows)])
        window = person.extract_window(center, size, INPUT_SIZE, rng.normal(0, 2))
        is_on_white = np.median(person.image[::8, 0]) > 205
        if size[1] < 0.4 * len(person.labels):  # the label map is coarser than the window
            if rng.random() < 0.5:
                return window.image
            window = LabeledImage(window.image, cv2.medianBlur(window.labels, 5))
        for labels in (UPPER_LABELS, (ParseLabel.BOTTOM,)):
            if not is_recolored and rng.random() < (0.4 if is_on_white else 0.2):
                labels = labels[:1] if (window.labels == ParseLabel.OUTERWEAR).mean() > 0.03 else labels
                window = window.replace_fabric(window.select_labels(*labels), self._make_fabric(INPUT_SIZE, rng), rng)
        if rng.random() < (0.4 if is_on_white else 0.65):
            window = window.replace_background(self._make_background(rng, 0.6 if is_on_white else 0.03))
        return window.image

    def _make_full_length_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        person, _ = self._read_person(example, 2)
        categories, subtypes = _get_presented_categories(example), example.subtypes
        is_dress = categories == {Category.TOP} and rng.random() < 0.4
        if is_dress:  # a top and a skirt of one fabric
            fabric = self._make_fabric(get_image_size(person.image), rng)
            skirted = person if Subtype.SKIRT in subtypes else draw_skirt(person, fabric, rng)
            if is_dress := skirted is not None:
                person = skirted.replace_fabric(skirted.select_labels(*UPPER_LABELS), fabric, rng)
                person = person.replace_fabric(person.select_labels(ParseLabel.BOTTOM), fabric, rng)
                categories, subtypes = frozenset({Category.DRESS}), (Subtype.DRESS,)
        elif is_dress := categories == {Category.DRESS} and rng.random() < 0.4:
            mask = person.select_labels(*UPPER_LABELS, ParseLabel.BOTTOM)
            person = person.replace_fabric(mask, self._make_fabric(get_image_size(person.image), rng), rng)
        box = person.subject_box
        top, bottom = (rng.uniform(-0.14 if rng.random() < 0.25 else 0, 0.12) * box.size[1] for _ in range(2))
        keeps_fabric = is_dress or Category.DRESS in categories
        image = self._frame_person(
            person, (box.left + box.right) / 2, (box.top - top, box.bottom + bottom), rng, keeps_fabric
        )
        return Scene(image, Content.WORN, example.is_back, categories, subtypes)

    def _make_upper_body_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        person, body = self._read_person(example, 1 if _is_full_length(example) else 2)
        top, bottom = body.get_row(rng.uniform(-0.8, -0.2)), body.get_row(rng.uniform(1.2, 1.75))
        box = person.subject_box
        rows = max(top, 0 if box.top < 2 else top), min(bottom, len(person.labels))
        categories = _get_presented_categories(example)
        if Category.DRESS in categories:  # without its hem, a dress looks like a top
            categories |= {Category.TOP}
        image = self._frame_person(person, body.center_x, rows, rng, Category.DRESS in categories)
        return Scene(image, Content.WORN, example.is_back, categories, example.subtypes)

    def _make_upper_detail_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        person, body = self._read_person(example, 1)
        height = rng.uniform(0.65 if _is_full_length(example) else 0.45, 1.3)
        top = max(body.get_row(rng.uniform(-0.5, 0) if rng.random() < 0.65 else rng.uniform(0, 1.3 - height)), 0)
        top = min(top, len(person.labels) - height * body.torso_length)
        center_x = body.center_x + rng.normal(0, 0.12) * body.torso_length
        image = self._frame_person(person, center_x, (top, top + height * body.torso_length), rng, False)
        return Scene(image, Content.DETAIL, example.is_back if top < body.neck_row else None)

    def _read_legs(
        self, example: ScreeningExample, reduction: int, rng: Generator
    ) -> tuple[LabeledImage, Body, tuple[Subtype, ...], bool]:
        """Return the person and their landmarks, the subtypes of the bottom, and whether it was drawn."""
        person, body = self._read_person(example, reduction)
        subtypes = tuple(subtype for subtype in example.subtypes if subtype.category == Category.BOTTOM)
        if Category.DRESS in example.categories:  # below the waist, a dress looks like a skirt
            return person, body, () if subtypes else (Subtype.SKIRT,), False
        if Subtype.SKIRT not in subtypes and rng.random() < (0.5 if _is_bottom_photo(example) else 0.2):
            is_divided = rng.random() < 0.4
            if covered := draw_skirt(person, self._make_fabric(get_image_size(person.image), rng), rng, is_divided):
                return covered, body, (Subtype.TROUSERS if is_divided else Subtype.SKIRT,), True
        return person, body, subtypes, False

    def _make_lower_body_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        person, body, subtypes, is_drawn = self._read_legs(example, 2, rng)
        box = person.subject_box
        top, bottom = max(body.get_row(rng.uniform(0.4, 0.8)), 0), box.bottom + rng.uniform(0, 0.2) * body.torso_length
        if rng.random() < 0.3 and subtypes == (Subtype.SHORTS,):
            bottom = rng.uniform(min(top + 1.45 * body.torso_length, bottom), bottom)
        elif rng.random() < 0.1:
            bottom -= 0.35 * body.torso_length
        image = self._frame_person(person, (box.left + box.right) / 2, (top, bottom), rng, is_drawn)
        return Scene(image, Content.WORN, example.is_back, frozenset({Category.BOTTOM}), subtypes)

    def _make_lower_detail_scene(self, example: ScreeningExample, rng: Generator) -> Scene:
        person, body, _, is_drawn = self._read_legs(example, 1, rng)
        height = rng.uniform(0.6, 1.15) * body.torso_length
        if rng.random() < 0.55:
            height *= 1.3
            top = person.subject_box.bottom + rng.uniform(0, 0.12) * body.torso_length - height
        else:
            top = max(body.get_row(rng.uniform(0.5, 0.9)), 0)
        columns = np.flatnonzero(person.labels[max(round(top), 0) : round(top + height)].any(axis=0))
        center_x = columns.mean() if len(columns) else body.center_x
        image = self._frame_person(person, center_x, (top, top + height), rng, is_drawn)
        return Scene(image, Content.DETAIL, example.is_back)


def _get_presented_categories(example: ScreeningExample) -> frozenset[Category]:
    """Return the categories that an uncropped photo of a person may present: those of the outermost upper garment."""
    upper_categories = example.categories - {Category.BOTTOM}
    if Category.OUTERWEAR in upper_categories:
        upper_categories.discard(Category.TOP)
    return frozenset(upper_categories or example.categories)


def _has_clean_mask(garment: LabeledImage) -> bool:
    """Return whether the mask is of a plausible size and mostly clear of the image border."""
    mask = garment.labels > 0
    return bool(0.05 < mask.mean() < 0.8 and mask[[0, -1]].mean() + mask[:, [0, -1]].mean() < 0.1)


def _sample_aspect_ratio(rng: Generator) -> float:
    """Return a window's width per height. The screener stretches any crop to `INPUT_SIZE`."""
    return float(np.exp(rng.normal(np.log(0.76), 0.14)))
