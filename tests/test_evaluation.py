import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.linalg
from PIL import Image

from dressform.datasets.pairs import ImagePair
from dressform.evaluation.protocols import SkipLog, select_unpaired_indices
from dressform.metrics.distributions import (
    InceptionFeatureExtractor,
    ReferenceStatistics,
    RunningMoments,
    compute_distribution_metrics,
)
from dressform.metrics.images import Lpips, compute_texture_similarity, compute_total_variation, load_lpips_weights
from dressform.metrics.pretrained import download_backbone, load_tensors

IMAGENET_JEANS_CLASS = 608


def sample_gaussian(seed, count, mean=0.0, std=1.0, dimension=48):
    return np.random.default_rng(seed).normal(mean, std, (count, dimension))


def test_lpips_matches_the_reference_implementation():
    rng = np.random.default_rng(0)
    target = rng.integers(256, size=(8, 6, 3), dtype=np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    noisy = (target + rng.integers(-20, 21, target.shape)).clip(0, 255).astype(np.uint8)
    images = [noisy, np.roll(target, 3, axis=1), target[..., ::-1], target]
    # From `lpips.LPIPS(net="vgg")` in lpips 0.1.4, with its v0.1 heads and the weights of timm/vgg16.tv_in1k.
    expected = [0.1001897, 0.2461834, 0.2126431, 0]
    lpips = Lpips()
    assert lpips.compute_distances(images, target) == pytest.approx(expected, abs=1e-5)
    assert lpips(noisy, target) == pytest.approx(expected[0], abs=1e-5)


def test_lpips_weights_have_one_value_per_vgg_channel():
    assert [weights.shape for weights in load_lpips_weights()] == [(64,), (128,), (256,), (512,), (512,)]


def test_fid_equals_the_closed_form_frechet_distance():
    rng = np.random.default_rng(0)
    real, generated = (sample_gaussian(seed, 300, dimension=6) @ rng.normal(size=(6, 6)) + seed for seed in (1, 2))
    moments = RunningMoments()
    for block in np.array_split(generated, 7):
        moments.add_features(block)
    real_covariance, generated_covariance = np.cov(real.T), np.cov(generated.T)
    square_root = scipy.linalg.sqrtm(real_covariance @ generated_covariance).real
    squared_distance = np.square(real.mean(0) - generated.mean(0)).sum()
    expected = squared_distance + np.trace(real_covariance + generated_covariance - 2 * square_root)
    assert ReferenceStatistics(real).compute_frechet_distance(moments) == pytest.approx(expected)


def test_fid_infinity_removes_the_sample_size_bias():
    reference = ReferenceStatistics(sample_gaussian(0, 40_000))
    expected = 48 * (0.1**2 + 0.1**2)
    trials = [
        compute_distribution_metrics(reference, sample_gaussian(seed, 1500, 0.1, 1.1), 1500, extrapolate=True)
        for seed in range(1, 9)
    ]
    fid, fid_infinity = (np.mean([trial[name].value for trial in trials]) for name in ("fid", "fid_infinity"))
    assert fid > expected + 0.3
    assert fid_infinity == pytest.approx(expected, abs=0.1)


def test_kid_interval_contains_zero_only_for_the_same_distribution():
    reference = ReferenceStatistics(sample_gaussian(0, 2000))
    same_kid, shifted_kid = (
        compute_distribution_metrics(reference, sample_gaussian(1, 800, mean), 800, extrapolate=False)["kid"]
        for mean in (0, 0.2)
    )
    assert same_kid.interval[0] < 0 < same_kid.interval[1] < shifted_kid.interval[0]


def test_inception_features_classify_jeans(data_directory):
    weights = load_tensors(download_backbone("inception_v3"))
    paths = sorted((data_directory / "garments/pants").iterdir())[:16]
    features = np.array(list(InceptionFeatureExtractor()(np.asarray(Image.open(path)) for path in paths)))
    predicted_classes = (features @ weights["fc.weight"].numpy().T + weights["fc.bias"].numpy()).argmax(axis=1)
    assert np.bincount(predicted_classes).argmax() == IMAGENET_JEANS_CLASS


def test_texture_similarity_tolerates_translation_but_not_blur(garment_images):
    striped = garment_images["long-sleeved"]
    blurred = cv2.GaussianBlur(striped, (0, 0), 14)
    mask = np.zeros((1024, 768), bool)
    mask[300:760, 260:500] = True
    assert compute_texture_similarity(np.roll(striped, 15, axis=0), striped, mask) > 0.9
    assert compute_texture_similarity(blurred, striped, mask) < 0.4
    assert compute_total_variation(striped) > 2 * compute_total_variation(blurred)


def test_random_pairs_are_distinct_and_exclude_ground_truth_pairs():
    pairs = [ImagePair(Path("person.jpg"), Path("garment.jpg"))] * 5
    index_pairs = select_unpaired_indices(pairs, 999, matcher=None, image_parser=None, skip_log=SkipLog())
    assert sorted(index_pairs) == [
        (person, garment) for person in range(5) for garment in range(5) if person != garment
    ]


def test_model_is_scored_with_every_metric(run_cli, split_directory, tmp_path, capsys):
    options = "--pairs", 6, "--matcher", "matcher", "--json", "--html", tmp_path / "report.html"
    assert run_cli("evaluate", split_directory, *options) == 0
    report = json.loads(capsys.readouterr().out)
    assert 0 < report["lpips"] < 0.2
    assert 0.8 < report["ssim"] < 1
    assert {"fid", "kid", "fid_infinity"} < report.keys()
    assert (report["methods"]["fid"]["samples"], report["methods"]["lpips"]["backbone"]) == (6, "VGG16")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 7


def test_copies_of_the_ground_truth_get_perfect_scores(run_cli, split_directory, tmp_path, capsys):
    results_directory = shutil.copytree(split_directory / "image", tmp_path / "copies")
    assert run_cli("evaluate", split_directory, "--pictures", results_directory, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    expected = {"l1": 0, "ssim": 1, "lpips": 0, "print": 1, "fid": 0}
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("option", "message"),
    [("--pictures", "no image is named for a ground-truth pair"), ("--real", "at least two real photos; got 1")],
)
def test_unusable_image_directory_is_an_error(run_cli, split_directory, tmp_path, capsys, option, message):
    Image.new("RGB", (48, 64)).save(tmp_path / "unrelated.png")
    assert run_cli("evaluate", split_directory, option, tmp_path) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
