"""CP-VTON and multi-warp: their layers, their shipped graphs and their try-ons."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.interpolate import RBFInterpolator

from dressform import ExposureError, Studio
from dressform.models.manifest import Model
from dressform.models.session import GraphSession
from dressform.networks.cp_vton import CpVtonNetwork
from dressform.networks.layers import UpsampleConv2d
from dressform.networks.multi_warp import MultiWarpNetwork
from dressform.networks.warps import AffineWarp, ThinPlateSplineWarp, make_identity_grid
from dressform.training.export import load_onnx_weights
from dressform.training.recipes.cp_vton.recipe import make_example_inputs
from dressform.training.recipes.multi_warp.losses import compute_cascade_loss
from dressform.tryon.cp_vton.shape_context import estimate_shape_context_warp
from dressform.tryon.designs import CpVtonDesign, MultiWarpDesign

BASELINE_MODELS = ["cp-vton", "multi-warp"]


@pytest.fixture(scope="module", params=BASELINE_MODELS)
def baseline_studio(request):
    return Studio(request.param)


@given(st.integers(3, 6), st.integers(0, 99))
def test_thin_plate_spline_matches_scipy(grid, seed):
    offsets = np.random.default_rng(seed).normal(0, 0.2, (2, grid**2))
    axis = np.linspace(-1, 1, grid)
    control_points = np.array([(x, y) for x in axis for y in axis])
    expected = RBFInterpolator(control_points, control_points + offsets.T)(make_identity_grid((12, 16)).flatten(1).T).T
    sampling_grid = ThinPlateSplineWarp((12, 16), True, grid)(torch.tensor(offsets).flatten())
    np.testing.assert_allclose(sampling_grid.flatten(1), expected, atol=2e-4)


def test_affine_warp_matches_pytorch():
    parameters = torch.tensor([[0.1, -0.2, 0.3], [0.4, 0.0, -0.1]])
    expected = F.affine_grid((torch.eye(2, 3) + parameters)[None], (1, 1, 16, 12), align_corners=False)
    torch.testing.assert_close(AffineWarp((12, 16), False)(parameters.view(1, 6)).permute(0, 2, 3, 1), expected)


@given(st.sampled_from(["nearest", "bilinear"]), st.integers(1, 7), st.integers(1, 7))
def test_upsample_conv_equals_upsampling_then_convolution(mode, height, width):
    torch.manual_seed(0)
    layer, x = UpsampleConv2d(5, 3, mode), torch.randn(2, 5, height, width)
    expected = F.conv2d(F.interpolate(x, scale_factor=2.0, mode=mode), layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(layer(x), expected)


def test_cascade_loss_trains_the_second_warp_only_where_it_is_better():
    target = torch.tensor([0.0, 0, 0, 1]).view(1, 4, 1, 1).expand(1, 4, 1, 2)
    warps = target[:, None].repeat(1, 2, 1, 1, 1)
    warps[0, 0, :3, 0] = torch.tensor([0.2, 0.8])
    warps[0, 1, :3, 0] = torch.tensor([0.6, 0.4])
    loss = compute_cascade_loss(warps.requires_grad_(), target, beta=3)
    assert loss.item() == pytest.approx(4 * np.mean([0.2, 0.8, 0.2, 0.4]))
    loss.backward()
    assert (warps.grad[0, 1, 0, 0] != 0).tolist() == [False, True]


def test_shape_context_warps_a_garment_onto_another_contour(annotation):
    garment_mask = annotation[2][::4, ::4]
    rotated_mask = Image.fromarray(garment_mask).resize((130, 150)).rotate(8)
    target = np.pad(rotated_mask, ((70, 36), (20, 42)))
    columns, rows = estimate_shape_context_warp(garment_mask, target).round().astype(int).transpose(2, 0, 1)
    warped = garment_mask[rows.clip(0, 255), columns.clip(0, 191)]
    assert (garment_mask & target).sum() / (garment_mask | target).sum() < 0.5
    assert (warped & target).sum() / (warped | target).sum() > 0.9


def test_default_cp_vton_has_the_published_layer_widths():
    network = CpVtonNetwork(CpVtonDesign())

    def list_channel_counts(module):
        return [layer.out_channels for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)]

    assert (
        list_channel_counts(network["person"])
        == list_channel_counts(network["product"])
        == [64, 128, 256, 512, 512, 512]
    )
    assert list_channel_counts(network["warper"]) == [512, 256, 128, 64]
    assert list_channel_counts(network["renderer"]) == [64, 128, 256, 512, 512, 512, 4, 64, 128, 256, 512, 512]
    assert network["warper"].offsets.out_features == 50


def assert_outputs_match(module, graph, examples):
    torch.manual_seed(0)
    inputs = [
        F.interpolate(torch.rand(1, 1, *(max(n // 32, 2) for n in x.shape[1:])), x.shape[1:], mode="trilinear")[0]
        for x in examples
    ]
    inputs = [
        (255 * x).byte() if example.dtype == torch.uint8 else x for x, example in zip(inputs, examples, strict=True)
    ]
    load_onnx_weights(module, graph)
    with torch.no_grad():
        expected = module.eval()(*inputs)
    actual = GraphSession(graph)(*(x[0].numpy() for x in inputs))
    for actual_output, expected_batch in zip(
        actual, expected if isinstance(expected, tuple) else [expected], strict=True
    ):
        np.testing.assert_allclose(actual_output, expected_batch[0], atol=5e-3)


def test_shipped_graphs_match_pytorch():
    model = Model.open("cp-vton", "cp-vton")
    network = CpVtonNetwork(model.load_design(CpVtonDesign))
    for name, module in network.items():
        assert_outputs_match(module, model.read_graph(name), make_example_inputs(network)[name])
    model = Model.open("multi-warp", "multi-warp")
    design = model.load_design(MultiWarpDesign)
    assert_outputs_match(
        MultiWarpNetwork(design), model.read_graph("try-on"), [torch.zeros(1, *design.frame_wh[::-1], 4).byte()] * 2
    )


def test_baseline_transfers_the_garment_and_keeps_the_face_on_real_photos(baseline_studio, data_directory, tmp_path):
    split = data_directory / "viton-hd/val"
    green = (30, 160, 60)
    for path in sorted((split / "image").iterdir())[:4]:
        person = baseline_studio.person(path)
        garment_image = np.array(Image.open(split / "cloth" / path.name))
        garment_mask = Image.open(next(split.glob(f"cloth-mask/{path.stem}*"))).resize((768, 1024))
        garment_image[np.asarray(garment_mask) > 0] = green
        result = baseline_studio.try_on(person, garment_image)
        before, after = person.parsed.photo.pixels, np.asarray(result.image)
        nose, neck, hip = person.parsed.pose[0, :2], person.parsed.pose[1, :2], person.parsed.pose[[8, 11], :2].mean(0)
        x, y = (0.55 * neck + 0.45 * hip).astype(int)
        assert np.abs(np.median(after[y - 30 : y + 30, x - 30 : x + 30], (0, 1)) - green).max() < 45
        nose_x, nose_y = nose.astype(int)
        face = np.s_[: nose_y + 10, nose_x - 40 : nose_x + 40]
        assert np.array_equal(after[face], before[face])
    result.explain(tmp_path / "sheet.jpg")
    assert (np.asarray(Image.open(tmp_path / "sheet.jpg"), float).reshape(2, 512, 3, 384, 3).std((1, 3, 4)) > 15).all()


def test_baseline_changes_only_pixels_in_the_user_mask(baseline_studio, person_image, garment_images):
    mask = np.zeros(person_image.shape[:2], np.uint8)
    mask[380:560, 300:470] = 255
    result = baseline_studio.try_on(baseline_studio.person(person_image, mask=mask), garment_images["long-sleeved"])
    changed_mask = (np.asarray(result.image) != person_image).any(2)
    assert changed_mask[mask > 0].mean() > 0.9
    assert not changed_mask[mask == 0].any()


def test_multi_warp_changes_only_the_source_garment(person, person_image, garment_images, annotation):
    result = Studio("multi-warp").try_on(person, garment_images["long-sleeved"])
    changed_mask = (np.asarray(result.image) != person_image).any(2)
    source_mask = torch.tensor(annotation[0] == 5)[None].float()
    assert changed_mask[source_mask[0] > 0].mean() > 0.95
    assert not changed_mask[F.max_pool2d(source_mask, 31, 1, 15)[0] == 0].any()


def test_inputs_prepared_by_another_model_give_the_same_image(
    baseline_studio, studio, person, person_image, garment_images
):
    expected = baseline_studio.try_on(person_image, garment_images["tank"]).image
    assert baseline_studio.try_on(person, studio.garment(garment_images["tank"])).image == expected


def test_cp_vton_output_that_exposes_the_chest_is_rejected(person, garment_images, monkeypatch):
    studio = Studio("cp-vton")
    renderer = studio._predictor._renderer

    def render_bare_skin(*inputs):
        image, _, mask = renderer(*inputs)
        skin = np.zeros_like(image) + np.float32([-0.3, -0.5, -0.6])[:, None, None]
        return [skin, skin, 0.01 * mask]

    monkeypatch.setattr(studio._predictor, "_renderer", render_bare_skin)
    with pytest.raises(ExposureError):
        studio.try_on(person, garment_images["tank"])
