"""Time full-size CP-VTON against a reference implementation in eager float32 PyTorch. Both have random weights."""

import copy
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from dressform.arrays import Array
from dressform.metrics.timing import Timing, measure_interleaved, measure_median_milliseconds
from dressform.models.session import GraphSession
from dressform.networks.layers import UpsampleConv2d
from dressform.networks.vgg import Vgg
from dressform.parsing.image_parser import ImageParser
from dressform.training.hardware import create_accelerator
from dressform.training.label_cache import CachedPairSampler
from dressform.training.loader import BatchDataset, move_to_device
from dressform.training.quantization import quantize_graph
from dressform.training.recipe import Batch, Stage
from dressform.training.recipes.cp_vton.recipe import CpVtonRecipe, CpVtonSettings, export_cp_vton_graphs
from dressform.training.trainer import TrainingStep
from dressform.tryon.designs import CP_VTON_INPUT_SIZE, CpVtonDesign

BASELINE_NAME = "eager float32 PyTorch"
FULL_SIZE_DESIGN = CpVtonDesign(variant="code")
LEARNING_RATE = 1e-4


def make_reference_network[Network: nn.Module](network: Network) -> Network:
    """Return an equivalent copy of `network` with separate upsampling and convolution layers, as in the paper."""
    reference = copy.deepcopy(network)
    for name, layer in list(reference.named_modules()):
        if isinstance(layer, UpsampleConv2d):
            convolution = nn.Conv2d(layer.in_channels, layer.out_channels, 3, padding=1)
            convolution.load_state_dict(layer.state_dict())
            reference.set_submodule(name, nn.Sequential(nn.Upsample(scale_factor=2, mode=layer.mode), convolution))
    return reference


def benchmark_cp_vton(
    person: Array,
    garment: Array,
    device: str,
    seconds: float,
    design: CpVtonDesign = FULL_SIZE_DESIGN,
    perceptual_layers: int = 5,
) -> Iterator[Timing]:
    """Time inference and training steps, each for about `seconds`, on two (H, W, 3) uint8 RGB images."""
    with tempfile.TemporaryDirectory() as directory:
        vgg_path, label_path = Path(directory, "vgg.safetensors"), Path(directory, "pair.npz")
        save_file(Vgg("vgg16", ["pool5"]).state_dict(), vgg_path)
        settings = CpVtonSettings(design=design, perceptual_layers=perceptual_layers, perceptual_weights=vgg_path)
        recipe, baseline = CpVtonRecipe(settings), CpVtonRecipe(settings)
        baseline.network = make_reference_network(recipe.network)
        image_parser = ImageParser()
        labels = recipe.compute_labels(image_parser.parse_person(person), image_parser.segment_garment(garment))
        np.savez(label_path, allow_pickle=False, **labels)
        sampler = CachedPairSampler([label_path], recipe.create_transform())
        batches = BatchDataset(sampler, (0,), range(settings.batch_size))
        yield from _benchmark_inference(recipe, baseline, batches[0], device, seconds)
        yield from _benchmark_training(recipe, baseline, batches, device, seconds)


def _benchmark_inference(
    recipe: CpVtonRecipe, baseline: CpVtonRecipe, batch: Batch, device: str, seconds: float
) -> Iterator[Timing]:
    person, garment = batch["person"][0].numpy(), batch["product"][0].numpy()
    baseline_network = baseline.network.eval().to(device)
    float_graphs = export_cp_vton_graphs(recipe.network, store_float16=False)
    graphs_by_precision = {"float32": float_graphs}
    if device == "cpu":
        graphs_by_precision["8-bit"] = float_graphs | {
            name: quantize_graph(float_graphs[name], inputs)
            for name, inputs in recipe.get_calibration_inputs(batch).items()
        }

    def run_graphs(sessions: dict[str, GraphSession], features: list[Array] | None = None) -> list[Array]:
        """Run one try-on, and return the encoders' features. Passing `features` skips the encoders."""
        features = features or [*sessions["person"](person), *sessions["product"](garment)]
        sessions["renderer"](person, sessions["warper"](*features, garment)[1])
        return features

    @torch.inference_mode()
    def run_baseline() -> object:
        person_input, garment_input = (batch[key][:1].to(device) for key in ("person", "product"))
        warped_garment = baseline_network.warp_garment(person_input, garment_input).warped
        return baseline_network["renderer"](person_input, warped_garment).image.cpu()

    for precision, graphs in graphs_by_precision.items():
        run_uncached = partial(run_graphs, {name: GraphSession(graph, device) for name, graph in graphs.items()})
        run_cached = partial(run_uncached, run_uncached())
        *latencies, baseline_latency = measure_interleaved([run_uncached, run_cached, run_baseline], seconds)
        for case, latency in zip(("a new pair", "a prepared pair"), latencies, strict=True):
            yield Timing(f"CP-VTON, {precision}, {case}", CP_VTON_INPUT_SIZE, latency, BASELINE_NAME, baseline_latency)


def _benchmark_training(
    recipe: CpVtonRecipe, baseline: CpVtonRecipe, batches: BatchDataset, device: str, seconds: float
) -> Iterator[Timing]:
    accelerator = create_accelerator(device)
    batch = move_to_device(batches[0], accelerator.device)
    for stage, baseline_stage in zip(recipe.build_stages(), baseline.build_stages(), strict=True):
        training_step = TrainingStep(accelerator, recipe.network, stage, recipe.settings)
        baseline.network.requires_grad_(False).eval()
        baseline_stage.module.requires_grad_(True).train()
        optimizer = torch.optim.Adam(baseline_stage.module.parameters(), LEARNING_RATE, (0.5, 0.999))
        latency, baseline_latency = measure_interleaved(
            [partial(_run_step, training_step, batch), partial(_run_baseline_step, baseline_stage, optimizer, batch)],
            seconds,
        )
        name = f"CP-VTON, a {stage.name} training step"
        yield Timing(name, CP_VTON_INPUT_SIZE, latency, BASELINE_NAME, baseline_latency)
    loading_latency = measure_median_milliseconds(lambda: batches[0], seconds)
    yield Timing("CP-VTON, loading a step's batch", CP_VTON_INPUT_SIZE, loading_latency)


def _run_step(training_step: TrainingStep, batch: Batch) -> list[float]:
    return [loss.item() for loss in training_step(batch, LEARNING_RATE).values()]


def _run_baseline_step(stage: Stage, optimizer: torch.optim.Optimizer, batch: Batch) -> float:
    optimizer.zero_grad()
    loss: Tensor = torch.stack(list(stage.compute_losses(batch).losses.values())).sum()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    return loss.item()
