import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dressform import Studio
from dressform.models import session
from dressform.models.batching import MAX_BATCH_SIZE, Batcher


def submit_concurrently(run_batch, samples):
    """Return a future for each of `samples`. The first batch blocks until all the calls are queued."""
    started = threading.Event()

    def run_when_all_queued(batch):
        while not started.is_set() and len(batcher._queue) < len(samples):
            time.sleep(0.001)
        started.set()
        return run_batch(batch)

    batcher = Batcher(run_when_all_queued)
    with ThreadPoolExecutor(len(samples)) as pool:
        return [pool.submit(batcher, [sample]) for sample in samples]


def test_calls_with_equal_shapes_are_batched_and_get_their_own_outputs():
    samples, batch_sizes = [np.full(2 + n % 2, n) for n in range(43)], []
    futures = submit_concurrently(lambda batch: batch_sizes.append(len(batch[0])) or [2 * batch[0]], samples)
    assert all(np.array_equal(future.result()[0], 2 * sample) for future, sample in zip(futures, samples, strict=True))
    assert len(batch_sizes) <= 5
    assert max(batch_sizes) == MAX_BATCH_SIZE
    assert set(batch_sizes) <= {1, 2, 4, 8, 16}


def test_batch_error_propagates_only_to_its_own_calls():
    futures = submit_concurrently(lambda batch: [batch[0].reshape(len(batch[0]), 2)], [np.ones(2), np.ones(3)] * 4)
    assert [type(future.exception()) for future in futures] == [type(None), ValueError] * 4


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setitem(session.PROVIDERS, "cuda", session.PROVIDERS["cpu"])
    monkeypatch.setattr(session.onnxruntime, "preload_dlls", lambda: None)


def test_batched_inference_matches_unbatched_inference(fake_gpu, monkeypatch, person_image, garment_images):
    studio, batch_sizes, run_next_batch = Studio(device="cuda"), {}, Batcher._run_next_batch
    person = studio.person(person_image)
    garments = [studio.garment(garment_images[name]) for name in ("tank", "t-shirt")]
    expected_images = [np.asarray(studio.try_on(person, garment).image, float) for garment in garments]

    def run_when_two_queued(batcher):
        deadline = time.monotonic() + 20
        while len(batcher._queue) < 2 and time.monotonic() < deadline:
            time.sleep(0.001)
        batch_sizes[batcher] = len(batcher._queue)
        run_next_batch(batcher)

    monkeypatch.setattr(Batcher, "_run_next_batch", run_when_two_queued)
    with ThreadPoolExecutor(2) as pool:
        garments[0], _ = pool.map(studio.garment, [garment_images["tank"]] * 2)
        actual_images = list(pool.map(lambda garment: studio.try_on(person, garment).image, garments))
    for expected, actual in zip(expected_images, actual_images, strict=True):
        assert np.abs(expected - actual).mean() < 0.05
    assert list(batch_sizes.values()) == [2] * 5  # the parser, screener, garment encoder, warp and shading graphs


def test_graph_with_fixed_batch_size_runs_on_a_gpu(fake_gpu, person_image, garment_images):
    actual, expected = (
        np.asarray(Studio("multi-warp", device).try_on(person_image, garment_images["tank"]).image)
        for device in ("cuda", "cpu")
    )
    assert np.abs(actual.astype(int) - expected).mean() < 0.05
