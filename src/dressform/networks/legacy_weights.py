"""Read the format that `torch.save` wrote before PyTorch 1.6, which `torch.load` reads only by running its pickles.

A file is five pickles (magic number, version, system information, object, storage keys), followed by each storage
as a little-endian 64-bit element count and its elements.
"""

import os
import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
PROTOCOL_VERSION = 1001
STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _TensorUnpickler(pickle.Unpickler):
    """Resolves only the globals of a state dict, and imports nothing. Tensors are views of `buffers`."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="utf-8")
        self.buffers: dict[str, tuple[bytearray, int]] = {}  # storage key: its bytes and element count
        self._remaining_bytes = os.fstat(file.fileno()).st_size

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes of what it is given, so each function is a new object.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, stride, *_: storage.as_strided(
                    shape, stride, storage.storage_offset() + offset
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in STORAGE_DTYPES:
                return STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(f"the global {module}.{name} is not allowed")

    def persistent_load(self, persistent_id: Any) -> Tensor:
        record_type, dtype, key, _device, element_count, view = persistent_id
        if record_type != "storage" or not isinstance(dtype, torch.dtype) or not isinstance(element_count, int):
            raise pickle.UnpicklingError("expected a storage record")
        if key not in self.buffers:
            self._remaining_bytes -= (byte_count := element_count * dtype.itemsize)
            if self._remaining_bytes < 0:
                raise pickle.UnpicklingError("the storages are larger than the file")
            self.buffers[key] = bytearray(byte_count), element_count
        buffer, _ = self.buffers[key]
        storage = torch.frombuffer(buffer, dtype=dtype) if buffer else torch.empty(0, dtype=dtype)
        return storage if view is None else storage.narrow(0, view[1], view[2])


def read_legacy_weights(file: BinaryIO) -> object:
    """Return the saved object, with its tensors on the CPU. Raise if `file` is damaged or refers to any code."""
    if _TensorUnpickler(file).load() != MAGIC_NUMBER or _TensorUnpickler(file).load() != PROTOCOL_VERSION:
        raise pickle.UnpicklingError("not a PyTorch file")
    _TensorUnpickler(file).load()  # system information
    unpickler = _TensorUnpickler(file)
    saved_object = unpickler.load()
    for key in _TensorUnpickler(file).load():
        buffer, element_count = unpickler.buffers.pop(key)
        if file.read(8) != element_count.to_bytes(8, "little") or file.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
            raise pickle.UnpicklingError(f"storage {key!r} is truncated")
    if unpickler.buffers:
        raise pickle.UnpicklingError(f"{len(unpickler.buffers)} storages have no data")
    return saved_object
