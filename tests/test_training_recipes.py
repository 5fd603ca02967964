"""Each recipe's data, losses and gradients."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from training_runs import create_recipe, load_data, train_recipe

from dressform.training.loader import BatchDataset


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("parser", ["steps=6", "warm_up_steps=1"]),
        ("default", ["steps=6", "warm_up_steps=1"]),
        ("shader", ["steps=10", "warm_up_steps=1", 'restart=["shader"]']),
        ("matcher", ["steps=25"]),
        ("cp-vton", ["steps=60", "learning_rate=0.004"]),
        ("cp-vton", ["steps=30", "design.synthesis=no-mask", "design.plus=true", "warp_share=0"]),
        ("multi-warp", ["steps=40", "learning_rate=0.004"]),
        ("multi-warp", ["steps=40", "design.blended=true", "design.transform=tps", "perceptual=vgg19"]),
    ],
)
def test_recipe_reduces_its_loss_and_trains_every_layer(
    name, overrides, get_tiny_settings, split_directory, parser_examples, tmp_path
):
    recipe = create_recipe(name, get_tiny_settings(name, *overrides))
    data = load_data(recipe, parser_examples if name == "parser" else split_directory, tmp_path)
    stages = [stage for stage in recipe.build_stages() if stage.budget_fraction]
    batch = BatchDataset(data.training, (9,), range(6))[0]

    @torch.no_grad()
    def compute_stage_losses():
        recipe.network.train()
        torch.manual_seed(0)
        return np.array([sum(stage.compute_losses(batch).losses.values()) for stage in stages])

    initial_losses = compute_stage_losses()
    weights = [weight for stage in stages for weight in stage.module.parameters() if weight.ndim > 1]
    trained_ids = set()
    for weight in weights:
        weight.register_post_accumulate_grad_hook(
            lambda weight: trained_ids.add(id(weight)) if weight.grad.any() else None
        )
    train_recipe(recipe, data, tmp_path)
    assert (compute_stage_losses() < 0.9 * initial_losses).all()
    assert len(trained_ids) == len(weights)


@pytest.mark.parametrize("name", ["default", "cp-vton", "multi-warp"])
def test_data_set_annotations_replace_the_parser(name, get_tiny_settings, annotated_split, tmp_path, monkeypatch):
    monkeypatch.setattr("dressform.parsing.image_parser.ParserSession", lambda *_: None)  # fails if it is run
    recipe = create_recipe(name, get_tiny_settings(name, "steps=2"))
    data = load_data(recipe, annotated_split, tmp_path / "run")
    assert len(data.training.files) == 1
    assert recipe.ancestors == {}
    initial_weights = [weight.clone() for weight in recipe.network.parameters()]
    assert all(weight.isfinite().all() for weight in train_recipe(recipe, data, tmp_path / "run").values())
    assert not all(map(torch.equal, initial_weights, recipe.network.parameters(), strict=True))


def test_garment_encoder_learns_from_the_available_collar_masks(get_tiny_settings, split_directory, tmp_path):
    data_directory = shutil.copytree(split_directory, tmp_path / "pairs")
    mask_path = data_directory / "cloth-inside/tank.png"
    mask_path.parent.mkdir()
    Image.new("L", (96, 128), 255).save(mask_path)
    recipe = create_recipe("default", get_tiny_settings("default", "steps=20", "warm_up_steps=1", "learning_rate=0.02"))
    data = load_data(recipe, data_directory, tmp_path)
    samples = [data.training(np.random.default_rng(seed)) for seed in range(12)]
    assert {(sample["knows_inside"].item(), sample["inside"].max()) for sample in samples} == {(0, 0), (1, 1)}
    tank = torch.tensor(next(sample["product"] for sample in samples if sample["knows_inside"]))[None]

    @torch.no_grad()
    def compute_exterior_fraction():
        return recipe.network.eval().reader(tank).parts.sum() / tank[:, 3].sum()

    assert compute_exterior_fraction() > 0.7
    train_recipe(recipe, data, tmp_path)
    assert compute_exterior_fraction() < 0.5

    Image.new("L", (128, 96)).save(mask_path)
    assert len(load_data(recipe, data_directory, tmp_path).training.files) == 2
    assert "expected the aspect ratio of its photo" in (tmp_path / "skipped.csv").read_text()


@pytest.mark.parametrize(("variant", "is_normalized"), [("paper", True), ("code", False)])
def test_only_paper_variant_normalizes_vgg_input(variant, is_normalized, get_tiny_settings):
    extractor = create_recipe("cp-vton", get_tiny_settings("cp-vton", f"design.variant={variant}"))._feature_extractor
    image = torch.linspace(-1, 1, 3 * 32 * 32).view(1, 3, 32, 32)
    vgg_inputs = []
    extractor._vgg.features[0].register_forward_pre_hook(lambda _, inputs: vgg_inputs.extend(inputs))
    extractor(image)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    torch.testing.assert_close(vgg_inputs[0], ((image + 1) / 2 - mean) / deviation if is_normalized else image)


def test_loader_worker_yields_the_same_batches(get_tiny_settings, split_directory, tmp_path):
    data = load_data(create_recipe("cp-vton", get_tiny_settings("cp-vton")), split_directory, tmp_path)
    dataset = BatchDataset(data.training, (0,), range(2))
    for step, batch in zip(range(3, 10), dataset.iterate_from_step(3, torch.device("cpu"), 1), strict=False):
        torch.testing.assert_close(batch, dataset[step], rtol=0, atol=0)
