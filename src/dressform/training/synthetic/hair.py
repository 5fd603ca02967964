"""Hair and hats, as tubes around the head that rest on the clothed shoulders."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dressform.arrays import Array, smoothstep
from dressform.parsing.labels import FineLabel
from dressform.training.synthetic.accessories import create_band
from dressform.training.synthetic.envelopes import Envelope, Part, create_tube_grid, fold_tube_coordinates
from dressform.training.synthetic.fabrics import sample_color
from dressform.training.synthetic.raster import Surface
from dressform.training.synthetic.sampling import choose_weighted, sample_noise, sample_tile
from dressform.training.synthetic.skeleton import Body, normalize_vectors

HAIR_COLOR_WEIGHTS = {
    (24, 21, 22): 3,
    (58, 40, 31): 3,
    (108, 74, 50): 2,
    (196, 162, 116): 2,
    (142, 70, 38): 0.6,
    (165, 162, 158): 0.5,
}
COLUMN_COUNT = 49


def sample_hair_color(rng: np.random.Generator) -> Array:
    return np.asarray(np.array(choose_weighted(rng, HAIR_COLOR_WEIGHTS)) / 255 * rng.uniform(0.8, 1.15))


def create_hair_surfaces(
    rng: np.random.Generator, body: Body, envelopes: dict[Part, Envelope], color: Array
) -> list[Surface]:
    """Return short or long hair, sometimes under a hat. `envelopes` include the clothes."""
    crown, eye_y = body.levels["crown"], float(body.face_points[1, 1])
    is_long = rng.random() < (0.78 if body.is_female else 0.06)
    end_y = rng.uniform(-0.04, 0.3) if is_long else eye_y + 0.07
    volume = rng.uniform(0.008, 0.024) if is_long or rng.random() < 0.3 else rng.uniform(0.004, 0.01)
    stations = np.concatenate([crown + np.array([-volume, -0.7 * volume]), np.arange(crown + 0.002, end_y, 0.01)])
    head = envelopes[Part.HEAD].enclose_layer(envelopes[Part.TORSO]).resample_stations(stations)
    support = head.support + volume * (1 if is_long else smoothstep(stations, end_y, eye_y - 0.05)[:, None]) + 0.002
    if is_long:
        support = np.maximum(support, gaussian_filter1d(np.maximum.accumulate(support), 1, axis=0, mode="nearest"))
    head = replace(head, support=support)
    contours = head.compute_contours(COLUMN_COUNT)
    top_center = contours[2].mean(axis=0)
    contours[:2] = top_center + (contours[2] - top_center) * np.array([0, 0.6])[:, None, None]
    # Below the head, the hair keeps its width, so the shoulders divide it into a front and a back.
    half_width = body.face_points[4, 0] + volume + 0.015 + rng.uniform(0.05, 0.25) * (stations - eye_y).clip(0, 0.2)
    contours[..., 0] *= (half_width / np.abs(contours[..., 0]).max(axis=1).clip(1e-6)).clip(0, 1)[:, None]
    waves = sample_noise(rng, contours.shape[:2], (int(rng.integers(3, 14)), 20))
    waves[:, -1] = waves[:, 0]
    contours += 0.2 * volume * np.abs(waves)[..., None] * normalize_vectors(contours - top_center)

    strands = sample_noise(rng, (128, 128), (7, 110)) + 0.7 * sample_noise(rng, (128, 128), (5, 22))
    hairline_y, parting = eye_y - rng.uniform(0.025, 0.07), rng.uniform(-0.15, 0.15)
    front_ends = np.where(rng.random(2) < 0.7, end_y, min(end_y, -0.01))
    curl = rng.uniform(0, 0.02)

    def sample_strands(coordinates: Array) -> Array:
        return sample_tile(
            strands, coordinates[:, 0] / 2 + curl * np.sin(70 * coordinates[:, 1]), 2 * coordinates[:, 1]
        )

    def clip(coordinates: Array) -> Array:
        fraction, y, is_back = fold_tube_coordinates(coordinates)
        roughness = sample_strands(coordinates)
        if not is_long:
            limits = [hairline_y, hairline_y + 0.005, eye_y + 0.01, eye_y - 0.005, end_y - 0.02, end_y - 0.01]
            angle = np.where(is_back, 2 - np.abs(fraction), np.abs(fraction))
            return np.asarray(y + 0.002 * roughness < np.interp(angle, [0, 0.45, 0.8, 1, 1.35, 2], limits))
        opening = np.interp(
            y, [hairline_y - 0.002, hairline_y + 0.02, eye_y + 0.02, -0.02, 0.08], [-0.1, 0.35, 0.62, 0.62, 0.4]
        )
        end = np.where(is_back, end_y, front_ends[(fraction > 0).astype(int)]) - 0.025 + 0.012 * roughness
        is_beside_face = np.abs(fraction - parting * (y < eye_y)) + 0.025 * roughness > opening
        return np.asarray((y < end) & (is_back | is_beside_face))

    def paint(coordinates: Array) -> tuple[Array, int]:
        return color * (1 + 0.17 * sample_strands(coordinates))[:, None], FineLabel.HAIR

    faces, coordinates = create_tube_grid(stations, COLUMN_COUNT)
    surfaces = [Surface(head.transform_contours(contours), faces, coordinates, paint, clip, gloss=0.1)]
    if rng.random() < 0.07:
        hat = head.resample_stations(np.linspace(crown - volume - 0.01, eye_y - 0.035, 12))
        margins = np.array([-0.03, *[0.012] * 9, 0.014, rng.choice([0.014, 0.05, 0.09])])
        surfaces.append(create_band(hat.add_margin(margins), sample_color(rng), FineLabel.OTHER))
    return surfaces
