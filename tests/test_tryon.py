"""The default model's inpainting, region and compositing steps, on synthetic inputs."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dressform.demo.drawing import rasterize_outline
from dressform.demo.tops import T_SHIRT
from dressform.imaging.crops import Box, Crop
from dressform.imaging.reading import Photo
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.training.recipes.default.flat_lay import simulate_flat_lay
from dressform.tryon.compositing import SignedDistanceMask
from dressform.tryon.default.inputs import (
    COORDINATE_GRID,
    CROP_HEIGHT,
    CROP_WIDTH,
    FINE_CROP_SIZE,
    GAIN_OFFSET_UINT8,
    GARMENT_PARTS,
    LayoutClass,
)
from dressform.tryon.rules.backdrop import Backdrop, raised
from dressform.tryon.rules.erasing import _under_sleeves
from dressform.tryon.rules.light import _under_crossed_sleeves
from dressform.tryon.rules.outerwear import cut_at_seam
from dressform.tryon.rules.regions import Region, RegionMap, _split_at_waist
from dressform.tryon.rules.skin_tone import SkinToneMap
from dressform.tryon.rules.straps import between_straps, strap_width
from dressform.tryon.rules.textures import continue_pattern
from dressform.tryon.rules.warp_prediction import WarpPrediction
from dressform.tryon.skeleton import Skeleton

EMPTY_MASK = np.zeros((CROP_HEIGHT, CROP_WIDTH), np.float32)
UNIFORM_PART_MASKS = np.full((3, CROP_HEIGHT, CROP_WIDTH), 0.5, np.float32)


def test_inpainted_skin_is_continuous_with_a_red_hand_and_interpolates_to_the_face():
    image = np.zeros((CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)
    masks = np.zeros((3, CROP_HEIGHT, CROP_WIDTH), bool)
    masks[1, 140:, :12], masks[2, :20, 54:74] = True, True
    image[masks[1]], image[masks[2]] = (230, 150, 140), (240, 200, 170)
    skin = SkinToneMap.from_masks(image, *masks, unit=80).lit(np.zeros((3, CROP_HEIGHT, CROP_WIDTH), np.float32))
    assert np.abs(skin[139, 5] - image[150, 5]).max() < 4
    assert np.abs(skin[70, 5] - image[[5, 150], [60, 5]].mean(axis=0)).max() < 12
    assert SkinToneMap.from_masks(image, *np.zeros_like(masks), unit=80) is None


def test_skin_tone_is_redder_than_a_dark_face_and_weights_lit_hands_higher():
    image = np.zeros((CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)
    masks = np.zeros((3, CROP_HEIGHT, CROP_WIDTH), bool)
    masks[2, :20, 54:74], image[:20] = True, (110, 75, 60)
    red, green, _ = SkinToneMap.from_masks(image, *masks, unit=80).tone - GAIN_OFFSET_UINT8
    assert red - green > 110 - 75 + 2
    masks[1, 140:, :12], image[140:] = True, (220, 170, 150)
    assert SkinToneMap.from_masks(image, *masks, unit=80).tone[0] - GAIN_OFFSET_UINT8 > (110 + 220) / 2


def test_priors_remove_garment_specks_and_fill_torso_holes(person):
    upper_body = person.preprocessed.upper_body
    layout_logits = np.zeros((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), np.float32)
    torso_u, torso_v = upper_body.torso_coordinates
    x, y = upper_body.skeleton.from_torso_coordinates(np.array([(0, 0.7)]))[0].astype(int)
    layout_logits[LayoutClass.TORSO] = np.where((np.abs(torso_u) < 1) & (np.abs(torso_v - 0.5) < 0.5), 5, -5)
    layout_logits[LayoutClass.TORSO, y - 2 : y + 2, x - 2 : x + 2], layout_logits[LayoutClass.TORSO, :6, :6] = -5, 5
    layout_logits[GARMENT_PARTS[1:]] = -20
    layout = upper_body.priors.apply_priors(layout_logits, UNIFORM_PART_MASKS).argmax(axis=0)
    assert (layout[y, x], layout[2, 2]) == (LayoutClass.TORSO, LayoutClass.BACKGROUND)


@pytest.mark.parametrize("is_crossing", [True, False])
def test_sleeve_casts_a_shadow_only_where_it_crosses_the_torso(person, is_crossing):
    upper_body = person.preprocessed.upper_body
    layout_logits = np.full((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), -9, np.float32)
    torso_u, torso_v = upper_body.torso_coordinates
    sleeve = np.abs(torso_v - 0.6) < 0.1 if is_crossing else torso_u < -1
    layout_logits[LayoutClass.TORSO], layout_logits[GARMENT_PARTS[1]] = np.where(sleeve, -5, 5), np.where(sleeve, 5, -5)
    log_gain = _under_crossed_sleeves(
        upper_body, WarpPrediction(None, layout_logits, None, None), np.zeros(FINE_CROP_SIZE[::-1], np.float32)
    )
    on_sleeve, below = (
        (2 * upper_body.skeleton.from_torso_coordinates(np.array([(0, 0.6), (0, 0.72)]))).round().astype(int)[:, ::-1]
    )
    assert log_gain[*on_sleeve] == pytest.approx(0, abs=1e-3)
    assert (log_gain[*below] < -0.05) == log_gain.any() == is_crossing


def test_priors_straighten_a_jagged_hem(person):
    upper_body = person.preprocessed.upper_body
    layout_logits = np.full((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), -20, np.float32)
    torso_u, torso_v = upper_body.torso_coordinates
    hem_v = 0.68 + 0.04 * np.sin(COORDINATE_GRID[..., 0] / 2)
    layout_logits[LayoutClass.TORSO], layout_logits[LayoutClass.BOTTOM] = 20 * (hem_v - torso_v), 0
    layout = upper_body.priors.apply_priors(layout_logits, UNIFORM_PART_MASKS).argmax(axis=0)
    lengths = ((layout == LayoutClass.TORSO) & (torso_v > 0.5)).sum(axis=0)[np.abs(torso_u[CROP_HEIGHT // 2]) < 0.4]
    assert np.ptp(lengths) <= 1 < 0.08 * upper_body.skeleton.torso_length - 2


def test_mislabeled_source_garment_is_recovered_by_color(person):
    parsed_person = person.parsed
    skeleton = Skeleton.from_parsed_person(parsed_person)
    crop_skeleton = skeleton.transform_points(parsed_person.crop.transform_from_photo)
    x, y = crop_skeleton.from_torso_coordinates(np.array([(0, 0.02)]))[0].astype(int)
    source_garment_mask = cv2.resize(parsed_person.label_probabilities[ParseLabel.TOP], (768, 1024)) > 0.5
    pixels = np.where(source_garment_mask[..., None], np.uint8((0, 200, 40)), parsed_person.photo.pixels)
    label_probabilities = parsed_person.label_probabilities.copy()
    label_probabilities[:, y + 8 : y + 16, x - 6 : x + 6] = np.eye(len(ParseLabel))[ParseLabel.HAIR, :, None, None]
    mislabeled_mask = (parsed_person.label_probabilities[ParseLabel.TOP] > 0.99) & (
        label_probabilities[ParseLabel.HAIR] == 1
    )
    regions = RegionMap.from_parsed_person(
        ParsedPerson(Photo(pixels, None, ""), parsed_person.pose, parsed_person.crop, label_probabilities, 1), skeleton
    )
    assert mislabeled_mask.sum() > 50
    assert regions.probabilities[Region.SOURCE_GARMENT][mislabeled_mask].mean() > 0.8


def test_trouser_stripes_extend_into_the_erased_region():
    crop = Crop(Box(0, 0, CROP_WIDTH, CROP_HEIGHT), (CROP_WIDTH, CROP_HEIGHT))
    rows = np.arange(CROP_HEIGHT)[:, None]
    stripes = np.full((CROP_HEIGHT, CROP_WIDTH, 3), 40, np.uint8)
    stripes[:, np.arange(CROP_WIDTH) % 8 < 4] = 200
    photo = np.where(rows[..., None] < 100, np.uint8((255, 0, 0)), stripes)
    filled = raised(np.full_like(photo, 120), crop, np.broadcast_to(rows > 102, EMPTY_MASK.shape), photo, crop)
    assert np.abs(filled[70:100].astype(int) - stripes[70:100]).max() <= 1


def test_mirrored_background_contains_no_source_garment_pixels():
    crop, detail_crop = (
        Crop(Box(0, 0, 4 * CROP_WIDTH, 4 * CROP_HEIGHT), (scale * CROP_WIDTH, scale * CROP_HEIGHT)) for scale in (1, 4)
    )
    background = np.random.default_rng(0).integers(150, 255, (CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)
    photo = detail_crop.resample_image(background, crop)
    center_distance = np.abs(COORDINATE_GRID[..., 0] - 64)
    photo[:, 4 * 50 : 4 * 78] = 0
    assert Backdrop.of(background, crop, center_distance > 16, photo, detail_crop).colours.min() >= 150


def test_shadow_below_a_short_sleeve_is_erased_but_the_arm_is_kept():
    skeleton = Skeleton(np.array([(40, 30), (40, 70), (40, 110), (88, 30), (88, 70), (88, 110), (64, 110), (64, 5.0)]))
    on_arm, rows = np.abs(COORDINATE_GRID[..., 0] - 40) < 8, COORDINATE_GRID[..., 1]
    sleeve, skin = np.float32(on_arm & (rows < 50)), np.float32(on_arm & (rows >= 50))
    shadows = _under_sleeves(sleeve, skin, skeleton.compute_body_coordinates(COORDINATE_GRID))
    assert shadows[50:53, 34:46].min() > 0.9
    assert not shadows[60:].any()
    assert not _under_sleeves(np.float32(on_arm), EMPTY_MASK, skeleton.compute_body_coordinates(COORDINATE_GRID)).any()


def test_strap_width_is_nonzero_only_for_thin_straps():
    bandeau = np.zeros((400, 300), bool)
    bandeau[120:, 30:270] = True
    strapped, one_strap, one_shoulder = bandeau.copy(), bandeau.copy(), bandeau.copy()
    strapped[10:, 60:72] = strapped[10:, 228:240] = one_strap[10:, 60:72] = one_shoulder[10:, 50:76] = True
    assert strap_width(bandeau) == strap_width(one_shoulder) == 0
    assert 0.02 < strap_width(strapped) < 0.04
    assert strap_width(one_strap) > 0


def test_background_between_straps_is_excluded_from_the_garment():
    matte, image = EMPTY_MASK.copy(), np.full((CROP_HEIGHT, CROP_WIDTH, 3), 245, np.uint8)
    matte[50:, 30:98] = matte[10:, 36:46] = 1
    image[50:, 30:98] = image[10:, 36:39] = image[10:, 43:46] = 20
    image[70:80, 50:70] = 245  # a white print
    gaps = between_straps(matte, image)
    assert gaps[10:50, 39:43].all()
    assert gaps[:51, 38:44].sum() == gaps.sum()


@given(st.integers(0, 999), st.booleans())
def test_simulated_flat_lay_fills_its_crop_and_keeps_its_colors(seed, long_sleeved):
    matte = cv2.convertScaleAbs(cv2.resize(rasterize_outline(T_SHIRT), FINE_CROP_SIZE), alpha=255)
    flat_image, flat_matte = simulate_flat_lay(np.dstack([matte] * 3), matte, long_sleeved, np.random.default_rng(seed))
    left, top, width, height = cv2.boundingRect((flat_matte > 127).view(np.uint8))
    assert min(left, top) > 8
    assert max(width / FINE_CROP_SIZE[0], height / FINE_CROP_SIZE[1]) == pytest.approx(0.9, abs=0.03)
    assert flat_image[flat_matte > 250].min() > 200


@pytest.mark.parametrize(("tone", "is_garment"), [((96, 58, 40), True), ((236, 214, 190), False)])
def test_cream_fabric_labeled_as_skin_is_recovered_only_with_a_dark_face(person, tone, is_garment):
    parsed_person = person.parsed
    skeleton = Skeleton.from_parsed_person(parsed_person)
    crop_skeleton = skeleton.transform_points(parsed_person.crop.transform_from_photo)
    x, y = crop_skeleton.from_torso_coordinates(np.array([(0.8, 0.05)]))[0].astype(int)
    pixels, label_probabilities = parsed_person.photo.pixels.copy(), parsed_person.label_probabilities.copy()
    for label, color in ((ParseLabel.TOP, (240, 232, 210)), (ParseLabel.FACE, tone)):
        pixels[cv2.resize(label_probabilities[label], (768, 1024)) > 0.5] = color
    shoulder = np.zeros_like(label_probabilities[0], bool)
    shoulder[y - 8 : y + 8, x - 6 : x + 12] = True
    shoulder &= label_probabilities[ParseLabel.TOP] > 0.5
    label_probabilities[ParseLabel.SKIN][shoulder], label_probabilities[ParseLabel.TOP][shoulder] = 0.9, 0.1
    regions = RegionMap.from_parsed_person(
        ParsedPerson(Photo(pixels, None, ""), parsed_person.pose, parsed_person.crop, label_probabilities, 1), skeleton
    )
    assert shoulder.sum() > 50
    assert (regions.probabilities[Region.SOURCE_GARMENT][shoulder].mean() > 0.6) == is_garment


def test_signed_distance_mask_upsamples_a_slanted_edge_to_a_straight_line():
    crop = Crop(Box(0, 0, 8 * CROP_WIDTH, 8 * CROP_HEIGHT), (CROP_WIDTH, CROP_HEIGHT))
    signed_distance = (0.8 * COORDINATE_GRID[..., 0] - 0.6 * COORDINATE_GRID[..., 1] - 10).clip(-4, 4)
    widths = SignedDistanceMask(signed_distance, crop).render_alpha(Crop.from_scale(crop.box, 1)).sum(axis=1)[100:900]
    assert np.abs(np.diff(widths) + 0.75).max() < 0.05


def test_stripes_extend_past_the_garment_edge():
    stripes = np.repeat(np.uint8(np.arange(640) // 8 % 2 * 200)[:, None, None], 3, axis=2).repeat(512, axis=1)
    garment_mask = np.zeros((640, 512), bool)
    garment_mask[:, 100:400] = True
    texture = np.where(garment_mask[..., None], stripes, np.uint8((255, 0, 0)))
    continue_pattern(texture, texture[::4, ::4].copy(), garment_mask[::4, ::4].copy(), garment_mask)
    assert np.abs(texture[4::8, 60:440].astype(int) - stripes[4::8, 60:440]).max() < 10


@pytest.mark.parametrize(
    ("forearm", "region"), [(Region.SKIN, Region.BOTTOM), (Region.SOURCE_GARMENT, Region.SOURCE_GARMENT)]
)
def test_fabric_beside_a_forearm_is_a_sleeve_only_if_the_arm_is_covered(forearm, region):
    points = [(40, 30), (36, 72), (36, 114), (88, 30), (92, 72), (92, 114), (64, 110), (64, 0)]
    region_map = np.full((CROP_HEIGHT, CROP_WIDTH), Region.BACKGROUND)
    region_map[30:70, 30:98], region_map[70:, 41:87] = Region.SOURCE_GARMENT, Region.BOTTOM
    region_map[70:114, 31:41], region_map[95:110, 41:45] = forearm, Region.SOURCE_GARMENT
    probabilities = np.eye(len(Region), dtype=np.float32)[:, region_map]
    _split_at_waist(
        probabilities,
        np.zeros((len(ParseLabel), CROP_HEIGHT, CROP_WIDTH)),
        Skeleton(np.array(points, float)).compute_body_coordinates(COORDINATE_GRID),
    )
    assert probabilities[region, 95:110, 41:45].all()


def test_bodice_reaches_its_skirt_over_high_waisted_trousers(person):
    upper_body = person.preprocessed.upper_body
    layout_logits = np.full((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), -9, np.float32)
    torso_u, torso_v = upper_body.torso_coordinates
    layout_logits[LayoutClass.BACKGROUND], layout_logits[LayoutClass.TORSO, (np.abs(torso_u) < 1) & (torso_v < 0.6)] = (
        0,
        9,
    )
    layout_logits[LayoutClass.BOTTOM, (np.abs(torso_u) < 1) & (torso_v >= 0.6)] = 9
    warp = cut_at_seam(
        upper_body,
        WarpPrediction(np.zeros((3, 2, CROP_HEIGHT, CROP_WIDTH)), layout_logits, layout_logits[:4], layout_logits[:3]),
    )
    assert ((warp.garment_logit_margin > 0) ^ warp.continues)[np.abs(torso_u) < 1].all()
