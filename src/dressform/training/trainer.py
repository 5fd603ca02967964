"""The training loop that all recipes share."""

import time
from collections import defaultdict

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from dressform.errors import DataError, ModelError
from dressform.training.checkpoint import Checkpoint, StageProgress
from dressform.training.loader import BatchDataset, collate_samples, get_default_worker_count, move_to_device
from dressform.training.logger import SHEET_SAMPLE_COUNT, TrainingLogger
from dressform.training.optimizer import Optimizer
from dressform.training.recipe import Batch, DataSplits, Stage
from dressform.training.settings import Settings


class _Objective(nn.Module):
    """Wraps a stage as a module, which accelerate needs for mixed precision and distributed training."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.trained, self._stage = stage.module, stage

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self._stage.compute_losses(batch).losses


class TrainingStep:
    """Runs one optimisation step of a stage per call."""

    def __init__(self, accelerator: Accelerator, network: nn.Module, stage: Stage, settings: Settings) -> None:
        network.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.requires_grad_(False).eval()
        stage.module.requires_grad_(True).train()
        self.optimizer = Optimizer(stage.module, settings.optimiser)
        self._accelerator = accelerator
        self._objective = accelerator.prepare(_Objective(stage))
        self._gradient_limit = settings.gradient_limit or torch.inf

    def __call__(self, batch: Batch, learning_rate: float) -> dict[str, Tensor]:
        self._objective.zero_grad()
        losses: dict[str, Tensor] = self._objective(batch)
        self._accelerator.backward(torch.stack(list(losses.values())).sum())
        if not nn.utils.clip_grad_norm_(self._objective.parameters(), self._gradient_limit).isfinite():
            raise ModelError("training has diverged; start another run with a lower learning_rate")
        self.optimizer.step(learning_rate)
        return losses


class Trainer:
    """Trains a network in place, stage by stage, resuming from its checkpoint."""

    def __init__(
        self, accelerator: Accelerator, network: nn.Module, data: DataSplits, settings: Settings, checkpoint: Checkpoint
    ) -> None:
        self._accelerator, self._network, self._data = accelerator, network, data
        self._settings, self._checkpoint = settings, checkpoint
        if settings.batch_size % accelerator.num_processes:
            raise DataError(
                f"batch_size {settings.batch_size} is not a multiple of {accelerator.num_processes} processes"
            )
        if checkpoint.network is not None:
            network.load_state_dict(checkpoint.network)

    def train(self, stages: list[Stage]) -> int:
        """Return the total step count, including the steps taken before resuming."""
        stage_end_steps = np.round(self._settings.steps * np.cumsum([stage.budget_fraction for stage in stages]))
        step_counts = np.diff(stage_end_steps, prepend=0).tolist()
        for stage_index, (stage, steps) in enumerate(zip(stages, step_counts, strict=True)):
            if stage.budget_fraction and (steps or self._settings.minutes):
                self._train_stage(stage, stage_index, steps)
        self._network.cpu().eval()
        return sum(progress.step for progress in self._checkpoint.stages.values())

    def _train_stage(self, stage: Stage, stage_index: int, steps: float) -> None:
        accelerator, settings = self._accelerator, self._settings
        progress = self._checkpoint.stages.setdefault(stage.name, StageProgress())

        def get_progress_fraction() -> float:
            if settings.minutes:
                return progress.seconds / 60 / (stage.budget_fraction * settings.minutes)
            return progress.step / steps

        if get_progress_fraction() >= 1:
            return
        take_step = TrainingStep(accelerator, self._network, stage, settings)
        if progress.optimiser is not None:
            take_step.optimizer.load_state_dict(progress.optimiser)
        sample_indices = range(accelerator.process_index, settings.batch_size, accelerator.num_processes)
        default_worker_count = get_default_worker_count(accelerator.device, accelerator.num_processes)
        batches = BatchDataset(self._data.training, (settings.seed, stage_index), sample_indices).iterate_from_step(
            progress.step, accelerator.device, default_worker_count if settings.workers is None else settings.workers
        )
        logger = None
        if accelerator.is_main_process:
            logger = TrainingLogger(self._checkpoint.path.parent, stage.name, progress.step, get_progress_fraction())
        last_save_seconds = progress.seconds
        try:
            while get_progress_fraction() < 1:
                start_time = time.monotonic()
                batch = next(batches)
                wait_seconds = time.monotonic() - start_time
                torch.manual_seed(hash((settings.seed, progress.step, accelerator.process_index)))
                warm_up_factor = (progress.step + 1) / max(settings.warm_up_steps, 1)
                decay_factor = (1 - get_progress_fraction()) / (1 - settings.steady_share)
                learning_rate = settings.learning_rate * min(warm_up_factor, 1, decay_factor)
                losses = take_step(batch, learning_rate)
                # The elapsed time is averaged over processes, so that they all stop at the same step.
                elapsed = torch.tensor(time.monotonic() - start_time, device=accelerator.device)
                seconds, *loss_values = accelerator.reduce(
                    torch.stack([elapsed, *losses.values()]).detach(), "mean"
                ).tolist()
                progress.step += 1
                progress.seconds += seconds
                if logger is None:
                    continue
                named_losses = dict(zip(losses, loss_values, strict=True))
                fraction = get_progress_fraction()
                logger.log_step(progress.step, fraction, named_losses, learning_rate, wait_seconds / seconds)
                if progress.step % settings.validate_every == 0 or fraction >= 1:
                    logger.log_validation(progress.step, *self._validate_stage(stage, batch))
                if progress.seconds - last_save_seconds >= settings.save_every_seconds or fraction >= 1:
                    self._checkpoint.network = self._network.state_dict()
                    progress.optimiser = take_step.optimizer.state_dict()
                    last_save_seconds = progress.seconds
                    self._checkpoint.save()
        finally:
            if logger:
                logger.close()

    @torch.no_grad()
    def _validate_stage(self, stage: Stage, training_batch: Batch) -> tuple[dict[str, float], list[Tensor]]:
        """Return the mean validation losses and sample images, of `training_batch` if there is no validation set."""
        samplers = self._data.validation
        mean_losses = defaultdict[str, float](float)
        stage.module.eval()
        torch.manual_seed(0)
        with self._accelerator.autocast():
            output = None if samplers else stage.compute_losses(training_batch)
            for first_index in reversed(range(0, len(samplers), SHEET_SAMPLE_COUNT)):
                sample_indices = range(first_index, min(first_index + SHEET_SAMPLE_COUNT, len(samplers)))
                batch = collate_samples([samplers[index](np.random.default_rng(index)) for index in sample_indices])
                output = stage.compute_losses(move_to_device(batch, self._accelerator.device))
                for name, loss in output.losses.items():
                    mean_losses[name] += loss.item() * len(sample_indices) / len(samplers)
            assert output is not None
            images = output.get_images()
        stage.module.train()
        return mean_losses, images
