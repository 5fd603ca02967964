import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dressform import PhotoError, Studio
from dressform.matching import ranking
from dressform.matching.matcher import Matcher
from dressform.matching.ranking import EmbeddingSet, assign_with_capacity, search_top_k
from dressform.parsing.image_parser import ImageParser


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@st.composite
def generate_search_arguments(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    queries, keys = (
        EmbeddingSet(rng.integers(-2, 3, (count, 3)).astype(np.float32), rng.integers(2, size=count))
        for count in (draw(st.integers(1, 9)), draw(st.integers(0, 9)))
    )
    return queries, keys, rng.random((2, 2)) < 0.8, draw(st.integers(1, 5))


@given(generate_search_arguments())
def test_top_k_search_matches_a_full_sort(arguments):
    queries, keys, compatibility, top = arguments
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "MAX_BLOCK_SCORES", 20)
        actual = list(search_top_k(*arguments))
    for query, group, matches in zip(queries.values, queries.group_indices, actual, strict=True):
        scores = [
            (index, key @ query)
            for index, key in enumerate(keys.values)
            if compatibility[group, keys.group_indices[index]]
        ]
        assert matches == sorted(scores, key=lambda match: -match[1])[:top]
    assert assign_with_capacity(*arguments, max_per_key=99) == actual


@given(generate_search_arguments(), st.integers(1, 3))
def test_assignment_respects_and_uses_the_capacity(arguments, max_per_key):
    queries, keys, compatibility, top = arguments
    actual = [[key for key, _ in matches] for matches in assign_with_capacity(*arguments, max_per_key)]
    assignment_counts = Counter(key for assigned_keys in actual for key in assigned_keys)
    assert all(count <= max_per_key for count in assignment_counts.values())
    for group, assigned_keys in zip(queries.group_indices, actual, strict=True):
        compatible_keys = {key for key in range(len(keys.values)) if compatibility[group, keys.group_indices[key]]}
        assert len(assigned_keys) == len(set(assigned_keys) & compatible_keys)
        assert len(assigned_keys) == top or all(
            assignment_counts[key] == max_per_key for key in compatible_keys - set(assigned_keys)
        )
        if not assigned_keys:  # no query takes a compatible key as its second while this query has none
            assert not any(compatible_keys & set(other_keys[1:]) for other_keys in actual)


@pytest.mark.parametrize("matcher", ["matcher", "matcher-grey"])
def test_garment_retrieves_its_paired_person_regardless_of_color(data_directory, matcher):
    split, studio = data_directory / "viton-hd/val", Studio(matcher=matcher)
    people = sorted((split / "image").iterdir())[:24]
    hits, overlaps = [], []
    for index, person_path in enumerate(people[:12]):
        garment_image = np.asarray(Image.open(split / "cloth" / person_path.name))
        original_matches, recolored_matches = (
            {match.index for match in studio.match(image, people, top=6)}
            for image in (garment_image, np.roll(garment_image, 1, 2))
        )
        hits.append(index in recolored_matches)
        overlaps.append(len(original_matches & recolored_matches) / 6)
    assert np.mean(hits) >= 0.66  # chance is 0.25
    assert np.mean(overlaps) >= 0.85


def test_matching_accepts_every_input_type_in_both_directions(studio, split_directory, garment_images, person_image):
    people = [
        split_directory / "image/tank.jpg",
        garment_images["tank"],
        person_image[:420],
        studio.person(split_directory / "image/long-sleeved.jpg"),
    ]
    matches = studio.match(studio.garment(garment_images["long-sleeved"]), people)
    assert [match.index for match in matches] == [3, 0]  # a garment photo and a head-and-shoulders photo are skipped
    assert matches[0].photo is people[3]
    reverse = studio.match_garments(people[3], split_directory / "cloth", top=1)
    assert [(match.photo.stem, match.score) for match in reverse] == [("long-sleeved", pytest.approx(matches[0].score))]
    with pytest.raises(PhotoError, match="missing"):
        studio.match(garment_images["tank"], ["missing.jpg"])


def test_match_command_ranks_in_both_directions_and_caches_by_content(run_cli, split_directory, tmp_path, monkeypatch):
    inputs = split_directory / "cloth", split_directory / "image"
    assert run_cli("match", *inputs, "--top", 2, "-o", tmp_path / "a.csv") == 0
    rows = read_rows(tmp_path / "a.csv")
    assert [row["rank"] for row in rows] == ["1", "2"] * 3
    assert all((tmp_path / row["product"]).stem == (tmp_path / row["person"]).stem for row in rows[::2])

    copied_directory = shutil.copytree(split_directory, tmp_path / "moved")
    monkeypatch.setattr(ImageParser, "parse_person", None)
    monkeypatch.setattr(Matcher, "embed_garment", None)
    assert (
        run_cli(
            "match", copied_directory / "cloth", copied_directory / "image", "--for-people", "-o", tmp_path / "b.csv"
        )
        == 0
    )
    reverse = read_rows(tmp_path / "b.csv")
    assert [row["person"] for row in reverse[:3]] == ["moved/image/long-sleeved.jpg"] * 3
    assert {row["score"] for row in rows} < {row["score"] for row in reverse}


def test_groups_and_max_per_person_restrict_the_matches(run_cli, split_directory, tmp_path, capsys):
    products, people = tmp_path / "products.csv", tmp_path / "people.csv"
    products.write_text(
        f"path,group,category\n{split_directory}/cloth/tank.png,Menswear\n{split_directory}/cloth/t-shirt.png\n"
        f"{split_directory}/cloth/long-sleeved.png,kids\n{split_directory}/cloth/tank.png,,hat\n"
    )
    people.write_text(f"path,group\n{split_directory}/image/tank.jpg,women\n{split_directory}/image/t-shirt.jpg,male\n")
    assert run_cli("match", products, people, "-o", tmp_path / "out.csv") == 1
    actual_pairs = [
        ((tmp_path / row["product"]).stem, (tmp_path / row["person"]).stem) for row in read_rows(tmp_path / "out.csv")
    ]
    assert actual_pairs == [("tank", "t-shirt"), ("t-shirt", "t-shirt"), ("t-shirt", "tank")]
    errors = capsys.readouterr().err
    assert "no person in the group 'kids'" in errors
    assert "the category 'hat' is none of" in errors

    inputs = split_directory / "cloth", split_directory / "image"
    assert run_cli("match", *inputs, "--max-per-person", 1, "-o", tmp_path / "out.csv") == 0
    assert len({row["person"] for row in read_rows(tmp_path / "out.csv")}) == len(read_rows(tmp_path / "out.csv")) == 3
    assert run_cli("match", products, people, "-o", products) == 1
    assert "one of the inputs" in capsys.readouterr().err
