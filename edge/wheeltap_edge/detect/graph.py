"""Running a model's ONNX graph."""

from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import onnxruntime
from numpy.typing import NDArray

from wheeltap_edge.detect.graph_check import check_graph
from wheeltap_proto.errors import WheeltapError

# A session keeps nothing between runs, so assets that share a model share one, checked once.
_sessions: WeakValueDictionary[bytes, Any] = WeakValueDictionary()


class Graph:
    def __init__(self, content: bytes) -> None:
        self._session = _sessions[content] = _sessions.get(content) or _open_session(content)
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._outputs = [entry.name for entry in self._session.get_outputs()]

    def run(self, *inputs: NDArray[Any], only: list[str] | None = None) -> list[NDArray[Any]]:
        """All the outputs, unless `only` names some."""
        feed = dict(zip(self._inputs, inputs, strict=True))
        outputs: list[NDArray[Any]] = self._session.run(only or self._outputs, feed)
        return outputs


def _open_session(content: bytes) -> Any:
    check_graph(content)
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
    try:
        return onnxruntime.InferenceSession(
            content,
            options,
            providers=["CPUExecutionProvider"],
            read_config_from_model=False,
            enable_fallback=False,
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise WheeltapError(
            f"the model's graph does not load ({' '.join(str(error).split())}): "
            "copy the model again, or train a new one"
        ) from error


@cache
def _share_one_arena() -> None:
    """Without one, each run asks the system for its memory anew, which doubles its cost."""
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
