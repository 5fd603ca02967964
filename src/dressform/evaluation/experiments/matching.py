"""The main experiment of Li et al. 2020: whether matching people to garments makes try-on images more realistic."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.datasets.pairs import ImagePair, read_ground_truth_pairs
from dressform.evaluation import protocols
from dressform.evaluation.experiments import cp_vton, multi_warp
from dressform.evaluation.experiments.report import ExperimentReport, enable_cpu_autocast, format_estimate
from dressform.evaluation.experiments.runner import ExperimentRunner, make_cache_key
from dressform.evaluation.protocols import SkipLog
from dressform.evaluation.scoring import show_progress
from dressform.files import hash_file
from dressform.matching.matcher import Matcher
from dressform.metrics.distributions import InceptionFeatureExtractor, ReferenceStatistics, compute_distribution_metrics
from dressform.studio import Studio
from dressform.training.hardware import has_bfloat16
from dressform.training.label_cache import FORMAT_VERSION, save_labels

TRY_ON_COUNT = 2000  # for each model and matcher
MATCHERS = {"Random": None, "Colour-matched": "matcher", "Grey-matched": "matcher-grey"}

type ImageKey = tuple[int, ...]  # the index of a person, followed by that of the garment for a try-on
type FeaturesByKey = dict[ImageKey, Array]


def run_matching(runner: ExperimentRunner) -> ExperimentReport:
    """Report FID∞ and KID of each model on random pairs and on matched pairs."""
    models: dict[str, str | Path] = {"CP-VTON": runner.ensure_model(cp_vton.create_variant_run(runner, "CP-VTON"))}
    for name in ("k = 1", "k = 2", "k = 2, blended"):
        models[name] = runner.ensure_model(multi_warp.create_variant_run(runner, name))
    models["Default"] = "default"

    skip_log = SkipLog()
    image_parser = runner.image_parser
    pairs = _read_valid_pairs(runner.test_path)
    max_count = runner.scale_count(TRY_ON_COUNT, min_count=6)
    selections = [
        protocols.select_unpaired_indices(pairs, max_count, Matcher(name) if name else None, image_parser, skip_log)
        for name in MATCHERS.values()
    ]
    index_pairs = sorted(set().union(*selections))
    pair_digests = [(_hash_image(pair.person), _hash_image(pair.garment), pair.category) for pair in pairs]
    features_by_method = {}
    for name, model in models.items():
        studio = Studio(model, parser=runner.parser)
        try_ons = protocols.generate_try_ons(studio, pairs, index_pairs, skip_log)
        dependencies = (studio.fingerprint, image_parser.fingerprint, pair_digests, index_pairs)
        features_by_method[name] = _cache_features(runner, show_progress(try_ons, name, len(index_pairs)), dependencies)

    training_paths = [pair.person for pair in _read_valid_pairs(runner.training_path)]
    reference = ReferenceStatistics(cache_photo_features(runner, "Real photos", training_paths, skip_log).values())
    # A control: matching selects some people far more often than others, which by itself changes both metrics.
    person_features = cache_photo_features(runner, "People", [pair.person for pair in pairs], skip_log)
    features_by_method["The people's own photos"] = {
        key: person_features[key[:1]] for key in index_pairs if key[:1] in person_features
    }
    feature_sets_by_method = {
        name: [[features[key] for key in selection if key in features] for selection in selections]
        for name, features in features_by_method.items()
    }
    return _build_report(reference, feature_sets_by_method)


def cache_photo_features(runner: ExperimentRunner, title: str, paths: list[Path], skip_log: SkipLog) -> FeaturesByKey:
    """Return the Inception features of each readable image, keyed by its index in `paths`."""
    images = (
        ((index,), image)
        for index, path in enumerate(show_progress(paths, title, len(paths)))
        for image in protocols.read_images([path], skip_log)
    )
    return _cache_features(runner, images, [_hash_image(path) for path in paths])


def _build_report(
    reference: ReferenceStatistics, feature_sets_by_method: dict[str, list[list[Array]]]
) -> ExperimentReport:
    """Each method has one list of features for each of `MATCHERS`."""
    metrics_by_method = {
        name: [compute_distribution_metrics(reference, features, len(features), extrapolate=True) for features in row]
        for name, row in feature_sets_by_method.items()
    }
    counts = [len(features) for row in feature_sets_by_method.values() for features in row]
    sample_sizes = f"{min(counts)} to {max(counts)} pairs, {reference.count} real photos"
    report = ExperimentReport()
    for metric, title, format_spec in (("fid_infinity", "FID∞", ".1f"), ("kid", "KID", ".4f")):
        rows = (
            [name, *(format_estimate(metrics[metric], format_spec) if metric in metrics else "" for metrics in row)]
            for name, row in metrics_by_method.items()
        )
        report.add_table(f"{title}, {sample_sizes}", ["", *MATCHERS], rows)
    return report


def _cache_features(
    runner: ExperimentRunner, keyed_images: Iterable[tuple[ImageKey, Array]], dependencies: object
) -> FeaturesByKey:
    """Return the Inception features of `keyed_images`, which is consumed only if `dependencies` has no cache entry.

    Generating the images and extracting their features takes most of the experiment's time.
    """
    cache_key = make_cache_key((dependencies, has_bfloat16("cpu")))
    cache_path = runner.output_directory / "features" / f"{cache_key}-v{FORMAT_VERSION}.npz"
    image_keys: list[ImageKey] = []

    def iterate_images() -> Iterator[Array]:
        for image_key, image in keyed_images:
            image_keys.append(image_key)
            yield image

    if not cache_path.exists():
        with enable_cpu_autocast():
            features = np.array(list(InceptionFeatureExtractor()(iterate_images())))
        save_labels(cache_path, {"indices": np.array(image_keys), "features": features})
    with np.load(cache_path) as cached:
        return dict(zip(map(tuple, cached["indices"].tolist()), cached["features"], strict=True))


def _read_valid_pairs(data_path: Path) -> list[ImagePair]:
    return [pair for pair in read_ground_truth_pairs(data_path) if not pair.error_message]


def _hash_image(path: Path) -> str | None:
    try:
        return hash_file(path)
    except OSError:  # reported and skipped when the image is read
        return None
