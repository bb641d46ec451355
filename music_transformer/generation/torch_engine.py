"""Decoding with PyTorch: eagerly, and on CUDA by replaying a captured graph for single steps."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from music_transformer.generation.engine import Engine
from music_transformer.generation.step import Step
from music_transformer.nn import MusicTransformer
from music_transformer.tokens.base import Arrays


class TorchEngine(Engine):
    def __init__(self, model: MusicTransformer, buffers: list[Tensor] | None = None) -> None:
        self.config, self.step = model.config, Step(model)
        self.buffers = buffers or self.step.new_buffers(1)
        self.length = self.buffers[0].new_zeros(1, dtype=torch.long)
        self.captured: tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor] | None = None

    @torch.no_grad()
    def run(self, inputs: Arrays) -> np.ndarray:
        tensors = [torch.from_numpy(inputs[name]) for name in self.step.names]
        tokens = inputs["ids"].shape[1]
        logits = self._replay(tensors) if self.length.is_cuda and tokens == 1 else self._eager(tensors)
        self.length += tokens
        return logits.cpu().numpy()

    def _eager(self, tensors: list[Tensor]) -> Tensor:
        return self.step([t.to(self.length.device) for t in tensors], self.length, self.buffers)[0]

    def _replay(self, tensors: list[Tensor]) -> Tensor:
        if self.captured is None:
            fixed = [tensor.to(self.length.device) for tensor in tensors]
            # A step only writes its own slot, so running it again, as capture needs, is harmless.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self._eager(fixed)
            torch.cuda.current_stream().wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.captured = graph, fixed, self._eager(fixed)
        graph, fixed, logits = self.captured
        for target, tensor in zip(fixed, tensors, strict=True):
            target.copy_(tensor, non_blocking=True)
        graph.replay()
        return logits

    def select(self, rows: np.ndarray) -> Self:
        copy = type(self)(self.step.model, [buffer[rows.tolist()] for buffer in self.buffers])
        copy.length += self.length
        return copy

    def clear(self) -> None:
        self.length.zero_()
