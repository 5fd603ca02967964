"""Open the files that release 0.5.0 wrote. `fixtures/README.md` describes them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from dressform import Studio
from dressform.catalog.job_state import JobState
from dressform.evaluation.studies.study import Study
from dressform.files import hash_file
from dressform.matching.cache import make_cache_key, open_embedding_cache
from dressform.matching.matcher import Matcher
from dressform.models.manifest import Model
from dressform.networks.parser import ParserNetwork
from dressform.parsing.labels import ParseLabel, merge_fine_labels
from dressform.training.checkpoint import Checkpoint, StageProgress
from dressform.training.jobs import RECIPES
from dressform.training.label_cache import CachedPairSampler, PairRecipe
from dressform.training.loader import collate_samples
from dressform.training.optimizer import Optimizer
from dressform.training.recipe import Stage
from dressform.training.settings import parse_assignments, validate_settings

FIXTURES = Path(__file__).with_name("fixtures")
PERSON_PATH, GARMENT_PATH = FIXTURES / "pairs/image/demo.jpg", FIXTURES / "pairs/cloth/demo.jpg"
RECIPE_RECORDS = json.loads((FIXTURES / "recipes.json").read_text())
STORED_MATCHER_AND_PARSER_FINGERPRINTS = "48fb3abde8d8250424674027" + "4a97a70283d4b179ca6452e8"
RUN_SETTINGS = ["batch_size=2", "design.width=1", "perceptual_layers=1", "perceptual_crop=32"]


def copy_fixture(name: str, directory: Path) -> Path:
    return shutil.copytree(FIXTURES / name, directory / name)


def create_recipe(name: str, assignments: list[str]) -> PairRecipe:
    recipe_type = RECIPES[name]
    return recipe_type(validate_settings(recipe_type.settings_type, parse_assignments(assignments), name))


def test_a_stored_model_keeps_its_fingerprint_and_loads_for_inference_and_training():
    model = Model.open(FIXTURES / "run", "cp-vton")
    assert model.fingerprint == "66270d04e5f05bc3b47ae18b"
    assert model.manifest.training_data == ["pairs"]
    assert Studio(FIXTURES / "run").garment(GARMENT_PATH).category == "top"
    recipe = create_recipe("cp-vton", RUN_SETTINGS)
    recipe.initialize_weights(model)
    expected = torch.load(FIXTURES / "run/checkpoint.pt")["network"]
    for name, actual in recipe.network.named_parameters():
        torch.testing.assert_close(actual, expected[name], atol=1e-3, rtol=1e-3)  # kernels are exported in float16


def test_a_stored_checkpoint_restores_the_weights_and_the_optimizer(tmp_path):
    recipe = create_recipe("cp-vton", RUN_SETTINGS)
    checkpoint = Checkpoint.open(copy_fixture("run", tmp_path), {"recipe": "cp-vton"} | recipe.settings.get_identity())
    recipe.network.load_state_dict(checkpoint.network)
    stages: list[Stage] = [stage for stage in recipe.build_stages() if stage.budget_fraction]
    assert {name: progress.step for name, progress in checkpoint.stages.items()} == {stage.name: 1 for stage in stages}
    for stage in stages:
        optimizer = Optimizer(stage.module, recipe.settings.optimiser)
        optimizer.load_state_dict(checkpoint.stages[stage.name].optimiser)
        (state,) = optimizer.state_dict()
        actual_shapes = [state["state"][index]["exp_avg"].shape for index in sorted(state["state"])]
        assert actual_shapes == [parameter.shape for parameter in stage.module.parameters()]


def test_stored_labels_give_the_same_sample_as_new_labels(studio):
    recipe = create_recipe("cp-vton", RUN_SETTINGS)
    (path,) = (FIXTURES / "run/labels").glob(f"*{recipe.label_cache_suffix}-v1.npz")
    labels = recipe.compute_labels(
        studio.image_parser.parse_person(PERSON_PATH), studio.image_parser.segment_garment(GARMENT_PATH)
    )
    actual = collate_samples([CachedPairSampler([path], recipe.create_transform())(np.random.default_rng(0))])
    expected = collate_samples([recipe.create_transform()(labels, np.random.default_rng(0))])
    assert actual.keys() == expected.keys()
    for name in expected:
        assert (actual[name].float() - expected[name].float()).abs().mean() < 2  # of 255


def create_coarse_parser():
    """The current network with release 0.5.0's heads."""
    network = ParserNetwork()
    network.labels = nn.ModuleList(nn.Conv2d(head.in_channels, len(ParseLabel), 1) for head in network.labels)
    network.kinds = nn.Conv2d(288, 5, 1)
    return network.to(memory_format=torch.channels_last)


@pytest.mark.parametrize("record", RECIPE_RECORDS.values(), ids=RECIPE_RECORDS)
def test_each_recipe_keeps_its_stored_names(record, studio):
    recipe = create_recipe(record["recipe"], record["settings"])
    if record["recipe"] == "shader":
        recipe.initialize_weights(Model.open("default", "part-warp"))
    if record["recipe"] == "parser":
        recipe.network = create_coarse_parser()  # which the next test migrates
    network = recipe.network.to(memory_format=torch.channels_last)
    assert recipe.settings.get_identity() == record["identity"]
    assert list(recipe.get_graph_modules()) == record["graphs"]
    weights = [f"{name} {'x'.join(map(str, weight.shape))}".strip() for name, weight in network.state_dict().items()]
    assert weights == record["weights"]
    states = Optimizer(network, recipe.settings.optimiser).state_dict()
    groups = [[[group["share"], len(group["params"])] for group in state["param_groups"]] for state in states]
    assert groups == record["optimiser"]
    if "label_arrays" in record:
        labels = recipe.compute_labels(
            studio.image_parser.parse_person(PERSON_PATH), studio.image_parser.segment_garment(GARMENT_PATH)
        )
        assert recipe.label_cache_suffix == record["label_suffix"]
        assert {name: [str(array.dtype), array.ndim] for name, array in labels.items()} == record["label_arrays"]


@pytest.mark.parametrize("algorithm", ["muon", "adam"])
def test_a_stored_parser_checkpoint_keeps_its_predictions_and_moments(algorithm, tmp_path):
    torch.manual_seed(0)
    stored_network, image = create_coarse_parser().eval(), torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    stored_optimizer = Optimizer(stored_network, algorithm)
    sum(parameter.square().sum() for parameter in stored_network.parameters()).backward()
    stored_optimizer.step(1e-3)
    stages = {"all": StageProgress(1, 1, stored_optimizer.state_dict())}
    Checkpoint(tmp_path / "checkpoint.pt", {}, stored_network.state_dict(), stages).save()

    recipe, checkpoint = create_recipe("parser", []), Checkpoint.open(tmp_path, {})
    recipe.migrate_checkpoint(checkpoint)
    network = recipe.network.to(memory_format=torch.channels_last).eval()
    network.load_state_dict(checkpoint.network)
    expected, actual = (model(image)[0][0].softmax(0).detach().numpy() for model in (stored_network, network))
    assert merge_fine_labels(actual) == pytest.approx(expected, abs=1e-4)
    optimizer = Optimizer(network, algorithm)
    optimizer.load_state_dict(checkpoint.stages["all"].optimiser)
    sum(output.sum() for output in network(image)).backward()
    optimizer.step(1e-3)
    assert {int(moments["step"]) for moments in optimizer.state_dict()[-1]["state"].values()} == {2}


def test_a_stored_job_identifies_its_result(tmp_path):
    directory = copy_fixture("job", tmp_path)
    record = JobState(directory).get_record("demo__demo.jpg")
    assert record[:4] == ("2030d480ec13f0397841261e426a38cf", hash_file(directory / "demo__demo.jpg"), "", 0.82)


def test_a_stored_job_runs_again_with_the_same_approval_key(run_cli, tmp_path):
    directory, pairs = copy_fixture("job", tmp_path), copy_fixture("pairs", tmp_path)
    assert run_cli("catalog", pairs / "cloth", pairs / "image", "-o", directory) == 0
    (stored_key,) = json.loads((FIXTURES / "gallery_local_storage.json").read_text())
    _, output, stored_digest = stored_key.split()
    assert stored_digest == hash_file(FIXTURES / "job" / output)
    gallery_data = (directory / "thumbnails/gallery-data.js").read_text()
    assert f'"output": "{output}", "digest": "{hash_file(directory / output)}"' in gallery_data


def test_a_stored_match_cache_gives_its_embeddings(studio, tmp_path, monkeypatch):
    monkeypatch.setenv("DRESSFORM_CACHE", str(copy_fixture("match_cache", tmp_path)))
    matcher = Matcher()
    expected = matcher.embed_garment(studio.image_parser.segment_garment(GARMENT_PATH))
    key = make_cache_key("product", GARMENT_PATH, None, STORED_MATCHER_AND_PARSER_FINGERPRINTS)
    with open_embedding_cache() as cache:
        assert (cache.get(key) * expected).sum() == pytest.approx(1, abs=0.01)


def test_a_stored_study_keeps_its_scores_and_accepts_participants(run_cli, tmp_path, capsys):
    directory = copy_fixture("study", tmp_path)
    assert run_cli("study", "score", directory, "--json") == 0
    expected_lines = (FIXTURES / "study_scores.jsonl").read_text().splitlines()
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == list(map(json.loads, expected_lines))
    study = Study(directory)
    question = study.get_next_question(study.add_participant("public"))
    formats = [Image.open(directory / "pictures" / name).format for name in question.given + question.choices]
    assert formats == ["JPEG"] * 4
