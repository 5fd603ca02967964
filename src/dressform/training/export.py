"""Export a network to an ONNX graph that serves both for inference and for restoring its PyTorch weights."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import Tensor, nn

from dressform.models.session import BATCH_AXIS_NAME

OPSET = 20
FLOAT16_SUFFIX = ".half"  # appended to the name of a kernel that is stored in float16


def export_onnx(
    network: nn.Module, inputs: Sequence[Tensor], dynamic_shapes: Any = None, store_float16: bool = True
) -> bytes:
    """Return the serialised graph, with convolution kernels in float16 if `store_float16`.

    The graph keeps PyTorch's parameter names and unfused batch norms; ONNX Runtime fuses those at load time.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs),
            dynamic_shapes=dynamic_shapes,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    state = network.state_dict()
    # A convolution without a bias is exported with computed zeros, which prevent ONNX Runtime from fusing it.
    for node in model.graph.node:
        if node.op_type == "Conv" and node.input[-1] not in state:
            del node.input[2:]
    _replace_cast_like_nodes(model)
    remove_unused_nodes(model)
    graph = model.graph
    # The exporter's metadata holds source paths and stack traces.
    messages: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for message in messages:
        del message.metadata_props[:]
    del graph.value_info[:]

    for initializer in graph.initializer:
        if store_float16 and initializer.name in state and len(initializer.dims) == 4:
            name = initializer.name
            initializer.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(initializer).astype(np.float16), name + FLOAT16_SUFFIX)
            )
            graph.node.insert(0, helper.make_node("Cast", [name + FLOAT16_SUFFIX], [name], to=onnx.TensorProto.FLOAT))
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def export_batched_onnx(
    network: nn.Module, samples: Sequence[Tensor], dynamic_axes: dict[int, Any] | None = None
) -> bytes:
    """Export with a dynamic batch axis. `samples` have batch size 1; `dynamic_axes` maps other axes to a `Dim`."""
    axes = {0: torch.export.Dim(BATCH_AXIS_NAME, max=1024), **(dynamic_axes or {})}
    return export_onnx(network, [torch.cat([sample, sample]) for sample in samples], [axes] * len(samples))


def _replace_cast_like_nodes(model: onnx.ModelProto) -> None:
    """Replace each `CastLike` with a `Cast`, because ONNX Runtime cannot fold constants through `CastLike`."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    for node in model.graph.node:
        if node.op_type == "CastLike":
            node.CopyFrom(helper.make_node("Cast", node.input[:1], node.output, to=types[node.output[0]]))


def load_onnx_weights(network: nn.Module, graph: bytes) -> None:
    """Load an exported graph's weights into the network that it was exported from."""
    initializers = {
        weight.name.removesuffix(FLOAT16_SUFFIX): weight for weight in onnx.load_from_string(graph).graph.initializer
    }
    state = network.state_dict()
    for name in state:
        if name in initializers or not name.endswith("num_batches_tracked"):
            state[name] = torch.tensor(numpy_helper.to_array(initializers[name]))
    network.load_state_dict(state)
