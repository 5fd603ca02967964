"""The lower body with some of its clothes painted out, ready for any garment that replaces those."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.crops import Crop
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.rules.lower.body import LowerBodyInputs
from dressform.tryon.rules.lower.panels import leg_turns, tube

EDGE_WIDTH = 0.25  # of an outline, in the frame's pixels
OVERHANG_SHADE = 0.45  # log gain on cloth just under a top's hem, a hand or a bag
SKIN_SHADE = np.array([0.92, 1.06, 1.1], np.float32)  # skin reddens as it darkens
LEG_CONTRAST = (90, 220), (1.1, 0.6)  # for each level of backdrop: a light one lights a leg's sides too


class EraseMode(Enum):
    """What is taken off."""

    BOTTOM = auto()  # and the top hangs over the new one
    TUCKED = auto()  # the bottom, and the top below the waist
    DRESS = auto()  # everything
    TAILS = auto()  # only a long coat's


@dataclass(frozen=True, eq=False)
class Underlay:
    stance: LowerBodyInputs
    bare: bool  # the legs are painted as skin, and not in the old bottom's colour
    # In the stance's detail:
    erased: Array
    free: Array  # 1 where new cloth may be drawn
    colours: Array  # what replaces the erased
    # In its frame:
    legs: Array  # pixels inside their outline
    gone: Array  # True where anything is erased
    shade: Array  # log gain on new cloth

    @classmethod
    def from_lower_body(cls, stance: LowerBodyInputs, mode: EraseMode) -> Underlay:
        frame, detail = stance.network_crop, stance.detail_crop
        erased, free = _masks(stance, mode)
        skin = None if mode == EraseMode.TAILS else stance.skin
        depth, light = _legs(stance, stance.legs.hip + 6 if mode == EraseMode.DRESS else stance.waist - 3)
        legs = (stance.bottom if skin is None else skin) * np.exp(light[..., None] * SKIN_SHADE)
        colours = stance.backdrop.in_tile(detail)
        blend_in_place(colours, detail.resample_image(cv2.convertScaleAbs(legs), frame), edge(depth, frame, detail))
        overhead = np.pad(
            cv2.GaussianBlur(1 - frame.resample_image(free, detail), (0, 0), 1.2), ((1, 0), (0, 0)), "edge"
        )[:-1]
        gone = frame.resample_image(erased, detail) > 0
        return cls(stance, skin is not None, erased, free, colours, depth, gone, -OVERHANG_SHADE * overhead)

    def allow_covering_shoes(self) -> Underlay:
        """Return a copy in which new cloth is drawn over whatever is below the middle of the shins."""
        stance = self.stance
        is_below = (stance.legs.stations.mean(axis=0) > 1.5)[:, None].repeat(stance.network_crop.size[0], axis=1)
        free = np.maximum(
            self.free, stance.detail_crop.resample_image(is_below.astype(np.float32), stance.network_crop)
        )
        return replace(self, free=free, shade=self.shade * ~is_below)


def edge(depth: Array, frame: Crop, view: Crop) -> Array:
    """The matte of an outline, from each frame pixel's depth inside it."""
    slope = 0.5 + depth.clip(-4, 4).astype(np.float32) / max(EDGE_WIDTH, frame.scale / view.scale)
    return np.asarray(view.resample_image(slope, frame).clip(0, 1))


def _masks(stance: LowerBodyInputs, mode: EraseMode) -> tuple[Array, Array]:
    scale, legs = stance.detail_crop.scale / stance.network_crop.scale, stance.legs
    bottoms, tops, coats, sleeves = stance.bottoms, stance.tops, stance.coats, stance.sleeves
    rows = (np.arange(len(tops))[:, None] + 0.5) / scale - 0.5
    below_waist, below_hips = (smoothstep(rows, row, row + 1) for row in (stance.waist + 1, legs.hip))
    match mode:
        case EraseMode.BOTTOM:
            gone, staying = bottoms, tops + coats + sleeves
        case EraseMode.TUCKED:
            gone, staying = bottoms + tops * below_waist, coats + sleeves
        case EraseMode.DRESS:
            gone, staying = bottoms + (tops + coats + sleeves) * below_waist, np.zeros_like(tops)
        case EraseMode.TAILS:
            gone, staying = (coats + sleeves * coats.any()) * below_hips, np.zeros_like(tops)
    # A sliver of "top" along a leg is the old bottom's edge.
    solid = np.minimum(staying, _widened(_widened(staying, -1.2 * scale), 2.2 * scale))
    free = (1 - stance.in_front - solid).clip(0, 1)
    if mode == EraseMode.BOTTOM:  # a waistband cannot stick out beside the top that hangs over it
        hanging = ((tops + coats).sum(axis=1) > 0.4 * legs.torso_length * scale) & (bottoms.max(axis=1) < 0.5)
        free[hanging] = 0
    tight = dilate_mask((2 * (gone + staying - solid)).clip(0, 1), max(0.4 * scale, 1))
    loose = cv2.blur(_widened(tight, 1.3 * scale), (2 * round(0.6 * scale) + 1,) * 2) * stance.soft
    erased = np.maximum(tight, loose) * (1.5 * free).clip(0, 1) * smoothstep(rows, 0, 2)
    erased *= 1 - stance.detail_crop.resample_image(legs.feet(stance.network_crop.size[0]), stance.network_crop)
    erased[erased < 0.02] = 0
    return erased, np.maximum(free, erased)


def _widened(mask: Array, radius: float) -> Array:
    """As `grown`, by a square, which is much quicker for a large one."""
    square = np.ones((2 * round(abs(radius)) + 1,) * 2)
    return cv2.dilate(mask, square) if radius > 0 else cv2.erode(mask, square)


def _legs(stance: LowerBodyInputs, top: float) -> tuple[Array, Array]:
    """The depth inside their outline, and their light, which is 0 on average."""
    legs, tubes, contrast = stance.legs, [], float(np.interp(stance.backdrop.colour.mean(), *LEG_CONTRAST))
    edges, turns = legs.edges(legs.bare), leg_turns(legs)
    for leg in legs.back_to_front:
        turn, depth, light = tube(stance, edges[leg], turns[leg], top, float(legs.ends[leg]) + 2)
        knee = (legs.stations[leg][:, None] - 1).astype(np.float32)
        # A kneecap, the hollow under it, and the light on the shin bone.
        form = 0.05 * _bump(knee, 0.07) * _bump(turn, 0.4) - 0.1 * _bump(knee - 0.1, 0.06) * _bump(turn, 0.8)
        form += 0.07 * _bump(turn + 0.15, 0.22) * (_bump(knee - 0.5, 0.3) + 0.6 * _bump(knee + 0.4, 0.25))
        tubes.append((depth, contrast * (light + form - 0.035)))
    (back, back_light), (front, front_light) = tubes
    return np.maximum(back, front), back_light + (0.5 + front - back.clip(max=0)).clip(0, 1) * (
        front_light - back_light
    )


def _bump(offset: Array, width: float) -> Array:
    return np.asarray(np.exp(-0.5 * (offset / width) ** 2))
