"""Lay a product's rows on a body's rows, wrapped as round a cylinder."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.crops import make_coordinate_grid
from dressform.tryon.rules.lower.body import LowerBodyInputs
from dressform.tryon.rules.lower.garment import LowerGarmentInputs, Trousers
from dressform.tryon.rules.lower.legs import SIDES, Legs
from dressform.tryon.rules.lower.rows import smoothed

# In torso lengths.
EASE = 0.012
SAG = 0.035  # of a hem's front, which is nearer and is seen from above
LEAST_COVER = 0.08  # below the crotch
WORN_PER_FLAT = 0.72  # how much narrower a tube of cloth is when it is worn
FULL_LENGTH = 0.7  # of the leg: trousers on a floor are foreshortened, and few are cropped
SKIRT_TAPER, TROUSER_TAPER = 0.05, 0.11  # across, for each step down
SIDE_SHADE, RIM_SHADE = 0.2, 0.22  # log gains


@dataclass(frozen=True)
class Tailoring:
    """A product photo has no scale. These say how wide, in torso lengths, a bottom is as the shop photographs it."""

    trouser_hips: float = 0.92
    skirt_waist: float = 0.72


def measure_trouser_hips(trousers: Trousers) -> float:
    drape = trousers.drape
    return drape.width(drape.top + 0.4 * (trousers.crotch - drape.top))


def measure_skirt_waist(drape: LowerGarmentInputs) -> float:
    return drape.width(drape.top + 0.03 * (drape.hem - drape.top))


@dataclass(frozen=True, eq=False)
class Panel:
    """Maps in a stance's frame."""

    places: Array  # (H, W, 2), in a drape's frame
    depth: Array  # pixels inside its outline
    light: Array  # log gain


def _turn(stance: LowerBodyInputs, edges: Array, turns: Array) -> Array:
    (left, right), (start, stop) = edges[..., None].astype(np.float32), turns[..., None].astype(np.float32)
    columns = np.arange(stance.network_crop.size[0], dtype=np.float32)
    return np.asarray((start + (stop - start) / (right - left).clip(min=1) * (columns - left)).clip(-1.3, 1.3))


def tube(
    stance: LowerBodyInputs, edges: Array, turns: Array, top: float, hem: Array | float
) -> tuple[Array, Array, Array]:
    """How far round a cylinder each pixel is, its depth inside the outline, and its light.

    `edges` and `turns` are (2, H): each row's ends, and where those lie on the cylinder, whose sides are -1 and 1.
    """
    unit, rows = stance.legs.torso_length, stance.legs.rows[:, None]
    (left, right), (start, stop) = edges[..., None].astype(np.float32), turns[..., None].astype(np.float32)
    columns = np.arange(stance.network_crop.size[0], dtype=np.float32)
    turn = _turn(stance, edges, turns)
    # An edge that is not the cylinder's side is a seam with the next panel, which it overlaps.
    sideways = np.minimum(columns - left + 2 * (1 + start), right - columns + 2 * (1 - stop))
    sag = SAG * unit * (0.6 - turn * turn)
    depth = np.minimum(np.minimum(sideways, hem + sag - rows), rows - top - 0.4 * sag)
    square = (turn * turn).clip(max=1)
    return turn, depth, 0.07 - SIDE_SHADE * square - RIM_SHADE * np.square(square * square) - 0.05 * turn


def _wrapped(turn: Array, turns: Array, edges: Array, rows: Array, sag: float) -> Array:
    """Places in a product whose `edges` are given at each of its `rows`. Cloth is foreshortened as it turns away."""

    def along(turn: Array) -> Array:
        return np.asarray(turn * (1 + 0.25 * turn * turn), np.float32)

    left, right = (np.interp(rows, np.arange(len(edge)), edge)[:, None].astype(np.float32) for edge in edges)
    start, stop = along(turns[..., None])
    share = (along(turn) - start) / (stop - start)
    planes: list[Array] = [left + (right - left) * share, rows[:, None].astype(np.float32) - sag * (0.6 - turn * turn)]
    return cv2.merge(planes)


def _continued(at: Array, ours: list[float], theirs: list[float]) -> Array:
    """Piecewise linear, and straight on past both ends."""
    first, last = ((theirs[a] - theirs[b]) / (ours[a] - ours[b]) for a, b in ((1, 0), (-1, -2)))
    return np.asarray(
        np.interp(at, ours, theirs) + first * (at - ours[0]).clip(max=0) + last * (at - ours[-1]).clip(min=0)
    )


def _falling(widths: Array, fallen: Array, taper: float) -> Array:
    """Along the last axis, widths that narrow no faster than `taper`, from where `fallen` is positive."""
    slack = taper * fallen.clip(min=0)
    held = np.maximum.accumulate(np.where(fallen > 0, widths, -np.inf) + slack, axis=-1) - slack
    return np.asarray(np.maximum(held, widths))


def leg_turns(legs: Legs) -> Array:
    """(2, 2, H): over the pelvis, each leg is half of one cylinder."""
    whole = np.ones_like(legs.parted)
    return np.array([[-whole, legs.parted], [-legs.parted, whole]])


def build_trouser_panels(
    stance: LowerBodyInputs, trousers: Trousers, tailoring: Tailoring, hem_position: float | None
) -> list[Panel]:
    legs, drape, unit = stance.legs, trousers.drape, stance.legs.torso_length
    scale = tailoring.trouser_hips * unit / measure_trouser_hips(trousers)
    if hem_position is None:
        lengths = scale * (trousers.hems.mean() - trousers.crotch) / (legs.joints[:, 2, 1].mean() - legs.crotch)
        hems = legs.ends if lengths > FULL_LENGTH else legs.crotch + lengths * (legs.joints[:, 2, 1] - legs.crotch)
    else:
        hems = legs.locate_hems(hem_position)
    hems = np.maximum(hems, legs.crotch + LEAST_COVER * unit)
    rows = [
        _continued(legs.rows, [stance.waist, legs.crotch, hem], [drape.top, trousers.crotch, own])
        for hem, own in zip(hems, trousers.hems, strict=True)
    ]
    flat = [
        np.interp(at, np.arange(len(drape.matte)), right - left)
        for at, (left, right) in zip(rows, trousers.edges, strict=True)
    ]
    loose = smoothed(WORN_PER_FLAT * scale * np.mean(flat, axis=0) / 2, 0.1 * unit) * smoothstep(
        legs.rows, legs.hip, legs.crotch + 0.3 * unit
    )
    wanted = smoothed(np.maximum(legs.bare + EASE * unit, loose.clip(max=0.22 * unit)), 0.04 * unit)
    # Else they would bulge over the hem of old shorts, like riding breeches.
    reach = _falling(legs.following(wanted, legs.dressed), legs.rows - legs.crotch, TROUSER_TAPER)
    edges = legs.edges(np.maximum(smoothed(reach, 0.02 * unit), legs.bare + 0.3))

    panels, turns = [], leg_turns(legs)
    for leg in legs.back_to_front:
        turn, depth, light = tube(stance, edges[leg], turns[leg], stance.waist, float(hems[leg]))
        # The thigh faces the sky and the shin does not.
        light += np.interp(legs.stations[leg], (0.1, 0.35, 0.92, 1.12, 2), (0, 0.03, 0.05, -0.05, -0.06))[:, None]
        places = _wrapped(turn, turns[leg], trousers.edges[leg], rows[leg], SAG * unit / scale)
        panels.append(Panel(places, depth, light))
    return panels


def build_skirt_panel(
    stance: LowerBodyInputs, drape: LowerGarmentInputs, tailoring: Tailoring, hem_position: float | None
) -> Panel:
    scale = tailoring.skirt_waist * stance.legs.torso_length / measure_skirt_waist(drape)
    return hanging_panel(stance, drape, drape.edges, stance.waist, drape.top, scale, hem_position)


def hanging_panel(
    stance: LowerBodyInputs,
    drape: LowerGarmentInputs,
    flat: Array,
    top: float,
    own_top: float,
    scale: float,
    hem_position: float | None,
    start: Array | None = None,
    covers: bool = True,
) -> Panel:
    """Cloth that hangs round both legs, from the row `top`, which shows the product's row `own_top`.

    `flat` is its (2, H) edges in the product, and `start` its two ends at the top, if something else sets them.
    Without `hem_position`, `scale` sets its length.
    """
    legs, unit = stance.legs, stance.legs.torso_length
    shortest = legs.crotch + 1.5 * LEAST_COVER * unit if covers else top + 0.2 * unit
    if hem_position is None:
        hem = min(top + scale * (drape.hem - own_top), legs.ends.mean() - 0.03 * unit)
    else:
        hem = legs.locate_hems(hem_position).mean()
    hem = float(max(hem, shortest))
    rows = _continued(legs.rows, [top, hem], [own_top, max(drape.hem, own_top + 1)])
    spare = smoothed(scale * np.interp(rows, np.arange(flat.shape[1]), flat[1] - flat[0]) / 2, 0.08 * unit)

    middle, bare = smoothed(legs.middles.mean(axis=0), 0.15 * unit), legs.middles[:, None] + SIDES * legs.bare
    body = np.array([middle - bare[:, 0].min(axis=0), bare[:, 1].max(axis=0) - middle]) + EASE * unit
    # Cloth falls from the hips: it narrows only slowly, and what it has to spare stands out only gradually.
    body = _falling(body, legs.rows - legs.hip, SKIRT_TAPER)
    flare = np.minimum(WORN_PER_FLAT * spare, 0.27 * unit + 0.24 * (legs.rows - stance.waist).clip(0, 1.3 * unit))
    wanted = smoothed(np.maximum(body, flare), 0.07 * unit)
    seen = SIDES * (legs.middles + SIDES * legs.dressed[[0, 1], [0, 1]] - middle)
    seen[:, legs.rows > (hem if stance.wears_skirt else legs.hip + 0.1 * unit)] = np.nan
    edges = middle + SIDES * np.maximum(
        smoothed(legs.following(wanted, seen), 0.03 * unit), smoothed(body, 0.03 * unit) - EASE * unit / 2
    )
    if start is not None:
        edges += (start[:, None] - edges[:, [round(top)]]) * smoothstep(legs.rows, top + 0.4 * unit, top + 0.03 * unit)

    turns = SIDES * np.ones_like(edges)
    turn = _turn(stance, edges, turns)
    fullness = ((spare / wanted.mean(axis=0) - 1.05).clip(0.15, 1) * smoothstep(legs.rows, top, top + 0.9 * unit))[
        :, None
    ].astype(np.float32)
    flutes = fullness * (np.sin(13 * turn + 2 * np.sin(4.3 * turn + 1)) + 0.5 * np.sin(22 * turn + 0.6))
    _, depth, light = tube(stance, edges, turns, top, hem + 0.014 * unit * flutes)
    places = _wrapped(turn + 0.018 * np.roll(flutes, 1, axis=1), turns, flat, rows, SAG * unit / scale)
    return Panel(places, depth, (light + 0.085 * flutes).astype(np.float32))


def opened(panel: Panel, across: Array, gap: Array) -> Panel:
    """Parted down the middle. Both maps are in pixels: from the middle, and half the gap."""
    return replace(panel, places=parted(panel.places, across, gap), depth=np.minimum(panel.depth, np.abs(across) - gap))


def parted(places: Array, across: Array, gap: Array) -> Array:
    """(H, W, 2) places with each half drawn back from the middle, so that the gap takes nothing from the cloth."""
    cells = make_coordinate_grid(across.shape)
    cells[..., 0] -= np.sign(across) * np.minimum(np.abs(across), gap * (1.4 - 0.4 * np.abs(across) / gap).clip(0, 1))
    return cv2.remap(places, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
