"""A posed body in an outfit, as surfaces, and its rendering."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import FineLabel
from dressform.training.synthetic import accessories
from dressform.training.synthetic.drape import drape_garment, get_column_count
from dressform.training.synthetic.envelopes import Envelope, Part, create_tube_grid, measure_envelopes
from dressform.training.synthetic.fabrics import Fabric, sample_fabric
from dressform.training.synthetic.hair import create_hair_surfaces, sample_hair_color
from dressform.training.synthetic.patterns import BOTTOM_CUTS, Garment, Panel, sample_garment
from dressform.training.synthetic.poses import FACE_JOINTS, compute_keypoints, create_rotation
from dressform.training.synthetic.raster import Camera, Surface, fit_camera
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.skeleton import Body, Bone, blend_transforms, transform_points
from dressform.training.synthetic.skin import create_skin_surface

DEPTH_BIAS = 0.003  # of clothes, against the skin
CUT_LABELS = {"top": FineLabel.TOP, "outerwear": FineLabel.OUTERWEAR, "dress": FineLabel.DRESS}
# For each of `FACE_JOINTS`, the head's (x, z) direction in which it faces, and the smallest cosine at which it shows.
FACE_NORMALS = np.array([[0, -1], [-0.5, -0.87], [0.5, -0.87], [-1, 0], [1, 0]])
FACE_MIN_COSINES = np.array([-0.3, -0.1, -0.1, -0.4, -0.4])

type Outfit = dict[str, tuple[Garment, Fabric]]  # by cut


@dataclass(frozen=True)
class PosedBody:
    body: Body
    transforms: Array  # (len(Bone), 3, 4)
    vertices: Array  # (V, 3)
    envelopes: dict[Part, Envelope]  # unclothed

    @classmethod
    def from_transforms(cls, body: Body, transforms: Array) -> PosedBody:
        vertices = transform_points(blend_transforms(body.weights, transforms), body.vertices)
        return cls(body, transforms, vertices, measure_envelopes(body, transforms, vertices))

    def project_pose(self, camera: Camera) -> Array:
        """Return the float32 (18, 3) x, y and confidence. Only face keypoints that face away have confidence 0."""
        pose = camera.project_points(compute_keypoints(self.body, self.transforms))
        pose[:, 2] = 1
        head_axes = camera.rotation @ self.transforms[Bone.HEAD, :, :3]
        pose[FACE_JOINTS, 2] = -FACE_NORMALS @ head_axes[2, ::2] > FACE_MIN_COSINES
        return pose


def complete_outfit(
    rng: np.random.Generator, posed: PosedBody, outfit: Outfit, photos: Sequence[Path], outerwear_probability: float
) -> Outfit:
    """Return `outfit` with garments added until it has a dress, or a top and a bottom."""
    cuts, is_female = list(outfit), posed.body.is_female
    if set(cuts) <= {"outerwear"} and is_female and rng.random() < 0.33:
        cuts.append("dress")
    if "dress" not in cuts:
        cuts.append("top")
        if not set(cuts) & set(BOTTOM_CUTS):
            cuts.append(choose_weighted(rng, {"trousers": 5, "shorts": 1.5, "skirt": 4 * is_female}))
    if rng.random() < outerwear_probability:
        cuts.append("outerwear")
    outfit = dict(outfit)
    for cut in cuts:
        if cut not in outfit:
            garment = sample_garment(rng, cut, posed.body, posed.envelopes)
            outfit[cut] = garment, sample_fabric(rng, garment, photos)
    return outfit


def create_garment_surfaces(garment: Garment, fabric: Fabric, vertices: Sequence[Array]) -> list[Surface]:
    """Return a surface for each panel of `garment`, from that panel's `vertices`."""
    label = CUT_LABELS.get(garment.cut, FineLabel.BOTTOM)

    def create_surface(panel: Panel, panel_vertices: Array) -> Surface:
        def paint(coordinates: Array) -> tuple[Array, int]:
            return fabric.compute_albedo(garment, panel, coordinates), label

        faces, coordinates = create_tube_grid(panel.rows, get_column_count(panel.part))
        return Surface(panel_vertices, faces, coordinates, paint, panel.contains_points, depth_bias=DEPTH_BIAS)

    return list(map(create_surface, garment.panels, vertices, strict=True))


def _clip_surface(surface: Surface, panel: Panel, max_y: float) -> Surface:
    return replace(surface, clip=lambda points: panel.contains_points(points) & (points[:, 1] < max_y))


def _get_waistband_y(body: Body, outfit: Outfit) -> float:
    """Return the station of the bottom's top edge, or of a dress's belt."""
    offsets = (float(outfit[cut][0].panels[0].rows[0]) for cut in BOTTOM_CUTS if cut in outfit)
    return body.levels["waist"] + next(offsets, -0.035)


def can_tuck_top(body: Body, outfit: Outfit) -> bool:
    return "top" in outfit and bool(outfit["top"][0].panels[0].rows[-1] > _get_waistband_y(body, outfit) + 0.03)


def drape_outfit(
    rng: np.random.Generator, posed: PosedBody, outfit: Outfit, is_tucked: bool
) -> tuple[dict[str, list[Surface]], list[Surface], dict[Part, Envelope]]:
    """Return the surfaces of each garment's panels by cut, those of any belt, and the clothed envelopes."""
    body, envelopes = posed.body, posed.envelopes
    waist_y = _get_waistband_y(body, outfit)
    is_tucked = is_tucked and can_tuck_top(body, outfit)
    order = ["top", *BOTTOM_CUTS] if is_tucked else [*BOTTOM_CUTS, "top", "dress"]
    garment_surfaces, belts = {}, []
    for cut in (cut for cut in [*order, "outerwear"] if cut in outfit):
        garment, fabric = outfit[cut]
        tuck_y = waist_y if is_tucked and cut == "top" else None
        vertices, envelopes = drape_garment(rng, garment, body, envelopes, tuck_y)
        surfaces = garment_surfaces[cut] = create_garment_surfaces(garment, fabric, vertices)
        if tuck_y is not None:
            surfaces[0] = _clip_surface(surfaces[0], garment.panels[0], tuck_y + 0.02)
        if (cut in BOTTOM_CUTS or (cut == "dress" and garment.waist_y)) and rng.random() < 0.35:
            belt, envelopes[Part.TORSO] = accessories.create_belt(rng, envelopes[Part.TORSO], waist_y)
            belts.append(replace(belt, depth_bias=DEPTH_BIAS))
    return garment_surfaces, belts, envelopes


def create_wearer_surfaces(
    rng: np.random.Generator, posed: PosedBody, outfit: Outfit, envelopes: dict[Part, Envelope]
) -> list[Surface]:
    """Return the skin, hair, shoes and accessories that go with `outfit` and its clothed `envelopes`."""
    body = posed.body
    hair_color = sample_hair_color(rng)
    skin = create_skin_surface(rng, body, posed.vertices, [garment for garment, _ in outfit.values()], hair_color)
    is_shod = ~(body.vertices[skin.faces, 1] < body.levels["sole"] - 0.018).any(axis=1)
    surfaces = [replace(skin, faces=skin.faces[~is_shod])]
    surfaces += accessories.create_shoes(rng, body, posed.envelopes, 0.15 if "trousers" in outfit else 1)
    if rng.random() < (0.35 if body.is_female else 0.08):
        surfaces.append(replace(accessories.create_necklace(rng, envelopes[Part.TORSO]), depth_bias=DEPTH_BIAS))
    elif rng.random() < 0.08:
        surfaces.append(accessories.create_scarf(rng, envelopes[Part.TORSO]))
    if rng.random() < 0.3:
        surfaces.append(accessories.create_bracelet(rng, posed.envelopes))
    if rng.random() < 0.28:
        surfaces += accessories.create_bag(rng, body, envelopes)
    return surfaces + create_hair_surfaces(rng, body, envelopes, hair_color)


def sample_camera(rng: np.random.Generator, surfaces: Sequence[Surface], yaw: float, pixels_per_meter: float) -> Camera:
    """Return a camera that frames `surfaces`. With a positive `yaw`, the person faces the left of the image."""
    rotation = create_rotation(pitch=rng.normal(3, 4)) @ create_rotation(yaw=yaw)
    points = np.concatenate([surface.vertices for surface in surfaces])
    return fit_camera(points, rotation, rng.uniform(2.8, 6), pixels_per_meter)
