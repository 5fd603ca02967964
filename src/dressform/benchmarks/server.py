"""Measure the HTTP server's latency against the equivalent Python calls, and its behavior under overload."""

import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image

from dressform.arrays import Array
from dressform.benchmarks.try_on import IMAGE_SIZES
from dressform.errors import DressformError
from dressform.imaging.crops import Size
from dressform.imaging.writing import encode_output_image
from dressform.metrics.timing import Timing, measure_interleaved
from dressform.studio import Studio

LOAD_TEST_IMAGE_SIZE = (768, 1024)
CLIENT_COUNT = 32
RETRY_DELAY_SECONDS = 0.25  # shorter than the server's Retry-After, so that it stays overloaded
BASELINE_NAME = "the Python call"

type FormFields = dict[str, bytes] | dict[str, str]  # uploaded files, or the ids of earlier uploads


@contextmanager
def launch_server(*options: str) -> Iterator[tuple[str, psutil.Process]]:
    """Run `dressform serve` on an ephemeral loopback port, and yield its URL and its process."""
    command = [sys.executable, "-m", "dressform", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (words := server.stdout.readline().split())):
                raise DressformError("the server did not start")
            yield words[-1], psutil.Process(server.pid)
        finally:
            server.terminate()


def benchmark_server(
    person: Array,
    garment: Array,
    model: str,
    device: str,
    seconds: float,
    load_seconds: float,
    sizes: tuple[Size, ...] = IMAGE_SIZES,
) -> Iterator[Timing]:
    """Time requests for `seconds` at each of `sizes`, then load-test a new server for `load_seconds`.

    `person` and `garment` are (H, W, 3) uint8 RGB images.
    """
    studio = Studio(model, device)

    def call_studio(*inputs: Any) -> bytes:
        result = studio.try_on(*inputs)
        _ = result.confidence  # the server computes it for every response
        return encode_output_image(result.image, ".jpg")

    with launch_server("--model", model, "--device", device) as (url, _), _create_client(url) as client:
        for size in sizes:
            jpegs = {"person": _encode_jpeg(person, size), "garment": _encode_jpeg(garment, size)}
            prepared_inputs = studio.person(jpegs["person"]), studio.garment(jpegs["garment"])
            cases: dict[str, tuple[FormFields, tuple[object, ...]]] = {
                "prepared pair": (_upload_images(client, jpegs), prepared_inputs),
                "two JPEGs": (jpegs, tuple(jpegs.values())),
            }
            for name, (fields, inputs) in cases.items():
                latency, baseline_latency = measure_interleaved(
                    [partial(_fetch_try_on, client, fields), partial(call_studio, *inputs)], seconds
                )
                yield Timing(f"{name} over HTTP", size, latency, BASELINE_NAME, baseline_latency)

    person_jpegs, garment_jpegs = _encode_variants(person), _encode_variants(garment)
    pairs = [
        {"person": person_jpeg, "garment": garment_jpeg}
        for person_jpeg in person_jpegs
        for garment_jpeg in garment_jpegs
    ]
    with launch_server("--model", model, "--device", device) as (url, server), _create_client(url) as client:
        load_cases: list[tuple[FormFields, bytes]] = []
        for pair in pairs:
            expected = call_studio(*pair.values())
            load_cases += [(pair, expected), (_upload_images(client, pair), expected)]
        yield _run_load_test(url, server, load_cases, load_seconds)


def _run_load_test(url: str, server: psutil.Process, cases: list[tuple[FormFields, bytes]], seconds: float) -> Timing:
    """Send random `cases`, each a request and its expected response body, from `CLIENT_COUNT` clients for `seconds`."""
    deadline = time.monotonic() + seconds

    def run_client(seed: int) -> Counter[str]:
        outcome_counts = Counter[str]()
        rng = random.Random(seed)
        with _create_client(url) as client:
            while not outcome_counts or time.monotonic() < deadline:
                fields, expected = rng.choice(cases)
                response = _post_form(client, "try-on", fields)
                outcome_by_status = {200: "right" if response.content == expected else "wrong", 503: "busy"}
                outcome_counts[outcome_by_status.get(response.status_code, "errors")] += 1
                if response.status_code == 503:
                    time.sleep(RETRY_DELAY_SECONDS)
        return outcome_counts

    rss_megabytes: list[float] = []
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        futures = [executor.submit(run_client, seed) for seed in range(CLIENT_COUNT)]
        while len(rss_megabytes) < 2 or not all(future.done() for future in futures):
            rss_megabytes.append(server.memory_info().rss / 1e6)
            time.sleep(0.1)
    totals = sum((future.result() for future in futures), Counter[str]())
    summary = ", ".join(f"{totals[outcome]} {outcome}" for outcome in ("right", "wrong", "busy", "errors"))
    return Timing(
        f"each picture for {CLIENT_COUNT} clients",
        LOAD_TEST_IMAGE_SIZE,
        milliseconds=1000 * seconds / max(totals["right"], 1),
        megabytes=max(rss_megabytes),
        remark=f"({max(rss_megabytes[: len(rss_megabytes) // 2]):.0f} MB in the first half); {summary}",
    )


def _create_client(url: str) -> httpx.Client:
    base_url, _, token = url.partition("#token=")
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=f"{base_url}v1/", headers=headers, timeout=120, trust_env=False)


def _post_form(client: httpx.Client, route: str, fields: FormFields) -> httpx.Response:
    # A part without a filename is a text field.
    parts = {name: (None if isinstance(value, str) else name, value) for name, value in fields.items()}
    return client.post(route, files=parts)


def _fetch_try_on(client: httpx.Client, fields: FormFields) -> bytes:
    return _post_form(client, "try-on", fields).raise_for_status().content


def _upload_images(client: httpx.Client, jpegs: dict[str, bytes]) -> dict[str, str]:
    """Upload the "person" and "garment" `jpegs`, and return the form fields that refer to them by id."""
    routes = {"person": "people", "garment": "garments"}
    return {f"{name}_id": _post_form(client, routes[name], {name: jpeg}).json()["id"] for name, jpeg in jpegs.items()}


def _encode_jpeg(image: Array, size: Size) -> bytes:
    return encode_output_image(Image.fromarray(image).resize(size), ".jpg")


def _encode_variants(image: Array) -> list[bytes]:
    """Encode `image` and its mirror image. Distinct inputs expose a response that is sent to the wrong client."""
    return [_encode_jpeg(variant, LOAD_TEST_IMAGE_SIZE) for variant in (image, np.ascontiguousarray(image[:, ::-1]))]
