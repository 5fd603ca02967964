"""A garment's product view and worn view with exact correspondences, for the warp network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import Joint
from dressform.training.synthetic.drape import drape_garment
from dressform.training.synthetic.fabrics import Fabric, sample_fabric
from dressform.training.synthetic.flat_lay import lay_garment_flat
from dressform.training.synthetic.landmarks import project_landmarks
from dressform.training.synthetic.lighting import shade_fragments
from dressform.training.synthetic.patterns import BOTTOM_CUTS, Garment, sample_garment
from dressform.training.synthetic.poses import GESTURE_WEIGHTS, STANCE_WEIGHTS, create_display_pose, sample_pose
from dressform.training.synthetic.raster import Camera, Fragments, Surface, fit_camera, rasterize_surfaces
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.scene import (
    PosedBody,
    can_tuck_top,
    complete_outfit,
    create_garment_surfaces,
    create_wearer_surfaces,
    drape_outfit,
    sample_camera,
)
from dressform.training.synthetic.skeleton import Body

PART_COUNT = 5  # every `Part` but `HEAD`
CUT_WEIGHTS = {"top": 3, "outerwear": 1.5, "dress": 2.5, "trousers": 1.5, "shorts": 0.7, "skirt": 1.5}
WOMENS_CUTS = ("dress", "skirt")
PRESENTATION_WEIGHTS = {"flat": 1.0, "ghost": 1.0, "model": 1.2}
MAX_SIZE_ERROR = 0.05  # the relative difference between the torso lengths of the two bodies
MAX_U_ERROR = 0.25  # a product pixel with a more different u shows another layer of the same panel


@dataclass(frozen=True)
class GarmentView:
    """One image of the garment. Pixel centres have integer coordinates."""

    image: Array  # (H, W, 3) uint8 RGB, with colours extended past the silhouette `labels > 0`
    albedo: Array  # (H, W, 3) uint8 RGB, unlit
    labels: Array  # (H, W) uint8 `FineLabel`
    parts: Array  # (H, W) uint8: 1 + `Part` where the garment is visible, else 0
    interior_mask: Array  # (H, W) bool: the garment's reverse side, such as the inside of the collar
    landmarks: Array  # (len(Landmark), 3) float32 x, y and 1 if the garment has the landmark, even if it is occluded
    pose: Array  # (18, 3) float32 x, y and confidence of each `Joint`; zeros without a person

    @property
    def mask(self) -> Array:
        return np.asarray(self.parts > 0)


@dataclass(frozen=True)
class SyntheticPair:
    """Arrays with the shape (H, W) are in the frame of `worn`, and those with `PART_COUNT` are indexed by `Part`."""

    product: GarmentView
    worn: GarmentView
    person_image: Array  # (H, W, 3) uint8 RGB: the same person and pose in other clothes
    person_labels: Array  # (H, W) uint8 `FineLabel` of `person_image`
    body_mask: Array  # (H, W) bool silhouette of the body, without clothes or hair
    sampling_grids: Array  # (PART_COUNT, H, W, 2) float32 x and y in `product`, also where occluded; NaN off the part
    product_visibility: Array  # (PART_COUNT, H, W) bool: `product` shows the point that `sampling_grids` refers to
    cut: str
    length: str
    neckline: str
    presentation: str
    is_tucked: bool  # the top is inside the bottom in `worn`
    yaw: float

    @property
    def worn_visibility(self) -> Array:
        """Return the (PART_COUNT, H, W) mask of the pixels at which `worn` shows each part."""
        return np.asarray(self.worn.parts == np.arange(1, PART_COUNT + 1)[:, None, None])


@dataclass(frozen=True)
class _Rendering:
    view: GarmentView
    camera: Camera
    panels: Sequence[Surface]
    fragments: Sequence[Fragments]  # of `panels`


def generate_pair(
    rng: np.random.Generator,
    source_body: Body,
    target_body: Body,
    *,
    cut: str | None = None,
    length: str | None = None,
    presentation: str | None = None,
    photos: Sequence[Path] = (),
    torso_length: float = 128,
) -> SyntheticPair:
    """Grade a garment to `source_body`, and render it as a product and on `target_body`, at the same physical size.

    An image has no absolute scale, so `source_body` is first scaled to within `MAX_SIZE_ERROR` of the target's torso
    length. `cut`, `length` and `presentation` are random by default. `torso_length` is in pixels.
    """
    if presentation is None:
        presentation = choose_weighted(rng, PRESENTATION_WEIGHTS)
    if presentation not in PRESENTATION_WEIGHTS:
        raise ValueError(f"presentation must be one of {list(PRESENTATION_WEIGHTS)}; got {presentation!r}")
    if cut is None:
        cuts = {
            name: weight for name, weight in CUT_WEIGHTS.items() if source_body.is_female or name not in WOMENS_CUTS
        }
        cut = choose_weighted(rng, cuts)
    size_ratio = target_body.levels["hip"] / source_body.levels["hip"]
    source_body = source_body.scale_size(size_ratio * (1 + rng.uniform(-MAX_SIZE_ERROR, MAX_SIZE_ERROR)))
    mannequin = PosedBody.from_transforms(source_body, create_display_pose(source_body, rng.uniform(9, 22)))
    garment = sample_garment(rng, cut, source_body, mannequin.envelopes, length)
    fabric = sample_fabric(rng, garment, photos)
    pixels_per_meter = torso_length / target_body.levels["hip"]
    product = _render_product(rng, mannequin, garment, fabric, presentation, photos, pixels_per_meter)

    stance = choose_weighted(rng, STANCE_WEIGHTS | {"standing": 10})
    target = _sample_posed_body(rng, target_body, stance)
    wearer_seed = int(rng.integers(2**63))
    panels, others, is_tucked = _dress_model(rng, target, garment, fabric, photos, wearer_seed)
    old_outfit = complete_outfit(rng, target, {}, photos, outerwear_probability=0.2)
    old_garments, belts, envelopes = drape_outfit(rng, target, old_outfit, is_tucked)
    old_surfaces = [*belts, *(surface for each in old_garments.values() for surface in each)]
    old_surfaces += create_wearer_surfaces(np.random.default_rng(wearer_seed), target, old_outfit, envelopes)
    yaw = float(np.clip(rng.normal(0, 45 if stance == "striding" else 20), -80, 80))
    camera = sample_camera(rng, [*panels, *others, *old_surfaces], yaw, pixels_per_meter)
    worn = _render_view(rng, garment, panels, others, camera, target)
    person_image, _, person_labels = shade_fragments(
        rng, old_surfaces, *rasterize_surfaces(old_surfaces, camera), camera
    )
    body_surface = replace(panels[0], vertices=target.vertices, faces=target_body.faces, clip=None)
    body_mask = np.isfinite(rasterize_surfaces([body_surface], camera)[1])
    grids, visibility = _compute_correspondences(garment, product, worn)
    return SyntheticPair(
        product=product.view,
        worn=worn.view,
        person_image=person_image,
        person_labels=person_labels,
        body_mask=body_mask,
        sampling_grids=grids,
        product_visibility=visibility,
        cut=cut,
        length=garment.length,
        neckline=garment.neckline,
        presentation=presentation,
        is_tucked=is_tucked,
        yaw=yaw,
    )


def _sample_posed_body(rng: np.random.Generator, body: Body, stance: str) -> PosedBody:
    gesture = choose_weighted(rng, GESTURE_WEIGHTS | {"down": 9})
    return PosedBody.from_transforms(body, sample_pose(rng, body, stance, gesture))


def _dress_model(
    rng: np.random.Generator, posed: PosedBody, garment: Garment, fabric: Fabric, photos: Sequence[Path], seed: int
) -> tuple[list[Surface], list[Surface], bool]:
    """Return the surfaces of `garment`, all other surfaces, and whether the top is tucked. `seed` fixes the wearer."""
    outfit = complete_outfit(rng, posed, {garment.cut: (garment, fabric)}, photos, outerwear_probability=0)
    is_tucked = rng.random() < (0.7 if garment.cut in BOTTOM_CUTS else 0.25) and can_tuck_top(posed.body, outfit)
    garments, belts, envelopes = drape_outfit(rng, posed, outfit, is_tucked)
    panels = garments.pop(garment.cut)
    others = create_wearer_surfaces(np.random.default_rng(seed), posed, outfit, envelopes)
    return panels, [*others, *belts, *(surface for each in garments.values() for surface in each)], is_tucked


def _render_product(
    rng: np.random.Generator,
    mannequin: PosedBody,
    garment: Garment,
    fabric: Fabric,
    presentation: str,
    photos: Sequence[Path],
    pixels_per_meter: float,
) -> _Rendering:
    pixels_per_meter *= rng.uniform(0.9, 1.3)
    if presentation == "model":
        model = _sample_posed_body(
            rng, mannequin.body, choose_weighted(rng, {"standing": 6, "crossed": 1, "striding": 1})
        )
        panels, others, _ = _dress_model(rng, model, garment, fabric, photos, int(rng.integers(2**63)))
        camera = sample_camera(rng, [*panels, *others], rng.normal(0, 14), pixels_per_meter)
        return _render_view(rng, garment, panels, others, camera, model)
    if presentation == "flat":
        vertices = lay_garment_flat(rng, garment)
    else:
        vertices, _ = drape_garment(rng, garment, mannequin.body, mannequin.envelopes)
    panels = create_garment_surfaces(garment, fabric, vertices)
    camera = fit_camera(np.concatenate(vertices), np.eye(3), 6, pixels_per_meter)
    return _render_view(rng, garment, panels, [], camera, None)


def _find_exterior_faces(points: Array, faces: Array) -> Array:
    """Return the (F,) mask of the `faces` whose outside is towards the camera that projected `points`."""
    first, second, third = points.take(faces.T, axis=0)
    return np.asarray(np.cross(second - first, third - first)[:, 2] < 0)


def _render_view(
    rng: np.random.Generator,
    garment: Garment,
    panels: Sequence[Surface],
    others: Sequence[Surface],
    camera: Camera,
    wearer: PosedBody | None,
) -> _Rendering:
    surfaces = [*panels, *others]
    fragments, depth = rasterize_surfaces(surfaces, camera)
    image, albedo, labels = shade_fragments(rng, surfaces, fragments, depth, camera)
    parts, interior_mask = np.zeros(camera.shape, np.uint8), np.zeros(camera.shape, bool)
    for panel, surface, visible in zip(garment.panels, panels, fragments, strict=False):
        parts.flat[visible.pixels] = 1 + panel.part
        points = camera.project_points(surface.vertices)
        interior_mask.flat[visible.pixels] = ~_find_exterior_faces(points, visible.corners)
    pose = wearer.project_pose(camera) if wearer else np.zeros((len(Joint), 3), np.float32)
    view = GarmentView(image, albedo, labels, parts, interior_mask, project_landmarks(garment, panels, camera), pose)
    return _Rendering(view, camera, panels, fragments[: len(panels)])


def _compute_correspondences(garment: Garment, product: _Rendering, worn: _Rendering) -> tuple[Array, Array]:
    """Return `SyntheticPair.sampling_grids` and `product_visibility`. A panel has the same faces in both views."""
    grids = np.full((PART_COUNT, *worn.camera.shape, 2), np.nan, np.float32)
    visibility = np.zeros(grids.shape[:3], bool)
    for index, (panel, surface) in enumerate(zip(garment.panels, worn.panels, strict=True)):
        product_points = product.camera.project_points(product.panels[index].vertices)[:, :2]
        product_u = np.full(product.camera.shape, np.inf, np.float32)
        in_product = product.fragments[index]
        product_u.flat[in_product.pixels] = in_product.interpolate_attribute(surface.coordinates)[:, 0]
        is_exterior = _find_exterior_faces(worn.camera.project_points(surface.vertices), surface.faces)
        (unoccluded,), _ = rasterize_surfaces([replace(surface, faces=surface.faces[is_exterior])], worn.camera)
        for fragments in (unoccluded, worn.fragments[index]):
            points = fragments.interpolate_attribute(product_points)
            grids[panel.part].reshape(-1, 2)[fragments.pixels] = points
            columns, rows = np.rint(points).astype(int).T
            u_error = np.abs(product_u[rows, columns] - fragments.interpolate_attribute(surface.coordinates)[:, 0])
            is_shown = (u_error < MAX_U_ERROR) & ~product.view.interior_mask[rows, columns]
            visibility[panel.part].flat[fragments.pixels] = is_shown
    return grids, visibility
