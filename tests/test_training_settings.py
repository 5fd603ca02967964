"""Recipe defaults, recipe files and the errors for invalid settings."""

from pathlib import Path

import pytest

from dressform.training.jobs import RECIPE_FILES, RECIPES
from dressform.training.settings import read_recipe_file, validate_settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set lerning_rate=0.1", "has no setting 'lerning_rate'"),
        ("--recipe cp-vton --set design.widht=8", "has no setting 'design.widht'"),
        ("--set batch_size=many", "'batch_size': input should be a valid integer"),
        ("--recipe multi-warp --set design.frame_wh=[640,512]", "must be from 64 to 512"),
        ("--recipe typo.toml", "has no setting 'stpes'"),
        ("--recipe cpvton", "not a recipe's name or a recipe file"),
        ("--recipe cp-vton --from default", "expected a cp-vton model"),
        ("--from cp-vton --set design.width=4", "has another structure"),
        ("--recipe cp-vton --set design.width=2 --set perceptual_weights=typo.toml", "the weights of vgg16"),
        ("--device tpu", "'tpu' is not available"),
    ],
)
def test_error_names_the_invalid_setting(run_cli, split_directory, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("typo.toml").write_text('recipe = "default"\nstpes = 3\n')
    assert run_cli("train", split_directory, *arguments.split(), "-o", "run") == 1
    assert message in capsys.readouterr().err


def test_cp_vton_defaults_match_the_paper():
    settings = RECIPES["cp-vton"].settings_type()
    assert (settings.steps * settings.warp_share, settings.batch_size, settings.learning_rate) == (200_000, 4, 1e-4)
    assert (settings.optimiser, settings.steady_share) == ("adam", 0.5)
    assert (settings.mask_target, settings.design.variant) == ("one", "paper")


def test_shipped_recipe_files_are_valid():
    assert RECIPE_FILES.keys() == {"cp-vton-compact", "multi-warp-compact"}
    for file in RECIPE_FILES.values():
        fields = read_recipe_file(file)
        name = fields.pop("recipe")
        assert validate_settings(RECIPES[name].settings_type, fields, name).steps == fields["steps"]
