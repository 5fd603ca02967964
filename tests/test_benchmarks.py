"""Check what the benchmarks run and report. The clock is replaced wherever a latency is asserted."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from dressform.benchmarks import cp_vton, try_on
from dressform.metrics import timing
from dressform.metrics.timing import Timing, measure_interleaved, measure_median_milliseconds
from dressform.networks.layers import UpsampleConv2d
from dressform.tryon.designs import CpVtonDesign


class FakeClock:
    def __init__(self):
        self.seconds = 0
        self.calls = []

    def create_workload(self, name, durations):
        """Return a workload whose calls take the successive `durations`, in seconds."""
        remaining_durations = iter(durations)

        def run_workload():
            self.calls.append(name)
            self.seconds += next(remaining_durations)

        return run_workload


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds, sleep=lambda _: None))
    return clock


@pytest.mark.parametrize(("seconds", "expected_call_count", "expected_median"), [(0, 4, 2000), (20, 6, 4000)])
def test_median_excludes_the_warm_up_run(clock, seconds, expected_call_count, expected_median):
    workload = clock.create_workload("workload", [100, 1, 9, 2, 4, 5, 100])
    assert measure_median_milliseconds(workload, seconds) == expected_median
    assert len(clock.calls) == expected_call_count


def test_interleaved_workloads_alternate(clock):
    workloads = [clock.create_workload("a", [50, 1, 50, 2, 50, 9]), clock.create_workload("b", [7] * 6)]
    assert measure_interleaved(workloads, seconds=0) == [2000, 7000]
    assert "".join(clock.calls) == "aabbaabbaabb"


def test_timing_shows_the_speedup_over_its_baseline():
    row = Timing("job", (192, 256), 4, "baseline", 10, megabytes=300)
    assert " ".join(str(row).split()) == "192x256 job 4.0 ms 2.50x baseline peak 300 MB"


def test_try_on_benchmark_runs_each_interface_at_the_requested_size(person_image, garment_images, monkeypatch):
    outputs, saved_images = [], []

    def run_once(workload, seconds):
        outputs.append(output := workload())
        if command := getattr(output, "args", None):
            saved_images.append(np.array(Image.open(command[command.index("-o") + 1])))
        return len(outputs)

    monkeypatch.setattr(try_on, "measure_median_milliseconds", run_once)
    size = (192, 256)
    rows = list(try_on.benchmark_try_on(person_image, garment_images["t-shirt"], "default", "cpu", 0, sizes=(size,)))
    names = ["prepare a person", "prepare a garment", "prepared pair", "two JPEGs to a JPEG", "whole command"]
    assert rows == [Timing(name, size, latency) for latency, name in enumerate(names, start=1)]
    person, garment, result, _, process = outputs
    assert person.parsed.photo.pixels.shape == garment.segmented.photo.pixels.shape == (256, 192, 3)
    assert process.args[:4] == [sys.executable, "-m", "dressform", "try"]
    (command_image,) = saved_images
    command_error, input_error = (
        np.abs(np.asarray(result.image, float) - image).mean() for image in (command_image, person.parsed.photo.pixels)
    )
    assert command_error < input_error / 3


def test_reference_network_computes_the_same_function():
    torch.manual_seed(0)
    network = torch.nn.Sequential(UpsampleConv2d(3, 4, "bilinear"), UpsampleConv2d(4, 2, "nearest")).eval()
    reference = cp_vton.make_reference_network(network)
    assert not any(isinstance(layer, UpsampleConv2d) for layer in reference.modules())
    inputs = torch.randn(2, 3, 8, 6)
    with torch.no_grad():
        torch.testing.assert_close(reference(inputs), network(inputs))


def test_cp_vton_benchmark_reports_each_workload_beside_its_baseline(person_image, garment_images, monkeypatch):
    outputs = []

    def run_once(workloads, seconds):
        outputs.append([workload() for workload in workloads])
        return [10 * len(outputs) + index for index in range(len(workloads))]

    monkeypatch.setattr(cp_vton, "measure_interleaved", run_once)
    *rows, loading_row = cp_vton.benchmark_cp_vton(
        person_image, garment_images["t-shirt"], "cpu", seconds=0, design=CpVtonDesign(2), perceptual_layers=1
    )
    assert [(row.job.removeprefix("CP-VTON, "), row.milliseconds, row.peer_milliseconds) for row in rows] == [
        ("float32, a new pair", 10, 12),
        ("float32, a prepared pair", 11, 12),
        ("8-bit, a new pair", 20, 22),
        ("8-bit, a prepared pair", 21, 22),
        ("a warp training step", 30, 31),
        ("a try-on training step", 40, 41),
    ]
    for losses, baseline_loss in outputs[2:]:  # both sides start from the same weights and batch
        assert sum(losses) == pytest.approx(baseline_loss, rel=0.05)
    assert (loading_row.job, loading_row.peer) == ("CP-VTON, loading a step's batch", None)


def test_catalog_benchmark_prints_one_json_object_per_row(run_cli, capsys):
    assert run_cli("bench", "catalog", "--jobs", 3, "--seconds", 0.01, "--json") == 0
    search_row, catalog_row = map(json.loads, capsys.readouterr().out.splitlines())
    assert search_row.keys() == {"job", "milliseconds"}
    assert search_row["job"].startswith("top 25 of 400,000 ")
    assert catalog_row.keys() - {"megabytes"} == {"job", "size_wh", "milliseconds", "peer", "peer_milliseconds"}
    assert catalog_row["job"].endswith(" of 3")
    assert catalog_row["size_wh"] == [768, 1024]
    if sys.platform == "linux":
        assert 50 < catalog_row["megabytes"] < 1000
