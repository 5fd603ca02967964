"""The experiments of Li et al. 2020 on the warper."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from dressform.errors import DressformError
from dressform.evaluation.experiments.open_fronts import OpenFrontRecipe
from dressform.evaluation.experiments.report import ExperimentReport, MethodScores, composite_garment_region, paste_warp
from dressform.evaluation.experiments.runner import ExperimentRunner, iterate_test_batches
from dressform.networks.layers import normalize_rgba_images
from dressform.training.jobs import TrainingRun
from dressform.training.recipes.multi_warp.dataset import make_multi_warp_sample
from dressform.training.recipes.multi_warp.losses import compute_warp_errors
from dressform.training.recipes.multi_warp.recipe import MultiWarpRecipe
from dressform.training.settings import SettingsDict, merge_settings

RECIPE_NAME = "multi-warp-compact"
STEP_COUNT = 1000
WARPER_STEP_COUNT = 1500
VARIANTS: dict[str, SettingsDict] = {
    "k = 1": {"design": {"warps": 1}},
    "k = 2": {},
    "k = 3": {"design": {"warps": 3}},
    "k = 2, blended": {"design": {"blended": True}},
}
# The variants below train the warper alone, and override these settings.
WARPER_SETTINGS: SettingsDict = {"warper_only": True, "design": {"warps": 1, "frame_wh": [96, 128]}}
BETA_VARIANTS: dict[str, SettingsDict] = {
    "β = 3": {},
    **{f"β = {beta}": {"beta": beta} for beta in (0, 1, 10, 30)},
    "β = 3, another seed": {"seed": 1},
}
OPEN_FRONT_DESIGNS: dict[str, SettingsDict] = {
    "One TPS": {"transform": "tps"},
    "Two affine warps": {"warps": 2},
    "One affine warp": {},
}


def create_variant_run(runner: ExperimentRunner, name: str) -> TrainingRun[MultiWarpRecipe]:
    return runner.create_run(MultiWarpRecipe, RECIPE_NAME, "multi-warp", STEP_COUNT, VARIANTS[name])


def run_cascade(runner: ExperimentRunner) -> ExperimentReport:
    """Compare a spline with affine warps on open outerwear, then vary the mask weight β and the warp count k."""
    if runner.street_directory is None:
        raise DressformError("the cascade experiment needs --street, a directory with photos of open outerwear")
    report = ExperimentReport()

    recipes = {
        name: _train_warper(runner, {"design": design}, OpenFrontRecipe, runner.street_directory)
        for name, design in OPEN_FRONT_DESIGNS.items()
    }
    scores = _score_recipes(runner, recipes, OpenFrontRecipe.cache_test_labels(runner))
    scores.write_table(report, "Open outerwear, the best warp at each pixel")

    recipes = {name: _train_warper(runner, overrides) for name, overrides in BETA_VARIANTS.items()}
    label_paths = runner.cache_test_labels(recipes["β = 3"])
    _score_recipes(runner, recipes, label_paths).write_table(report, "One warp, pasted")

    recipes = {name: runner.train_run(create_variant_run(runner, name)) for name in VARIANTS}
    _score_recipes(runner, recipes, label_paths).write_table(report, "The best warp at each pixel, pasted")
    _score_recipes(runner, recipes, label_paths, use_unet_output=True).write_table(report, "The U-Net's picture")
    return report


def _train_warper(
    runner: ExperimentRunner,
    overrides: SettingsDict,
    recipe_class: type[MultiWarpRecipe] = MultiWarpRecipe,
    data_path: Path | None = None,
) -> MultiWarpRecipe:
    settings = merge_settings(WARPER_SETTINGS, overrides)
    run = runner.create_run(recipe_class, RECIPE_NAME, "warper", WARPER_STEP_COUNT, settings, data_path=data_path)
    return runner.train_run(run)


@torch.inference_mode()
def _score_recipes(
    runner: ExperimentRunner,
    recipes: Mapping[str, MultiWarpRecipe],
    label_paths: Sequence[Path],
    use_unet_output: bool = False,
) -> MethodScores:
    """Score each recipe's best warp per pixel, or with `use_unet_output` its inpainted image."""
    scores = MethodScores(runner.lpips)
    input_size = next(iter(recipes.values())).input_size
    transform = partial(make_multi_warp_sample, input_size=input_size, augment=False)
    for batch in iterate_test_batches(label_paths, transform):
        target = normalize_rgba_images(batch["truth"])
        images = {}
        for name, recipe in recipes.items():
            output = recipe.network(batch["person"], batch["product"])
            if use_unet_output:
                images[name] = composite_garment_region(output.image, target)
            else:
                images[name] = paste_warp(_select_best_warp(output.warps, target), target)
        scores.add_case(images, target)
    return scores


def _select_best_warp(warps: Tensor, target: Tensor) -> Tensor:
    """Reduce (B, k, 4, H, W) `warps` to (B, 4, H, W) by the lowest error per pixel, as the cascade loss does.

    This is an oracle: it reads `target`, so it is biased towards a larger k.
    """
    warp_indices = compute_warp_errors(warps, target).argmin(dim=1)
    return warps.take_along_dim(warp_indices[:, None, None], dim=1)[:, 0]
