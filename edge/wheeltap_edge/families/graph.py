"""Running a model's ONNX graph."""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from wheeltap_edge.families.graph_check import checked_outline
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.onnx import outline_pb2 as onnx

Array = TypeVar("Array")  # a graph's outputs are tensors in training, and arrays in scoring

_FLOAT = 1


@dataclass
class _Opened:
    session: Any
    content: bytes


# A session takes ten times the memory of a graph's weights, and keeps nothing between runs. So
# graphs that differ only in their weights share one, and hand it theirs with each run.
_opened: WeakValueDictionary[bytes, _Opened] = WeakValueDictionary()


class Graph:
    def __init__(self, content: bytes) -> None:
        outline = checked_outline(content)
        try:
            weights = _take_weights(outline.graph)
            form = hashlib.sha256(outline.SerializeToString()).digest()
            self._opened = _opened.get(form) or _Opened(_open_session(content), content)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise WheeltapError(
                f"the model's graph does not load ({' '.join(str(error).split())}): "
                "copy the model again, or train a new one"
            ) from error
        _opened[form] = self._opened
        self._weights = {} if content == self._opened.content else weights
        self._inputs = [entry.name for entry in self._opened.session.get_inputs()]
        self._outputs = [entry.name for entry in self._opened.session.get_outputs()]

    def run(self, *inputs: NDArray[Any], only: list[str] | None = None) -> list[NDArray[Any]]:
        """All the outputs, unless `only` names some."""
        feed = self._weights | dict(zip(self._inputs, inputs, strict=True))
        outputs: list[NDArray[Any]] = self._opened.session.run(only or self._outputs, feed)
        return outputs


def _take_weights(graph: onnx.Graph) -> dict[str, NDArray[Any]]:
    """Those that the graph also lists as inputs, which ONNX lets a run replace."""
    inputs, weights = {entry.name for entry in graph.input}, {}
    for tensor in graph.initializer:
        if tensor.name in inputs and tensor.data_type == _FLOAT and tensor.raw_data:
            values = np.frombuffer(tensor.raw_data, "<f4")
            weights[tensor.name.decode()] = values.reshape(tuple(tensor.dims))
            tensor.raw_data = b"?"  # which no sound graph has
    return weights


def _open_session(content: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    # The graphs are small and many: more threads would only spin, and own arenas only grow.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    _share_one_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 4  # failures are raised, and need not be printed too
    # Left to guess, onnxruntime could read the bytes in a format that was not checked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(
        content,
        options,
        providers=["CPUExecutionProvider"],
        read_config_from_model=False,
        enable_fallback=False,
    )


@cache
def _share_one_arena() -> None:
    """Without one, each run asks the system for its memory anew, which doubles its cost."""
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
