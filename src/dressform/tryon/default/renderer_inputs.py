"""The renderer's inputs. Training and inference both build them here.

All arrays are in one crop whose sides are multiples of `SIDE_MULTIPLE`, scaled so that the torso is about
`TORSO_LENGTH` pixels long. Images are (H, W, 3) uint8 RGB. Masks are (H, W) uint8 from 0 to 255.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import make_coordinate_grid
from dressform.imaging.matting import compute_median_color, inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import MIN_KEYPOINT_CONFIDENCE, ParseLabel

TORSO_LENGTH = 208
SIDE_MULTIPLE = 32
COARSE_STRIDE = 4
FINE_CHANNEL_COUNT, COARSE_CHANNEL_COUNT = 12, 40
NEUTRAL = 128  # the byte that the network reads as 0
EDIT_MARGIN, EDIT_FEATHER = 18, 6  # pixels around the hidden region in which the photo may change, and fade back
# Pairs of COCO-18 joints. Consecutive bones are drawn into one map, so the inputs do not tell left from right.
BONES = np.array([
    (1, 8), (1, 11), (2, 5), (8, 11), (1, 0), (1, 0),  # spine; shoulder and hip lines; neck
    (2, 3), (5, 6), (3, 4), (6, 7),  # upper arms; forearms
    (8, 9), (11, 12), (9, 10), (12, 13),  # thighs; shins
])  # fmt: skip
FIRST_LIMB_BONE, FOREARM_BONES = 6, slice(8, 10)
POSE_STRIDE = 8


class Layer(IntEnum):
    """What a pixel of the result shows. The layers before `GARMENT` are painted from colours in the photo."""

    BACKGROUND = 0
    SKIN = 1
    HAIR = 2
    CLOTHES = 3  # other than the new garment
    GARMENT = 4


GARMENT_LABELS = [ParseLabel.TOP, ParseLabel.OUTERWEAR, ParseLabel.BOTTOM, ParseLabel.DRESS]
LAYER_LABELS = {
    Layer.BACKGROUND: [ParseLabel.BACKGROUND],
    Layer.SKIN: [ParseLabel.FACE, ParseLabel.SKIN, ParseLabel.HANDS],
    Layer.HAIR: [ParseLabel.HAIR],
    Layer.CLOTHES: [*GARMENT_LABELS, ParseLabel.OTHER, ParseLabel.PRODUCT],
}
DEFAULT_SKIN_COLOR = (180, 140, 115)
DEFAULT_COLORS = {Layer.BACKGROUND: (200, 200, 200), Layer.HAIR: (50, 40, 35), Layer.CLOTHES: (45, 45, 50)}


@dataclass(frozen=True, eq=False)
class PersonContext:
    """What the photo shows."""

    image: Array
    layers: Array  # (H/4, W/4, 4) uint8: the probability of each layer before `Layer.GARMENT`
    pose: Array  # (18, 3): x and y in crop pixels, and confidence
    skin_color: Array  # (3,) RGB
    source_color: Array  # (3,) RGB of the clothes that are removed
    source_shading: Array  # (H, W) uint8 from `encode_shading`; `NEUTRAL` where it is unknown
    face: Array  # mask of the pixels that are never relit


@dataclass(frozen=True, eq=False)
class RoughLayout:
    """Approximately what the result shows. The renderer decides the exact contours."""

    hidden: Array  # mask of the pixels that the renderer does not see and must paint
    garment: Array  # mask, without what is in front of the garment
    sleeves: Array  # mask of its sleeves; all 0 if they are unknown
    skin: Array  # mask; all `NEUTRAL` if it is unknown
    clothes: Array  # likewise, of the other clothes
    garment_color: Array  # (3,) mean RGB. The renderer sees no more of the garment, so it cannot alter a print


class RendererInputs(NamedTuple):
    fine: Array  # (H, W, FINE_CHANNEL_COUNT) uint8: RGB, hidden mask, editable mask, garment mask, then other guides
    coarse: Array  # (H/4, W/4, COARSE_CHANNEL_COUNT) uint8: the base colour of each painted layer, then other guides


def build_renderer_inputs(person: PersonContext, layout: RoughLayout, rng: Generator) -> RendererInputs:
    """`rng` supplies two channels of noise, from which the renderer draws grain and folds."""
    hidden = layout.hidden
    visible_image = cv2.copyTo(person.image, ~hidden, np.full_like(person.image, NEUTRAL))
    shading = cv2.copyTo(person.source_shading, layout.garment, np.full_like(hidden, NEUTRAL))
    uncovered = hidden & ~layout.garment
    sleeves = cv2.blur(layout.sleeves, (5, 5)) & layout.garment
    guides = [layout.garment, sleeves, layout.skin & uncovered, layout.clothes & uncovered, shading]
    noise = rng.integers(0, 256, (2, *hidden.shape), np.uint8)
    fine = [*cv2.split(visible_image), hidden, compute_editable_mask(hidden, person.face), *guides, *noise]

    size = person.layers.shape[1::-1]
    small_image = cv2.resize(person.image, size, interpolation=cv2.INTER_AREA)
    is_visible = cv2.resize(dilate_mask(hidden, 2), size, interpolation=cv2.INTER_AREA) == 0
    known = [is_visible & (probability > 230) for probability in cv2.split(person.layers)]
    default_colors = DEFAULT_COLORS | {Layer.SKIN: tuple(person.skin_color)}
    bases = [_extrapolate_colors(small_image, mask, default_colors[Layer(index)]) for index, mask in enumerate(known)]
    coarse = np.zeros((*small_image.shape[:2], COARSE_CHANNEL_COUNT), np.uint8)
    maps = np.dstack([*bases, *(mask * np.uint8(255) for mask in known), _draw_pose_maps(person.pose, size)])
    colors = np.concatenate([layout.garment_color, person.source_color, person.skin_color]).clip(0, 255)
    coarse[..., : maps.shape[2]], coarse[..., -len(colors) :] = maps, colors
    return RendererInputs(cv2.merge(fine), coarse)


def estimate_skin_color(image: Array, labels: Array) -> Array:
    """The (3,) median RGB of the face and hands in an (H, W) map of `ParseLabel`, or else of any skin."""
    for mask in ((labels == ParseLabel.FACE) | (labels == ParseLabel.HANDS), labels == ParseLabel.SKIN):
        if mask.any():
            return compute_median_color(image, mask)
    return np.array(DEFAULT_SKIN_COLOR, np.float32)


def compute_editable_mask(hidden: Array, face: Array) -> Array:
    """255 where the renderer may replace or relight the photo, fading to 0 at `EDIT_MARGIN` from `hidden`."""
    distance = cv2.distanceTransform(~hidden, cv2.DIST_L2, 3)
    slope = 255 / EDIT_FEATHER
    editable = cv2.addWeighted(distance, -slope, distance, 0, EDIT_MARGIN * slope, dtype=cv2.CV_8U)
    return np.asarray(cv2.subtract(editable, cv2.blur(face, (3, 3))) | hidden)


def measure_bones(pose: Array, shape: tuple[int, ...], stride: int) -> tuple[Array, Array]:
    """For a grid of this shape and stride, two (bones, H, W) maps: the distance in pixels to each bone, which is
    large if a joint is missing, and the position along it from 0 to 1."""
    start, end = (pose[BONES[:, index], :, None, None].astype(np.float32) for index in (0, 1))
    cells = make_coordinate_grid(shape, stride)
    x, y = cells[:1, :, 0] - start[:, 0], cells[:, :1, 1] - start[:, 1]
    dx, dy = end[:, 0] - start[:, 0], end[:, 1] - start[:, 1]
    position = ((x * dx + y * dy) / (dx * dx + dy * dy + 1)).clip(0, 1)
    is_missing = np.minimum(start[:, 2], end[:, 2]) < MIN_KEYPOINT_CONFIDENCE
    return np.sqrt((x - position * dx) ** 2 + (y - position * dy) ** 2) + np.float32(200) * is_missing, position


def _draw_pose_maps(pose: Array, size: tuple[int, ...]) -> Array:
    """(H/4, W/4, 13) uint8: narrow maps of the bones, the position along limbs, and wide maps of arms and legs."""
    ratio = POSE_STRIDE // COARSE_STRIDE
    distance, position = measure_bones(pose, (size[1] // ratio, size[0] // ratio), POSE_STRIDE)
    narrow, wide = ((1 - distance / radius).clip(0, 1) for radius in (22, 56))
    limbs = slice(FIRST_LIMB_BONE, None)
    groups = [(narrow, 2), ((wide * position)[limbs], 2), (wide[limbs], 4)]
    maps = np.concatenate([group.reshape(-1, count, *group.shape[1:]).max(axis=1) for group, count in groups])
    return np.asarray(cv2.resize(cv2.merge(list((255 * maps).astype(np.uint8))), size))


def _extrapolate_colors(image: Array, known: Array, default_color: tuple[int, ...]) -> Array:
    if not known.any():
        return np.full_like(image, default_color)
    return cv2.blur(cv2.convertScaleAbs(inpaint_smooth(image, known)), (3, 3))
