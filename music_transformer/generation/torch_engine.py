"""Decoding with PyTorch: eagerly, and on CUDA by replaying a captured graph for single steps."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from music_transformer.generation.engine import Engine, input_names
from music_transformer.nn import KeyValueCache, MusicTransformer
from music_transformer.tokens.base import Arrays


class TorchEngine(Engine):
    def __init__(self, model: MusicTransformer, cache: list[KeyValueCache] | None = None) -> None:
        self.model, self.config = model, model.config
        self.names = input_names(model.config, model.layout)
        self.cache = cache or model.stack.new_cache()
        self.length = self.cache[0].length.clone()  # changed in place, where a graph can read it
        self.captured: tuple[torch.cuda.CUDAGraph, dict[str, Tensor], Tensor] | None = None

    @torch.no_grad()
    def run(self, inputs: Arrays) -> np.ndarray:
        device, tokens = self.length.device, inputs["ids"].shape[1]
        tensors = {name: torch.from_numpy(inputs[name]) for name in self.names}
        if device.type == "cuda" and tokens == 1:
            logits = self._replay(tensors)
        else:
            logits = self._step({name: tensor.to(device) for name, tensor in tensors.items()})
        self.length += tokens
        return logits.cpu().numpy()

    def _step(self, tensors: dict[str, Tensor]) -> Tensor:
        cache = [replace(layer, length=self.length) for layer in self.cache]
        return self.model(**tensors, cache=cache)[:, -1]

    def _replay(self, tensors: dict[str, Tensor]) -> Tensor:
        if self.captured is None:
            fixed = {name: tensor.to(self.length.device) for name, tensor in tensors.items()}
            # Capture needs a run beforehand. A step writes only its own slot, so that is harmless.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self._step(fixed)
            torch.cuda.current_stream().wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.captured = graph, fixed, self._step(fixed)
        graph, fixed, logits = self.captured
        for name, tensor in tensors.items():
            fixed[name].copy_(tensor, non_blocking=True)
        graph.replay()
        return logits

    def select(self, rows: np.ndarray) -> Self:
        index = torch.from_numpy(rows).to(self.length.device)
        cache = [
            KeyValueCache(
                layer.keys[index],
                layer.values[index],
                layer.slots,
                self.length,
                None if layer.marks is None else layer.marks[index],
            )
            for layer in self.cache
        ]
        return type(self)(self.model, cache)

    def clear(self) -> None:
        self.length.zero_()
