import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from dressform.evaluation.experiments import cp_vton, matching, multi_warp
from dressform.evaluation.experiments.open_fronts import synthesize_closed_front_pair
from dressform.evaluation.experiments.report import ExperimentReport, MethodScores
from dressform.evaluation.experiments.runner import ExperimentRunner
from dressform.evaluation.protocols import SkipLog
from dressform.metrics.images import Lpips
from dressform.training.recipes.cp_vton.dataset import make_cp_vton_sample
from dressform.training.recipes.cp_vton.recipe import CpVtonRecipe, CpVtonSettings


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.fixture
def run_experiment(run_cli, split_directory, output_directory):
    """Run an experiment at the minimum budget, and return the cells of its table rows, keyed by method."""

    def run_and_parse(name, *options):
        arguments = split_directory, split_directory, "-o", output_directory, "--budget", 1e-4, *options
        assert run_cli("experiment", name, *arguments) == 0
        markdown = (output_directory / f"{name}.md").read_text("utf-8")
        rows = re.findall(r"^\| (\w.*?) \| (.*) \|$", markdown, re.MULTILINE)
        return {method: cells.split(" | ") for method, cells in rows}

    return run_and_parse


def test_differences_between_methods_are_paired():
    scores = MethodScores(Lpips())
    target = torch.cat([torch.full((1, 3, 48, 48), -1.0), torch.ones(1, 1, 48, 48)], dim=1)
    for gray_level in (-0.6, -0.2, 0.2, 0.6):
        image = torch.full((1, 3, 48, 48), gray_level)
        scores.add_case({"first": image, "second": image + 0.4}, target)
    report = ExperimentReport()
    scores.write_table(report, "Grays")
    assert "| second | 0.7000 (+0.2000 ± 0.0000)" in str(report)


@pytest.mark.parametrize("max_shift", [0, 20])
def test_garment_translation_is_bounded_by_the_shift_setting(studio, person, garment_images, max_shift):
    garment = studio.garment(garment_images["tank"]).segmented
    labels = CpVtonRecipe(CpVtonSettings()).compute_labels(person.parsed, garment)
    distances = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sample = make_cp_vton_sample(dict(labels), rng, plus=False, augment=False, shift=max_shift)
        centroid, shifted_centroid = (np.argwhere(sample[key][..., 3]).mean(axis=0) for key in ("truth", "shifted"))
        distances.append(np.linalg.norm(shifted_centroid - centroid))
    assert 0.7 * max_shift <= max(distances) <= 1.04 * max_shift


def test_closing_an_open_front_keeps_the_area_and_reduces_the_width(studio, data_directory, person):
    assert not synthesize_closed_front_pair(person.parsed)
    paths = sorted((data_directory / "street/val/image").iterdir())
    pair = next(filter(None, (synthesize_closed_front_pair(studio.image_parser.parse_person(path)) for path in paths)))
    open_mask, closed_mask = (pair[key][200:300, :, 3] > 127 for key in ("worn", "product"))
    assert closed_mask.sum() == pytest.approx(open_mask.sum(), rel=0.15)
    assert np.ptp(np.nonzero(closed_mask)[1]) < 0.95 * np.ptp(np.nonzero(open_mask)[1])


def test_cp_vton_experiments_reuse_training_runs(run_experiment, output_directory, monkeypatch):
    monkeypatch.setattr(cp_vton, "MAX_SHIFTS", (0, 20))
    rows = run_experiment("ablations")
    assert list(rows) == list(cp_vton.VARIANTS)
    assert float(rows["No mask"][3].split()[0]) == 0 < float(rows["CP-VTON"][3])
    run_directories = set((output_directory / "runs").iterdir())
    assert float(run_experiment("warps")["Shape context, onto the true mask"][0].split()[0]) < 0.1
    assert set((output_directory / "runs").iterdir()) == run_directories
    assert [len(cells) for cells in run_experiment("misalignment").values()] == [2, 2, 2]
    assert (output_directory / "misalignment.png").read_bytes().startswith(b"\x89PNG")


def test_cascade_experiment_requires_open_outerwear(run_cli, split_directory, tmp_path, capsys):
    options = "-o", tmp_path / "output", "--street", split_directory / "image"
    assert run_cli("experiment", "cascade", split_directory, split_directory, *options) == 1
    assert "must show open outerwear; found 0" in capsys.readouterr().err


def test_cascade_experiment_reports_every_variant(run_experiment, data_directory, tmp_path):
    for path in sorted((data_directory / "street/val/image").iterdir())[:30]:
        shutil.copy(path, tmp_path)
    rows = run_experiment("cascade", "--street", tmp_path)
    assert list(rows) == [*multi_warp.OPEN_FRONT_DESIGNS, *multi_warp.BETA_VARIANTS, *multi_warp.VARIANTS]


def test_matching_experiment_reports_every_model_and_matcher(run_experiment):
    rows = run_experiment("matching")
    assert list(rows) == ["CP-VTON", "k = 1", "k = 2", "k = 2, blended", "Default", "The people's own photos"]
    assert all(len(cells) == 3 and "±" in cells[0] for cells in rows.values())


def test_feature_cache_is_keyed_by_image_content(tmp_path, monkeypatch):
    extracted_colors = []

    def extract_first_pixels(images):
        for image in images:
            extracted_colors.append(image[0, 0].tolist())
            yield image[0, 0]

    monkeypatch.setattr(matching, "InceptionFeatureExtractor", lambda: extract_first_pixels)
    runner = ExperimentRunner(tmp_path, tmp_path, tmp_path)
    paths = [tmp_path / "missing.png", tmp_path / "photo.png"]
    red, blue = [255, 0, 0], [0, 0, 255]
    for color in (red, red, blue):
        Image.new("RGB", (96, 128), tuple(color)).save(paths[1])
        features = matching.cache_photo_features(runner, "Photos", paths, SkipLog())
        assert {key: value.tolist() for key, value in features.items()} == {(1,): color}
    assert extracted_colors == [red, blue]
