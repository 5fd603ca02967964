"""Run exported graphs on ONNX Runtime."""

import ctypes
import os
from annotationlib import get_annotations
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from weakref import WeakSet

# Official ONNX Runtime builds send telemetry to Microsoft unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from dressform.arrays import Array
from dressform.errors import ModelError
from dressform.models.batching import Batcher

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
BATCH_AXIS_NAME = "batch"  # the name of a graph's first axis, if it is dynamic
# Networks this small gain little from hyperthreads, or from more than eight cores.
CORE_COUNT = min(max(cv2.getNumberOfCPUs() // 2, 2), 8, cv2.getNumberOfCPUs())

onnxruntime.disable_telemetry_events()  # Windows builds use a separate tracing mechanism
_is_sharing_cores = ContextVar("sharing", default=False)
_live_sessions = WeakSet[onnxruntime.InferenceSession]()


def _leak_inherited_sessions() -> None:
    """A session's destructor joins its threads, which a forked child lacks, so the child must never run it.

    A reference that no Python object owns also survives interpreter shutdown.
    """
    for session in _live_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_leak_inherited_sessions)


@contextmanager
def share_cpu_cores() -> Iterator[None]:
    """Give sessions that are created in this block half the threads and no spinning, to run alongside other work."""
    token = _is_sharing_cores.set(True)
    try:
        yield
    finally:
        _is_sharing_cores.reset(token)


class GraphSession:
    """Run an ONNX graph on one sample: inputs and outputs have no batch axis.

    Thread-safe. On a GPU, concurrent calls are batched.
    """

    def __init__(self, graph: bytes, device: str = "cpu") -> None:
        available = [name for name, provider in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]
        if device not in available:
            raise ModelError(f"device {device!r} is not available; this installation has {', '.join(available)}")
        self._session_factory = partial(_create_session, graph, device, _is_sharing_cores.get())
        self._device = device
        self._start_sessions()

    @property
    def output_count(self) -> int:
        return len(self._session.get_outputs())

    def __call__(self, *inputs: Array) -> list[Array]:
        if self._process_id != os.getpid():  # forked: the inherited sessions have no threads, and may hold locks
            self._start_sessions()
        if self._batcher:
            return self._batcher(inputs)
        return [output[0] for output in _run_session(self._session, [array[None] for array in inputs])]

    def _start_sessions(self) -> None:
        get_session, is_batched = cache(self._session_factory), False
        if self._device == "cuda":
            onnxruntime.preload_dlls()  # CUDA libraries that pip installed are not on the library search path
            is_batched = get_session(2).get_inputs()[0].shape[0] == 2  # the baselines have a fixed batch size of 1
            self._session = get_session(1 if is_batched else 2)
        else:
            self._session = get_session(1)
        self._batcher = Batcher(lambda batch: _run_session(get_session(len(batch[0])), batch)) if is_batched else None
        self._process_id = os.getpid()


class TypedGraph[OutputsT]:
    """A `GraphSession` that returns a `NamedTuple`, whose fields name the graph's outputs in order."""

    def __init__(self, graph: bytes, output_type: type[OutputsT], device: str = "cpu") -> None:
        self._graph = GraphSession(graph, device)
        self._create_outputs: Callable[..., OutputsT] = output_type
        names = list(get_annotations(output_type))
        if self._graph.output_count != len(names):
            raise ModelError(
                f"expected a graph with the outputs {', '.join(names)}, got {self._graph.output_count} output(s); "
                "a model from before Dressform 0.5 must be trained again"
            )

    def __call__(self, *inputs: Array) -> OutputsT:
        return self._create_outputs(*self._graph(*inputs))


def _create_session(graph: bytes, device: str, is_sharing_cores: bool, batch_size: int) -> onnxruntime.InferenceSession:
    options = _create_options(batch_size)
    # With the default count, ONNX Runtime pins its threads, and one stalls whenever the caller shares its core.
    options.intra_op_num_threads = max(CORE_COUNT // 2, 1) if is_sharing_cores else CORE_COUNT
    # Idle threads would otherwise spin on the cores that other work needs, now or next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.intra_op.spin_duration_us", "15")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0" if is_sharing_cores else "1")
    session = onnxruntime.InferenceSession(graph, options, providers=[PROVIDERS[device]])
    _live_sessions.add(session)
    session.disable_fallback()  # by default, `run` replaces a provider that fails with the CPU's
    if PROVIDERS[device] not in session.get_providers():  # ONNX Runtime falls back to the CPU without an error
        raise ModelError(f"device {device!r} could not be started; check the GPU and its driver")
    return session


def _create_options(batch_size: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_free_dimension_override_by_name(BATCH_AXIS_NAME, batch_size)
    return options


def _run_session(session: onnxruntime.InferenceSession, batch: Sequence[Array]) -> list[Array]:
    inputs = {node.name: array for node, array in zip(session.get_inputs(), batch, strict=True)}
    try:
        return list(session.run(None, inputs))
    except EPFail as error:
        raise ModelError(f"{session.get_providers()[0]} failed during inference: {error}") from error


def fold_constants(graph: bytes, path: Path) -> None:
    """Write `graph` to `path` with batch norms folded into convolutions, using only portable operators."""
    options = _create_options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(graph, options, providers=[PROVIDERS["cpu"]])
