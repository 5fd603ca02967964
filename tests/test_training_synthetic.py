from dataclasses import asdict

import cv2
import numpy as np
import pytest
from mannequin import create_mannequin

from dressform.parsing.labels import FineLabel, Joint
from dressform.training.synthetic.drape import drape_garment
from dressform.training.synthetic.envelopes import Part
from dressform.training.synthetic.landmarks import Landmark
from dressform.training.synthetic.pairs import PRESENTATION_WEIGHTS, generate_pair
from dressform.training.synthetic.patterns import LENGTH_WEIGHTS, Garment, Panel, sample_garment
from dressform.training.synthetic.people import generate_person
from dressform.training.synthetic.poses import create_display_pose, create_rotation
from dressform.training.synthetic.raster import Camera, Surface, fit_camera, rasterize_surfaces
from dressform.training.synthetic.scene import CUT_LABELS, PosedBody

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:skimage")


def create_posed_mannequin(girth=1.0, size=1.0):
    body = create_mannequin(girth).scale_size(size)
    return PosedBody.from_transforms(body, create_display_pose(body, 15))


def drape_torso_panel(garment, posed):
    vertices, _ = drape_garment(np.random.default_rng(0), garment, posed.body, posed.envelopes)
    return vertices[0].reshape(len(garment.panels[0].rows), -1, 3)


def test_rasterizer_matches_per_pixel_solution():
    triangles = np.random.default_rng(0).uniform([-5, -5, 0], [45, 35, 1], (12, 3, 3))
    surfaces = [Surface(each, np.array([[0, 1, 2]]), each, paint=None) for each in triangles]
    fragments, depth = rasterize_surfaces(surfaces, Camera(np.eye(3), np.zeros(3), np.inf, 1, np.zeros(2), (30, 40)))

    rows, columns = np.indices(depth.shape).reshape(2, -1)
    matrices = np.concatenate([triangles[..., :2], np.ones((12, 3, 1))], axis=2).transpose(0, 2, 1)
    weights = np.linalg.solve(matrices, np.stack([columns, rows, np.ones_like(rows)]))
    expected = np.where(weights.min(axis=1) >= 0, (weights * triangles[..., 2:]).sum(axis=1), np.inf).min(axis=0)
    assert np.isclose(depth.ravel(), expected, atol=1e-3).mean() > 0.995  # pixel centres on an edge may differ
    for triangle, visible in zip(triangles, fragments, strict=True):
        positions = np.column_stack([columns, rows, depth.ravel()])[visible.pixels]
        np.testing.assert_allclose(visible.interpolate_attribute(triangle), positions, atol=0.01)


def test_person_depends_only_on_seed():
    first, second, other = (
        asdict(generate_person(np.random.default_rng(seed), create_mannequin(), torso_length=40)) for seed in (1, 1, 2)
    )
    np.testing.assert_equal(first, second)
    assert not np.array_equal(first["pose"], other["pose"])


@pytest.mark.parametrize("seed", range(8))
def test_person_is_clothed_and_framed(seed):
    person = generate_person(np.random.default_rng(seed), create_mannequin(), torso_length=60)
    assert person.image.shape == (*person.labels.shape, 3)
    assert not person.labels[[0, -1]].any()
    assert not person.labels[:, [0, -1]].any()
    assert "dress" in person.cuts or ("top" in person.cuts and {"skirt", "trousers", "shorts"} & set(person.cuts))
    columns, rows = np.rint(person.pose[:, :2]).astype(int).T
    assert person.labels[rows, columns][Joint.NECK : Joint.RIGHT_EYE].all()
    hips = person.pose[[Joint.RIGHT_HIP, Joint.LEFT_HIP], :2].mean(axis=0)
    for fraction in (0.5, 1):  # the chest and the pelvis
        x, y = np.rint(person.pose[Joint.NECK, :2] * (1 - fraction) + hips * fraction).astype(int)
        assert person.labels[y, x] != FineLabel.SKIN


@pytest.mark.parametrize(("yaw", "confidence", "left_sign"), [(0, 1, 1), (180, 0, -1)])
def test_pose_follows_openpose_conventions(yaw, confidence, left_sign):
    posed = create_posed_mannequin()
    pose = posed.project_pose(fit_camera(posed.vertices, create_rotation(yaw=yaw), 4, 100))
    right, left = pose[Joint.RIGHT_SHOULDER], pose[Joint.LEFT_SHOULDER]
    assert np.sign(left[0] - right[0]) == left_sign
    np.testing.assert_allclose(pose[Joint.NECK], (left + right) / 2, atol=0.01)
    assert (pose[[Joint.NOSE, Joint.RIGHT_EYE, Joint.LEFT_EYE], 2] == confidence).all()
    assert pose[Joint.NECK : Joint.RIGHT_EYE, 2].all()


@pytest.mark.parametrize("presentation", PRESENTATION_WEIGHTS)
@pytest.mark.parametrize(("seed", "cut"), list(enumerate(LENGTH_WEIGHTS)))
def test_sampling_product_reproduces_worn_texture(monkeypatch, seed, cut, presentation):
    # In this texture, an error of 1 cm along either pattern axis changes a channel by up to 38 levels.
    def compute_albedo(self, garment, panel, coordinates):
        x, y, _ = panel.get_pattern_coordinates(coordinates)
        return 0.5 + 0.5 * np.sin(np.column_stack([30 * x, 30 * y, 21 * (x + y) + panel.part]))

    monkeypatch.setattr("dressform.training.synthetic.fabrics.Fabric.compute_albedo", compute_albedo)
    rng, bodies = np.random.default_rng(seed), (create_mannequin(), create_mannequin(1.25))
    pair = generate_pair(rng, *bodies, cut=cut, presentation=presentation, torso_length=80)

    assert (pair.worn.labels[pair.worn.mask] == CUT_LABELS.get(cut, FineLabel.BOTTOM)).all()
    assert np.isfinite(pair.sampling_grids[pair.worn_visibility]).all()
    is_shared = pair.worn_visibility & pair.product_visibility
    assert is_shared.sum() > 0.4 * pair.worn.mask.sum()
    parts, rows, columns = np.nonzero(is_shared)
    points = pair.sampling_grids[is_shared]
    product_columns, product_rows = np.rint(points).astype(int).T
    assert (pair.product.parts[product_rows, product_columns] == parts + 1).all()
    sampled = cv2.remap(pair.product.albedo, points[None], None, cv2.INTER_LINEAR)[0]
    errors = np.abs(sampled.astype(int) - pair.worn.albedo[rows, columns]).max(axis=1)
    assert np.median(errors) <= 2
    assert np.percentile(errors, 80) <= 10


def test_flat_product_landmarks_are_on_its_contour():
    body = create_mannequin()
    for seed, cut in enumerate(LENGTH_WEIGHTS):
        product = generate_pair(
            np.random.default_rng(seed), body, body, cut=cut, presentation="flat", torso_length=80
        ).product
        landmarks = product.landmarks
        assert landmarks[Landmark.RIGHT_WAIST, 2] == (cut in ("skirt", "trousers", "shorts"))
        assert landmarks[Landmark.CROTCH, 2] == (cut in ("trousers", "shorts"))
        is_contour = cv2.morphologyEx(product.parts, cv2.MORPH_GRADIENT, np.ones((7, 7))) > 0
        for right in (Landmark.RIGHT_NECK, Landmark.RIGHT_WAIST, Landmark.RIGHT_HEM, Landmark.RIGHT_OUTER_CUFF):
            if landmarks[right, 2]:
                columns, rows = np.rint(landmarks[right : right + 2, :2]).astype(int).T
                assert columns[0] < columns[1]
                assert is_contour[rows, columns].all()


@pytest.mark.parametrize("length", ["thigh", "knee", "calf"])
def test_garment_keeps_its_length_on_another_body(length):
    source, target = create_posed_mannequin(), create_posed_mannequin(girth=1.25, size=1.1)
    garment = sample_garment(np.random.default_rng(0), "dress", source.body, source.envelopes, length)
    source_hem, target_hem = (drape_torso_panel(garment, posed)[-1, :, 1].mean() for posed in (source, target))
    assert source_hem == pytest.approx(source.body.levels[length], abs=0.045)
    assert target_hem == pytest.approx(source_hem, abs=0.01)


def test_loose_garment_keeps_its_width_and_hangs_clear_of_waist():
    rows = np.linspace(0, 0.55, 40)
    garment = Garment("top", "hip", "crew", (Panel(Part.TORSO, rows, np.full(40, 0.34)),), 0.2, stiffness=0.9)
    for girth in (1.0, 1.25):
        waist = drape_torso_panel(garment, create_posed_mannequin(girth))[30]
        assert np.linalg.norm(np.diff(waist, axis=0), axis=1).sum() == pytest.approx(4 * 0.34, rel=0.06)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cut": "cape"}, "cut must be one of"),
        ({"cut": "shorts", "length": "floor"}, "length must be one of .* for cut='shorts'"),
        ({"presentation": "hanger"}, "presentation must be one of"),
    ],
)
def test_invalid_pair_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        generate_pair(np.random.default_rng(0), create_mannequin(), create_mannequin(), **arguments)
