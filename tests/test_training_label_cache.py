"""When cached labels are reused, and when they are computed again."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_runs import create_recipe, load_data, train_recipe

from dressform.errors import DataError
from dressform.models.manifest import Model
from dressform.training.recipe import DataSource


@pytest.fixture
def single_pair(split_directory, tmp_path):
    return shutil.copytree(split_directory, tmp_path / "pairs", ignore=shutil.ignore_patterns("t-shirt.*", "long-*"))


def read_modification_times(run_directory):
    return {file: file.stat().st_mtime_ns for file in run_directory.glob("labels/*")}


def test_labels_are_cached_by_content_and_split_for_validation(get_tiny_settings, split_directory, tmp_path):
    for kind, suffix in (("image", "jpg"), ("cloth", "png")):
        (tmp_path / kind).mkdir()
        for index in range(20):
            content = (split_directory / kind / f"tank.{suffix}").read_bytes() + bytes(index)
            (tmp_path / kind / f"{index}.{suffix}").write_bytes(content)
    run_directory = tmp_path / "run"
    recipe = create_recipe("matcher", get_tiny_settings("matcher", "steps=2", "validate_every=1"))
    data = load_data(recipe, tmp_path, run_directory)
    expected_times = read_modification_times(run_directory)
    assert {*data.training.files, *data.validation[0].files} == expected_times.keys()
    assert len(data.training.files) == 19
    train_recipe(recipe, data, run_directory)
    events = EventAccumulator(str(run_directory / "tensorboard/all")).Reload().Scalars("validation/contour")
    assert [event.step for event in events] == [1, 2]
    load_data(recipe, tmp_path, run_directory)
    assert read_modification_times(run_directory) == expected_times


@pytest.mark.parametrize(
    ("changed_field", "is_reused"),
    [
        ("reader", False),
        ("reader-int8", False),
        ("fitter", False),
        ("fitter-int8", False),
        ("tailoring", False),
        ("shader", True),
    ],
)
def test_shading_labels_depend_on_the_base_model(changed_field, is_reused, get_tiny_settings, single_pair, tmp_path):
    shipped = Model.open("default", "part-warp")
    graphs = {name: shipped.read_graph(name) for name in shipped.manifest.sha256}
    manifest = shipped.manifest
    if changed_field == "tailoring":
        manifest = replace(manifest, preprocessing=manifest.preprocessing | {"tailoring": {"skirt_waist": 0.5}})
    else:
        graphs[changed_field] += b"\x32\x01x"  # the protobuf field `doc_string`, which changes only the hash
    fields = {key: value for key, value in vars(manifest).items() if key != "sha256"}
    changed = Model.write(tmp_path / "model", graphs, **fields)
    assignments = get_tiny_settings("shader", 'restart=["shader"]')
    source = DataSource(single_pair, None, tmp_path)
    first, second = (create_recipe("shader", assignments, model).cache_labels(source) for model in (shipped, changed))
    assert (first == second) == is_reused


@pytest.mark.parametrize("is_resumed", [True, False])
def test_shading_labels_without_dependencies_are_reused_only_on_resume(
    is_resumed, get_tiny_settings, single_pair, tmp_path
):
    recipe = create_recipe("shader", get_tiny_settings("shader"))
    source = DataSource(single_pair, None, tmp_path)
    (path,) = recipe.cache_labels(source)
    path.unlink()
    legacy_path = path.with_name(f"{path.name[:24]}{recipe.label_cache_suffix}-v1.npz")  # as release 0.5.0 named it
    np.savez(legacy_path, marker=np.ones(1))
    if is_resumed:
        (tmp_path / "checkpoint.pt").write_bytes(b"checkpoint")
    assert legacy_path in next(iter(recipe.hash_samples(source).values()))
    assert recipe.cache_labels(source) == [path]
    with np.load(path) as stored:
        assert ("marker" in stored) == is_resumed


def test_cached_pair_is_skipped_by_a_design_without_its_category(single_pair, tmp_path):
    source = DataSource(single_pair, None, tmp_path)
    assert len(create_recipe("matcher", ['design.categories=["top", "bottom"]']).cache_labels(source)) == 1
    with pytest.raises(DataError, match="no usable pairs"):
        create_recipe("matcher", ['design.categories=["bottom"]']).cache_labels(source)
    assert "is a top, which this recipe does not learn" in (tmp_path / "skipped.csv").read_text()
