"""The rules that adjust a top's outline and warp, given the source garment and the garment image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dressform.tryon.default.inputs import COORDINATE_GRID, CROP_HEIGHT, CROP_WIDTH, LayoutClass
from dressform.tryon.rules.collars import find_collar_interior, round_off_doubt
from dressform.tryon.rules.hems import Front
from dressform.tryon.rules.openings import align_openings
from dressform.tryon.rules.outlines import PULL, SourceOutline, estimate_signed_distance, without_pinholes
from dressform.tryon.rules.regions import Region
from dressform.tryon.rules.seams import armpit_glints, print_sides, turn_back, unlike_sleeves
from dressform.tryon.rules.warp_prediction import WarpPrediction
from dressform.tryon.skeleton import Skeleton

X, Y = COORDINATE_GRID[..., 0], COORDINATE_GRID[..., 1]
EMPTY_MASK = np.zeros((CROP_HEIGHT, CROP_WIDTH), np.float32)
BODY_COORDINATES = Skeleton(
    np.array([(36, 40), (20, 82), (20, 124), (92, 40), (108, 82), (108, 124), (64, 120), (64, 8.0)])
).compute_body_coordinates(COORDINATE_GRID)
IDENTITY_GRIDS = np.array([[(2 * X + 1) / CROP_WIDTH - 1, (2 * Y + 1) / CROP_HEIGHT - 1]] * 3)


def make_disc(radius):
    return radius - np.hypot(X - 64, Y - 80)


def measure_radius(signed_distance):
    return np.sqrt((signed_distance > 0).sum() / np.pi)


def make_source_outline(signed_distance, skin=EMPTY_MASK):
    probabilities = np.zeros((len(Region), CROP_HEIGHT, CROP_WIDTH), np.float32)
    probabilities[Region.SKIN] = skin
    return SourceOutline.of((0.5 + signed_distance).clip(0, 1), probabilities, BODY_COORDINATES)


def make_scoop_neck(bottom, half_width=15):
    """Return the signed distance of a top with a round neckline that ends at row `bottom`."""
    neck = np.hypot((X - 64) * 15 / half_width, (Y - bottom + 15).clip(min=0)) - 15
    return np.minimum.reduce([neck, Y - 28, 120 - Y, 28 - np.abs(X - 64)])


def make_warp(signed_distance):
    layout_logits = np.full((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), -20, np.float32)
    layout_logits[LayoutClass.BACKGROUND], layout_logits[LayoutClass.TORSO] = 0, 2 * signed_distance.clip(-8, 8)
    layout_logits[LayoutClass.SKIN] = np.where((np.abs(X - 64) < 22) & (Y < 100), 0.1, -20)
    return WarpPrediction(
        IDENTITY_GRIDS,
        layout_logits,
        np.zeros((4, CROP_HEIGHT, CROP_WIDTH), np.float32),
        layout_logits[LayoutClass.TORSO :] > 0,
    )


def align_to_source(source_distance, garment_distance):
    return align_openings(
        make_warp(garment_distance),
        make_source_outline(source_distance, (source_distance < 0) & (np.abs(X - 64) < 22) & (Y < 100)),
        BODY_COORDINATES.torso_coordinates,
    )


def measure_neckline_row(warp):
    return (0.5 - warp.garment_signed_distance[:100, 64]).clip(0, 1).sum() - 0.5


@given(st.floats(-PULL + 0.5, PULL - 0.5))
def test_nearby_outline_snaps_to_the_source_outline(gap):
    signed_distance = make_source_outline(make_disc(40)).pulled(
        estimate_signed_distance(make_disc(40 + gap)), EMPTY_MASK
    )
    assert measure_radius(signed_distance) == pytest.approx(40, abs=0.4)


@pytest.mark.parametrize(("radius", "skin"), [(30, EMPTY_MASK), (50, EMPTY_MASK), (38, np.float32(make_disc(38) < 0))])
def test_distant_outline_or_neckline_does_not_snap(radius, skin):
    signed_distance = make_source_outline(make_disc(40)).pulled(estimate_signed_distance(make_disc(radius)), skin)
    assert measure_radius(signed_distance) == pytest.approx(radius, abs=0.4)


def test_zigzag_in_the_source_matte_is_ignored():
    signed_distance = make_source_outline(make_disc(40) + 2 * np.sign(np.sin(Y))).pulled(
        estimate_signed_distance(make_disc(40)), EMPTY_MASK
    )
    assert np.abs(signed_distance - make_disc(40))[np.abs(make_disc(40)) < 1][50:-50].mean() < 0.4


def test_pinhole_is_filled_without_changing_gaps_or_specks():
    signed_distance = make_disc(40).clip(-4, 4).astype(np.float32)
    signed_distance[70:73, 60:62], signed_distance[85:100, 60:66], signed_distance[5:7, 5:7] = -1, -1, 1
    closed = without_pinholes(signed_distance)
    assert (closed[70:73, 60:62] > 0).all()
    assert np.count_nonzero((closed > 0) != (signed_distance > 0)) == 6


def test_garment_edge_snaps_to_a_bare_arm():
    arm = np.float32((np.abs(X - 20) < 6.5) & (Y > 60))
    signed_distance = make_source_outline(X - 26.5, arm).pulled(
        estimate_signed_distance(X - 28.5), np.float32(X < 28.5)
    )
    assert np.abs(signed_distance[90:115, 26:28].mean(axis=1)).max() < 0.2


@given(st.floats(-3, 3))
def test_similar_neckline_aligns_to_the_source_without_bending_rows(gap):
    before, after = (
        make_warp(make_scoop_neck(50 + gap)),
        align_to_source(make_scoop_neck(50), make_scoop_neck(50 + gap)),
    )
    assert measure_neckline_row(after) == pytest.approx(50, abs=0.8)
    sampled_row = (
        np.interp(measure_neckline_row(after), Y[:, 0], after.sampling_grids[0, 1, :, 64]) + 1
    ) * CROP_HEIGHT / 2 - 0.5
    assert sampled_row == pytest.approx(measure_neckline_row(before), abs=0.8)
    assert np.ptp(after.sampling_grids[0, 1, 68:], axis=1).max() < 1e-5


@pytest.mark.parametrize(
    "garment_distance", [make_scoop_neck(64), make_scoop_neck(38), make_scoop_neck(50, half_width=7)]
)
def test_dissimilar_neckline_is_not_aligned(garment_distance):
    assert np.array_equal(
        align_to_source(make_scoop_neck(50), garment_distance).layout_logits, make_warp(garment_distance).layout_logits
    )


def test_aligned_neckline_ignores_a_notch_in_the_source():
    notched = np.minimum(make_scoop_neck(50), np.maximum(np.abs(X - 64) - 2, Y - 57))
    assert measure_neckline_row(align_to_source(notched, make_scoop_neck(49))) < 51.5


def make_t_shirt():
    parts = np.zeros((3, CROP_HEIGHT, CROP_WIDTH), np.float32)
    image = np.full((CROP_HEIGHT, CROP_WIDTH, 3), 30, np.uint8)
    parts[0, 10:100, 34:94], parts[1, 14:60, 14:34], parts[2, 14:60, 94:114] = 1, 1, 1
    return parts, image


def get_sampled_rows(hem, torso_v=BODY_COORDINATES.torso_coordinates[1]):
    """Return the T-shirt rows that are sampled along the center of a top that ends at row `hem`."""
    warp = make_warp(np.minimum.reduce([Y - 10, hem - 0.5 - Y, 30 - np.abs(X - 64)]))
    return (Front.of(make_t_shirt()[0][0]).rows(warp, torso_v)[:, 64] + 1) * CROP_HEIGHT / 2 - 0.5


@given(st.integers(80, 150))
def test_short_garment_is_stretched_at_the_waist_and_never_sampled_past_its_hem(hem):
    rows = get_sampled_rows(hem)
    assert rows[hem - 1] == pytest.approx(min(hem - 1, 99), abs=1)
    assert np.diff(rows).min() > 0.4
    if hem < 120:
        assert rows[:50] == pytest.approx(np.arange(50), abs=0.01)


@given(st.integers(78, 99))
def test_garment_hem_is_visible_only_when_untucked(hem):
    loose, tucked = (get_sampled_rows(hem, Y / hem * length) for length in (1.1, 0.8))
    assert loose[hem - 1] == pytest.approx(99, abs=1)
    assert 0.99 < np.diff(loose).min() <= np.diff(loose).max() < 1.75
    assert tucked == pytest.approx(np.arange(CROP_HEIGHT), abs=0.01)


def test_sleeves_do_not_sample_the_edge_of_a_wide_print():
    parts, image = make_t_shirt()
    assert print_sides(parts, unlike_sleeves(parts, image)) is None
    image[30:50, 35:93] = 250
    sampling_grids = IDENTITY_GRIDS[1:].copy()
    turn_back(sampling_grids, print_sides(parts, unlike_sleeves(parts, image)))
    left, right = (sampling_grids[:, 0] + 1) * CROP_WIDTH / 2 - 0.5
    assert left.max() < 34 < 93 < right.min()
    assert left[:, :33] == pytest.approx(X[:, :33], abs=1e-3)


@pytest.mark.parametrize(("rows", "columns", "is_gap"), [(6, 1, True), (40, 1, False), (6, 20, False)])
def test_armpit_gap_is_background_but_a_trim_or_print_is_not(rows, columns, is_gap):
    parts, image = make_t_shirt()
    image[56 - rows : 56, 34 : 34 + columns : 2] = 240
    gap_mask = armpit_glints(parts, image, unlike_sleeves(parts, image))
    assert gap_mask[50:56, 34].all() == gap_mask.any() == is_gap


def test_tip_of_the_gap_under_a_sleeve_is_background():
    parts, image = make_t_shirt()
    parts[:, 50:60, 32:35], image[50:60, 32:35], image[44:50, 33] = 0, 240, 240
    image[30:42, 37:50] = 240  # beside a print, a bright gap alone would be classified as part of the print
    gap_mask = armpit_glints(parts, image, unlike_sleeves(parts, image))
    assert gap_mask[44:50, 33].all()
    assert not gap_mask[30:42, 37:50].any()


def make_collared_t_shirt(interior_probability):
    """Return the T-shirt's matte, and part masks whose collar region is scaled by 1 - `interior_probability`."""
    parts = make_t_shirt()[0]
    collar = (np.hypot(X - 64, Y - 10) < 14) * interior_probability
    matte = parts.sum(axis=0)
    parts[0] *= 1 - collar
    return matte, parts


def test_collar_interior_has_a_margin_only_on_plain_fabric():
    matte, parts = make_collared_t_shirt(1)
    plain = make_t_shirt()[1]
    parts[0, 24:26, 58:70] = 0.9
    striped = np.where(X[..., None] % 4 < 2, plain, 200).astype(np.uint8)
    on_plain, on_stripes = (find_collar_interior(matte, parts, image)[10:, 64] > 0.5 for image in (plain, striped))
    assert (on_plain.sum(), on_stripes.sum()) == (16, 14)


def test_only_a_low_confidence_neckline_is_smoothed():
    matte, confident = make_collared_t_shirt(1)
    _, uncertain = make_collared_t_shirt(0.5 + 0.2 * np.sin(X))
    before = confident.copy()
    round_off_doubt(confident, matte)
    round_off_doubt(uncertain, matte)
    assert np.array_equal(confident, before)
    assert np.abs(np.diff(uncertain[0, 14, 56:72])).max() < 0.05
