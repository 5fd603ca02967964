"""Garments as flat panels with parametric cuts, graded to the measurements of one body."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dressform.arrays import Array, smoothstep
from dressform.training.synthetic.envelopes import ARM_PARTS, LEG_PARTS, Envelope, Part, fold_tube_coordinates
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.skeleton import Body

LENGTH_WEIGHTS: dict[str, dict[str, float]] = {
    "top": {"cropped": 1.2, "waist": 2, "hip": 5, "thigh": 1},
    "outerwear": {"cropped": 0.4, "waist": 2, "hip": 4, "thigh": 2, "knee": 1.5, "calf": 0.7},
    "dress": {"thigh": 3, "knee": 3, "calf": 2, "ankle": 1.5, "floor": 1.5},
    "skirt": {"thigh": 2, "knee": 2, "calf": 2, "ankle": 2, "floor": 1.5},
    "trousers": {"calf": 1, "ankle": 4, "floor": 3},
    "shorts": {"thigh": 3, "knee": 1},
}
HEM_OFFSET_RANGES = {"cropped": (-0.005, 0.02), "waist": (0, 0.07), "floor": (-0.015, 0.015)}  # from the level
BOTTOM_CUTS = ("skirt", "trousers", "shorts")
UNISEX_NECKLINES = {"crew": 3, "v": 1.5, "turtleneck": 1.5, "collar": 2, "hood": 0.7, "tank": 0.6}
WOMENS_NECKLINES = {"scoop": 1.5, "boat": 0.6, "square": 0.6, "straps": 2.5, "strapless": 0.7, "off-shoulder": 0.8}
OUTERWEAR_NECKLINES = {"lapel": 3, "collar": 2, "v": 1, "hood": 1.2, "turtleneck": 0.7}
SLEEVE_WEIGHTS = {0: 1, 0.2: 0.8, 0.35: 2.5, 0.55: 0.8, 0.78: 1, 1: 4, 1.12: 2}  # by fraction of the arm's length
ROW_STEP = 0.016

type Curve = tuple[Array, Array]  # the knots and values of a piecewise linear function


def create_curve(*points: tuple[float, float]) -> Curve:
    knots, values = np.array(points, float).T
    return knots, values


@dataclass(frozen=True)
class Panel:
    """A tube of fabric. Its pattern coordinates are x from the centre line and y along the tube."""

    part: Part
    rows: Array  # (R,) increasing y: the envelope's station, measured from the waist for a bottom
    half_widths: Array  # (R,) when flat
    front_edge: Curve = field(default_factory=lambda: create_curve((0, -1)))  # the smallest y, by |x|
    back_edge: Curve = field(default_factory=lambda: create_curve((0, -1)))
    opening: Curve = field(default_factory=lambda: create_curve((0, -1)))  # the smallest |x| of the front, by y
    hem_rise: float = 0.0  # how much shorter the sides are than the centre

    def get_pattern_coordinates(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return x, y and the back-half mask of (N, 2) tube `coordinates`."""
        fraction, y, is_back = fold_tube_coordinates(coordinates)
        return fraction * np.interp(y, self.rows, self.half_widths), y, is_back

    def compute_edge_distances(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return the signed distances, positive on the fabric, to the top edge, the hem and the front opening."""
        x, y, is_back = self.get_pattern_coordinates(coordinates)
        x = np.abs(x)
        top = np.where(is_back, np.interp(x, *self.back_edge), np.interp(x, *self.front_edge))
        hem = self.rows[-1] - self.hem_rise * (x / self.half_widths[-1]) ** 2
        return y - top, hem - y, np.where(is_back, 1, x - np.interp(y, *self.opening))

    def contains_points(self, coordinates: Array) -> Array:
        top, hem, opening = self.compute_edge_distances(coordinates)
        return np.asarray((top >= 0) & (hem >= -1e-5) & (opening >= 0))


@dataclass(frozen=True)
class Garment:
    """A garment of fixed physical size."""

    cut: str  # a key of `LENGTH_WEIGHTS`
    length: str  # the level of the hem on the body that it was graded to
    neckline: str  # empty for a bottom
    panels: tuple[Panel, ...]
    armpit_y: float  # for trousers and shorts, the y of the crotch
    stiffness: float  # the fraction of excess width that stands off the body; the rest forms folds
    waist_y: float | None = None  # of a gathered waist

    def get_origin(self, body: Body) -> float:
        """Return the station of pattern y = 0 on `body`."""
        return body.levels["waist"] if self.cut in BOTTOM_CUTS else 0.0


def sample_garment(
    rng: np.random.Generator, cut: str, body: Body, envelopes: dict[Part, Envelope], length: str | None = None
) -> Garment:
    """Sample a garment of `cut` in the size of `body`, which has the unclothed `envelopes`."""
    if cut not in LENGTH_WEIGHTS:
        raise ValueError(f"cut must be one of {list(LENGTH_WEIGHTS)}; got {cut!r}")
    if length is None:
        is_mens_top = cut == "top" and not body.is_female
        length = "hip" if is_mens_top else choose_weighted(rng, LENGTH_WEIGHTS[cut])
    if length not in LENGTH_WEIGHTS[cut]:
        raise ValueError(f"length must be one of {list(LENGTH_WEIGHTS[cut])} for cut={cut!r}; got {length!r}")
    hem = body.levels[length] + rng.uniform(*HEM_OFFSET_RANGES.get(length, (-0.04, 0.04)))
    stiffness = rng.uniform(0.7, 0.95) if cut == "outerwear" else rng.uniform(0.45, 0.85)
    if cut in BOTTOM_CUTS:
        panels = _sample_bottom_panels(rng, cut, body, envelopes, hem)
        return Garment(cut, length, "", panels, body.levels["crotch"] - body.levels["waist"], stiffness)
    necklines = UNISEX_NECKLINES | WOMENS_NECKLINES if body.is_female else UNISEX_NECKLINES
    neckline = choose_weighted(rng, OUTERWEAR_NECKLINES if cut == "outerwear" else necklines)
    ease = rng.uniform(0.015, 0.06) if cut == "outerwear" else rng.triangular(-0.01, 0.005, 0.085)
    sleeve_fraction = rng.uniform(0.95, 1.14) if cut == "outerwear" else choose_weighted(rng, SLEEVE_WEIGHTS)
    if neckline in ("straps", "strapless", "tank"):
        sleeve_fraction, ease = 0, ease / 3
    elif neckline == "off-shoulder":
        sleeve_fraction = max(sleeve_fraction, 0.4)
    is_fitted = body.is_female and rng.random() < (0.7 if cut == "dress" else 0.3)
    torso = _sample_torso_panel(rng, cut, body, envelopes[Part.TORSO], hem, ease, is_fitted)
    torso = _cut_neckline(rng, torso, neckline, body.levels["armpit"], sleeve_fraction > 0)
    if cut == "outerwear" and rng.random() < 0.7:
        gap = rng.uniform(0.025, 0.09)
        torso = replace(torso, opening=create_curve((0, 0.05), (0.25, gap), (1, gap * rng.uniform(1, 2.2))))
    sleeves = _sample_sleeves(rng, body, envelopes, sleeve_fraction, ease, neckline) if sleeve_fraction else ()
    waist_y = body.levels["waist"] - 0.02 if is_fitted else None
    return Garment(cut, length, neckline, (torso, *sleeves), body.levels["armpit"], stiffness, waist_y)


def _create_rows(start: float, stop: float) -> Array:
    return np.linspace(start, stop, max(4, round((stop - start) / ROW_STEP)))


def _measure_half_width(envelope: Envelope, station: float) -> float:
    return float(np.interp(station, envelope.stations, envelope.half_widths))


def _sample_flare(rng: np.random.Generator) -> float:
    """Return the increase in a skirt's half-width per unit of length: pencil, A-line or full."""
    return rng.uniform(*choose_weighted(rng, {(-0.06, 0.03): 3, (0.05, 0.25): 4, (0.25, 0.5): 2}))


def _sample_torso_panel(
    rng: np.random.Generator, cut: str, body: Body, envelope: Envelope, hem: float, ease: float, is_fitted: bool
) -> Panel:
    levels = body.levels
    rows = np.concatenate([np.arange(-0.06, 0.095, 0.008), _create_rows(0.104, hem)])
    chest = max(_measure_half_width(envelope, levels["armpit"] + offset) for offset in (0, 0.05)) + ease
    waist = _measure_half_width(envelope, levels["waist"])
    waist = waist + max(ease, 0) / 3 if is_fitted else max(waist + ease, chest - rng.uniform(0, 0.025))
    hip = max(_measure_half_width(envelope, levels["hip"]) + ease / 2, waist)
    flare = _sample_flare(rng) if cut == "dress" else rng.uniform(-0.02, 0.14)
    knots = [levels["armpit"] + 0.04, levels["waist"] - 0.02, levels["hip"], levels["hip"] + 1]
    hip += max(flare, 0) * 0.12
    lower = np.interp(rows, knots, [chest, waist, hip, hip + flare])
    yoke = np.interp(rows, envelope.stations, envelope.half_widths)
    half_widths = yoke + (lower - yoke) * smoothstep(rows, rng.uniform(0, 0.06), levels["armpit"] + 0.04)
    hem_rise = rng.uniform(0.02, 0.07) if cut == "top" and hem > levels["waist"] and rng.random() < 0.3 else 0.0
    return Panel(Part.TORSO, rows, gaussian_filter1d(half_widths, 1, mode="nearest"), hem_rise=hem_rise)


def _cut_neckline(rng: np.random.Generator, panel: Panel, neckline: str, armpit_y: float, has_sleeves: bool) -> Panel:
    """Return `panel` with the top edges of `neckline`, and with armholes unless `has_sleeves`."""
    neck = 0.85 * float(np.interp(0, panel.rows, panel.half_widths))
    chest = float(np.interp(armpit_y, panel.rows, panel.half_widths))
    bust_y = armpit_y * rng.uniform(0.68, 0.8)
    # The half-width and the front depth of the opening, the exponent of its superellipse, and the y of its top.
    width, depth, exponent, top = {
        "crew": (0.85 * neck, rng.uniform(0.06, 0.09), 2, -0.004),
        "v": (0.95 * neck, rng.uniform(0.11, 0.18), 1.1, -0.004),
        "scoop": (1.15 * neck, rng.uniform(0.1, 0.16), 2.3, 0),
        "boat": (1.45 * neck, rng.uniform(0.06, 0.08), 2, 0),
        "square": (1.1 * neck, rng.uniform(0.11, 0.15), 8, 0),
        "tank": (0.95 * neck, rng.uniform(0.08, 0.15), 2.3, 0),
        "straps": (rng.uniform(0.9, 1.2) * neck, bust_y + 0.025, rng.uniform(2.5, 6), 0),
        "turtleneck": (neck, rng.uniform(0.005, 0.035), 2, rng.uniform(-0.05, -0.025)),
        "collar": (0.55 * neck, rng.uniform(0.06, 0.14), 1, -0.035),
        "hood": (0.6 * neck, rng.uniform(0.04, 0.07), 1.3, -0.058),
        "lapel": (0.8 * neck, rng.uniform(0.22, 0.34), 1, -0.028),
        "strapless": (neck, bust_y + rng.uniform(0, 0.025), 1, bust_y),
        "off-shoulder": (chest, 0.78 * armpit_y, 2, 0.6 * armpit_y),
    }[neckline]
    x = np.linspace(0, 0.45, 226)
    profile = (1 - (x / width).clip(0, 1) ** exponent) ** (1 / exponent)
    back_depth = depth if neckline in ("straps", "strapless", "off-shoulder") else top + 0.022 * (top > -0.01)
    front, back = (top + (each - top) * profile for each in (depth, back_depth))
    if not has_sleeves and neckline != "strapless":
        strap_widths = {"straps": rng.uniform(0.006, 0.016), "tank": rng.uniform(0.025, 0.05)}
        outer = width + strap_widths[neckline] if neckline in strap_widths else max(1.6 * neck, width + 0.03)
        fraction = ((x - outer) / max(0.9 * chest - outer, 0.03)).clip(0, 1)
        armhole = np.where(x > outer, (armpit_y + 0.02) * (1 - (1 - fraction) ** 3) ** (1 / 3), -1)
        front, back = np.maximum(front, armhole), np.maximum(back, armhole)
    half_widths = panel.half_widths
    if neckline == "hood":
        half_widths = np.maximum(half_widths, np.interp(panel.rows, [-0.06, -0.03, 0.03], [0.13, 0.165, 0.18]))
    return replace(panel, half_widths=half_widths, front_edge=(x, front), back_edge=(x, back))


def _sample_sleeves(
    rng: np.random.Generator, body: Body, envelopes: dict[Part, Envelope], fraction: float, ease: float, neckline: str
) -> tuple[Panel, ...]:
    arm, arm_length = envelopes[Part.LEFT_ARM], float(body.arm_lengths.sum())
    rows = _create_rows(-0.075, arm_length * fraction * rng.uniform(0.96, 1.04))
    biceps = _measure_half_width(arm, 0.13) + 0.35 * ease + rng.uniform(0, 0.012)
    wrist = _measure_half_width(arm, arm_length - 0.02) + rng.uniform(0.004, 0.016)
    styles = {"tapered": 6, "straight": 1.5, "bell": body.is_female, "puff": body.is_female}
    style = choose_weighted(rng, styles)
    cuff = {"straight": 0.9 * biceps, "bell": biceps * rng.uniform(1.1, 1.7)}.get(style, wrist)
    half_widths = np.interp(rows, [0.1, 0.55 * arm_length, arm_length], [biceps, 0.72 * biceps + 0.28 * cuff, cuff])
    if style == "puff":
        half_widths += rng.uniform(0.02, 0.05) * np.sin(np.linspace(0, np.pi, len(rows))).clip(0) ** 0.5
    edge = create_curve((0, 0.045 if neckline == "off-shoulder" else -1))
    return tuple(Panel(part, rows, half_widths, edge, edge) for part in ARM_PARTS)


def _sample_bottom_panels(
    rng: np.random.Generator, cut: str, body: Body, envelopes: dict[Part, Envelope], hem: float
) -> tuple[Panel, ...]:
    levels = body.levels
    stations = _create_rows(levels["waist"] + rng.uniform(-0.04 if body.is_female else 0.02, 0.06), hem)
    envelope = envelopes[Part.TORSO if cut == "skirt" else Part.LEFT_LEG]
    fitted = np.interp(stations, envelope.stations, envelope.half_widths)
    if cut == "skirt":
        flare = _sample_flare(rng)
        half_widths = np.where(stations < levels["hip"], fitted, _measure_half_width(envelope, levels["hip"]))
        half_widths += flare * (stations - (stations[0] + 0.04 if flare > 0 else levels["hip"])).clip(0)
    else:
        ankle = _measure_half_width(envelope, levels["ankle"] - 0.03)
        thigh = _measure_half_width(envelope, levels["crotch"] + 0.04)
        knee = _measure_half_width(envelope, levels["knee"])
        styles = {  # the ease at the thigh, and the half-widths at the knee and the ankle
            (0, knee, ankle + 0.01): 3 * body.is_female + 0.5,  # skinny
            (0.015, knee + 0.03, ankle + 0.06): 3,  # tapered
            (0.02, knee + 0.05, knee + 0.04): 2.5,  # straight
            (0.005, knee + 0.01, knee + 0.1): body.is_female,  # flared
            (0.04, thigh + 0.04, thigh + 0.06): 2.5,  # wide
        }
        ease, knee, ankle = np.array(choose_weighted(rng, styles)) + rng.uniform(0, 0.015, 3)
        knots = [levels["crotch"] + 0.04, levels["knee"], levels["ankle"]]
        half_widths = np.maximum(
            fitted * (stations < knots[0]), np.interp(stations, knots, [thigh + ease, knee, ankle])
        )
        half_widths = fitted + (half_widths - fitted) * smoothstep(stations, stations[0], levels["hip"])
    half_widths = gaussian_filter1d(half_widths, 1.5, mode="nearest")
    parts = (Part.TORSO,) if cut == "skirt" else LEG_PARTS
    return tuple(Panel(part, stations - levels["waist"], half_widths) for part in parts)
