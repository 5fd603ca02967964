"""Select the device and the precision, and join the launcher's process group."""

from datetime import timedelta

import torch
from accelerate import Accelerator, PartialState

from dressform.errors import ModelError

LABELING_TIMEOUT = timedelta(days=1)  # other processes wait while the main process labels the data


def has_bfloat16(device: str) -> bool:
    """Return whether `device` has native bfloat16. Emulated bfloat16 is many times slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def create_accelerator(device: str = "auto") -> Accelerator:
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available = [name for name, is_available in availability.items() if is_available]
    device = available[0] if device == "auto" else device
    if device not in available:
        raise ModelError(f"device {device!r} is not available for training; PyTorch has {', '.join(available)}")
    PartialState(cpu=device == "cpu", timeout=LABELING_TIMEOUT)
    return Accelerator(cpu=device == "cpu", mixed_precision="bf16" if has_bfloat16(device) else "no")
