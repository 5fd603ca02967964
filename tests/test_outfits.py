"""Bottoms, dresses, outerwear and outfits."""

import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dressform import NoPersonError, OutfitError, Studio
from dressform.demo.drawing import rasterize_outline
from dressform.demo.garments import TROUSERS, draw_other_garments
from dressform.demo.person import FACE, HAIR, JERSEY, SKIN
from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import LEG_JOINTS, ParseLabel
from dressform.tryon.confidence import estimate_confidence
from dressform.tryon.rules.backdrop import Backdrop
from dressform.tryon.rules.lower.panels import Tailoring
from dressform.tryon.rules.lower.rows import find_run_edges
from dressform.tryon.rules.lower.tone import leg_colours

CHEST, SIDE, WAIST, HIP = (384, 470), (312, 560), (384, 668), (320, 800)
CATEGORIES = {"Trousers": "bottom", "Skirt": "bottom", "Dress": "dress", "Jacket": "outerwear"}
COLORS = {"Trousers": (176, 142, 92), "Skirt": (112, 36, 64), "Dress": (226, 168, 44), "Jacket": (96, 62, 44)}


@pytest.fixture(scope="module")
def garments(studio):
    return {name: studio.garment(pixels, category=CATEGORIES[name]) for name, pixels in draw_other_garments().items()}


@pytest.fixture(scope="module")
def full_length_person(data_directory, studio):
    """A full-length photo of a person in a shirt and trousers."""
    return studio.person(sorted((data_directory / "street/val/image").iterdir())[7])


def has_color(image, point, color, radius=8):
    x, y = np.rint(point).astype(int)
    median_color = np.median(np.asarray(image)[y - radius : y + radius, x - radius : x + radius], axis=(0, 1))
    return np.abs(median_color - color).max() < 40


@pytest.mark.parametrize(
    ("name", "replaced_points", "preserved_points"),
    [
        ("Trousers", [HIP], [CHEST, SIDE]),
        ("Skirt", [HIP], [CHEST, SIDE]),
        ("Dress", [CHEST, HIP], []),
        ("Jacket", [SIDE], [CHEST]),
    ],
)
def test_garment_category_selects_the_replaced_region(
    studio, person, person_image, garments, name, replaced_points, preserved_points
):
    image = studio.try_on(person, garments[name]).image
    assert all(has_color(image, point, COLORS[name]) for point in replaced_points)
    assert all(has_color(image, point, JERSEY) for point in preserved_points)
    assert np.array_equal(np.asarray(image)[rasterize_outline(FACE) > 0], person_image[rasterize_outline(FACE) > 0])


def test_closed_option_closes_a_jacket_and_tuck_option_raises_the_waist(studio, person, garments):
    assert has_color(studio.try_on(person, garments["Jacket"], closed=True).image, (370, 560), COLORS["Jacket"])
    loose, tucked = (np.asarray(studio.try_on(person, garments["Skirt"], tuck=tuck).image) for tuck in (False, True))
    waist_rows = [
        (np.abs(image[:, 330] - np.array(COLORS["Skirt"])).max(axis=1) < 45)[500:].argmax() for image in (loose, tucked)
    ]
    assert waist_rows[1] < waist_rows[0] - 8


def test_outfit_is_independent_of_the_garment_order(studio, person, garments, garment_images, tmp_path):
    outfit = [garments["Jacket"], studio.garment(garment_images["tank"]), garments["Trousers"]]
    first, *others = (studio.try_on(person, *order) for order in list(itertools.permutations(outfit))[::2])
    assert all(other.image == first.image for other in others)
    expected = {SIDE: COLORS["Jacket"], (384, 560): (198, 62, 50), (320, 900): COLORS["Trousers"]}
    assert all(has_color(first.image, point, color, 14) for point, color in expected.items())
    layer_confidences = [
        estimate_confidence(layer.parsed_person, layer.garment.segmented, layer.prediction) for layer in first.layers
    ]
    assert len(set(layer_confidences)) == 3
    assert all(result.confidence == min(layer_confidences) for result in (first, *others))
    first.explain(tmp_path / "sheet.jpg")
    assert (np.asarray(Image.open(tmp_path / "sheet.jpg"), float).reshape(2, 512, 3, 384, 3).std((1, 3, 4)) > 15).all()


def test_cli_assigns_categories_in_garment_order(run_cli, studio, input_paths, tmp_path, garments):
    Image.fromarray(draw_other_garments()["Skirt"]).save(skirt := tmp_path / "skirt.png")
    options = "--category", "bottom", "--category", "auto", "--tuck", "-o", tmp_path / "out.png"
    assert run_cli("try", input_paths[0], skirt, input_paths[1], *options) == 0
    assert np.array_equal(
        Image.open(tmp_path / "out.png"), studio.try_on(*input_paths, garments["Skirt"], tuck=True).image
    )


def test_invalid_outfit_is_rejected_with_its_cause(studio, person, person_image, garments):
    with pytest.raises(OutfitError, match=r"\(a dress\) and .* \(a bottom\) cannot be worn together"):
        studio.try_on(person, garments["Dress"], garments["Jacket"], garments["Skirt"])
    with pytest.raises(OutfitError, match="tucking needs a bottom"):
        studio.try_on(person, garments["Jacket"], tuck=True)
    with pytest.raises(OutfitError, match="'hat' is none of"):
        studio.garment(person_image, category="hat")
    with pytest.raises(OutfitError, match="tops only"):
        Studio("cp-vton").try_on(person, garments["Skirt"])
    with pytest.raises(NoPersonError, match="nothing below the hips"):
        studio.try_on(person_image[:620], garments["Trousers"])


def test_rear_view_is_rejected(data_directory, studio):
    path = sorted((data_directory / "viton-hd/val/image").iterdir())[3]
    parsed_person = studio.person(path).parsed
    pixels = parsed_person.photo.pixels.copy()
    full_crop = Crop.from_scale(Box.from_image(pixels), 1)
    face = cv2.dilate(parsed_person.resample_probability([ParseLabel.FACE], full_crop), np.ones((25, 25))) > 0.3
    strands = cv2.resize(np.random.default_rng(0).uniform(0.5, 1.6, (12, 300)), (768, 1024))
    pixels[face] = (strands[..., None] * HAIR)[face]
    with pytest.raises(NoPersonError, match="from behind"):
        studio.person(pixels)


def test_garment_is_extracted_from_an_on_model_photo(studio, person, garment_images):
    on_model_image = studio.try_on(person, garment_images["tank"]).image
    result = studio.try_on(person, on_model_image)
    assert has_color(result.image, (384, 560), (198, 62, 50), 20)
    assert "top was lifted" in result.notes[0]


@pytest.mark.parametrize("hem", [340, 420, 974])
def test_shorts_expose_the_legs_but_not_the_groin(studio, full_length_person, hem):
    alpha = (255 * rasterize_outline(TROUSERS)).astype(np.uint8)
    alpha[hem:] = 0
    garment = studio.garment(np.dstack([draw_other_garments()["Trousers"], alpha]), category="bottom")
    image = studio.try_on(full_length_person, garment).image
    parsed_person = full_length_person.parsed
    hip, knee, ankle = parsed_person.pose[LEG_JOINTS[0], :2]
    other_hip = parsed_person.pose[LEG_JOINTS[1][0], :2]
    label_map = parsed_person.compute_label_map(Crop.from_scale(Box.from_image(parsed_person.photo.pixels), 1))
    hand_pixels = parsed_person.photo.pixels[label_map == ParseLabel.HANDS]
    assert has_color(image, (hip + other_hip) / 2 + 0.15 * (knee - hip), COLORS["Trousers"], 3)
    assert has_color(image, (knee + ankle) / 2, COLORS["Trousers"] if hem == 974 else np.median(hand_pixels, axis=0), 3)


def test_training_on_skirt_pairs_learns_their_length(
    run_cli, data_directory, studio, full_length_person, garments, tmp_path
):
    """The pairs are generated with a `skirt_waist` that gives longer skirts than the shipped model does."""
    reference_studio = Studio()
    reference_studio._predictor._tailoring = Tailoring(skirt_waist=0.95)
    rows = ["person,garment,category"]
    for index, path in enumerate(sorted((data_directory / "street/val/image").iterdir())[14:22]):
        reference_studio.try_on(path, garments["Skirt"], tuck=True).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,skirt.png,skirt")
    Image.fromarray(draw_other_garments()["Skirt"]).save(tmp_path / "skirt.png")
    (tmp_path / "pairs.csv").write_text("\n".join(rows))
    assert run_cli("train", tmp_path / "pairs.csv", "--from", "default", "-o", tmp_path / "run") == 0
    trained_image, initial_image, reference_image = (
        np.asarray(model.try_on(full_length_person, garments["Skirt"]).image, int)
        for model in (Studio(tmp_path / "run"), studio, reference_studio)
    )
    assert np.abs(trained_image - reference_image).mean() < 0.6 * np.abs(initial_image - reference_image).mean()


def test_photo_of_legs_accepts_a_bottom_and_rejects_a_top(data_directory, studio, garments, garment_images):
    person = studio.person(next((data_directory / "studio").glob("wp02*")))
    knee = person.parsed.pose[LEG_JOINTS[0][1], :2]
    assert has_color(studio.try_on(person, garments["Trousers"]).image, knee, COLORS["Trousers"])
    with pytest.raises(NoPersonError, match="both shoulders"):
        studio.try_on(person, garment_images["tank"])


def test_category_is_detected_in_unseen_home_photos(data_directory, studio):
    expected_categories = {
        "t-shirt": "top",
        "pants": "bottom",
        "shorts": "bottom",
        "dress": "dress",
        "outwear": "outerwear",
    }
    paths = [
        path
        for directory_name in expected_categories
        for path in sorted((data_directory / "garments" / directory_name).glob("[cd]*"))[:6]
    ]
    assert np.mean([studio.garment(path).category == expected_categories[path.parent.name] for path in paths]) >= 0.8


def test_inpainted_legs_are_darker_than_the_arms_except_on_a_white_floor(person):
    zeros = np.zeros((40, 40), np.uint8)
    on_street, in_studio = (
        leg_colours(person.parsed, np.dstack([zeros] * 3), zeros, zeros + level, 56)[0, 0] for level in (120, 255)
    )
    assert (on_street < 0.9 * in_studio).all()
    assert np.abs(in_studio - SKIN).max() < 25


def test_striped_background_is_inpainted_with_its_stripes():
    stripes = np.tile(np.uint8(np.arange(120) // 6 % 2 * 200)[:, None, None], (1, 100, 3))
    photo, known_mask = stripes.copy(), np.ones((120, 100), np.uint8)
    crop = Crop(Box(0, 0, 100, 120), (100, 120))
    photo[:, 40:60], known_mask[:, 38:62] = 90, 0
    filled = Backdrop.of(photo, crop, known_mask, photo, crop).colours
    assert np.abs(filled.astype(int) - stripes)[10:-10, 40:46].mean() < 2


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.data())
def test_run_edges_enclose_exactly_one_run(row, data):
    start_column = data.draw(st.integers(0, len(row) - 1))
    (left,), (right,) = find_run_edges(np.array([row]), np.array([start_column]))
    run = [column for column in range(len(row)) if all(row[min(column, start_column) : max(column, start_column) + 1])]
    assert [column for column in range(len(row)) if left < column < right] == run
