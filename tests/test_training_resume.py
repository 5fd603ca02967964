"""The checks that a run passes before it is resumed."""

import shutil

import pytest
import torch
from training_runs import create_recipe, load_data, train_recipe

from dressform.models.manifest import Model
from dressform.training.jobs import RECIPES


@pytest.mark.parametrize("version", [1, 2])
def test_old_checkpoint_format_is_refused(version, run_cli, split_directory, tmp_path, capsys):
    torch.save({"format_version": version, "network": {}}, tmp_path / "checkpoint.pt")
    assert run_cli("train", split_directory, "--steps", 1, "-o", tmp_path) == 1
    assert f"checkpoint format {version} is no longer supported" in capsys.readouterr().err


@pytest.mark.parametrize("has_origin", [True, False])
def test_resume_requires_same_inputs_and_keeps_licence(
    has_origin, run_cli, split_directory, tmp_path, capsys, monkeypatch
):
    # Exporting takes most of a short run's time, and is tested in test_training_jobs.py.
    monkeypatch.setattr(RECIPES["matcher"], "export_graphs", lambda _: {})
    run_directory, data_directory = tmp_path / "run", shutil.copytree(split_directory, tmp_path / "data")

    def run_training(data, *arguments, steps=1):
        settings = "--recipe", "matcher", "--set", "batch_size=2", "--steps", steps
        settings += "--set", 'design.categories=["top", "bottom", "outerwear", "dress"]'  # as in the shipped matcher
        return run_cli("train", data, *settings, *arguments, "-o", run_directory)

    def read_run_files():
        return {file: file.read_bytes() for file in run_directory.rglob("*") if file.is_file()}

    def assert_refused(message, *arguments):
        expected_files = read_run_files()
        assert run_training(*arguments) == 1
        assert message in capsys.readouterr().err
        assert read_run_files() == expected_files

    assert run_training(data_directory, "--from", "matcher", "--licence", "MIT", "--credit", "Shop") == 0
    expected = Model.open(run_directory, "shape-matching").manifest
    if not has_origin:  # as release 0.5.0 wrote it
        state = torch.load(run_directory / "checkpoint.pt")
        del state["origin"], state["terms"]
        torch.save(state, run_directory / "checkpoint.pt")

    other_directory = shutil.copytree(split_directory, tmp_path / "other" / "data")
    with (other_directory / "image/tank.jpg").open("ab") as file:
        file.write(b"\0")
    assert_refused("was trained on other data", other_directory, "--from", "matcher")
    assert_refused("has another --from", data_directory)
    assert_refused("has another --from", data_directory, "--from", run_directory, "--overwrite")

    moved_directory = data_directory.rename(tmp_path / "moved")
    for steps in (2, 3):
        assert run_training(moved_directory, "--from", "matcher", steps=steps) == 0
        actual = Model.open(run_directory, "shape-matching").manifest
        assert (actual.licence, actual.training_data) == (expected.licence, expected.training_data)
        assert torch.load(run_directory / "checkpoint.pt")["stages"]["all"]["step"] == steps
        (run_directory / "manifest.json").unlink()  # an unfinished run
        assert_refused("was trained on other data", other_directory, "--from", "matcher")
        assert_refused("has another --from", moved_directory)


def test_resume_requires_same_settings(run_cli, get_tiny_settings, split_directory, tmp_path, capsys):
    recipe = create_recipe("default", get_tiny_settings("default", "steps=1"))
    train_recipe(recipe, load_data(recipe, split_directory, tmp_path), tmp_path)
    assert run_cli("train", split_directory, "--steps", 2, "-o", tmp_path) == 1
    assert "this run has batch_size = 2, not 16" in capsys.readouterr().err
