"""Garment lengths: hem positions, their effect on results, their measurement, and the tables that request them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from store_exports import read_rows

from dressform import ExposureError, LengthError, OutfitError, Studio
from dressform.datasets.listings import read_listing
from dressform.datasets.pairs import read_pairs
from dressform.demo.garments import draw_other_garments
from dressform.demo.person import DENIM, JERSEY, SKIN
from dressform.imaging.crops import Box, Crop, transform_points
from dressform.parsing.labels import HIP_JOINTS, LEG_JOINTS, SHOULDER_JOINTS, Category
from dressform.parsing.lengths import (
    HEM_POSITIONS,
    VALID_LENGTHS,
    compute_hem_position,
    locate_hem,
    measure_hem_position,
)

CATEGORIES = {"Trousers": "bottom", "Skirt": "bottom", "Dress": "dress", "Jacket": "outerwear", "t-shirt": "top"}
JOINT_PAIRS = [SHOULDER_JOINTS, *np.transpose(LEG_JOINTS)]


@pytest.fixture(scope="module")
def garments(studio, garment_images):
    images = draw_other_garments() | garment_images
    return {name: studio.garment(images[name], category=category) for name, category in CATEGORIES.items()}


@pytest.fixture(scope="module")
def full_length_person(data_directory, studio):
    return studio.person(data_directory / "street/val/image/0690.webp")


def get_joint_rows(pose):
    return np.array([pose[joints, 1].mean() for joints in JOINT_PAIRS])


def get_result_hem_position(result):
    """The position of the new garment's last row between the hips, which excludes its sleeves."""
    parsed = result.person.parsed
    mask = result.layers[-1].prediction.get_garment_mask(Crop.from_scale(Box.from_image(parsed.photo.pixels), 1)) > 0.5
    left, right = np.sort(parsed.pose[HIP_JOINTS, 0]).astype(int)
    return compute_hem_position(np.flatnonzero(mask[:, left:right].any(axis=1))[-1], get_joint_rows(parsed.pose))


@given(st.floats(-0.5, 3.5), st.lists(st.floats(1, 500), min_size=4, max_size=4))
def test_hem_position_round_trips_through_a_row(hem_position, bone_lengths):
    joint_rows = np.cumsum(bone_lengths)
    assert compute_hem_position(locate_hem(hem_position, joint_rows), joint_rows) == pytest.approx(
        hem_position, abs=1e-6
    )
    assert [locate_hem(index, joint_rows) for index in range(4)] == pytest.approx(joint_rows)


@pytest.mark.parametrize("name", CATEGORIES)
def test_garment_ends_at_each_valid_length(studio, full_length_person, garments, name):
    for length in VALID_LENGTHS[CATEGORIES[name]]:
        garment = studio.garment(garments[name], length=length)
        assert garment.length == length
        actual = get_result_hem_position(studio.try_on(full_length_person, garment))
        assert actual == pytest.approx(HEM_POSITIONS[length], abs=0.12), length


def test_cropped_top_shows_skin_and_the_bottom_but_not_the_old_top(studio, person, garments):
    image = np.asarray(studio.try_on(person, studio.garment(garments["t-shirt"], length="cropped")).image)
    neck, hip = (person.parsed.pose[joints, :2].mean(axis=0) for joints in JOINT_PAIRS[:2])
    colors = np.array([SKIN, DENIM, JERSEY])
    for torso_v, expected in ((0.72, SKIN), (0.88, DENIM)):
        x, y = (neck + torso_v * (hip - neck)).astype(int)
        color = np.median(image[y, x - 40 : x + 40], axis=0)
        assert tuple(colors[np.abs(colors - color).sum(axis=1).argmin()]) == expected


@pytest.mark.parametrize("length", ["cropped", "waist", "hip", "thigh"])
def test_print_at_the_hem_appears_once(studio, person, garments, length):
    segmented = garments["t-shirt"].segmented
    pixels, box = segmented.photo.pixels.copy(), segmented.box
    pixels[box.bottom - box.size[1] // 8 : box.bottom - box.size[1] // 16] = (0, 255, 0)
    garment = studio.garment(replace(segmented, photo=replace(segmented.photo, pixels=pixels)), length=length)
    red, green, blue = np.asarray(studio.try_on(person, garment).image, int)[:, 384].T
    is_stripe = green > np.maximum(red, blue) + 80
    assert np.count_nonzero(np.diff(is_stripe)) == 2


def test_length_does_not_bypass_the_exposure_check(studio, person, garments, monkeypatch):
    monkeypatch.setattr("dressform.tryon.exposure.BREAST_ELLIPSES", ((0, 0.72, 0.4, 0.04),))
    zoned_person = studio.person(person.parsed)
    studio.try_on(zoned_person, studio.garment(garments["t-shirt"], length="hip"))
    with pytest.raises(ExposureError):
        studio.try_on(zoned_person, studio.garment(garments["t-shirt"], length="cropped"))


def test_length_that_cannot_be_drawn_is_rejected(studio, person, person_image, garments):
    assert garments["Skirt"].length is None
    with pytest.raises(LengthError, match="'long' is none of cropped, waist"):
        studio.garment(garments["Skirt"], length="long")
    for name in ("Trousers", "Skirt", "Dress"):
        with pytest.raises(LengthError, match=r"expected one of thigh, knee, calf, ankle, floor$"):
            studio.garment(garments[name], length="hip")
    top = studio.garment(garments["t-shirt"], length="hip")
    with pytest.raises(LengthError, match="'hip' is not valid for the category 'dress'"):
        studio.garment(top, category="dress")
    for model in ("cp-vton", "multi-warp"):
        with pytest.raises(LengthError, match="cannot set a length"):
            Studio(model).try_on(person, top)
    mask = np.zeros(person_image.shape[:2], np.uint8)
    mask[300:560] = 255
    masked_person = studio.person(person, mask=mask)
    with pytest.raises(LengthError, match="the mask ends above the length 'hip'"):
        studio.try_on(masked_person, top)
    with pytest.raises(OutfitError, match="reaches below"):
        studio.try_on(masked_person, studio.garment(top, length="knee"))


@pytest.mark.parametrize("hem_position", [0.7, 1.5, 2.5])
def test_hem_is_measured_along_the_pose_unless_it_is_outside_the_photo(full_length_person, hem_position):
    parsed = full_length_person.parsed
    joint_rows = get_joint_rows(transform_points(parsed.pose, parsed.crop.transform_from_photo))
    mask = np.zeros(parsed.crop.size[::-1], bool)
    assert measure_hem_position(parsed, mask, Category.OUTERWEAR) is None
    mask[: round(locate_hem(hem_position, joint_rows))] = True
    mask[:, :3] = True  # a sleeve
    assert measure_hem_position(parsed, mask, Category.OUTERWEAR) == pytest.approx(hem_position, abs=0.05)
    assert measure_hem_position(parsed, np.ones_like(mask), Category.OUTERWEAR) is None


@pytest.mark.parametrize("length", ["thigh", "calf"])
def test_length_of_an_on_model_garment_is_measured(studio, full_length_person, garments, length):
    photo = studio.try_on(full_length_person, studio.garment(garments["Dress"], length=length)).image
    assert studio.garment(np.asarray(photo), category="dress").length == length


def test_measured_length_is_the_default_unless_it_is_implausible(studio, full_length_person, garments):
    garment = studio.garment(replace(garments["Skirt"].segmented, measured_hem_position=2.35))
    assert garment.length == "calf"
    assert get_result_hem_position(studio.try_on(full_length_person, garment)) == pytest.approx(2.35, abs=0.1)
    assert studio.garment(garment, length="knee").length == "knee"
    assert studio.garment(replace(garment.segmented, measured_hem_position=0.7)).length is None


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("person,garment,Length\np.jpg,a.jpg,Knee-length", ["knee"]),
        ("person,garment,length\np.jpg,a.jpg,72 cm", [None]),
        ("person,garment,length\np.jpg,a.jpg,Regular", [None]),
        ("person,garment,garment2,length,length2\np.jpg,a.jpg,b.jpg,auto,midi", [None, "calf"]),
        ("person,top,skirt,top_length,skirt_length\np.jpg,a.jpg,b.jpg,cropped,floor", ["cropped", "floor"]),
        ("person,garment,length\np.jpg,a.jpg,kne", "line 2: the length 'kne' is none of cropped"),
        ("person,top,skirt,length\np.jpg,a.jpg,b.jpg,knee", "'length' is ambiguous; use a column such as 'top_length'"),
        ("person,garment,length2\np.jpg,a.jpg,knee", "'garment2' names no garment"),
    ],
)
def test_pair_table_gives_each_garment_its_length(tmp_path, table, expected):
    (tmp_path / "pairs.csv").write_text(table)
    (pair,) = read_pairs(tmp_path / "pairs.csv")
    if isinstance(expected, str):
        assert expected in pair.error_message
    else:
        assert (pair.error_message, [item.length for item in pair.outfit]) == ("", expected)


def test_try_batch_and_catalog_match_the_python_api(run_cli, studio, input_paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = {
        length: studio.try_on(input_paths[0], studio.garment(input_paths[1], length=length or None)).image
        for length in ("", "cropped", "waist")
    }
    assert run_cli("try", *input_paths, "--length", "cropped", "-o", "out.png") == 0
    assert np.array_equal(Image.open("out.png"), expected["cropped"])
    assert run_cli("try", *input_paths, "--length", "hip", "--length", "auto", "-o", "other.png") != 0

    def check_job(lengths, *arguments):
        assert run_cli(*arguments, "--format", "png", "-o", arguments[0]) == 0
        rows = read_rows(f"{arguments[0]}/manifest.csv")
        assert [row["length"] for row in rows] == lengths
        assert all(
            np.array_equal(Image.open(f"{arguments[0]}/{row['output']}"), expected[row["length"]]) for row in rows
        )

    (tmp_path / "pairs.csv").write_text("person,garment,length\nperson.jpg,shirt.jpg,\nperson.jpg,shirt.jpg,waist")
    check_job(["", "waist"], "batch", "pairs.csv")
    for length in ("cropped", "waist"):  # the second run replaces the first one's result
        (tmp_path / "products.csv").write_text(f"path,length\nshirt.jpg,{length}")
        assert read_listing(tmp_path / "products.csv")[0].length == length
        check_job([length], "catalog", "products.csv", "person.jpg")
