"""`dressform train`, from a data directory to an exported model."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_runs import to_set_arguments

from dressform import Studio
from dressform.matching.matcher import Matcher
from dressform.models.manifest import Model
from dressform.training import jobs
from dressform.tryon.prediction import TryOnOptions

KILL_DURING_SAVE_SCRIPT = """
import itertools, os, sys, torch
from dressform.cli import main
original_save, save_counter = torch.save, itertools.count()
def save_or_exit(state, file):
    if next(save_counter) == 4:
        file.write(b"half a checkpoint"), file.flush(), os._exit(9)
    original_save(state, file)
torch.save = save_or_exit
main(sys.argv[1:])
"""


@pytest.fixture(scope="module", autouse=True)
def small_calibration_batch():
    """The data has only three pairs, so more calibration samples would only repeat them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "CALIBRATION_SAMPLE_COUNT", 4)
        yield


@pytest.fixture(scope="module")
def cp_vton_command(get_tiny_settings, split_directory):
    assignments = get_tiny_settings("cp-vton", "save_every_seconds=0", "optimiser=muon", "design.width=4")
    return ["train", split_directory, "--recipe", "cp-vton", *to_set_arguments(assignments), "--steps", "7"]


@pytest.fixture(scope="module")
def cp_vton_run(run_cli, cp_vton_command, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("cp-vton") / "run"
    assert run_cli(*cp_vton_command, "-o", run_directory) == 0
    return run_directory


def assert_model_replaces_only_the_top(run_directory, person_path, garment_path):
    log_directories = list(run_directory.glob("tensorboard/*"))
    assert log_directories
    assert all(EventAccumulator(str(directory)).Reload().Tags()["images"] for directory in log_directories)
    studio = Studio(run_directory)
    person = studio.person(person_path)
    # `try_on` would reject the output of a nearly untrained model, so call the predictor directly.
    prediction = studio._predictor.predict_layer(person.encoding, studio.garment(garment_path).encoding, TryOnOptions())
    pixels = person.parsed.photo.pixels
    changed_mask = (prediction.composite_image(pixels) != pixels).any(axis=2)
    assert changed_mask[450:550, 330:440].mean() > 0.9
    assert not changed_mask[:150].any()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("default", []),
        ("cp-vton", ["design.warp=shape-context", "design.synthesis=coarse-to-fine"]),
        ("multi-warp", []),
    ],
)
def test_unannotated_pairs_train_a_usable_model(
    name, overrides, run_cli, get_tiny_settings, split_directory, tmp_path, input_paths
):
    arguments = to_set_arguments(get_tiny_settings(name, *overrides))
    assert run_cli("train", split_directory, "--recipe", name, *arguments, "--steps", 4, "-o", tmp_path / "run") == 0
    assert_model_replaces_only_the_top(tmp_path / "run", *input_paths)


def test_unannotated_pairs_train_a_usable_cp_vton_model(cp_vton_run, input_paths):
    assert_model_replaces_only_the_top(cp_vton_run, *input_paths)


def test_run_killed_during_a_save_resumes_to_the_same_model(run_cli, cp_vton_command, cp_vton_run, tmp_path):
    command = [*cp_vton_command, "-o", tmp_path]
    assert subprocess.run([sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, *command], check=False).returncode == 9
    assert list(tmp_path.glob(".*.part"))
    assert run_cli(*command) == 0
    assert Model.open(tmp_path, "cp-vton").fingerprint == Model.open(cp_vton_run, "cp-vton").fingerprint
    assert not list(tmp_path.glob(".*.part"))


def test_shipped_model_is_fine_tuned_and_skipped_pairs_are_listed(
    run_cli, split_directory, tmp_path, studio, input_paths
):
    pair_list = shutil.copytree(split_directory, tmp_path / "pairs") / "list.csv"
    pair_list.write_text("person,garment\nimage/tank.jpg,cloth/tank.png\ncloth/tank.png,cloth/tank.png\n")
    run_directory = tmp_path / "run"
    arguments = "--from", "default", "--steps", 2, "--set", "batch_size=2", "--licence", "MIT"
    assert run_cli("train", pair_list, *arguments, "-o", run_directory) == 0
    (skipped_row,) = csv.DictReader((run_directory / "skipped.csv").read_text("utf-8-sig").splitlines())
    assert "shows a garment and no person" in skipped_row["reason"]
    actual, expected = (np.asarray(each.try_on(*input_paths).image, float) for each in (Studio(run_directory), studio))
    assert 0 < np.abs(actual - expected).mean() < 3
    manifest = Model.open(run_directory, "part-warp").manifest
    assert {"CC-BY-NC-4.0", "MIT"} <= set(manifest.licence.split(" AND "))
    assert "--from default --set batch_size=2 --steps 2" in manifest.commands[-1]
    assert b"site-packages" not in (run_directory / "fitter.onnx").read_bytes()


def test_shading_network_is_added_to_a_model_without_one(
    run_cli, get_tiny_settings, split_directory, tmp_path, person_image, garment_images, studio, capsys
):
    shipped = Model.open("default", "part-warp")
    base_directory, run_directory = tmp_path / "base", tmp_path / "run"
    fields = {key: value for key, value in vars(shipped.manifest).items() if key != "sha256"}
    Model.write(base_directory, {name: shipped.read_graph(name) for name in ("reader", "fitter")}, **fields)
    arguments = to_set_arguments(get_tiny_settings("shader"))
    command = "train", split_directory, "--recipe", "shader", *arguments, "--steps", 2, "-o", run_directory
    assert run_cli(*command) == 1
    assert "name one with --from" in capsys.readouterr().err
    assert run_cli(*command, "--from", base_directory) == 0
    hashes = Model.open(run_directory, "part-warp").manifest.sha256
    assert hashes.keys() == {"reader", "fitter", "shader", "shader-int8"}
    assert hashes["fitter"] == shipped.manifest.sha256["fitter"]
    expected, *actual_images = (
        np.asarray(each.try_on(person_image, garment_images["tank"]).image, float)
        for each in (studio, Studio(base_directory), Studio(run_directory))
    )
    assert all(0 < np.abs(actual - expected).mean() < 3 for actual in actual_images)


def test_shipped_parser_and_matcher_are_fine_tuned(run_cli, parser_examples, split_directory, tmp_path, person):
    cases = ("parser", parser_examples, "parser"), ("matcher", split_directory, "shape-matching")
    for name, data, architecture in cases:
        assert run_cli("train", data, "--from", name, "--set", "batch_size=2", "--steps", 1, "-o", tmp_path / name) == 0
        tuned, shipped = (Model.open(model, architecture).manifest for model in (tmp_path / name, name))
        assert tuned.commands[:-1] == shipped.commands
        assert tuned.sha256 != shipped.sha256
    actual, expected = (Matcher(model).embed_person(person.parsed)[0] for model in (tmp_path / "matcher", "matcher"))
    assert actual @ expected > 0.8
