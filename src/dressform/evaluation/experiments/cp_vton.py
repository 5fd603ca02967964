"""The experiments of Wang et al. 2018. Every run reuses the shipped model's warp and trains only the later stages."""

import io
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from dressform.arrays import Array
from dressform.evaluation.experiments.report import (
    PLOT_SIZE_INCHES,
    ExperimentReport,
    MethodScores,
    composite_garment_region,
    format_estimate,
    paste_warp,
)
from dressform.evaluation.experiments.runner import ExperimentRunner, iterate_test_batches
from dressform.evaluation.scoring import select_detail_subsets
from dressform.metrics.estimates import estimate_mean
from dressform.metrics.images import compute_total_variation
from dressform.metrics.timing import Workload, measure_interleaved
from dressform.networks.cp_vton import CpVtonNetwork
from dressform.networks.layers import normalize_rgba_images
from dressform.training.jobs import TrainingRun
from dressform.training.recipes.cp_vton.dataset import make_cp_vton_sample
from dressform.training.recipes.cp_vton.recipe import CpVtonRecipe
from dressform.training.settings import SettingsDict
from dressform.tryon.cp_vton.predictor import warp_with_shape_context
from dressform.tryon.designs import CpVtonDesign

STEP_COUNT = 1500
SHIFT_STEP_COUNT = 300  # of fine-tuning, for each of `MAX_SHIFTS`
MAX_SHIFTS = (0, 5, 10, 15, 20)  # in pixels
VARIANTS: dict[str, SettingsDict] = {
    "CP-VTON": {},
    "No mask": {"design": {"synthesis": "no-mask"}},
    "Coarse-to-fine": {"design": {"synthesis": "coarse-to-fine"}},
    "No mask regulariser": {"mask_weight": 0},
    "CP-VTON, another seed": {"seed": 1},
}
MISALIGNMENT_VARIANTS = ("CP-VTON", "No mask", "Coarse-to-fine")
make_unaugmented_sample = partial(make_cp_vton_sample, plus=False, augment=False)


def create_variant_run(
    runner: ExperimentRunner, name: str, step_count: int = STEP_COUNT, **extra_overrides: object
) -> TrainingRun[CpVtonRecipe]:
    overrides = {"warp_share": 0, "restart": ["renderer"]} | VARIANTS[name] | extra_overrides
    return runner.create_run(CpVtonRecipe, "cp-vton-compact", "cp-vton", step_count, overrides, base_model="cp-vton")


def run_warps(runner: ExperimentRunner) -> ExperimentReport:
    """Compare the learned thin-plate spline with shape-context matching, in accuracy and latency."""
    recipe = runner.train_run(create_variant_run(runner, "Coarse-to-fine"))
    network = recipe.network
    label_paths = runner.cache_test_labels(recipe)
    scores = MethodScores(runner.lpips)
    report = ExperimentReport()
    with torch.inference_mode():
        for batch in iterate_test_batches(label_paths, make_unaugmented_sample):
            person, garment = batch["person"], batch["product"]
            target = normalize_rgba_images(batch["truth"])
            masks = {"predicted": network["sketcher"](person, garment)[0, 3], "true": target[0, 3]}
            warps = {"Learned": network.warp_garment(person, garment).warped}
            for name, mask in masks.items():
                warp = warp_with_shape_context(garment[0].numpy(), mask.numpy() > 0.5)[1]
                warps[f"Shape context, onto the {name} mask"] = torch.from_numpy(warp)[None]
            scores.add_case({name: paste_warp(warp, target) for name, warp in warps.items()}, target)
        scores.write_table(report, "The pasted warp")

        full_width_network = CpVtonNetwork(CpVtonDesign()).eval()
        workloads: dict[str, Workload] = {
            "Learned, as scored": partial(network.warp_garment, person, garment),
            "Learned, at the paper's width": partial(full_width_network.warp_garment, person, garment),
            "Shape context": partial(warp_with_shape_context, garment[0].numpy(), target[0, 3].numpy() > 0.5),
        }
        latencies = measure_interleaved(list(workloads.values()), seconds=min(runner.budget, 1))
    title = f"One warp on the CPU, with the networks in eager PyTorch on {torch.get_num_threads()} thread(s)"
    rows = ([name, f"{latency:.1f}"] for name, latency in zip(workloads, latencies, strict=True))
    report.add_table(title, ["", "Milliseconds"], rows)
    return report


def run_ablations(runner: ExperimentRunner) -> ExperimentReport:
    """Compare CP-VTON with its ablations and the coarse-to-fine baseline."""
    recipes = {name: runner.train_run(create_variant_run(runner, name)) for name in VARIANTS}
    label_paths = runner.cache_test_labels(recipes["CP-VTON"])
    scores = MethodScores(runner.lpips)
    with torch.inference_mode():
        for batch in iterate_test_batches(label_paths, make_unaugmented_sample):
            target = normalize_rgba_images(batch["truth"])
            outputs = {name: recipe.render_batch(batch)[1] for name, recipe in recipes.items()}
            images = {name: composite_garment_region(output.image, target) for name, output in outputs.items()}
            scores.add_case(images, target)
            garment_mask = target[:, 3:]
            for name, output in outputs.items():
                mask_mean = (output.mask * garment_mask).sum() / (garment_mask.sum() + 1)
                scores.by_method[name]["Mask"].append(float(mask_mean))
    report = ExperimentReport()
    for subset, indices in _select_label_subsets(label_paths).items():
        scores.write_table(report, subset.upper(), indices)
    return report


def run_misalignment(runner: ExperimentRunner) -> ExperimentReport:
    """Measure how each method degrades when the warp is replaced by the ground-truth garment, randomly translated."""
    base_recipes = {name: runner.train_run(create_variant_run(runner, name)) for name in MISALIGNMENT_VARIANTS}
    label_paths = runner.cache_test_labels(base_recipes["CP-VTON"])
    large_subset_paths = [label_paths[index] for index in _select_label_subsets(label_paths)["large"]]
    scores_by_shift = [_score_shift(runner, base_recipes, large_subset_paths, max_shift) for max_shift in MAX_SHIFTS]
    return _build_misalignment_report(scores_by_shift, len(large_subset_paths))


def _score_shift(
    runner: ExperimentRunner, base_recipes: dict[str, CpVtonRecipe], label_paths: list[Path], max_shift: int
) -> MethodScores:
    """Fine-tune each of `base_recipes` on translations of up to `max_shift` pixels, and score it on the same."""
    recipes = {}
    for name, base_recipe in base_recipes.items():
        run = create_variant_run(runner, name, SHIFT_STEP_COUNT, shift=max_shift, sketch_share=0)
        run.recipe.network.load_state_dict(base_recipe.network.state_dict())
        recipes[name] = runner.train_run(run)
    scores = MethodScores(runner.lpips)
    with torch.inference_mode():
        for batch in iterate_test_batches(label_paths, partial(make_unaugmented_sample, shift=max_shift)):
            target = normalize_rgba_images(batch["truth"])
            images = {
                name: composite_garment_region(recipe.render_batch(batch)[1].image, target)
                for name, recipe in recipes.items()
            }
            scores.add_case(images, target)
    return scores


def _build_misalignment_report(scores_by_shift: list[MethodScores], pair_count: int) -> ExperimentReport:
    report = ExperimentReport()
    figure = Figure(figsize=PLOT_SIZE_INCHES, layout="constrained")
    for axes, metric in zip(figure.subplots(1, 3), ("L1", "LPIPS", "Print"), strict=True):
        rows = []
        for name in MISALIGNMENT_VARIANTS:
            means = [estimate_mean(scores.by_method[name][metric]) for scores in scores_by_shift]
            rows.append([name, *(format_estimate(mean, ".3f") for mean in means)])
            lower_bounds, upper_bounds = np.transpose([mean.interval or (mean.value, mean.value) for mean in means])
            axes.plot(MAX_SHIFTS, [mean.value for mean in means], "o-", label=name)
            axes.fill_between(MAX_SHIFTS, lower_bounds, upper_bounds, alpha=0.15)
        axes.set(title=metric, xlabel="Largest shift in pixels", xticks=MAX_SHIFTS)
        report.add_table(f"{metric} by shift in pixels, LARGE, {pair_count} pairs", ["", *map(str, MAX_SHIFTS)], rows)
    figure.axes[0].legend()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    report.plot = buffer.getvalue()
    return report


def _select_label_subsets(label_paths: list[Path]) -> dict[str, Array]:
    """Return the indices in `label_paths` of the "large" and "small" subsets."""
    total_variations = []
    for path in label_paths:
        with np.load(path) as labels:
            total_variations.append(compute_total_variation(labels["product"][..., :3]))
    return select_detail_subsets(total_variations)
