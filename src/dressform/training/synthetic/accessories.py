"""Shoes, belts, jewellery, scarves and bags."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import FineLabel
from dressform.training.synthetic.envelopes import (
    ARM_PARTS,
    DIRECTIONS,
    LEG_PARTS,
    Envelope,
    Part,
    create_tube_grid,
    fold_tube_coordinates,
)
from dressform.training.synthetic.fabrics import sample_color
from dressform.training.synthetic.raster import Surface
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.skeleton import SIDE_SIGNS, Body

METAL_COLORS = np.array([[0.85, 0.7, 0.35], [0.8, 0.8, 0.82]])
LEATHER_COLORS = np.array([[0.07, 0.07, 0.08], [0.1, 0.09, 0.09], [0.3, 0.17, 0.1], [0.58, 0.36, 0.2]])
COLUMN_COUNT = 33

type TubeMask = Callable[[Array, Array, Array], Array]  # of the values of `fold_tube_coordinates`


def create_band(
    envelope: Envelope,
    color: Array,
    label: FineLabel,
    mask: TubeMask | None = None,
    detail: tuple[TubeMask, Array] | None = None,
) -> Surface:
    """Return the tube on `envelope`, restricted to `mask`. `detail` is a region with another colour."""

    def paint(coordinates: Array) -> tuple[Array, int]:
        if detail is None:
            return color, label
        return np.where(detail[0](*fold_tube_coordinates(coordinates))[:, None], detail[1], color), label

    vertices = envelope.transform_contours(envelope.compute_contours(COLUMN_COUNT))
    clip = None if mask is None else lambda coordinates: mask(*fold_tube_coordinates(coordinates))
    return Surface(vertices, *create_tube_grid(envelope.stations, COLUMN_COUNT), paint, clip, gloss=0.15)


def _sample_leather_color(rng: np.random.Generator) -> Array:
    return np.asarray(rng.choice(LEATHER_COLORS)) if rng.random() < 0.6 else sample_color(rng)


def create_shoes(
    rng: np.random.Generator, body: Body, envelopes: dict[Part, Envelope], max_height: float
) -> list[Surface]:
    """Return a pair of shoes, boots or sandals no taller than `max_height`."""
    style = choose_weighted(rng, {"shoe": 4, "boot": 2.5, "pump": 2 * body.is_female, "sandal": 1.2})
    height = min(rng.uniform(0.14, 0.42) if style == "boot" else rng.uniform(0.08, 0.11), max_height)
    sole = body.levels["sole"]
    color = _sample_leather_color(rng)
    sole_color = np.full(3, 0.9) if style == "shoe" and rng.random() < 0.5 else 0.6 * color

    def contains_points(fraction: Array, y: Array, is_back: Array) -> Array:
        if style == "sandal":
            return np.asarray((y > sole - 0.006) | ((sole - y) % 0.035 > 0.022))
        return np.asarray((style != "pump") | (y > sole - np.where(is_back, 0.06, 0.03 + 0.03 * fraction**4)))

    def is_sole(fraction: Array, y: Array, is_back: Array) -> Array:
        return y > sole - 0.006

    surfaces = []
    for part in LEG_PARTS:
        shoe = envelopes[part].resample_stations(np.arange(sole + 0.012, sole - height, -0.009)[::-1])
        is_foot = shoe.stations[:, None] > sole - 0.06
        support = np.where(is_foot, np.maximum.accumulate(np.where(is_foot, shoe.support, -1)), shoe.support)
        support = np.maximum(support, np.concatenate([support[1:], support[-1:]])) + 0.005
        shoe = replace(shoe, support=support)
        surfaces.append(create_band(shoe, color, FineLabel.SHOES, contains_points, (is_sole, sole_color)))
    return surfaces


def create_belt(rng: np.random.Generator, torso: Envelope, y: float) -> tuple[Surface, Envelope]:
    """Return a belt with its top edge at station `y`, and `torso` with the belt."""
    belt = torso.resample_stations(np.linspace(y, y + rng.uniform(0.018, 0.05), 4)).add_margin(0.004)
    buckle = (lambda fraction, _, is_back: (np.abs(fraction) < 0.11) & ~is_back), rng.choice(METAL_COLORS)
    return create_band(belt, _sample_leather_color(rng), FineLabel.BELT, detail=buckle), torso.enclose_layer(belt)


def create_necklace(rng: np.random.Generator, torso: Envelope) -> Surface:
    drop, thickness, pendant_radius = rng.uniform(0.09, 0.26), rng.uniform(0.0015, 0.005), rng.uniform(0, 0.018)
    band = torso.resample_stations(np.arange(-0.015, drop + 0.04, 0.01)).add_margin(0.003)
    half_width = min(0.85 * float(band.half_widths[1]), 0.1)

    def contains_points(fraction: Array, y: Array, is_back: Array) -> Array:
        x = fraction * np.interp(y, band.stations, band.half_widths)
        chain = np.abs(drop * (1 - (x / half_width) ** 2) - y) / np.hypot(1, 2 * drop * x / half_width**2)
        is_front_chain = (chain < thickness) | (np.hypot(x, y - drop - pendant_radius) < pendant_radius)
        return np.where(is_back, np.abs(y) < thickness, is_front_chain)

    color = rng.choice(METAL_COLORS) if rng.random() < 0.7 else sample_color(rng)
    return create_band(band, color, FineLabel.JEWELRY, contains_points)


def create_bracelet(rng: np.random.Generator, envelopes: dict[Part, Envelope]) -> Surface:
    """Return a bracelet or a watch. With unclothed `envelopes`, a long sleeve covers it."""
    arm = envelopes[ARM_PARTS[rng.integers(2)]]
    band = arm.resample_stations(arm.stations[-1] - np.linspace(rng.uniform(0.02, 0.045), 0.01, 3)).add_margin(0.003)
    return create_band(band, rng.choice([*METAL_COLORS, LEATHER_COLORS[0]]), FineLabel.JEWELRY)


def create_scarf(rng: np.random.Generator, torso: Envelope) -> Surface:
    band = torso.resample_stations(np.arange(-0.045, rng.uniform(0.12, 0.5), 0.01))
    bulge = np.interp(band.stations, [-0.045, -0.02, 0.04], [0.012, 0.03, 0.012]) + rng.normal(
        0, 0.002, len(band.stations)
    )
    center = rng.uniform(-0.3, 0.3)

    def contains_points(fraction: Array, y: Array, is_back: Array) -> Array:
        is_tail = (np.abs(fraction - center) < 0.25) & ~is_back
        return np.asarray(is_tail | (y < 0.02 + 0.08 * (1 - fraction**2) * ~is_back))

    return create_band(band.add_margin(bulge), sample_color(rng), FineLabel.OTHER, contains_points)


def create_bag(rng: np.random.Generator, body: Body, envelopes: dict[Part, Envelope]) -> list[Surface]:
    """Return a bag and its strap: at the hip on a shoulder strap, or hanging from a hand."""
    side = int(rng.integers(2))
    sign, color = SIDE_SIGNS[side], _sample_leather_color(rng)
    width, height, depth = rng.uniform([0.08, 0.13, 0.03], [0.18, 0.3, 0.06])
    arm = envelopes[ARM_PARTS[side]]
    if arm.frames[-1, 1, 1] < 0.7 or rng.random() < 0.3:
        band = envelopes[Part.TORSO].resample_stations(np.arange(0, body.levels["hip"] - 0.04, 0.012)).add_margin(0.004)
        start, strap_width = sign * rng.choice([-0.12, 0.13]), rng.uniform(0.005, 0.016)
        path = np.linspace(start, 0.75 * sign * band.half_widths[-1], len(band.stations))

        def is_strap(fraction: Array, y: Array, is_back: Array) -> Array:
            x = fraction * np.interp(y, band.stations, band.half_widths)
            return np.asarray(np.abs(x - np.interp(y, band.stations, path)) < strap_width)

        strap = create_band(band, color, FineLabel.BAG, is_strap)
        top = strap.vertices[-COLUMN_COUNT + round((1 + 0.75 * sign) * (COLUMN_COUNT - 1) / 4)] + (0, -0.02, -depth / 2)
    else:
        hand = arm.centers[-1] + 0.09 * arm.frames[-1, :, 1]
        handle = _create_box(hand, np.linspace(0.01, 0.6 * width, 6), 0.01, 0.12, 0)
        strap = create_band(handle, color, FineLabel.BAG, lambda fraction, y, is_back: np.abs(fraction) > 0.78)
        top = hand + np.array([0, 0.11, 0])
    profile = np.array([0.1, 0.85, 0.92, 0.96, 1, 1, 1, 0.97, 0.1])
    box = _create_box(top, width * profile, depth, height, 0.01)
    flap = (lambda fraction, y, is_back: np.abs(y - height * (0.5 - 0.1 * fraction**2)) < 0.004), 0.5 * color + 0.1
    return [strap, create_band(box, color, FineLabel.BAG, detail=flap)]


def _create_box(top: Array, half_widths: Array, half_depth: float, height: float, radius: float) -> Envelope:
    """Return the envelope of an upright box below `top`, with one of `half_widths` per row and corner `radius`."""
    stations = height * np.linspace(-0.12, 1.12, len(half_widths)).clip(0, 1)
    half_sizes = half_widths[:, None] * np.array([1, half_depth / half_widths.max()])
    frames = np.tile(np.eye(3), (len(stations), 1, 1))
    return Envelope(stations, top + stations[:, None] * (0, 1, 0), frames, half_sizes @ np.abs(DIRECTIONS.T) + radius)
