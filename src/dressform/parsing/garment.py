"""Segment the garment in a product photo."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.errors import NoGarmentError
from dressform.imaging.crops import Box, Crop, Size, get_image_size, resize_image
from dressform.imaging.matting import compute_median_color, refine_matte
from dressform.imaging.morphology import dilate_mask, find_components, select_components
from dressform.imaging.reading import Photo
from dressform.parsing.inference import ParserOutput, ParserSession
from dressform.parsing.labels import Category, GarmentClass, ParseLabel
from dressform.parsing.lengths import HEM_POSITIONS, Length, check_length, limit_hem_position
from dressform.parsing.pose import detect_people
from dressform.parsing.screening_labels import Subtype

PARSER_INPUT_SIDE = 256  # the longer side of the close-up crop, in parser input pixels
MATTE_SIDE = 512
MAX_BACKGROUND_SEED_PROBABILITY = 0.06  # a background region needs a pixel with a lower garment probability
# The parser may give a bottom any of these labels when it finds no pose for its wearer.
CLOTHING_LABELS = [ParseLabel.TOP, ParseLabel.OUTERWEAR, ParseLabel.BOTTOM, ParseLabel.DRESS, ParseLabel.PRODUCT]
FOREGROUND_LABELS: list[ParseLabel] = [label for label in ParseLabel if label != ParseLabel.BACKGROUND]
MIN_AREA_FRACTION = 0.004  # of the photo
MIN_OTHER_GARMENT_AREA = 0.25  # smaller garments, relative to the largest, are not counted
MIN_SIDE = 24  # in photo pixels


@dataclass(frozen=True, eq=False)
class SegmentedGarment:
    """A garment photo with its alpha matte and class."""

    photo: Photo
    box: Box  # the bounding box of the garment, in photo pixels
    crop: Crop  # the coordinate frame of `matte`
    matte: Array  # (H, W) float32 in [0, 1]; 1 on the garment
    is_annotated: bool = False  # `matte` comes from a dataset's annotation
    # Indexed by `GarmentClass`.
    class_probabilities: Array = field(default_factory=lambda: np.eye(len(GarmentClass))[GarmentClass.TOP])
    is_from_person: bool = False  # extracted from a photo of a person
    collar_interior_mask: Array | None = None  # a dataset's annotation, which spans the whole photo
    subtype_probabilities: Array | None = None  # in the order of `Subtype`; None for a dataset's annotated garment
    garment_count: int = 1  # the number of separate garments in the photo, of which this is the largest
    requested_length: Length | None = None
    measured_hem_position: float | None = None  # on the person in the source photo; see `parsing.lengths`

    @property
    def garment_class(self) -> GarmentClass:
        return GarmentClass(int(self.class_probabilities.argmax()))

    @property
    def subtype(self) -> Subtype | None:
        """The most probable subtype of `garment_class`."""
        if self.subtype_probabilities is None:
            return None
        is_in_class = [subtype.garment_class == self.garment_class for subtype in Subtype]
        return list(Subtype)[np.where(is_in_class, self.subtype_probabilities, -1).argmax()]

    @property
    def hem_position(self) -> float | None:
        """The position of `requested_length`, else the measured one, else None."""
        if self.requested_length:
            return HEM_POSITIONS[self.requested_length]
        measured = self.measured_hem_position
        return None if measured is None else limit_hem_position(measured, self.garment_class.category)

    def apply_length(self, length: Length | None) -> SegmentedGarment:
        """Return a copy with `length`, if one is given. Raise `LengthError` if it is not valid for the category."""
        if length is None:
            return self
        check_length(length, self.garment_class.category, self.photo.name)
        return replace(self, requested_length=length)

    def restrict_to_category(self, category: Category | None) -> SegmentedGarment:
        """Return a copy whose `class_probabilities` are conditioned on `category`, if one is given."""
        if category is None:
            return self
        is_in_category = [garment_class.category == category for garment_class in GarmentClass]
        weights = (self.class_probabilities + 1e-6) * is_in_category
        return replace(self, class_probabilities=weights / weights.sum())

    def resample_matte(self, crop: Crop) -> Array:
        """Resample `matte` to `crop` with anti-aliasing. It is 0 outside `self.crop`."""
        source = Crop.from_scale(self.crop.box, min(crop.scale, self.crop.scale))
        return crop.resample_mask(resize_image(self.matte, source.size), source)


def segment_garment(parser: ParserSession, photo: Photo) -> SegmentedGarment | None:
    """Return the largest garment, unclassified, or None if `photo` shows a person. Otherwise raise `NoGarmentError`."""
    overview = parser.parse_overview(photo.pixels)
    foreground_mask = overview.label_probabilities[ParseLabel.PRODUCT] > 0.5
    garment_mask = select_largest_component(foreground_mask)
    # A person printed on a T-shirt is smaller than the T-shirt.
    if any(person.mask.sum() > garment_mask.sum() for person in detect_people(overview)):
        return None

    # The photo's alpha channel is the most accurate matte, unless it is only a border around an opaque photo.
    alpha = None if photo.alpha is None else overview.label_crop.extract_image(photo.alpha) > 127
    if alpha is not None and not _is_rectangle(alpha):
        foreground_mask, garment_mask = alpha, select_largest_component(alpha)
    else:
        alpha = None
    garment = _segment_region(parser, overview, photo, garment_mask, FOREGROUND_LABELS if alpha is None else None)
    return replace(garment, garment_count=_count_garments(foreground_mask))


def segment_clothing(parser: ParserSession, photo: Photo) -> SegmentedGarment:
    """Segment the largest region of clothing, without skin or shoes, or raise `NoGarmentError`. It needs no pose."""
    overview = parser.parse_overview(photo.pixels)
    mask = select_largest_component(overview.label_probabilities[CLOTHING_LABELS].sum(axis=0) > 0.5)
    return _segment_region(parser, overview, photo, mask, CLOTHING_LABELS)


def _segment_region(
    parser: ParserSession, overview: ParserOutput, photo: Photo, garment_mask: Array, labels: list[ParseLabel] | None
) -> SegmentedGarment:
    """Compute the matte of `labels` around `garment_mask` of `overview`. If `labels` is None, use the photo's alpha."""
    if garment_mask.mean() < MIN_AREA_FRACTION:
        raise NoGarmentError(f"{photo.name}: no garment found")

    coarse_box = overview.label_crop.get_mask_box(garment_mask)
    box = Box.from_points(coarse_box.corners, 0.1 * max(coarse_box.size)) & Box.from_image(photo.pixels)
    crop = Crop.from_scale(box, MATTE_SIDE / max(box.size))
    if labels:
        close_up = parser.parse_close_up(overview, photo.pixels, box, PARSER_INPUT_SIDE / max(box.size))
        matte = _compute_matte(close_up, labels, photo, crop)
    else:
        assert photo.alpha is not None
        matte = crop.extract_image(photo.alpha) / np.float32(255)
    largest_component = select_largest_component(matte > 0.1)
    matte *= largest_component
    box = crop.get_mask_box(matte > 0.5) & Box.from_image(photo.pixels)
    if min(box.size) < MIN_SIDE:
        raise NoGarmentError(f"{photo.name}: no garment found, or too small a one")
    return SegmentedGarment(photo, box, crop, make_read_only(matte))


def _count_garments(foreground_mask: Array) -> int:
    areas = [cv2.contourArea(contour) for _, contour in find_components(foreground_mask.view(np.uint8))]
    return sum(area >= MIN_OTHER_GARMENT_AREA * max(areas) for area in areas)


def _compute_matte(close_up: ParserOutput, labels: list[ParseLabel], photo: Photo, crop: Crop) -> Array:
    coarse_mask = close_up.label_probabilities[labels].sum(axis=0)
    coarse_mask[dilate_mask(_find_background(coarse_mask).view(np.uint8), 1) == 0] = 1
    coarse_mask[: _find_row_below_hook(coarse_mask > 0.5)] = 0
    probability = crop.resample_image(coarse_mask, close_up.label_crop)
    image = crop.extract_image(photo.pixels)
    label_cell_size = crop.scale / close_up.label_crop.scale
    matte = refine_matte(probability, image, label_cell_size)
    _clear_narrow_gaps(matte, image)
    return matte


def _find_row_below_hook(mask: Array) -> int:
    """Return the first row of `mask` below a hanger's hook, which is much narrower than a collar, or 0 if none."""
    row_widths = (mask.shape[1] - mask[:, ::-1].argmax(axis=1) - mask.argmax(axis=1)) * mask.any(axis=1)
    top_row, first_wide_row = int((row_widths > 0).argmax()), int((row_widths > 0.14 * row_widths.max()).argmax())
    return first_wide_row if 2 < first_wide_row - top_row < 0.2 * len(mask) else 0


def _find_background(probability: Array) -> Array:
    """Return the boolean background mask, without white stripes or prints that have a low garment `probability`."""
    gap_count, gaps, _, centers = cv2.connectedComponentsWithStats((probability < 0.5).view(np.uint8), connectivity=4)
    left, top, width, height = cv2.boundingRect((gaps == 0).view(np.uint8))
    # Real holes are between straps or under sleeves, never in the middle of the front.
    is_on_front = (np.abs(centers[:, 0] - left - width / 2) < 0.3 * width) & (centers[:, 1] > top + 0.22 * height)
    is_on_front[np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])] = False
    gap_labels: Array = gaps
    has_seed = np.bincount(gap_labels[probability < MAX_BACKGROUND_SEED_PROBABILITY], minlength=gap_count) > 0
    return np.asarray((has_seed & ~is_on_front)[gap_labels])


def _clear_narrow_gaps(matte: Array, image: Array) -> None:
    """Set `matte` to 0 in gaps that are below the parser's resolution, such as under a sleeve.

    A gap is recognised by its uniform colour: unlike white fabric, a studio background has no shading.
    """
    background_mask = matte < 0.1
    if not background_mask[::8, ::8].any():
        return
    background_color = compute_median_color(image[::8, ::8], background_mask[::8, ::8]).astype(float)
    similar_mask = cv2.inRange(image, background_color - 7, background_color + 7) * ~background_mask
    if np.count_nonzero(similar_mask) > 0.15 * np.count_nonzero(~background_mask):
        return  # the garment itself has the background colour
    gap_contours = []
    for box, contour in find_components(similar_mask):
        if box.size[1] > 0.04 * len(matte) and _is_gap_candidate(box, get_image_size(matte)):
            component = select_components([contour - (box.left, box.top)], similar_mask[box.slices])
            equal_mask = cv2.inRange(image[box.slices], background_color - 2, background_color + 2)
            gap_contours += [contour] if cv2.mean(equal_mask, component)[0] > 127 else []
    if gap_contours:
        matte[dilate_mask(select_components(gap_contours, similar_mask), 3) > 0] = 0


def _is_gap_candidate(box: Box, size: Size) -> bool:
    """Return whether `box` is a hole at the neck or a tall strip at the side. Overexposed print is uniform too."""
    width, height = box.size
    center_offset = abs((box.left + box.right) / 2 / size[0] - 0.5)
    is_near_neck = box.top < 0.2 * size[1] and center_offset < 0.22 and width < min(0.3 * size[0], 1.5 * height)
    return is_near_neck or (height > 2 * width and center_offset > 0.15)


def select_largest_component(mask: Array) -> Array:
    """Return the largest connected component of the boolean `mask`."""
    contours = [contour for _, contour in find_components(mask.view(np.uint8))]
    if len(contours) <= 1:
        return mask
    return select_components([max(contours, key=cv2.contourArea)], mask.view(np.uint8)).view(bool)


def _is_rectangle(mask: Array) -> bool:
    _, _, width, height = cv2.boundingRect(mask.view(np.uint8))
    return bool(mask.sum() > 0.96 * width * height > 0)
