"""Execute tasks on Ray Data. Tasks contain paths and no pixels, so every node must see the same files."""

import logging
import os
import pickle
import secrets
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from dressform.catalog.executors import Executor
from dressform.catalog.worker import EmbeddingTask, TryOnTask, Worker, WorkerConfig
from dressform.errors import DressformError

TASKS_PER_BLOCK = 16
CORES_PER_WORKER = 2
MAX_TASK_RETRIES = 3  # Ray's default is unlimited, even for a block that crashes every worker


class _Worker:
    def __init__(self, config: WorkerConfig, directory: Path) -> None:
        with suppress(OSError):  # a node without `directory` can still read absolute paths
            os.chdir(directory)
        self._worker = Worker(config)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        blocks = [[(index, self._worker(task)) for index, task in pickle.loads(block)] for block in batch["item"]]
        return {"item": np.array([pickle.dumps(outcomes) for outcomes in blocks], object)}


@contextmanager
def open_ray_executor(address: str | None = None) -> Iterator[Executor]:
    """Connect to the cluster at `address`, or start a local Ray instance if it is None."""
    # Ray reads these as it is imported, and its own processes inherit them.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # under `uv run`, Ray would upload the working directory
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # binds Ray to loopback, on Linux too
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))  # excludes other local users
    import ray

    local_options: dict[str, Any] = (
        {"include_dashboard": False, "object_store_memory": 100 << 20} if address is None else {}
    )
    try:
        # Without a dashboard this server holds only the usage module, which queries the clouds' metadata
        # addresses even when reporting is off. Ray has no option to leave it out.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local_options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise DressformError(f"Ray cannot be started or reached: {' '.join(str(error).split())}") from error
    try:
        yield _execute_on_ray
    except ray.exceptions.RayError as error:
        raise DressformError(f"the Ray job failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.shutdown()


def _execute_on_ray(worker: Worker, tasks: Sequence[EmbeddingTask | TryOnTask]) -> Iterator[tuple[int, Any]]:
    import ray.data

    if not tasks:
        return
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # nothing else limits the retries
    ray.data.DataContext.get_current().enable_progress_bars = False
    # Parser outputs are not cached, because another worker may run the image's try-ons.
    indexed_tasks = list(
        enumerate(task._replace(cache_parse=False) if isinstance(task, EmbeddingTask) else task for task in tasks)
    )
    blocks = [
        pickle.dumps(indexed_tasks[start : start + TASKS_PER_BLOCK]) for start in range(0, len(tasks), TASKS_PER_BLOCK)
    ]
    resources = ray.cluster_resources()
    core_count, gpu_count = min(CORES_PER_WORKER, max(resources.get("CPU", 0), 1)), int(worker.config.device == "cuda")
    worker_count = resources.get("GPU", 0) if gpu_count else resources.get("CPU", 0) // core_count
    outcomes = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map_batches(
        _Worker,
        fn_constructor_args=[worker.config, Path.cwd()],
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=int(np.clip(worker_count, 1, len(blocks)))),
        num_cpus=core_count,
        num_gpus=gpu_count,
        max_task_retries=MAX_TASK_RETRIES,
    )
    for batch in outcomes.iter_batches(batch_size=None, prefetch_batches=0):
        for block in batch["item"]:
            yield from pickle.loads(block)
