"""Decoding with ONNX Runtime."""

import os
from itertools import chain
from typing import Self

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, IOBinding, OrtValue

from music_transformer.checkpoint import Checkpoint
from music_transformer.generation.engine import SPARE_SLOTS, Engine
from music_transformer.generation.steps import step_of
from music_transformer.machine import usable_cores
from music_transformer.tokens.base import Arrays

# The tiled attention kernel is a tenth slower for single queries, and this is its only switch.
os.environ.setdefault("ORT_GQA_DISABLE_FLASH_ATTENTION", "1")

_DTYPES = {"tensor(int8)": np.int8, "tensor(float)": np.float32, "tensor(int64)": np.int64}
_THREADS = min(usable_cores(), 4)  # a step's products are too small to share among more


class Graph:
    """An exported step, which all the engines of a checkpoint share."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = _THREADS
        # Long enough to span the work between two steps. By default they burn a core for 75 ms.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
        self.config = checkpoint.config.model
        self.session = InferenceSession(step_of(checkpoint), options, ["CPUExecutionProvider"])
        inputs = self.session.get_inputs()
        # Caches of one kind share an array: a large one gets huge pages, and moves in one piece.
        self.caches: dict[tuple[type, tuple[int, ...]], list[str]] = {}
        for node in inputs:
            if node.name.startswith("cache"):
                kind = _DTYPES[node.type], tuple(node.shape[1:])
                self.caches.setdefault(kind, []).append(node.name)
        self.names = [node.name for node in inputs if not node.name.startswith(("cache", "length"))]

    def engine(self) -> "OnnxEngine":
        buffers: list[np.ndarray] = [
            np.zeros((len(names), 1, *shape), dtype)
            for (dtype, shape), names in self.caches.items()
        ]
        return OnnxEngine(self, buffers, 0)


class OnnxEngine(Engine):
    def __init__(self, graph: Graph, buffers: list[np.ndarray], length: int) -> None:
        self.graph, self.config, self.buffers = graph, graph.config, buffers
        self.length = np.array([length], np.int64)
        self._bound: dict[int, tuple[IOBinding, Arrays, np.ndarray]] = {}

    def run(self, inputs: Arrays) -> np.ndarray:
        batch, total = inputs["ids"].shape
        chunk = SPARE_SLOTS if batch == 1 else 1  # the kernel takes a batch one token at a time
        for start in range(0, total, chunk):
            tokens = min(chunk, total - start)
            if self.length[0] + tokens > self.config.window + SPARE_SLOTS:
                self._slide()
            if tokens not in self._bound:
                self._bound[tokens] = self._bind(inputs, tokens)
            binding, fixed, logits = self._bound[tokens]
            for name, array in fixed.items():
                array[:] = inputs[name][:, start : start + tokens]
            self.graph.session.run_with_iobinding(binding)
            self.length += tokens
        return logits.copy()

    def _slide(self) -> None:
        """Move the tokens that are still within the window to the front."""
        kept = self.config.window - 1
        for buffer in self.buffers:  # flat, since NumPy would copy anything else twice
            flat, gone = buffer.reshape(-1), (self.length.item() - kept) * buffer.shape[-1]
            flat[:-gone] = flat[gone:]
        self.length[:] = kept

    def _bind(self, inputs: Arrays, tokens: int) -> tuple[IOBinding, Arrays, np.ndarray]:
        """Arrays that the runtime reads and writes where they lie. A cache is its own output."""
        batch, binding = len(inputs["ids"]), self.graph.session.io_binding()
        fixed = {name: inputs[name][:, :tokens].copy() for name in self.graph.names}
        logits = np.empty((batch, inputs["allowed"].shape[-1]), np.float32)
        for name, array in (fixed | {"length": self.length}).items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(logits))
        for name, cache in zip(
            chain(*self.graph.caches.values()), chain(*self.buffers), strict=True
        ):
            value = OrtValue.ortvalue_from_numpy(cache)
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(name.replace("cache", "written"), value)
        return binding, fixed, logits

    def select(self, rows: np.ndarray) -> Self:
        buffers = [buffer.take(rows, axis=1) for buffer in self.buffers]
        return type(self)(self.graph, buffers, self.length.item())

    def clear(self) -> None:
        self.length[:] = 0
