"""Load weight files, and the ImageNet backbones of the metrics and perceptual losses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from dressform.errors import ModelError, format_path
from dressform.networks.hub import download_weights
from dressform.networks.legacy_weights import read_legacy_weights
from dressform.networks.vgg import Vgg

HUB_REPOSITORY_TEMPLATE = "timm/{}.tv_in1k"  # torchvision's weights
ZIP_SIGNATURE = b"PK\x03\x04"


def load_tensors(path: Path) -> Mapping[str, Any]:
    """Read a PyTorch or safetensors file without executing code from it. Return {} if it holds no mapping."""
    try:
        content = load_file(path) if path.suffix == ".safetensors" else _load_torch_file(path)
    except OSError as error:
        raise ModelError(f"{format_path(path)}: {error.strerror or 'the file is missing or damaged'}") from error
    except Exception as error:  # an unpickler can raise any exception on a corrupt file
        raise ModelError(
            f"{format_path(path)}: is damaged, or holds code besides weights, which is never run"
        ) from error
    return content if isinstance(content, Mapping) else {}


def _load_torch_file(path: Path) -> object:
    with path.open("rb") as file:
        is_zip = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
        file.seek(0)
        return torch.load(file, "cpu", weights_only=True) if is_zip else read_legacy_weights(file)


def download_backbone(name: str, error_hint: str = "") -> Path:
    """Return the cached weights of the timm model `name`. `error_hint` is appended to a download error's message."""
    repository = HUB_REPOSITORY_TEMPLATE.format(name)
    try:
        return download_weights(repository)
    except OSError as error:
        raise ModelError(f"{repository} cannot be downloaded from the Hugging Face hub{error_hint}") from error


def load_pretrained_vgg(name: str, taps: Sequence[str], path: Path, normalize_input: bool = True) -> Vgg:
    """Return the frozen VGG `name`, truncated after the last of `taps`, with the weights in the file at `path`."""
    vgg = Vgg(name, taps, normalize_input).requires_grad_(False)
    try:
        weights = load_tensors(path)
        vgg.load_state_dict({key: weights[key] for key in vgg.state_dict()})
    except (KeyError, RuntimeError, ModelError) as error:
        raise ModelError(f"{format_path(path)}: cannot be read as the weights of {name}") from error
    vgg.to(memory_format=torch.channels_last)
    return vgg
