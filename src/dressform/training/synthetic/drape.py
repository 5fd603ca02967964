"""Geometric draping: a panel encloses the layers beneath it, hangs under gravity, and folds where it has excess."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from dressform.arrays import Array, smoothstep
from dressform.training.synthetic.envelopes import ARM_PARTS, DIRECTIONS, LEG_PARTS, Envelope, Part, tighten_support
from dressform.training.synthetic.patterns import BOTTOM_CUTS, Garment, Panel
from dressform.training.synthetic.sampling import sample_noise
from dressform.training.synthetic.skeleton import Body, normalize_vectors

LAYER_GAP = 0.004
SHOULDER_LIFT = 0.007
MAX_INWARD_SLOPE = 0.12  # of fabric that hangs from a wider cross-section


def get_column_count(part: Part) -> int:
    return 65 if part == Part.TORSO else 25


def hang_support(envelope: Envelope) -> Array:
    """Return the support of a tube that hangs from `envelope`. Inclined cross-sections do not hold the next ones."""
    slopes = MAX_INWARD_SLOPE + 2 * (1 - envelope.frames[:, 1, 1])
    inset = np.cumsum(slopes * np.gradient(envelope.stations))[:, None]
    return tighten_support(np.maximum.accumulate(envelope.support + inset) - inset)


def _drape_panel(
    rng: np.random.Generator, garment: Garment, panel: Panel, inner: Envelope, looseness: Array
) -> tuple[Envelope, Array]:
    """Return the outer envelope and the vertices of `panel` on `inner`. Where `looseness` (R,) is 0, it is tight."""
    if panel.part == Part.TORSO and garment.cut not in BOTTOM_CUTS:
        # A radial gap is no clearance on the shoulders, which are nearly horizontal, so the fabric is lifted there.
        lifted = inner.resample_stations(inner.stations + SHOULDER_LIFT * smoothstep(inner.stations, 0.14, 0.08))
        inner = replace(inner, support=np.maximum(inner.support, lifted.support))
    smoothed = gaussian_filter1d(inner.support, 1.2, axis=0, mode="nearest")
    tight = replace(inner, support=np.maximum(smoothed, inner.support - 0.002) + LAYER_GAP)
    excess = (panel.half_widths - tight.half_widths).clip(0) * looseness * 2 / np.pi  # as a radius
    hanging = hang_support(tight) - tight.support
    hanging *= (excess / hanging.mean(axis=1).clip(1e-6)).clip(0, 1)[:, None]
    excess = (excess - hanging.mean(axis=1)).clip(0)
    gravity = inner.frames[:, 1, ::2] @ DIRECTIONS.T
    standoff = garment.stiffness * excess[:, None] * (1 + 0.85 * gravity)
    standoff = gaussian_filter1d(hanging + standoff, 1.5, axis=0, mode="nearest")
    outer = replace(tight, support=tighten_support(tight.support + standoff))

    shape = len(panel.rows), get_column_count(panel.part)
    length = panel.rows[-1] - panel.rows[0]
    folds = sample_noise(rng, shape, (2 + int(3 * length), int(shape[1] * rng.uniform(0.35, 0.6))))
    creases = sample_noise(rng, shape, (3 + int(22 * length), 7))
    amplitude = gaussian_filter1d(standoff.mean(axis=1), 2, mode="nearest") * (1.1 - garment.stiffness) * 0.55
    amplitude = amplitude.clip(0, 0.02)
    crease_amplitude = (0.0014 if panel.part == Part.TORSO else 0.0024) * looseness
    displacement = amplitude[:, None] * np.tanh(folds) + crease_amplitude[:, None] * np.abs(creases)
    displacement[:, -1] = displacement[:, 0]
    contours = outer.compute_contours(shape[1])
    contours += displacement[..., None] * normalize_vectors(contours - contours.mean(axis=1, keepdims=True))
    if panel.part in ARM_PARTS:
        contours[0] = 0  # closes the sleeve cap
    return outer.add_margin(amplitude + crease_amplitude), outer.transform_contours(contours)


def drape_garment(
    rng: np.random.Generator,
    garment: Garment,
    body: Body,
    envelopes: dict[Part, Envelope],
    tuck_y: float | None = None,
) -> tuple[list[Array], dict[Part, Envelope]]:
    """Return the (R * C, 3) vertices of each panel over `envelopes`, and the envelopes for the next layer.

    With `tuck_y`, the torso panel is tight from that station down, so that a bottom can cover it.
    """
    vertices, result = [], dict(envelopes)
    for panel in garment.panels:
        stations = panel.rows + garment.get_origin(body)
        stations -= 0.9 * (stations - body.levels["floor"] - 0.02).clip(0)  # excess length bunches at the floor
        if garment.cut in BOTTOM_CUTS:
            looseness = smoothstep(stations, stations[0] + 0.02, stations[0] + 0.1)
        elif panel.part in ARM_PARTS:
            looseness = smoothstep(stations, -0.04, 0.1)
        else:
            looseness = np.maximum(smoothstep(stations, 0.03, 0.2), garment.neckline == "hood")
            if tuck_y is not None:
                looseness *= smoothstep(stations, tuck_y, tuck_y - 0.07)
        inner = envelopes[panel.part].resample_stations(stations)
        outer, panel_vertices = _drape_panel(rng, garment, panel, inner, looseness)
        vertices.append(panel_vertices)
        result[panel.part] = envelopes[panel.part].enclose_layer(outer)
        if panel.part == Part.LEFT_LEG:  # both legs have about the same thickness, so one pads the torso
            thickness = maximum_filter1d((outer.support - inner.support).max(axis=1), 3)
            torso = result[Part.TORSO].resample_stations(stations).add_margin(thickness)
            result[Part.TORSO] = result[Part.TORSO].enclose_layer(torso)
        elif panel.part == Part.TORSO and tuck_y is not None:
            result |= {
                part: result[part].add_margin(LAYER_GAP * (result[part].stations < tuck_y + 0.05)) for part in LEG_PARTS
            }
    return vertices, result
