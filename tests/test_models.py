import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from dressform import ModelError, Studio
from dressform.matching import cache
from dressform.models import session
from dressform.models.manifest import MANIFEST_FILENAME, WEIGHTS_DIRECTORY, Model
from dressform.models.session import GraphSession, TypedGraph
from dressform.networks.parser import ParserNetwork
from dressform.networks.part_warp import GarmentEncoder, WarpLayoutNetwork
from dressform.networks.shading import ShadingNetwork
from dressform.parsing.labels import merge_fine_labels
from dressform.training.export import load_onnx_weights
from dressform.training.recipes.parser.migration import migrate_weights
from dressform.tryon.default.graph_outputs import WarpOutputs
from dressform.tryon.rules.light import build_shading_inputs


@pytest.fixture
def shading_inputs(studio, person, garment_images):
    prediction = studio.try_on(person, garment_images["tank"]).layers[0].prediction
    return build_shading_inputs(prediction.upper_body, prediction.garment, prediction.warp)


def assert_graph_matches_network(network, graph, inputs):
    load_onnx_weights(network, graph)
    with torch.no_grad():
        expected = network.eval()(*(torch.tensor(array)[None] for array in inputs))
    for actual_output, expected_output in zip(GraphSession(graph)(*inputs), expected, strict=True):
        np.testing.assert_allclose(actual_output, expected_output[0], atol=5e-3)


@pytest.mark.parametrize("step", [4, 8])
def test_parser_graph_matches_pytorch(person_image, step):
    graph = Model.open(Path(__file__).parents[1] / "checkpoints/parser", "parser").read_graph("parser")
    assert_graph_matches_network(ParserNetwork(), graph, [person_image[::step, ::step].copy()])


def test_shipped_parser_keeps_its_predictions_when_migrated(person_image):
    network, graph = ParserNetwork(), Model.open("parser", "parser").read_graph("parser")
    network.register_load_state_dict_pre_hook(migrate_weights)
    load_onnx_weights(network, graph)
    image = person_image[::4, ::4].copy()
    label_logits, joint_logits, *_ = GraphSession(graph)(image)
    with torch.no_grad():
        actual_label_logits, actual_joint_logits, _ = network.eval()(torch.tensor(image)[None])
    actual = merge_fine_labels(actual_label_logits[0].softmax(0).numpy())
    np.testing.assert_allclose(actual, torch.tensor(label_logits).softmax(0), atol=5e-3)
    np.testing.assert_allclose(actual_joint_logits[0], joint_logits, atol=5e-3)


def test_encoder_and_warp_graphs_match_pytorch(studio, person, garment_images):
    model, garment_inputs = Model.open("default", "part-warp"), studio.garment(garment_images["t-shirt"]).encoding.upper
    assert_graph_matches_network(
        GarmentEncoder(), model.read_graph("reader"), [np.random.default_rng(0).random((4, 160, 128), np.float32)]
    )
    assert_graph_matches_network(
        WarpLayoutNetwork(),
        model.read_graph("fitter"),
        [*person.preprocessed.upper_body.inputs, *garment_inputs.features],
    )


def test_shading_graph_matches_pytorch(shading_inputs):
    assert_graph_matches_network(
        ShadingNetwork(), Model.open("default", "part-warp").read_graph("shader"), shading_inputs
    )


def test_int8_graphs_match_float_graphs(studio, person, garment_images, shading_inputs):
    model, garment_inputs = Model.open("default", "part-warp"), studio.garment(garment_images["t-shirt"]).encoding.upper
    assert (
        model.read_fastest_graph("fitter", "cuda")
        == model.read_graph("fitter")
        != model.read_fastest_graph("fitter", "cpu")
    )

    def run_float_and_int8(name, inputs):
        return (
            GraphSession(graph)(*inputs) for graph in (model.read_graph(name), model.read_fastest_graph(name, "cpu"))
        )

    (float_grids, float_logits, *_), (int8_grids, int8_logits, *_) = run_float_and_int8(
        "fitter", [*person.preprocessed.upper_body.inputs, *garment_inputs.features]
    )
    assert np.abs(float_grids - int8_grids).mean() < 0.25 / 64  # a quarter of a crop pixel
    assert (float_logits.argmax(axis=0) == int8_logits.argmax(axis=0)).mean() > 0.99
    for float_map, int8_map in zip(*run_float_and_int8("shader", shading_inputs), strict=True):
        assert np.abs(float_map - int8_map).mean() < 0.015


def test_shipped_weights_fit_the_size_limits_and_have_complete_manifests():
    sizes = [file.stat().st_size for file in WEIGHTS_DIRECTORY.glob("*/*.onnx")]
    assert max(sizes) <= 15e6
    assert sum(sizes) <= 40e6
    for directory in WEIGHTS_DIRECTORY.iterdir():
        manifest = json.loads((directory / MANIFEST_FILENAME).read_text())
        assert all(manifest.values())
        assert "CC-BY-NC-4.0" in manifest["licence"]
        assert {file.stem for file in directory.glob("*.onnx")} == manifest["sha256"].keys()


def edit_manifest(directory, **changes):
    (directory / MANIFEST_FILENAME).write_text(
        json.dumps(json.loads((directory / MANIFEST_FILENAME).read_text()) | changes)
    )


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (lambda directory: (directory / "fitter-int8.onnx").unlink(), "fitter-int8.onnx: the weights cannot be read"),
        (
            lambda directory: os.truncate(directory / "reader-int8.onnx", 9999),
            "reader-int8.onnx: the weights are damaged",
        ),
        (lambda directory: (directory / MANIFEST_FILENAME).unlink(), "not a shipped model or a model directory"),
        (lambda directory: (directory / MANIFEST_FILENAME).write_text("[1, 2"), "the manifest is damaged"),
        (lambda directory: edit_manifest(directory, sha256=[]), "the manifest is damaged"),
        (lambda directory: edit_manifest(directory, sha256={"../reader": "0"}), "a graph name may contain only"),
        (lambda directory: edit_manifest(directory, sha256={"reader": 1}), "sha256: expected"),
        (lambda directory: edit_manifest(directory, sha256={}), "lists no graph named 'reader'"),
        (lambda directory: edit_manifest(directory, licence=None), "licence: expected str, got None"),
        (lambda directory: edit_manifest(directory, commands="train"), "commands: expected list"),
        (lambda directory: edit_manifest(directory, preprocessing=[]), "preprocessing: expected dict"),
        (
            lambda directory: edit_manifest(directory, preprocessing={"tailoring": {"skirt_waist": "1"}}),
            "expected float",
        ),
        (lambda directory: edit_manifest(directory, format_version=0), "format_version: expected 1"),
        (lambda directory: edit_manifest(directory, format_version=99), "needs a later release"),
        (
            lambda directory: edit_manifest(directory, architecture="parser"),
            "expected a part-warp or cp-vton or multi-warp model",
        ),
    ],
)
def test_corrupt_model_is_rejected(tmp_path, corrupt_model, message):
    directory = shutil.copytree(WEIGHTS_DIRECTORY / "default", tmp_path / "model")
    corrupt_model(directory)
    with pytest.raises(ModelError, match=message):
        Studio(directory)


def test_unknown_device_is_rejected():
    with pytest.raises(ModelError, match="'tpu' is not available"):
        Studio(device="tpu")


def test_telemetry_is_disabled_before_onnx_runtime_loads_and_pytorch_is_not_imported():
    script = """
import os, sys
values = []
def record_import(event, args):
    if event == "import" and args[0] == "onnxruntime":
        values.append(os.getenv("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(record_import)
import dressform.cli
dressform.Studio()
assert values == ["1"] and "torch" not in sys.modules, values
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", script], env=environment, check=False).returncode == 0


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_gpu_startup_failure_is_an_error_and_not_a_fallback(monkeypatch):
    if "CUDAExecutionProvider" in session.onnxruntime.get_available_providers():
        pytest.skip("needs ONNX Runtime's CPU build")
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: list(session.PROVIDERS.values()))
    monkeypatch.setattr(session.onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(ModelError, match="could not be started"):
        GraphSession(Model.open("default", "part-warp").read_graph("shader"), "cuda")


def test_a_provider_failure_during_inference_is_an_error_and_not_a_fallback(shading_inputs, monkeypatch):
    graph = GraphSession(Model.open("default", "part-warp").read_graph("shader"))
    native_session = Mock(wraps=graph._session._sess)
    native_session.run.side_effect = EPFail("device lost")
    monkeypatch.setattr(graph._session, "_sess", native_session)
    with pytest.raises(ModelError, match="failed during inference: device lost"):
        graph(*shading_inputs)


def test_graph_with_unexpected_outputs_is_rejected_on_load():
    with pytest.raises(ModelError, match=r"outputs sampling_grids, .* got 2 output"):
        TypedGraph(Model.open("default", "part-warp").read_graph("shader"), WarpOutputs)


def test_the_match_cache_key_depends_on_every_input(input_paths, monkeypatch):
    person_path, garment_path = input_paths
    keys = {
        cache.make_cache_key("product", garment_path, None, "a"),
        cache.make_cache_key("person", garment_path, None, "a"),
        cache.make_cache_key("product", person_path, None, "a"),
        cache.make_cache_key("product", garment_path, "top", "a"),
        cache.make_cache_key("product", garment_path, None, "b"),
    }
    monkeypatch.setattr(cache, "PREPROCESSING_REVISION", b"2")
    keys.add(cache.make_cache_key("product", garment_path, None, "a"))
    monkeypatch.setattr(cache, "get_decoder_revision", lambda path: b"color")
    keys.add(cache.make_cache_key("product", garment_path, None, "a"))
    assert len(keys) == 7


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_a_forked_child_can_use_and_free_an_inherited_studio(input_paths):
    script = """
import gc, os, signal, sys
from dressform import Studio
from dressform.models import session
session.CORE_COUNT = 4  # so that every session has a thread pool
studio = Studio()
expected = studio.try_on(*sys.argv[1:]).image
for action in ("free", "use", "exit"):
    if (process_id := os.fork()) == 0:
        signal.alarm(60)
        if action == "use":
            assert studio.try_on(*sys.argv[1:]).image == expected
        if action != "exit":
            del studio
            gc.collect()
        sys.exit()
    assert os.waitpid(process_id, 0)[1] == 0, action
"""
    assert subprocess.run([sys.executable, "-c", script, *input_paths], check=False).returncode == 0
