"""The screener: refusals, garment types, and its training recipe."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from store_exports import read_rows
from training_runs import create_recipe, load_data, train_recipe

from dressform import (
    DataError,
    DetailShotError,
    GarmentBackViewError,
    GarmentScreeningError,
    NonGarmentError,
    OverlappingGarmentsError,
    PersonBackViewError,
    Studio,
)
from dressform.catalog.job_record import read_job_record
from dressform.catalog.job_state import JobState
from dressform.demo.garments import draw_other_garments
from dressform.models.manifest import Model
from dressform.models.session import GraphSession
from dressform.parsing.labels import Category
from dressform.parsing.screening import ScreenerGraphOutputs, Screening
from dressform.parsing.screening_labels import INPUT_SIZE, PREPROCESSING, Content, Subtype
from dressform.training.recipes.screener.examples import ScreeningExample, read_examples, write_examples
from dressform.training.recipes.screener.recipe import compute_screener_losses
from dressform.web.errors import ApiError, map_errors_to_field


def find_garment_mask(image):
    mask = (np.abs(image.astype(int) - image[0, 0]).max(axis=2) > 12).view(np.uint8)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((31, 31))) > 0


def arrange_garments(width, *placements):
    """Paste each (image, scale, left) on one background."""
    canvas = Image.new("RGB", (width, 1024), tuple(placements[0][0][0, 0]))
    for image, scale, left in placements:
        size = round(768 * scale), round(1024 * scale)
        mask = Image.fromarray(find_garment_mask(image)).resize(size)
        canvas.paste(Image.fromarray(image).resize(size), (left, (1024 - size[1]) // 2), mask)
    return np.array(canvas)


def draw_necklace():
    image = np.full((512, 384, 3), 255, np.uint8)
    for angle in np.linspace(0, 2 * np.pi, 60):
        center = round(192 + 120 * np.sin(angle)), round(256 + 190 * np.cos(angle))
        cv2.circle(image, center, 9, (150, 30, 40), cv2.FILLED, cv2.LINE_AA)
    return image


@pytest.fixture(scope="module")
def other_garments():
    return draw_other_garments()


@pytest.fixture(scope="module")
def refused_images(person_image, garment_images, other_garments):
    overlapping = arrange_garments(1000, (other_garments["Jacket"], 1, 0), (garment_images["t-shirt"], 1, 250))
    return {
        NonGarmentError: draw_necklace(),
        DetailShotError: person_image[230:480, 290:480].copy(),
        OverlappingGarmentsError: overlapping,
    }


def test_drawn_garments_have_their_subtypes(studio, garment_images, other_garments):
    images = [*garment_images.values(), *other_garments.values()]
    expected = ["t-shirt", "long-sleeved top", "tank top", "trousers", "skirt", "dress", "jacket"]
    garments = [studio.garment(image, ahead=False) for image in images]
    assert [garment.subtype for garment in garments] == expected
    assert all(garment.category == garment.subtype.category and not garment.notes for garment in garments)


@pytest.mark.parametrize("category", [None, "top"])
@pytest.mark.parametrize(
    ("error_type", "cause"),
    [(NonGarmentError, "accessory"), (DetailShotError, "close-up"), (OverlappingGarmentsError, "overlapping")],
)
def test_refusal_names_the_cause_whatever_the_category(studio, refused_images, error_type, cause, category):
    with pytest.raises(error_type, match=cause):
        studio.garment(refused_images[error_type], category=category)


def test_matching_skips_refused_garments(studio, person, refused_images, garment_images):
    matches = studio.match_garments(person, [refused_images[NonGarmentError], garment_images["t-shirt"]])
    assert [match.index for match in matches] == [1]


def test_mask_skips_the_screening_and_selects_the_classified_garment(studio, refused_images, garment_images):
    mask = np.zeros((1024, 1000), np.uint8)
    mask[:, 250:] = 255 * find_garment_mask(garment_images["t-shirt"])[:, :750]
    assert studio.garment(refused_images[OverlappingGarmentsError], mask=mask).subtype == "t-shirt"


def test_category_selects_among_its_own_subtypes(studio, person_image):
    assert studio.garment(person_image).subtype == "t-shirt"
    assert studio.garment(person_image, category="bottom").subtype in ("trousers", "shorts")


@pytest.mark.parametrize(("shirt_left", "skirt_left", "position"), [(0, 800, "left"), (600, 20, "right")])
def test_note_says_which_garment_was_taken(studio, garment_images, other_garments, shirt_left, skirt_left, position):
    image = arrange_garments(
        1400, (garment_images["t-shirt"], 1, shirt_left), (other_garments["Skirt"], 0.7, skirt_left)
    )
    expected = f"the garment photo: shows 2 garments; the largest was taken: the t-shirt on the {position}"
    assert studio.garment(image).notes == (expected,)


def test_catalog_skips_refused_products_and_lists_subtypes(run_cli, input_paths, refused_images, tmp_path):
    for name, path in zip(("people", "products"), input_paths, strict=True):
        (tmp_path / name).mkdir()
        path.move_into(tmp_path / name)
    for error_type, image in refused_images.items():
        Image.fromarray(image).save(tmp_path / "products" / f"{error_type.__name__}.png")
    for _ in range(2):  # the second run reads the job state
        assert run_cli("catalog", tmp_path / "products", tmp_path / "people", "-o", tmp_path / "job") == 0
        rows = read_rows(tmp_path / "job" / "manifest.csv")
        assert sorted((row["status"], row["subtype"]) for row in rows) == [("done", "t-shirt"), *[("skipped", "")] * 3]


@pytest.mark.parametrize(("error_type", "code"), [(DetailShotError, "no_garment"), (PersonBackViewError, "no_person")])
def test_api_code_of_a_refusal_is_that_of_its_base_class(error_type, code):
    with pytest.raises(ApiError) as raised, map_errors_to_field("garment"):
        raise error_type("cause")
    assert raised.value.body.code == code


def test_selected_screener_is_recorded_and_keys_the_results(run_cli, studio, split_directory, tmp_path, capsys):
    shipped = Model.open("screener", "screener")
    assert shipped.manifest.preprocessing == PREPROCESSING
    fields = {key: value for key, value in vars(shipped.manifest).items() if key != "sha256"}
    # The suffix is the protobuf field `doc_string`.
    model = Model.write(tmp_path / "retrained", {"screener": shipped.read_graph("screener") + b"\x32\x01x"}, **fields)
    assert Studio(screener=model.directory).image_parser.fingerprint != studio.image_parser.fingerprint
    (tmp_path / "pairs.csv").write_text(
        f"person,garment\n{split_directory}/image/tank.jpg,{split_directory}/cloth/tank.png"
    )
    command, keys = ["batch", tmp_path / "pairs.csv", "-o", tmp_path / "job", "--screener"], set()
    for screener in ("screener", model.directory):
        assert run_cli(*command, screener) == 0
        keys.add(JobState(tmp_path / "job").get_record("tank__tank.jpg").key)
    assert len(keys) == 2
    assert Path(read_job_record(tmp_path / "job").config.screener) == model.directory
    assert run_cli(*command, "parser") == 1
    assert "expected a screener model" in capsys.readouterr().err


@given(
    st.tuples(*(arrays(np.float32, len(kind), elements=st.floats(-30, 30, width=32)) for kind in (Category, Subtype)))
)
def test_subtype_probabilities_keep_the_order_within_every_category(logits):
    screening = Screening.from_logits(ScreenerGraphOutputs(np.zeros(len(Content)), np.zeros(1), *logits))
    assert screening.class_probabilities.sum() == pytest.approx(1)
    for category in Category:
        is_in_category = [subtype.category == category for subtype in Subtype]
        best_index = screening.subtype_probabilities[is_in_category].argmax()
        assert logits[1][is_in_category][best_index] == pytest.approx(logits[1][is_in_category].max(), abs=1e-5)
        assert screening.select_class(category).category == category


def test_held_out_back_views_and_details_are_refused(studio, data_directory):
    for name in ("vt03", "vsw05", "vd03"):
        path = data_directory / "shop" / "back" / f"{name}.webp"
        with pytest.raises(PersonBackViewError, match="from behind"):
            studio.person(path)
        with pytest.raises(GarmentBackViewError, match="from behind"):
            studio.garment(path)
    for path in (data_directory / "shop" / "detail" / "vp01.webp", data_directory / "shop" / "accessory" / "va07.webp"):
        with pytest.raises(GarmentScreeningError):
            studio.garment(path)


def test_framing_selects_the_presented_garment(studio, data_directory):
    expected = {"vp01": "trousers", "vp09": "shorts", "vsk01": "skirt", "vsk07": "skirt"}
    paths = {name: data_directory / "shop" / "main" / f"{name}.webp" for name in expected}
    assert {name: studio.image_parser.segment_garment(path).subtype for name, path in paths.items()} == expected
    dress_paths = sorted((data_directory / "shop" / "main").glob("vd*"))
    subtypes = [studio.image_parser.segment_garment(path).subtype for path in dress_paths]
    assert subtypes.count("dress") >= 0.8 * len(dress_paths) > 0


@pytest.fixture
def example_directory(tmp_path, person, garment_images):
    directory, parsed = tmp_path / "examples", person.parsed
    directory.mkdir()
    Image.fromarray(parsed.photo.pixels).reduce(2).save(directory / "person.jpg")
    Image.fromarray(parsed.label_probabilities.argmax(axis=0).astype(np.uint8)).save(directory / "person.png")
    Image.fromarray(garment_images["tank"]).reduce(2).save(directory / "tank.jpg")
    Image.fromarray(find_garment_mask(garment_images["tank"]) * np.uint8(10)).save(directory / "tank.png")
    worn = ScreeningExample(image="person.jpg", content="worn", is_back=False, labels="person.png")
    pose = [(x / 2, y / 2, 1) for x, y, _ in parsed.pose.tolist()]
    examples = [
        worn.model_copy(update={"subtypes": (Subtype.T_SHIRT, Subtype.TROUSERS), "pose": tuple(pose)}),
        worn.model_copy(update={"subtypes": (Subtype.SHORTS,), "is_back": True}),
        ScreeningExample(image="tank.jpg", content="unworn", subtypes=(Subtype.TANK_TOP,), labels="tank.png"),
        *(ScreeningExample(image="tank.jpg", content=content.name.lower()) for content in Content),
    ]
    write_examples(directory, examples)
    return directory


def test_samples_are_seeded_and_cover_every_content(example_directory, tmp_path):
    sampler = load_data(create_recipe("screener", []), example_directory, tmp_path / "run").training
    samples = [sampler(np.random.default_rng(seed)) for seed in range(150)]
    assert {(sample["image"].shape, sample["image"].dtype.name) for sample in samples} == {((224, 160, 3), "uint8")}
    assert {int(sample["content"]) for sample in samples} >= set(Content)
    assert not any(sample["categories"].any() for sample in samples if sample["content"] > Content.WORN)
    np.testing.assert_array_equal(sampler(np.random.default_rng(7))["image"], samples[7]["image"])


def test_training_continues_from_the_shipped_graph_and_keeps_the_frozen_stages(example_directory, tmp_path):
    recipe = create_recipe("screener", ["steps=1", "batch_size=2", "workers=0"])
    shipped = Model.open("screener", "screener")
    recipe.initialize_weights(shipped)
    image = cv2.resize(draw_necklace(), INPUT_SIZE)
    with torch.no_grad():
        actual = recipe.network.eval()(torch.from_numpy(image[None]))
    for logits, expected in zip(actual, GraphSession(shipped.read_graph("screener"))(image), strict=True):
        np.testing.assert_allclose(logits[0], expected, atol=2e-3)
    before = {name: tensor.clone() for name, tensor in recipe.network.state_dict().items()}
    after = train_recipe(recipe, load_data(recipe, example_directory, tmp_path / "run"), tmp_path / "run")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert {"classifier.1.weight", "backbone.blocks.3.0.conv_pw.weight"} <= changed
    assert not any(name.startswith(("backbone.conv_stem", "backbone.blocks.2")) for name in changed)


def test_unknown_targets_add_no_loss_and_candidates_share_their_probability():
    batch = {
        "content": torch.tensor([-1]),
        "is_back": torch.tensor([-1]),
        "categories": torch.tensor([[True, False, True, False]]),
        "subtypes": torch.zeros(1, len(Subtype), dtype=torch.bool),
    }
    losses = compute_screener_losses(batch, *(torch.zeros(1, width) for width in (5, 1, 4, len(Subtype))))
    expected = {"content": 0, "facing": 0, "category": np.log(2), "subtype": 0}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "lists no examples"),
        ('{"image": "a.jpg", "content": "hat"}', "line 1: content"),
        ('{"image": "a.jpg", "content": "worn", "pose": [[1, 2, 1]]}', "line 1: pose"),
        ('{"image": "a.jpg", "content": "worn"}', "a.jpg: is listed"),
    ],
)
def test_invalid_example_index_names_the_cause(tmp_path, line, message):
    (tmp_path / "examples.jsonl").write_text(line)
    with pytest.raises(DataError, match=message):
        read_examples(tmp_path)
