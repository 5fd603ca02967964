"""Store a graph's large kernels as int8, which halves its size. ONNX Runtime expands them to float32 at load time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dressform.training.export import FLOAT16_SUFFIX

MIN_KERNEL_SIZE = 16_384  # smaller kernels, which include the sensitive depthwise ones, stay in float16
CODES_SUFFIX, SCALES_SUFFIX = ".codes", ".scales"


def compress_kernels(graph: bytes) -> bytes:
    """Replace each large float16 kernel of an exported `graph` with int8 codes and one scale per output channel."""
    model = onnx.load_from_string(graph)
    casts = {node.input[0]: node for node in model.graph.node if node.op_type == "Cast"}
    for initializer in list(model.graph.initializer):
        if initializer.name.endswith(FLOAT16_SUFFIX) and np.prod(initializer.dims) >= MIN_KERNEL_SIZE:
            name, cast = initializer.name.removesuffix(FLOAT16_SUFFIX), casts[initializer.name]
            kernel = numpy_helper.to_array(initializer).astype(np.float32)
            scales = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / 127 + np.finfo(np.float32).tiny
            codes = np.round(kernel / scales).astype(np.int8)
            initializer.CopyFrom(numpy_helper.from_array(codes, name + CODES_SUFFIX))
            model.graph.initializer.append(numpy_helper.from_array(scales, name + SCALES_SUFFIX))
            cast.CopyFrom(helper.make_node("Mul", [f"{name}.float", name + SCALES_SUFFIX], [name]))
            model.graph.node.insert(
                0, helper.make_node("Cast", [name + CODES_SUFFIX], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
            )
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def expand_kernels(graph: bytes) -> bytes:
    """Add the float32 value of each compressed kernel to `graph`, for `load_onnx_weights`. The result cannot be run."""
    model = onnx.load_from_string(graph)
    arrays = {initializer.name: numpy_helper.to_array(initializer) for initializer in model.graph.initializer}
    for name in (key.removesuffix(CODES_SUFFIX) for key in arrays if key.endswith(CODES_SUFFIX)):
        kernel = arrays[name + CODES_SUFFIX] * arrays[name + SCALES_SUFFIX]
        model.graph.initializer.append(numpy_helper.from_array(kernel, name))
    return bytes(model.SerializeToString())
