"""The vertices of a garment that lies flat, front up. They correspond one to one to the draped vertices."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dressform.arrays import Array, smoothstep
from dressform.training.synthetic.drape import get_column_count
from dressform.training.synthetic.envelopes import ARM_PARTS, LEG_PARTS, Part
from dressform.training.synthetic.patterns import Garment, Panel
from dressform.training.synthetic.sampling import sample_noise

HALF_THICKNESS = 0.008
FLAT_WIDTH_RATIO = 0.88  # the rest of the width is in wrinkles and rounded edges
SLEEVE_ARMPIT_Y = 0.1  # the row of a sleeve that meets the armpit
SEAT_WIDTH_RATIO = 1.35  # the visible width of a trouser leg at the waist, in half-widths; the rest is folded in


def lay_garment_flat(rng: np.random.Generator, garment: Garment) -> list[Array]:
    """Return the (R * C, 3) vertices of each panel of `garment`."""
    sleeve_angle, leg_spread = rng.triangular(12, 18, 58), rng.uniform(0.01, 0.12)
    vertices = []
    for panel in garment.panels:
        u = np.linspace(-1, 3, get_column_count(panel.part))
        fraction = 1 - np.abs(u - 1)
        sign = 1 if panel.part in (Part.LEFT_ARM, Part.LEFT_LEG) else -1
        depth = np.tile(-HALF_THICKNESS * np.cos(u * np.pi / 2), (len(panel.rows), 1))
        if panel.part in ARM_PARTS:
            points = _lay_sleeve(garment, panel, sign * fraction, np.radians(sleeve_angle + rng.normal(0, 2)))
            depth += 2 * HALF_THICKNESS * smoothstep(panel.rows, 0.3, 0.15)[:, None] + HALF_THICKNESS
        elif panel.part in LEG_PARTS:
            points = _lay_leg(garment, panel, sign * fraction, leg_spread + rng.normal(0, 0.01))
            depth += 0.5 * (-points.real).clip(0, 0.02)  # past the centre line, a leg lies under the other one
        else:
            points = _lay_torso(panel, sign * fraction)
        # The front and the back have the same wrinkles, so that they do not intersect.
        wrinkles = sample_noise(rng, (len(panel.rows), len(u) // 2 + 1), (3 + len(panel.rows) // 6, 7))
        wrinkles = np.concatenate([wrinkles, wrinkles[:, -2::-1]], axis=1)
        x = sign * points.real + 0.0012 * wrinkles
        vertices.append(np.stack([x, points.imag, depth + 0.002 * wrinkles], axis=-1).reshape(-1, 3))
    return vertices


# Each function below returns (R, C) complex x + iy for a left panel, from the (C,) lateral `fraction` of the columns.


def _lay_torso(panel: Panel, fraction: Array) -> Array:
    x = FLAT_WIDTH_RATIO * panel.half_widths[:, None] * fraction
    # A flared panel is a sector of a ring, so its hem curves upwards at the sides.
    flare = max(0, np.diff(panel.half_widths[-2:])[0] / np.diff(panel.rows[-2:])[0])
    rise = 0.5 * flare * panel.half_widths * smoothstep(panel.rows, 0.4 * panel.rows[-1], 1.1 * panel.rows[-1])
    return np.asarray(x + 1j * (panel.rows[:, None] - rise.clip(0, 0.2 * panel.rows[-1])[:, None] * fraction**2))


def _lay_sleeve(garment: Garment, panel: Panel, fraction: Array, final_angle: float) -> Array:
    """The cap joins the armhole. Below the armpit, the sleeve turns to `final_angle` from vertical, in radians."""
    torso, rows = garment.panels[0], panel.rows
    is_off_shoulder = garment.neckline == "off-shoulder"
    shoulder, armpit = (
        FLAT_WIDTH_RATIO * np.interp(y, torso.rows, torso.half_widths) + 1j * y
        for y in (0.05 + 0.03 * is_off_shoulder, garment.armpit_y + 0.03)
    )
    angles = np.interp(rows, [SLEEVE_ARMPIT_Y, 0.35], [max(0.7, final_angle), final_angle])
    directions = np.sin(angles) + 1j * np.cos(angles)
    inner = np.cumsum(directions * np.gradient(rows))
    inner += armpit - 0.025 - np.interp(SLEEVE_ARMPIT_Y, rows, inner)
    outer = inner - 2j * FLAT_WIDTH_RATIO * panel.half_widths * directions
    is_cap = rows < SLEEVE_ARMPIT_Y
    knots = [rows[0], -0.035, SLEEVE_ARMPIT_Y]
    for edge, start in ((outer, shoulder), (inner, shoulder - 0.04 + 0.04j)):
        values = np.array([start - 0.02 + 0.01j, start, np.interp(SLEEVE_ARMPIT_Y, rows, edge)])
        edge[is_cap] = np.interp(rows[is_cap], knots, values)
    outer = gaussian_filter1d(outer, 1, mode="nearest")
    return np.asarray(inner[:, None] + (outer - inner)[:, None] * (fraction + 1) / 2)


def _lay_leg(garment: Garment, panel: Panel, fraction: Array, spread: float) -> Array:
    """`spread` is the tangent of the angle between the leg and the vertical."""
    rows, half_widths, crotch_y = panel.rows, panel.half_widths, garment.armpit_y
    thigh = np.interp(crotch_y + 0.05, rows, half_widths)
    outer = 0.85 * np.maximum(half_widths, thigh) + half_widths + spread * (rows - crotch_y)
    seat = np.interp(
        rows, [rows[0], crotch_y + 0.05], [SEAT_WIDTH_RATIO * half_widths[0], 1.85 * thigh + 0.05 * spread]
    )
    outer = np.where(rows < crotch_y + 0.05, seat, outer)
    centers = gaussian_filter1d(outer, 1.5, mode="nearest") - half_widths
    tilt = 1 - 1j * spread * smoothstep(rows, crotch_y, crotch_y + 0.15)
    return np.asarray(
        (FLAT_WIDTH_RATIO * centers + 1j * rows)[:, None] + FLAT_WIDTH_RATIO * np.outer(half_widths * tilt, fraction)
    )
