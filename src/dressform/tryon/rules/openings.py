"""Seat a new top's neckline and cuffs where the old top's are, if they are of nearly the same cut.

The fitter can only guess how they sit on this body. Each moves as a whole, so it keeps the product's shape, takes none
of the old one's notches, and leaves no sliver of skin to be painted.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import cv2
import numpy as np

from dressform.arrays import Array, compute_magnitude, smoothstep
from dressform.imaging.crops import Box
from dressform.tryon.default.inputs import COORDINATE_GRID, CROP_HEIGHT, CROP_WIDTH, GARMENT_PARTS, LayoutClass
from dressform.tryon.rules.outlines import SourceOutline
from dressform.tryon.rules.warp_prediction import WarpPrediction

# In frame pixels:
FURTHEST = 4  # an opening moves the whole way up to this far, and not at all from half as far again
SPAN, STRETCH = 10, 2.5  # likewise, how much each span of it may stretch
MISMATCH = 0.9  # how far the two outlines may still be apart, and it does not move at twice this
SHORTEST = 10  # of an opening's rim
ANCHORED = 4  # how much of the outline on each side holds an opening in place
REACH, CARRY = 12, 70  # how far the cloth takes up an opening's stretch, and its shift
STIFFNESS = np.diag(np.tile([0.015, 0.045, 0.045], 2))  # against shift and stretch, for x and then y


class Opening(NamedTuple):
    """A neckline, a cuff or an armhole, as points of the new outline."""

    part: int | None  # whose warp goes with it
    points: Array
    inwards: Array  # unit normals
    depths: Array  # how far inside the outline each point is
    on_skin: Array  # false on those that only anchor it
    middle: Array


def align_openings(fit: WarpPrediction, old: SourceOutline, trunk: tuple[Array, Array]) -> WarpPrediction:
    moves = [(one, move) for one in _openings(fit, old, trunk) if (move := _way_onto(old, one)) is not None]
    if not moves:
        return fit
    lead, owners, places = fit.garment_logit_margin.clip(-8, 8), fit.layout_logits.copy(), fit.sampling_grids.copy()
    for opening, move in moves:
        box, near = _surroundings(opening.points[opening.on_skin])
        shift, stretch = move[:, 0], np.column_stack([move[:, 1:], -move[:, 1:] @ opening.middle]) / SPAN
        stretched = COORDINATE_GRID[box.slices] - near * cv2.transform(COORDINATE_GRID[box.slices], stretch)
        # Cloth stays where the old top was too, or a lowered neckline would dent the shoulder beside it.
        agreed = np.minimum(lead[box.slices], 4 * old.depth[box.slices] - 2)
        owners[GARMENT_PARTS[0] :, *box.slices] += (
            np.maximum(_at(lead, stretched - near * shift), agreed) - lead[box.slices]
        )
        if opening.part is not None:
            _carry(places[opening.part], box, stretched, opening.middle, shift)
    return replace(fit, layout_logits=owners, sampling_grids=places)


def _openings(fit: WarpPrediction, old: SourceOutline, trunk: tuple[Array, Array]) -> Iterator[Opening]:
    depth = fit.own_depth
    outlines = cv2.findContours((depth > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return
    x, y = np.concatenate(outlines)[:, 0].clip(2, (CROP_WIDTH - 3, CROP_HEIGHT - 3)).T
    points, depths = np.column_stack([x, y]).astype(np.float32), depth[y, x]
    inwards = np.column_stack([depth[y, x + 2] - depth[y, x - 2], depth[y + 2, x] - depth[y - 2, x]])
    inwards /= compute_magnitude(*inwards.T)[:, None] + 1e-3
    beside_x, beside_y = (points - 1.5 * inwards).round().astype(int).T
    bare, seen = (
        fit.layout_logits[: GARMENT_PARTS[0], beside_y, beside_x].argmax(axis=0) == LayoutClass.SKIN,
        old.hidden[y, x] < 0.1,
    )

    for part, zone in _zones(
        fit.layout_logits[GARMENT_PARTS[0] :, y, x].argmax(axis=0), trunk[0][y, x], trunk[1][y, x], inwards
    ):
        if np.count_nonzero(on_skin := zone & bare & seen) >= SHORTEST:
            rim = on_skin | (~bare & seen & np.convolve(on_skin, np.ones(2 * ANCHORED + 1, bool), "same"))
            yield Opening(part, points[rim], inwards[rim], depths[rim], on_skin[rim], points[on_skin].mean(axis=0))


def _zones(parts: Array, across: Array, down: Array, inwards: Array) -> Iterator[tuple[int | None, Array]]:
    """Which points of an outline may be the neckline, and which each cuff or else each armhole."""
    armholes = (parts == 0) & (np.abs(across) > 0.45) & (inwards[:, 0] * np.sign(across) < -0.3) & (down < 0.45)
    yield 0, (parts == 0) & (np.abs(across) < 0.8) & (down < 0.55) & ~armholes
    for sleeve, side in ((1, -1), (2, 1)):
        has_sleeve = np.count_nonzero(parts == sleeve) > 2 * SHORTEST
        yield (sleeve, parts == sleeve) if has_sleeve else (None, armholes & (side * across > 0))


def _way_onto(old: SourceOutline, opening: Opening) -> Array | None:
    """(2, 3): for x and y, the shift and the stretch about its middle that lay an opening on the old top's."""
    _, points, inwards, depths, on_skin, middle = opening
    move, gaps = np.zeros(6), depths - _at(old.depth, points[None])[0]
    if gaps @ gaps > len(gaps) * (1.5 * FURTHEST) ** 2:  # as most are, so it pays to stop here
        return None
    levers = np.column_stack([np.ones(len(points)), (points - middle) / SPAN])
    effects = (inwards[:, :, None] * levers[:, None]).reshape(-1, 6)
    _, solver = cv2.invert(effects.T @ effects / len(points) + STIFFNESS)
    for _ in range(2):
        move += solver @ (effects.T @ gaps / len(points) - STIFFNESS @ move)
        moved = points + levers @ move.reshape(2, 3).T
        gaps = depths - _at(old.depth, moved[None])[0]

    distance = np.sqrt(2 * np.square(moved - points).mean())
    strain = max(distance / FURTHEST, np.abs(move.reshape(2, 3)[:, 1:]).max() / STRETCH)
    # An old outline that runs along the backdrop is no opening, however well it matches.
    shows_skin = _at(old.skin, (moved - 3 * inwards)[None, on_skin]).mean()
    trust = prod(
        min(max(sign, 0), 1) for sign in (2 - np.abs(gaps).mean() / MISMATCH, 3 - 2 * strain, 4 * shows_skin - 1)
    )
    return np.asarray(trust * move.reshape(2, 3), np.float32) if trust else None


def _surroundings(rim: Array) -> tuple[Box, Array]:
    """A box of the frame, and how far each of its pixels follows the rim, for x and y."""
    box = Box.from_points(rim, REACH) & Box.from_image(COORDINATE_GRID)
    off_rim, (x, y) = np.ones(box.size[::-1], np.uint8), (rim - (box.left, box.top)).astype(int).T
    off_rim[y, x] = 0
    return box, cv2.merge([smoothstep(cv2.distanceTransform(off_rim, cv2.DIST_L2, 3), REACH, 3)] * 2)


def _carry(places: Array, box: Box, stretched: Array, middle: Array, shift: Array) -> None:
    """Move a part's warp with its opening, in place."""
    share = (1 - np.abs(COORDINATE_GRID[:, :1, 1] - middle[1]) / CARRY).clip(min=0)  # straight lines stay straight
    ends = np.array([[middle - shift, middle]], np.float32)
    for axis in places:
        axis[box.slices] = _at(axis, stretched)
        axis -= share * np.diff(_at(axis, ends)[0])


def _at(values: Array, places: Array) -> Array:
    return cv2.remap(values, places.astype(np.float32, copy=False), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
