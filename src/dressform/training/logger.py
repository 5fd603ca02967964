"""Log a training run: a progress bar, TensorBoard scalars and sample sheets."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dressform.imaging.writing import write_image
from dressform.tryon.preprocessing import to_uint8_image

SCALAR_LOG_INTERVAL = 10
SHEET_SAMPLE_COUNT = 8


class TrainingLogger:
    """Logs one stage. Events after `step`, from a run that was killed after its last checkpoint, are purged."""

    def __init__(self, run_directory: Path, stage_name: str, step: int, progress_fraction: float) -> None:
        self._sheet_path = run_directory / f"samples-{stage_name}.png"
        self._moving_averages: dict[str, float] = {}
        self._writer = SummaryWriter(
            str(run_directory / "tensorboard" / stage_name), purge_step=step + 1, flush_secs=30
        )
        bar_format = "{desc} {percentage:3.0f}% {bar} {remaining} left{postfix}"
        self._progress_bar = tqdm(
            desc=stage_name, total=1, initial=min(progress_fraction, 1), bar_format=bar_format, mininterval=5
        )

    def log_step(
        self, step: int, progress_fraction: float, losses: dict[str, float], learning_rate: float, wait_fraction: float
    ) -> None:
        """`wait_fraction` is the fraction of the step's duration spent waiting for its batch."""
        for name, loss in losses.items():
            self._moving_averages[name] = 0.98 * self._moving_averages.get(name, loss) + 0.02 * loss
        self._progress_bar.set_postfix({"step": str(step), **self._moving_averages}, refresh=False)
        self._progress_bar.update(min(progress_fraction, 1) - self._progress_bar.n)
        if step % SCALAR_LOG_INTERVAL == 1:
            self._log_scalars("training", losses, step)
            self._log_scalars("run", {"learning_rate": learning_rate, "waiting_for_data": wait_fraction}, step)

    def log_validation(self, step: int, losses: dict[str, float], image_batches: list[Tensor]) -> None:
        self._log_scalars("validation", losses, step)
        sheet = draw_sample_sheet(image_batches)
        self._writer.add_image("samples", np.asarray(sheet), step, dataformats="HWC")
        write_image(sheet, self._sheet_path)

    def close(self) -> None:
        self._progress_bar.close()
        self._writer.close()

    def _log_scalars(self, group: str, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)


def draw_sample_sheet(image_batches: list[Tensor]) -> Image.Image:
    """Tile (B, 1 or 3, H, W) batches in [-1, 1] into an image with one row per batch and one column per sample."""
    size = image_batches[0].shape[2:]
    rows = [F.interpolate(images[:SHEET_SAMPLE_COUNT].float(), size).expand(-1, 3, -1, -1) for images in image_batches]
    sheet = torch.cat([torch.cat(list(row), dim=2) for row in rows], dim=1)
    return Image.fromarray(to_uint8_image(sheet.cpu().numpy()))
