"""Batches that depend only on the seed and the step, so that a resumed run matches an uninterrupted one."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from dressform.training.recipe import Batch, Sample, Sampler

MAX_WORKER_COUNT = 8


def collate_samples(samples: Sequence[Sample]) -> Batch:
    return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in samples[0]}


@dataclass(frozen=True)
class BatchDataset(Dataset[Batch]):
    sampler: Sampler
    seed: tuple[int, ...]
    sample_indices: range  # the indices within each batch that this process loads

    def __getitem__(self, step: int) -> Batch:
        return collate_samples(
            [self.sampler(np.random.default_rng([*self.seed, step, index])) for index in self.sample_indices]
        )

    def iterate_from_step(self, first_step: int, device: torch.device, worker_count: int) -> Iterator[Batch]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=itertools.count(first_step),
            num_workers=worker_count,
            pin_memory=device.type == "cuda",
            worker_init_fn=_disable_opencv_threads,
            # A forked worker would inherit locks held by the threads of OpenCV and ONNX Runtime.
            multiprocessing_context="spawn" if worker_count else None,
        )
        return (move_to_device(batch, device) for batch in loader)


def move_to_device(batch: Batch, device: torch.device) -> Batch:
    return {key: tensor.to(device, non_blocking=device.type == "cuda") for key, tensor in batch.items()}


def get_default_worker_count(device: torch.device, process_count: int) -> int:
    """A CPU training step uses every core, and a loader worker that occupies one stalls the step's other threads."""
    core_count = (os.cpu_count() or 1) // process_count
    return min(core_count // 8 if device.type == "cpu" else max(core_count - 1, 1), MAX_WORKER_COUNT)


def _disable_opencv_threads(worker_id: int) -> None:
    cv2.setNumThreads(1)
