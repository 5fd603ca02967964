"""The renderer's inputs, its compositing, its training samples, and a model that the recipe exports."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dressform import ExposureError, Studio
from dressform.concurrency import run_sequentially
from dressform.imaging.crops import Box, Crop
from dressform.imaging.morphology import dilate_mask
from dressform.models.manifest import Model
from dressform.models.session import TypedGraph
from dressform.networks.renderer import RenderedLayers, Renderer, composite_layers
from dressform.training.export import load_onnx_weights
from dressform.training.loader import collate_samples
from dressform.training.muon import BatchedMuon
from dressform.training.recipes.renderer.dataset import make_renderer_sample
from dressform.training.recipes.renderer.labels import label_photo
from dressform.training.recipes.renderer.losses import AdversarialLoss
from dressform.tryon.default.graph_outputs import RendererOutputs
from dressform.tryon.default.layer_stack import LayerStack
from dressform.tryon.default.predictor import ARCHITECTURE, PartWarpPredictor
from dressform.tryon.default.renderer_inputs import EDIT_MARGIN, NEUTRAL, Layer
from dressform.tryon.default.rendering import render_layer
from dressform.tryon.default.source_shading import encode_shading, estimate_shading
from dressform.tryon.prediction import TryOnOptions

WIDTHS, DEPTHS = (8, 8, 16), (1, 1)


def warp_garment(person, garment):
    predictor = PartWarpPredictor(Model.open("default", ARCHITECTURE), use_shading_network=False)
    return predictor.warp_garment(person.preprocessed, predictor.preprocess_garment(garment.segmented), TryOnOptions())


@pytest.fixture(scope="module")
def records(studio, split_directory):
    """The labels of one photo, as a pair and without its product."""
    person = studio.person(split_directory / "image" / "t-shirt.jpg")
    warp = warp_garment(person, studio.garment(split_directory / "cloth" / "t-shirt.png"))
    return [label_photo(person.parsed, warp), label_photo(person.parsed, None)]


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory, split_directory, run_cli):
    data_directory = shutil.copytree(split_directory, tmp_path_factory.mktemp("renderer") / "data")
    (data_directory / "photos").mkdir()
    (data_directory / "image" / "tank.jpg").rename(data_directory / "photos" / "tank.jpg")
    assignments = ["batch_size=2", "patch=64", f"widths={list(WIDTHS)}", f"depths={list(DEPTHS)}", "warm_up_steps=0"]
    options = [word for assignment in [*assignments, 'restart=["renderer"]'] for word in ("--set", assignment)]
    run_directory = data_directory.with_name("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dressform.training.jobs.CALIBRATION_SAMPLE_COUNT", 4)
        arguments = ["--recipe", "renderer", "--from", "default", "--steps", 2, "-o", run_directory, *options]
        assert run_cli("train", data_directory, *arguments) == 0
    return Model.open(run_directory, ARCHITECTURE)


def create_random_renderer():
    torch.manual_seed(0)
    renderer = Renderer(WIDTHS, DEPTHS).eval()
    for head in (renderer.head, renderer.half_head):
        torch.nn.init.normal_(head.weight, std=2)
    return renderer


def run_network(renderer, fine, coarse, covered):
    with torch.no_grad():
        layers = renderer(*(torch.from_numpy(array)[None] for array in (fine, coarse, covered)))
    return RendererOutputs(*(maps[0].numpy() for maps in layers))


def run_network_on_sample(renderer, sample, covered=0):
    return run_network(renderer, sample["fine"], sample["coarse"], np.full_like(sample["layers"], covered))


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), index=st.integers(0, 1))
def test_a_sample_hides_its_target_garment_and_shows_the_rest(records, seed, index):
    sample = make_renderer_sample(records[index], np.random.default_rng(seed))
    image, hidden, garment = sample["fine"][..., :3], sample["fine"][..., 3], sample["fine"][..., 5]
    assert (image[hidden > 0] == NEUTRAL).all()
    assert (hidden[sample["layers"] == Layer.GARMENT] > 0).mean() > 0.98
    assert not (garment & ~hidden).any()
    is_far = dilate_mask(hidden, 2 * EDIT_MARGIN) == 0
    assert (image[is_far] == sample["target"][is_far]).mean() > 0.99
    is_garment = sample["layers"] == Layer.GARMENT
    assert sample["garment"][is_garment].mean(axis=0) == pytest.approx(sample["target"][is_garment].mean(axis=0), abs=6)


def test_shading_is_recovered_from_plain_cloth_and_not_from_stripes():
    mask, rows = np.full((96, 96), 255, np.uint8), np.arange(96)[:, None, None]
    folds = np.exp(0.2 * np.sin(rows / 8)) * np.ones((1, 96, 1))
    plain = np.uint8((np.array([120, 60, 50]) + 30.6) * folds - 30.6)
    shading = estimate_shading(plain, mask)
    assert np.abs(shading.log_gain - np.log(folds[..., 0])).max() < 0.06
    assert np.corrcoef(encode_shading(shading, 1).ravel(), folds.ravel())[0, 1] > 0.95
    striped = np.uint8(np.where(rows // 6 % 2, 230, 30) * np.ones((1, 96, 3)))
    assert (encode_shading(estimate_shading(striped, mask), 1) == NEUTRAL).all()


def test_compositing_in_uint8_matches_the_training_composite(records):
    sample = make_renderer_sample(records[0], np.random.default_rng(0))
    outputs, photo = run_network_on_sample(create_random_renderer(), sample), sample["fine"][..., :3].copy()
    crop = Crop.from_scale(Box.from_image(photo), 1)
    actual = LayerStack(outputs, crop).composite_tile(photo, lambda _: sample["garment"], crop, run_sequentially)
    images = (torch.from_numpy(image).permute(2, 0, 1)[None] / 255 for image in (photo, sample["garment"]))
    expected = composite_layers(RenderedLayers(*(torch.from_numpy(maps)[None] for maps in outputs)), *images)
    assert np.abs(actual - 255 * expected[0].permute(1, 2, 0).clamp(0, 1).numpy()).mean() < 1
    is_fixed = sample["fine"][..., 4] == 0
    assert np.array_equal(actual[is_fixed], photo[is_fixed])


def test_skin_is_not_painted_where_it_must_be_covered(records):
    sample, renderer = make_renderer_sample(records[0], np.random.default_rng(0)), create_random_renderer()
    assert run_network_on_sample(renderer, sample).body_classes[0].mean() > 0.05
    assert run_network_on_sample(renderer, sample, covered=255).body_classes[0].max() < 1e-4


def test_the_exposure_check_reads_the_rendered_layers(studio, person, garment_images):
    rough_warp = warp_garment(person, studio.garment(garment_images["t-shirt"]))

    def create_constant_renderer(garment_logit):
        def render(*inputs):
            outputs = run_network(Renderer(WIDTHS, DEPTHS).eval(), *inputs)
            outputs.garment_logit[:], outputs.body_logit[:] = garment_logit, 8
            outputs.body_classes[0], outputs.body_classes[1:] = 1, 0
            return outputs

        return render

    render_layer(create_constant_renderer(8), person.parsed, rough_warp).check_exposure("top", "person")
    with pytest.raises(ExposureError, match="chest bare"):
        render_layer(create_constant_renderer(-8), person.parsed, rough_warp).check_exposure("top", "person")


def test_the_adversarial_gradient_is_a_fixed_ratio_of_the_reconstruction_gradient():
    torch.manual_seed(0)
    loss, masks = AdversarialLoss(ratio=0.5, delay=0), torch.ones(1, 2, 64, 64)
    image, target = torch.rand(1, 3, 64, 64, requires_grad=True), torch.rand(1, 3, 64, 64)
    features = [None, None, *(torch.randn(1, width, side, side) for width, side in ((256, 16), (512, 8), (512, 4)))]
    reconstruction = 1e-3 * (image - target).abs().mean()
    losses = loss([image, target], [features, features], masks, reconstruction)
    norms = [
        torch.autograd.grad(term, image, retain_graph=True)[0].norm()
        for term in (losses["adversarial"], reconstruction)
    ]
    assert norms[0] / norms[1] == pytest.approx(0.5, rel=1e-3)
    losses["adversarial"].backward(retain_graph=True)
    assert all(parameter.grad is None for parameter in loss.parameters())
    assert torch.autograd.grad(losses["discriminator"], image, allow_unused=True) == (None,)


def test_batched_muon_takes_the_steps_of_pytorchs():
    def optimize_matrices(optimizer_type):
        torch.manual_seed(0)
        matrices = [torch.zeros(shape) for shape in ((16, 48), (16, 48), (40, 20))]
        optimizer = optimizer_type(matrices, lr=0.01, adjust_lr_fn="match_rms_adamw")
        for _ in range(3):
            for matrix in matrices:
                matrix.grad = torch.randn_like(matrix)
            optimizer.step()
        return torch.cat([matrix.flatten() for matrix in matrices])

    actual, expected = optimize_matrices(BatchedMuon), optimize_matrices(torch.optim.Muon)
    assert (actual - expected).norm() < 0.03 * expected.norm()  # PyTorch's rounds to bfloat16


def test_the_recipe_learns_from_pairs_and_photos_and_keeps_the_base_warp(trained_model):
    has_garment = ["garment" in np.load(file) for file in (trained_model.directory / "labels").glob("*.npz")]
    assert sorted(has_garment) == [False, True, True]
    manifest, base = trained_model.manifest, Model.open("default", ARCHITECTURE).manifest
    assert {name.removesuffix("-int8") for name in manifest.sha256} == {"reader", "fitter", "renderer"}
    assert manifest.sha256["fitter"] == base.sha256["fitter"]
    assert "CC-BY-NC-4.0" in json.loads((trained_model.directory / "manifest.json").read_text())["licence"]


@pytest.mark.parametrize(("name", "tolerance"), [("renderer", 1e-3), ("renderer-int8", 0.02)])
def test_exported_graphs_match_the_network_at_another_size(trained_model, records, name, tolerance):
    renderer = Renderer(WIDTHS, DEPTHS).eval()
    load_onnx_weights(renderer, trained_model.read_graph("renderer"))
    assert renderer.head.weight.abs().max() > 0
    batch = collate_samples([make_renderer_sample(records[0], np.random.default_rng(0))])
    inputs = batch["fine"][0, :160].numpy(), batch["coarse"][0, :40].numpy(), np.zeros((160, 320), np.uint8)
    actual = TypedGraph(trained_model.read_graph(name), RendererOutputs)(*inputs)
    for actual_maps, expected_maps in zip(actual, run_network(renderer, *inputs), strict=True):
        assert np.abs(actual_maps - expected_maps).mean() < tolerance


@pytest.mark.parametrize("scale", [0.3, 2.5])
def test_a_rendered_try_on_changes_only_the_garment_region(trained_model, person_image, scale):
    photo = cv2.resize(person_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    garment = np.full((600, 600, 3), 255, np.uint8)
    outline = [(200, 90), (300, 130), (400, 90), (540, 200), (480, 270), (420, 230), (420, 540), (180, 540)]
    cv2.fillPoly(garment, [np.array([*outline, (180, 230), (120, 270), (60, 200)])], (20, 140, 60))
    result = Studio(trained_model.directory).try_on(photo, garment)
    image, prediction = np.asarray(result.image), result.layers[0].prediction
    crop = Crop.from_scale(Box.from_image(photo), 1)
    assert np.median(image[prediction.get_garment_mask(crop) > 0.6], axis=0) == pytest.approx((20, 140, 60), abs=25)
    edited = np.uint8(np.maximum(prediction.warp.get_garment_mask(crop), prediction.get_erase_mask(crop)) > 0.3)
    distance = cv2.distanceTransform(1 - edited, cv2.DIST_L2, 5) * prediction.layers.crop.scale
    assert np.array_equal(image[distance > EDIT_MARGIN + 12], photo[distance > EDIT_MARGIN + 12])
