"""The body's surface: skin tone, facial features and labels, without the regions that clothes always cover."""

from collections.abc import Sequence

import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.parsing.labels import FineLabel
from dressform.training.synthetic.envelopes import ARM_PARTS, Part, compute_arm_stations
from dressform.training.synthetic.patterns import Garment
from dressform.training.synthetic.raster import Surface
from dressform.training.synthetic.sampling import sample_noise, sample_tile
from dressform.training.synthetic.skeleton import Body, Bone, get_arm_bones

SKIN_TONES = np.array([[232, 198, 180], [220, 176, 150], [200, 150, 115], [150, 102, 72], [78, 52, 42]]) / 255
COVER_MARGIN = 0.035  # skin is kept this far under the edge of a garment


def find_covered_vertices(body: Body, garments: Sequence[Garment]) -> Array:
    """Return the (V,) mask of vertices well inside `garments`. Without them, no skin can intersect the fabric."""
    y = body.vertices[:, 1]
    arm_weights = [body.weights[:, get_arm_bones(side)].sum(axis=1) for side in (0, 1)]
    is_trunk = arm_weights[0] + arm_weights[1] < 0.3
    is_covered = np.zeros(len(y), bool)
    for garment in garments:
        for panel in garment.panels:
            if panel.opening[1].max() > 0:
                continue
            start = max(panel.rows[0], panel.front_edge[1].max()) + COVER_MARGIN / 2
            stations, mask = y - garment.get_origin(body), is_trunk
            if panel.part in ARM_PARTS:
                side = ARM_PARTS.index(panel.part)
                stations, mask = compute_arm_stations(body, side), arm_weights[side] > 0.3
            stop = panel.rows[-1] - panel.hem_rise - COVER_MARGIN
            if panel.part == Part.TORSO:  # legs can be seen from below a hem
                stop = min(stop, max(body.levels["crotch"] + 0.04 - garment.get_origin(body), stop - 0.12))
            is_covered |= mask & (stations > start) & (stations < stop)
    return is_covered


def create_skin_surface(
    rng: np.random.Generator, body: Body, vertices: Array, garments: Sequence[Garment], hair_color: Array
) -> Surface:
    """Return the surface of `body` with posed `vertices` under `garments`."""
    tone_index = rng.triangular(0, 0.6, 4.6)
    tone = np.array([np.interp(tone_index, range(5), channel) for channel in SKIN_TONES.T]) * rng.normal(1, 0.015, 3)
    lip_color = tone * (0.88, 0.62, 0.66) if rng.random() < 0.7 or not body.is_female else np.array([0.6, 0.13, 0.17])
    blotches = sample_noise(rng, (64, 64), (20, 20))
    has_glasses, has_beard = rng.random() < 0.1, not body.is_female and rng.random() < 0.4
    nose, _, eye, _, ear = body.face_points

    def paint(coordinates: Array) -> tuple[Array, Array]:
        x, y, z, head_weight, arm_weight, hand_weight = coordinates.T
        albedo = tone * (1 + sample_tile(blotches, 2 * x + z, 2 * y)[:, None] * (0.012, 0.025, 0.025))
        labels = np.select(
            [hand_weight > 0.5, arm_weight > 0.5, y > body.levels["hip"], head_weight > 0.5],
            [FineLabel.HANDS, FineLabel.RIGHT_ARM + (x > 0), FineLabel.RIGHT_LEG + (x > 0), FineLabel.FACE],
            FineLabel.SKIN,
        )
        face = np.flatnonzero((labels == FineLabel.FACE) & (z < ear[2] - 0.02))
        x, y = np.abs(x[face]), y[face]
        eye_x, eye_y, mouth_y = x - eye[0], y - eye[1], y - nose[1] - 0.033
        features = [  # the colour, the opacity, and the offsets from an ellipse's centre in units of its radii
            (hair_color, 0.75 * has_beard, x / 0.075, (mouth_y - 0.025) / 0.045),
            (tone * (1, 0.8, 0.8), 0.25, (x - 0.045) / 0.02, (eye_y - 0.035) / 0.018),
            (tone * 0.6, 0.5, eye_x / 0.019, (eye_y + 0.002) / 0.011),
            (np.full(3, 0.06), 0.9, eye_x / 0.015, (eye_y + 0.002) / 0.0055),
            (np.full(3, 0.8), 0.9, eye_x / 0.012, (eye_y - 0.001) / 0.004),
            (np.full(3, 0.1), 1, eye_x / 0.006, eye_y / 0.006),
            (hair_color * 0.6, 0.85, (eye_x - 0.003) / 0.023, (eye_y + 0.02 - 12 * eye_x**2) / 0.004),
            (lip_color, 0.9, x / 0.024, mouth_y / 0.009),
            (lip_color * 0.4, 0.7, x / 0.024, mouth_y / 0.002),
        ]
        for color, opacity, u, v in features:
            albedo[face] += (color - albedo[face]) * opacity * smoothstep(np.hypot(u, v), 1.25, 0.75)[:, None]
        if has_glasses:
            is_lens = (eye_x / 0.028) ** 4 + ((eye_y - 0.003) / 0.021) ** 4 < 1
            glasses = face[is_lens | (np.abs(eye_y + 0.008) < 0.003)]
            albedo[glasses], labels[glasses] = 0.08, FineLabel.OTHER
        return albedo, labels

    arm_weights = body.weights[:, Bone.RIGHT_UPPER_ARM : Bone.RIGHT_THIGH].sum(axis=1)
    hand_weights = body.weights[:, [Bone.RIGHT_HAND, Bone.LEFT_HAND]].sum(axis=1)
    coordinates = np.column_stack([body.vertices, body.weights[:, Bone.HEAD], arm_weights, hand_weights])
    faces = body.faces[~find_covered_vertices(body, garments)[body.faces].all(axis=1)]
    return Surface(vertices, faces, coordinates, paint, gloss=rng.uniform(0.03, 0.14))
