"""Convert checkpoints of the CP-VTON and CP-VTON+ authors' code into a model directory."""

import hashlib
import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from dressform.errors import ModelError, format_path
from dressform.imaging.writing import check_replaceable
from dressform.metrics.pretrained import load_tensors
from dressform.models.manifest import MANIFEST_FILENAME, Model
from dressform.networks.cp_vton import PERSON_CHANNEL_COUNT, CpVtonNetwork
from dressform.training.provenance import DataTerms, read_manifest
from dressform.training.recipes.cp_vton.recipe import export_cp_vton_graphs
from dressform.tryon.cp_vton import predictor as cp_vton
from dressform.tryon.designs import CpVtonDesign

UPSTREAM_PREFIXES = {
    "person.layers.": "extractionA.model.",
    "product.layers.": "extractionB.model.",
    "warper.layers.": "regression.conv.",
    "warper.offsets.": "regression.linear.",
}
INNERMOST_DEPTH = 5
COMMAND_PREFIX = "dressform import-checkpoint "
FIRST_WARP_KERNEL, FIRST_TRY_ON_KERNEL = "extractionB.model.0.weight", "model.model.0.weight"


def import_checkpoint(
    gmm_path: Path,
    tom_path: Path,
    model_directory: Path,
    terms: DataTerms,
    align_corners: bool = True,
    overwrite: bool = False,
) -> Model:
    gmm_state = _load_state_dict(gmm_path, FIRST_WARP_KERNEL, "GMM")
    tom_state = _load_state_dict(tom_path, FIRST_TRY_ON_KERNEL, "TOM")
    width, garment_channel_count = gmm_state[FIRST_WARP_KERNEL].shape[:2]
    is_plus = garment_channel_count == 1
    if is_plus != (tom_state[FIRST_TRY_ON_KERNEL].shape[1] == PERSON_CHANNEL_COUNT + 4):
        variants = ("CP-VTON+", "CP-VTON") if is_plus else ("CP-VTON", "CP-VTON+")
        raise ModelError(
            f"{format_path(gmm_path)} is of {variants[0]}, but {format_path(tom_path)} is of {variants[1]}"
        )
    try:
        grid = math.isqrt(len(gmm_state["regression.linear.bias"]) // 2)
        design = CpVtonDesign(width, "code", is_plus, grid=grid, align_corners=align_corners)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{format_path(gmm_path)}: its regressor is missing or has an unknown shape") from error

    network = CpVtonNetwork(design)
    if not overwrite:
        _check_output_directory(model_directory, network.keys())
    state = network.state_dict()
    for path, actual_state, is_try_on in ((gmm_path, gmm_state, False), (tom_path, tom_state, True)):
        key_map = {to_upstream_key(name): name for name in state if name.startswith("renderer") == is_try_on}
        _check_state_dict(path, actual_state, {upstream_key: state[key] for upstream_key, key in key_map.items()})
        state |= {
            key: actual_state[upstream_key] for upstream_key, key in key_map.items() if upstream_key in actual_state
        }
    network.load_state_dict(state)

    flags = [] if align_corners else ["--no-align-corners"]
    command = COMMAND_PREFIX + shlex.join([gmm_path.name, tom_path.name, *flags, "-o", model_directory.absolute().name])
    return Model.write(
        model_directory,
        export_cp_vton_graphs(network, store_float16=False),
        architecture=cp_vton.ARCHITECTURE,
        preprocessing=cp_vton.PREPROCESSING | {"design": asdict(design)},
        **terms.build_provenance("not stated", command, {}, None),
    )


def _check_output_directory(model_directory: Path, graph_names: Iterable[str]) -> None:
    """Raise if the import would replace any file but those of an earlier import."""
    manifest = read_manifest(model_directory, cp_vton.ARCHITECTURE)
    is_imported = bool(manifest and manifest.commands and manifest.commands[-1].startswith(COMMAND_PREFIX))
    check_replaceable(model_directory / MANIFEST_FILENAME, lambda _: is_imported)
    graph_hashes = manifest.sha256 if manifest else {}
    for name in graph_names:
        check_replaceable(
            model_directory / f"{name}.onnx",
            lambda path: hashlib.sha256(path.read_bytes()).hexdigest() == graph_hashes.get(path.stem),
        )


def to_upstream_key(key: str) -> str:
    """Map a `CpVtonNetwork` state key to the authors' key. Their U-Net nests each level inside its parent's layers."""
    if match := re.fullmatch(r"renderer\.unet\.(down|up)\.(\d)\.0\.(\w+)", key):
        depth = int(match[2])
        level_prefix = "model.model." + "".join("3.model." if outer else "1.model." for outer in range(depth))
        layer_index = min(depth, 1) if match[1] == "down" else 4 if depth in (0, INNERMOST_DEPTH) else 6
        return f"{level_prefix}{layer_index}.{match[3]}"
    prefix = next(prefix for prefix in UPSTREAM_PREFIXES if key.startswith(prefix))
    return UPSTREAM_PREFIXES[prefix] + key.removeprefix(prefix)


def _load_state_dict(path: Path, first_kernel_key: str, module_name: str) -> dict[str, Tensor]:
    stored = load_tensors(path)
    stored = stored.get("state_dict", stored)
    # `nn.DataParallel` adds the prefix.
    state = {str(name).removeprefix("module."): value for name, value in stored.items() if isinstance(value, Tensor)}
    if first_kernel_key not in state or state[first_kernel_key].ndim != 4:
        raise ModelError(
            f"{format_path(path)}: not CP-VTON's {module_name}; the GMM's file comes first, then the TOM's"
        )
    return state


def _check_state_dict(path: Path, actual_state: dict[str, Tensor], expected_state: dict[str, Tensor]) -> None:
    # PyTorch 0.4.0 does not store `num_batches_tracked`, which has no effect on inference.
    names = [name for name in actual_state | expected_state if not name.endswith("num_batches_tracked")]
    for name in sorted(names):
        expected, actual = (
            tuple(state[name].shape) if name in state else "nothing" for state in (expected_state, actual_state)
        )
        if expected != actual:
            raise ModelError(f"{format_path(path)}: for {name!r}, expected {expected} as at 192x256, got {actual}")
        if not actual_state[name].isfinite().all():
            raise ModelError(f"{format_path(path)}: {name!r} is not finite; its training diverged")
