"""The engine that runs an exported graph with ONNX Runtime."""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, IOBinding, OrtValue

from music_transformer.checkpoint import Checkpoint
from music_transformer.generation.engine import Engine, Inputs
from music_transformer.generation.onnx import SPARE_SLOTS
from music_transformer.generation.onnx.store import Calibration, exported
from music_transformer.machine import usable_cores

_DTYPES = {"tensor(int8)": np.int8, "tensor(float)": np.float32, "tensor(int64)": np.int64}
_THREADS = min(usable_cores(), 4)  # a step's products are too small to share among more


class Graph:
    """A checkpoint's exported step, loaded once and shared by all of its engines."""

    def __init__(self, checkpoint: Checkpoint, calibration: Calibration) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = _THREADS
        # Threads spin for long enough to span the work between two steps. The default is 75 ms.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
        graph = exported(checkpoint, calibration)
        self.session = InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.config = checkpoint.config.model
        self.output_size: int = self.session.get_outputs()[0].shape[1]

        self.input_names: list[str] = []
        # Caches of one type and shape share an array, which gets huge pages and moves in one piece.
        self.cache_names: dict[tuple[type, tuple[int, ...]], list[str]] = {}
        for node in self.session.get_inputs():
            if node.name.startswith("cache."):
                kind = _DTYPES[node.type], tuple(node.shape[1:])
                self.cache_names.setdefault(kind, []).append(node.name)
            elif node.name != "cache_length":
                self.input_names.append(node.name)

    def engine(self) -> "OnnxEngine":
        """A new engine, with one row and an empty cache."""
        buffers: list[np.ndarray] = [
            np.zeros((len(names), 1, *shape), dtype)
            for (dtype, shape), names in self.cache_names.items()
        ]
        return OnnxEngine(self, buffers, 0)


class _Bound(NamedTuple):
    """Arrays that the runtime reads and writes in place, for steps of one number of tokens."""

    binding: IOBinding
    inputs: dict[str, np.ndarray]
    output: np.ndarray


class OnnxEngine(Engine):
    def __init__(self, graph: Graph, buffers: list[np.ndarray], length: int) -> None:
        self.graph = graph
        self.config = graph.config
        self.buffers = buffers  # each is (caches, rows, ..., slots, size)
        self.rows = buffers[0].shape[1]
        self.length = np.array([length], np.int64)  # the slots in use
        self._bound: dict[int, _Bound] = {}

    def run(self, inputs: Inputs) -> np.ndarray:
        total = inputs[self.graph.input_names[0]].shape[1]
        chunk = SPARE_SLOTS if self.rows == 1 else 1  # the kernel takes a batch a token at a time
        for start in range(0, total, chunk):
            tokens = min(chunk, total - start)
            if self.length[0] + tokens > self.config.window + SPARE_SLOTS:
                self._slide()
            if tokens not in self._bound:
                self._bound[tokens] = self._bind(inputs, tokens)
            bound = self._bound[tokens]
            for name, array in bound.inputs.items():
                array[:] = inputs[name][:, start : start + tokens]
            self.graph.session.run_with_iobinding(bound.binding)
            self.length += tokens
        return bound.output.copy()

    def select(self, rows: np.ndarray) -> Self:
        buffers = [buffer.take(rows, axis=1) for buffer in self.buffers]
        return type(self)(self.graph, buffers, self.length.item())

    def clear(self) -> None:
        self.length[:] = 0

    def _slide(self) -> None:
        """Move the tokens that are still within the window to the front of the cache."""
        kept = self.config.window - 1
        dropped = self.length.item() - kept
        for buffer in self.buffers:
            flat = buffer.reshape(-1)  # NumPy would copy any other overlapping view twice
            shift = dropped * buffer.shape[-1]
            flat[:-shift] = flat[shift:]
        self.length[:] = kept

    def _bind(self, inputs: Inputs, tokens: int) -> _Bound:
        binding = self.graph.session.io_binding()
        arrays = {name: inputs[name][:, :tokens].copy() for name in self.graph.input_names}
        for name, array in (arrays | {"cache_length": self.length}).items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))

        output = np.empty((self.rows, self.graph.output_size), np.float32)
        binding.bind_ortvalue_output("output", OrtValue.ortvalue_from_numpy(output))

        cache_names = chain(*self.graph.cache_names.values())
        for name, cache in zip(cache_names, chain(*self.buffers), strict=True):
            value = OrtValue.ortvalue_from_numpy(cache)
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(f"updated_{name}", value)  # so it is written in place
        return _Bound(binding, arrays, output)
