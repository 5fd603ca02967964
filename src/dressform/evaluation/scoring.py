"""Score a model, or another system's result images, on a set of ground-truth pairs."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from dressform.arrays import Array
from dressform.datasets.annotations import Annotations
from dressform.datasets.pairs import ImagePair, find_result_images, read_ground_truth_pairs
from dressform.errors import DataError, format_path
from dressform.evaluation import protocols
from dressform.evaluation.protocols import PairedCase, SkipLog
from dressform.imaging.crops import resize_image
from dressform.imaging.discovery import find_images, find_input_photos
from dressform.imaging.reading import read_photo
from dressform.imaging.writing import encode_output_image
from dressform.matching.matcher import Matcher
from dressform.metrics.distributions import InceptionFeatureExtractor, ReferenceStatistics, compute_distribution_metrics
from dressform.metrics.estimates import Estimate, estimate_mean
from dressform.metrics.images import (
    Lpips,
    compute_l1,
    compute_ssim,
    compute_texture_similarity,
    compute_total_variation,
)
from dressform.parsing.image_parser import DEFAULT_PARSER
from dressform.studio import Studio

MAX_PAIR_COUNT = 50_000
MAX_SUBSET_SIZE = 50  # of CP-VTON's LARGE and SMALL subsets
EXAMPLE_COUNT = 6  # best cases, and worst cases, in a report
BACKBONES = {"lpips": "VGG16", "fid": "Inception-v3", "kid": "Inception-v3", "fid_infinity": "Inception-v3"}


@dataclass(frozen=True)
class EvaluationConfig:
    data_path: Path
    model: str = "default"
    parser: str = DEFAULT_PARSER
    device: str = "cpu"
    results_directory: Path | None = None  # images to score instead of `model`
    unpaired_only: bool = False
    limit: int | None = None  # the maximum number of ground-truth pairs
    pair_count: int | None = None  # the number of unpaired try-ons; setting it also enables FID∞
    matcher: str | None = None
    reference_directory: Path | None = None  # real images for FID and KID; by default, the pairs' person images


@dataclass(frozen=True)
class MetricResult:
    name: str
    estimate: Estimate
    protocol: str
    backbone: str | None


class PairedExample(NamedTuple):
    lpips: float
    name: str
    jpeg: bytes  # the generated image, with the ground truth on its right


@dataclass
class Report:
    subject: str
    metrics: list[MetricResult] = field(default_factory=list)
    skipped: SkipLog = field(default_factory=SkipLog)
    paired_scores: dict[str, list[float]] = field(default_factory=dict)  # by metric name, one value per case
    best_examples: list[PairedExample] = field(default_factory=list)
    worst_examples: list[PairedExample] = field(default_factory=list)

    def add_metric(self, name: str, estimate: Estimate, protocol: str, subset_suffix: str = "") -> None:
        self.metrics.append(MetricResult(name + subset_suffix, estimate, protocol, BACKBONES.get(name)))

    def add_example(self, example: PairedExample) -> None:
        """Retain `example` if its LPIPS is among the `EXAMPLE_COUNT` lowest or highest."""
        self.best_examples = heapq.nsmallest(EXAMPLE_COUNT, [*self.best_examples, example])
        self.worst_examples = heapq.nlargest(EXAMPLE_COUNT, [*self.worst_examples, example])


def run_evaluation(config: EvaluationConfig) -> Report:
    report = Report(format_path(config.results_directory) if config.results_directory else f"the model {config.model}")
    pairs = _read_valid_pairs(config, report.skipped)
    reference_paths = _find_reference_paths(config, pairs)
    annotations = Annotations(config.data_path if config.data_path.is_dir() else None)

    if directory := config.results_directory:
        paths = [path for path in find_images(directory) if path.parent == directory][: config.limit]
        if not config.unpaired_only:
            if not (result_paths := find_result_images(pairs, directory)):
                raise DataError(
                    f"{format_path(directory)}: no image is named for a ground-truth pair,"
                    " as PERSON, PERSON_PRODUCT or PRODUCT__PERSON; add --unpaired"
                )
            cases = protocols.generate_paired_cases(
                list(result_paths), annotations, result_paths, report.skipped, config.parser
            )
            _add_paired_metrics(report, cases, len(result_paths), "paired, pictures as given")
        shuffled_paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
        generated_images = protocols.read_images(shuffled_paths, report.skipped)
        generated_count = len(paths)
        protocol = "pictures as given"
    else:
        studio = Studio(config.model, config.device, parser=config.parser)
        if not config.unpaired_only:
            cases = protocols.generate_paired_cases(pairs, annotations, studio, report.skipped)
            _add_paired_metrics(report, cases, len(pairs), "paired, worn garment painted over")
        matcher = Matcher(config.matcher, config.device) if config.matcher else None
        max_count = min(config.pair_count or len(pairs), MAX_PAIR_COUNT)
        index_pairs = protocols.select_unpaired_indices(pairs, max_count, matcher, studio.image_parser, report.skipped)
        try_ons = protocols.generate_try_ons(studio, pairs, index_pairs, report.skipped)
        generated_images = (image for _, image in try_ons)
        generated_count = len(index_pairs)
        protocol = f"unpaired, top {protocols.MATCH_COUNT} of {config.matcher}" if matcher else "unpaired, random"

    extract_features = InceptionFeatureExtractor()
    reference_images = protocols.read_images(reference_paths, report.skipped)
    reference = ReferenceStatistics(
        extract_features(show_progress(reference_images, "Real photos", len(reference_paths)))
    )
    features = extract_features(show_progress(generated_images, "Unpaired", generated_count))
    metrics = compute_distribution_metrics(reference, features, generated_count, extrapolate=bool(config.pair_count))
    for name, estimate in metrics.items():
        report.add_metric(name, estimate, f"{protocol}, against {reference.count} real photos")
    if not report.metrics:
        raise DataError(f"{report.subject}: too few usable images to compute any metric")
    return report


def select_detail_subsets(total_variations: Sequence[float]) -> dict[str, Array]:
    """Return the indices of CP-VTON's "large" and "small" subsets: the garments of highest and lowest total variation.

    Each is a quarter of the garments, up to `MAX_SUBSET_SIZE`.
    """
    sorted_indices = np.argsort(total_variations)
    subset_size = int(np.clip(len(total_variations) // 4, 1, MAX_SUBSET_SIZE))
    return {"large": sorted_indices[-subset_size:], "small": sorted_indices[:subset_size]}


def show_progress[Item](items: Iterable[Item], title: str, count: int) -> Iterable[Item]:
    return tqdm(items, title, count, mininterval=5)


def _read_valid_pairs(config: EvaluationConfig, skip_log: SkipLog) -> list[ImagePair]:
    pairs = []
    for pair in read_ground_truth_pairs(config.data_path):
        if pair.error_message:
            skip_log.record_error(DataError(pair.error_message))
        else:
            pairs.append(pair)
    pairs = pairs[: config.limit]
    if len(pairs) < 2:
        raise DataError(f"{format_path(config.data_path)}: an evaluation needs at least two pairs; got {len(pairs)}")
    return pairs


def _find_reference_paths(config: EvaluationConfig, pairs: Sequence[ImagePair]) -> list[Path]:
    if not (directory := config.reference_directory):
        return [pair.person for pair in pairs]
    paths = find_input_photos(directory)
    if len(paths) < 2:
        raise DataError(f"{format_path(directory)}: an evaluation needs at least two real photos; got {len(paths)}")
    return paths


def _add_paired_metrics(report: Report, cases: Iterable[PairedCase], case_count: int, protocol: str) -> None:
    lpips = Lpips()
    total_variations = []
    for case in show_progress(cases, "Paired", case_count):
        images = case.generated, case.target
        scores = {
            "l1": compute_l1(*images),
            "ssim": compute_ssim(*images),
            "lpips": lpips(*images),
            "print": compute_texture_similarity(*images, case.garment_mask),
        }
        for name, score in scores.items():
            report.paired_scores.setdefault(name, []).append(score)
        garment_image = resize_image(read_photo(case.pair.garment).pixels, (192, 256))
        total_variations.append(compute_total_variation(garment_image))
        jpeg = encode_output_image(Image.fromarray(np.hstack(images)), ".jpg")
        report.add_example(PairedExample(scores["lpips"], case.pair.person.name, jpeg))

    for name, values in report.paired_scores.items():
        report.add_metric(name, estimate_mean(values), protocol)
    if len(total_variations) >= 4:
        for subset, indices in select_detail_subsets(total_variations).items():
            subset_protocol = f"{protocol}, {subset.upper()} by total variation"
            for name, values in report.paired_scores.items():
                report.add_metric(name, estimate_mean(np.take(values, indices)), subset_protocol, f"_{subset}")
