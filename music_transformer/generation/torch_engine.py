"""The engine that runs a model with PyTorch. On CUDA, single steps replay a captured graph."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from music_transformer.generation.engine import Engine, Inputs
from music_transformer.nn import Decoder, KeyValueCache


class _Captured(NamedTuple):
    """A CUDA graph of one step, with the tensors that it reads and the one that it writes."""

    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    output: Tensor


class TorchEngine(Engine):
    def __init__(self, model: Decoder, cache: list[KeyValueCache] | None = None) -> None:
        self.model = model
        self.config = model.stack.config
        self.cache = cache or model.stack.new_cache()
        self.length = self.cache[0].length.clone()  # changed in place, where a graph can read it
        self.device = self.length.device
        self.captured: _Captured | None = None

    @torch.no_grad()
    def run(self, inputs: Inputs) -> np.ndarray:
        names = self.model.input_names
        tensors = {name: torch.from_numpy(inputs[name]) for name in names}
        tokens = inputs[names[0]].shape[1]
        if self.device.type == "cuda" and tokens == 1:
            output = self._replay(tensors)
        else:
            output = self._step(self._on_device(tensors))
        self.length += tokens
        return output.cpu().numpy()

    def select(self, rows: np.ndarray) -> Self:
        index = torch.from_numpy(rows).to(self.device)
        cache = [replace(layer.select(index), length=self.length) for layer in self.cache]
        return type(self)(self.model, cache)

    def clear(self) -> None:
        self.length.zero_()

    def _on_device(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def _step(self, tensors: dict[str, Tensor]) -> Tensor:
        """Write the tokens into the cache, but leave it to the caller to count them."""
        cache = [replace(layer, length=self.length) for layer in self.cache]
        return self.model.step(tensors, cache)[:, -1]

    def _replay(self, tensors: dict[str, Tensor]) -> Tensor:
        if self.captured is None:
            self.captured = self._capture(self._on_device(tensors))
        for name, tensor in tensors.items():
            self.captured.inputs[name].copy_(tensor, non_blocking=True)
        self.captured.graph.replay()
        return self.captured.output

    def _capture(self, tensors: dict[str, Tensor]) -> _Captured:
        # Capture needs a run beforehand. A step writes only its own slot, so that is harmless.
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            self._step(tensors)
        torch.cuda.current_stream().wait_stream(side_stream)

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = self._step(tensors)
        return _Captured(graph, tensors, output)
