"""Quantise a graph to int8, which runs about twice as fast on a CPU."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import Tensor

from dressform.arrays import Array
from dressform.models.session import fold_constants

PASS_THROUGH_OPERATORS = {"Add", "Concat", "Gather", "Relu", "Resize", "Transpose"}
CHANNEL_MULTIPLE = 4  # the fast int8 convolution kernel needs a multiple of this many input channels


class _CalibrationReader:
    def __init__(self, names: list[str], inputs: Sequence[Tensor]) -> None:
        samples = zip(*(torch.split(batch, 1) for batch in inputs), strict=True)
        self._feeds = ({name: tensor.numpy() for name, tensor in zip(names, sample, strict=True)} for sample in samples)

    def get_next(self) -> object:
        return next(self._feeds, None)


def quantize_graph(graph: bytes, inputs: Sequence[Tensor], float_layer_count: int = 0) -> bytes:
    """Return the int8 graph. `inputs` is a representative batch, from which activation ranges are calibrated.

    The last `float_layer_count` convolutions stay in float32.
    """
    from onnxruntime.quantization import QuantType, quantize_static  # after `models.session` disables telemetry

    with tempfile.TemporaryDirectory() as temporary_directory:
        folded_path = Path(temporary_directory, "folded.onnx")
        quantized_path = Path(temporary_directory, "quantized.onnx")
        fold_constants(graph, folded_path)
        model = onnx.shape_inference.infer_shapes(onnx.load(folded_path), data_prop=True)
        _pad_input_channels(model.graph)
        _replace_resize_with_gather(model.graph)
        del model.graph.value_info[:]
        remove_unused_nodes(model)
        onnx.save(model, folded_path)
        logging.disable(logging.WARNING)  # the quantiser recommends the constant folding done above
        try:
            quantize_static(
                folded_path,
                quantized_path,
                _CalibrationReader([node.name for node in model.graph.input], inputs),
                per_channel=True,
                reduce_range=True,  # the full 8-bit range overflows on x86 without VNNI
                activation_type=QuantType.QUInt8,
                nodes_to_quantize=_select_quantized_nodes(model.graph, float_layer_count),
            )
        finally:
            logging.disable(logging.NOTSET)
        return quantized_path.read_bytes()


def _get_value_shapes(graph: onnx.GraphProto) -> dict[str, list[int]]:
    values = [*graph.input, *graph.value_info]
    return {value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim] for value in values}


def _add_initializer(graph: onnx.GraphProto, name: str, array: Array) -> str:
    graph.initializer.append(numpy_helper.from_array(array, name))
    return name


def _pad_input_channels(graph: onnx.GraphProto) -> None:
    """Zero-pad each `Concat` that feeds a convolution, and its kernel, to a multiple of `CHANNEL_MULTIPLE` channels."""
    shapes = _get_value_shapes(graph)
    kernels = {initializer.name: initializer for initializer in graph.initializer}
    concat_nodes = {node.output[0]: node for node in graph.node if node.op_type == "Concat"}
    for node in graph.node:
        if node.op_type == "Conv" and (input_name := node.input[0]) in concat_nodes:
            batch, channel_count, *spatial_size = shapes[input_name]
            if padding := -channel_count % CHANNEL_MULTIPLE:
                zeros = np.zeros((batch, padding, *spatial_size), np.float32)
                concat_nodes[input_name].input.append(_add_initializer(graph, f"{input_name}.spare", zeros))
                kernel = kernels[node.input[1]]
                padded = np.pad(numpy_helper.to_array(kernel), [(0, 0), (0, padding), (0, 0), (0, 0)])
                kernel.CopyFrom(numpy_helper.from_array(padded, kernel.name))


def _replace_resize_with_gather(graph: onnx.GraphProto) -> None:
    """In channels-last layout, ONNX Runtime's nearest `Resize` copies single bytes; `Gather` copies whole pixels."""
    shapes, nodes = _get_value_shapes(graph), []
    for node in graph.node:
        if node.op_type != "Resize" or helper.get_node_attr_value(node, "mode") != b"nearest":
            nodes.append(node)
            continue
        (source, *_), (target,) = node.input, node.output
        rows, columns = (
            _add_initializer(graph, f"{target}.{axis}", np.arange(target_length) * source_length // target_length)
            for axis, source_length, target_length in zip("yx", shapes[source][2:], shapes[target][2:], strict=True)
        )
        channels_last, resized_x, resized_y = (f"{target}.{step}" for step in ("last", "wide", "tall"))
        nodes += [
            helper.make_node("Transpose", [source], [channels_last], channels_last, perm=[0, 2, 3, 1]),
            helper.make_node("Gather", [channels_last, columns], [resized_x], resized_x, axis=2),
            helper.make_node("Gather", [resized_x, rows], [resized_y], resized_y, axis=1),
            helper.make_node("Transpose", [resized_y], [target], target, perm=[0, 3, 1, 2]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)


def _select_quantized_nodes(graph: onnx.GraphProto, float_layer_count: int) -> list[str]:
    """Return the names of the convolutions and of the nodes between them.

    Warps stay in float32, because 8 bits cannot represent a sampling coordinate.
    """
    names = [node.name for node in graph.node if node.op_type == "Conv"]
    convolutions = set(names[: len(names) - float_layer_count])
    # The values that are downstream and upstream of a convolution.
    downstream, upstream = set[str](), set[str]()
    for node in graph.node:
        if node.name in convolutions or (
            node.op_type in PASS_THROUGH_OPERATORS and downstream.intersection(node.input)
        ):
            downstream.update(node.output)
    for node in reversed(graph.node):
        if node.name in convolutions or (node.op_type in PASS_THROUGH_OPERATORS and upstream.intersection(node.output)):
            upstream.update(node.input)
    # Graph inputs are also concatenated in int8, which is much faster to transpose to channels-last.
    return [
        node.name
        for node in graph.node
        if node.name in convolutions
        or (
            node.output[0] in upstream
            and (node.output[0] in downstream or node.op_type in ("Concat", "Gather", "Transpose"))
        )
    ]
