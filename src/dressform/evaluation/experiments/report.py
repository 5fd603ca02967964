"""Score several methods on the same cases, and format the scores as Markdown tables.

In tensors, color is in [-1, 1]. A `target` is (1, 4, H, W): the ground-truth image, with the garment mask as alpha.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dressform.arrays import Array
from dressform.imaging.crops import Box
from dressform.metrics.estimates import Estimate, estimate_mean
from dressform.metrics.images import Lpips, compute_l1, compute_texture_similarity
from dressform.training.hardware import has_bfloat16
from dressform.tryon.preprocessing import to_uint8_image

CROP_MARGIN = 16  # pixels around the garment, so that a crop is large enough for the pooling layers of LPIPS
PLOT_SIZE_INCHES = (9, 2.8)
MAX_REPORT_BYTES = 2**20
# A title, a header row whose first cell is empty, the delimiter row, and the data rows.
SECTION_PATTERN = rb"[^\n]+:\n\n\|  \|[^\n]+\n\|(?: --- \|)+\n(?:\|[^\n]+\|\n)*"


@dataclass
class ExperimentReport:
    sections: list[str] = field(default_factory=list)
    plot: bytes | None = None  # a PNG

    def add_table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        self.sections.append("\n".join([f"{title}:", "", *lines]))

    def __str__(self) -> str:
        return "\n\n".join(self.sections)


def is_own_experiment_report(path: Path) -> bool:
    """Return whether the file at `path` consists solely of sections as `ExperimentReport.add_table` formats them."""
    pattern = rb"%s(?:\n%s)*" % (SECTION_PATTERN, SECTION_PATTERN)
    return path.stat().st_size <= MAX_REPORT_BYTES and re.fullmatch(pattern, path.read_bytes()) is not None


def is_own_plot(path: Path) -> bool:
    """Return whether the file at `path` is a PNG of `PLOT_SIZE_INCHES`, with no metadata but its resolution."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if image.info.keys() != {"dpi"}:
                return False
            return bool(np.allclose(image.size, np.multiply(PLOT_SIZE_INCHES, image.info["dpi"]), atol=1.5))
    except OSError, ValueError, Image.DecompressionBombError:
        return False


class MethodScores:
    """Accumulates scores as `by_method[method][metric][case_index]`."""

    def __init__(self, lpips: Lpips) -> None:
        self._lpips = lpips
        self.by_method = defaultdict[str, defaultdict[str, list[float]]](lambda: defaultdict(list))

    def add_case(self, images_by_method: Mapping[str, Tensor], target: Tensor) -> None:
        """Score each method's (1, 3, H, W) image against `target`, within `CROP_MARGIN` of the garment's box."""
        garment_mask = target[0, 3].numpy() > 0.5
        box = Box.from_image(garment_mask)
        if garment_mask.any():
            box &= Box.from_points(np.argwhere(garment_mask)[:, ::-1], CROP_MARGIN)
        target_crop, *generated_crops = (
            to_uint8_image(image[0, :3].numpy())[box.slices] for image in (target, *images_by_method.values())
        )
        with enable_cpu_autocast():
            distances = self._lpips.compute_distances(generated_crops, target_crop)
        for method, generated_crop, distance in zip(images_by_method, generated_crops, distances, strict=True):
            scores = self.by_method[method]
            scores["L1"].append(compute_l1(generated_crop, target_crop))
            scores["LPIPS"].append(distance)
            scores["Print"].append(compute_texture_similarity(generated_crop, target_crop, garment_mask[box.slices]))

    def write_table(self, report: ExperimentReport, title: str, case_indices: Array | slice = slice(None)) -> None:
        """Add a table of means over `case_indices`, each with its paired difference from the first method."""
        first_scores = next(iter(self.by_method.values()))
        baselines = {metric: np.array(values)[case_indices] for metric, values in first_scores.items()}
        rows = [
            [method, *(_format_cell(np.array(scores[metric])[case_indices], baselines[metric]) for metric in baselines)]
            for method, scores in self.by_method.items()
        ]
        report.add_table(f"{title}, {len(baselines['L1'])} pairs", ["", *baselines], rows)


def format_estimate(estimate: Estimate, format_spec: str) -> str:
    margin = f" ± {estimate.interval[1] - estimate.value:{format_spec.lstrip('+')}}" if estimate.interval else ""
    return f"{estimate.value:{format_spec}}{margin}"


def enable_cpu_autocast() -> torch.autocast:
    """Use bfloat16, where the CPU supports it, for the metric networks, which dominate an experiment's scoring time."""
    return torch.autocast("cpu", enabled=has_bfloat16("cpu"))


def paste_warp(warp: Tensor, target: Tensor) -> Tensor:
    """Composite the (1, 4, H, W) RGBA `warp` over `target`, whose garment is first replaced by mid-gray."""
    return torch.lerp(target[:, :3] * (1 - target[:, 3:]), warp[:, :3], warp[:, 3:])


def composite_garment_region(image: Tensor, target: Tensor) -> Tensor:
    """Return the (1, 3, H, W) `image` inside the garment mask and `target` outside, so only the garment is scored."""
    return torch.lerp(target[:, :3], image, target[:, 3:])


def _format_cell(values: Array, baseline_values: Array) -> str:
    mean = f"{values.mean():.4f}"
    if np.array_equal(values, baseline_values):
        return mean
    return f"{mean} ({format_estimate(estimate_mean(values - baseline_values), '+.4f')})"
