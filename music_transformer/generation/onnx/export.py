"""Exports a model's cached step to ONNX, with 8-bit weights and an 8-bit cache.

The graph's inputs are the model's own, `cache_length`, and the cache's tensors, such as
`cache.0.keys`. Its outputs are `output`, for the last token, and `updated_cache.0.keys` and so on.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from music_transformer.generation.onnx import SPARE_SLOTS
from music_transformer.generation.onnx.byte_attention import ByteAttention, ByteCache, NewTokens
from music_transformer.generation.onnx.byte_linear import ByteLinear
from music_transformer.nn import Decoder, SummedEmbedding
from music_transformer.nn.attention import SelfAttention

_EXPORTING = Lock()  # PyTorch's exporter keeps its state in globals


def export(model: Decoder, calibration: Mapping[str, np.ndarray]) -> bytes:
    """The serialised graph of `model.step`, for any batch and any number of tokens.

    `calibration` names the graph's inputs, and holds a typical (1, tokens, ...) array for each. The
    keys and values that they give set the range of the cache's bytes.
    """
    inputs = {name: torch.from_numpy(array) for name, array in calibration.items()}
    with _EXPORTING:
        step = _Step(deepcopy(model).requires_grad_(False).eval(), inputs).eval()
        traced = _trace(step, [tensor[:, :3] for tensor in inputs.values()])
    return _fold_constants(traced)


class _Step(nn.Module):
    """`model.step` as a function of plain tensors. It changes the model's layers for the export."""

    def __init__(self, model: Decoder, calibration: dict[str, Tensor]) -> None:
        super().__init__()
        self.model = model
        self.names = list(calibration)
        self.slots = model.stack.config.window + SPARE_SLOTS
        typical_inputs, self.output_size = _calibrate(model, calibration)

        self.empty_caches = []
        for name, layer in list(model.stack.named_modules()):
            if isinstance(layer, SelfAttention):
                attention = ByteAttention(layer, typical_inputs[layer], self.slots)
                model.stack.set_submodule(name, attention)
                self.empty_caches.append(attention.empty_cache())
        for name, layer in list(model.named_modules()):
            if isinstance(layer, nn.Linear):
                model.set_submodule(name, ByteLinear(layer))
            elif isinstance(layer, SummedEmbedding):
                model.set_submodule(name, _LookUpAndSum(layer))

    def forward(
        self, inputs: Sequence[Tensor], cache_length: Tensor, cache_tensors: Sequence[Tensor]
    ) -> list[Tensor]:
        batch, tokens = inputs[0].shape[:2]
        slot = cache_length + torch.arange(tokens)
        new = NewTokens(batch, slot, distance=slot[:, None] - torch.arange(self.slots))
        remaining = iter(cache_tensors)
        caches: list[Any] = [
            ByteCache({name: next(remaining) for name in empty}, new) for empty in self.empty_caches
        ]
        output = self.model.step(dict(zip(self.names, inputs, strict=True)), caches)
        updated = [tensor for cache in caches for tensor in cache.tensors.values()]
        return [output[:, -1], *updated]


class _LookUpAndSum(nn.Module):
    """Stands in for `SummedEmbedding`, whose embedding bag would be exported as a loop."""

    def __init__(self, layer: SummedEmbedding) -> None:
        super().__init__()
        self.weight = layer.weight

    def forward(self, rows: Tensor) -> Tensor:
        return embedding(rows, self.weight).sum(rows.ndim - 1)


def _calibrate(model: Decoder, inputs: dict[str, Tensor]) -> tuple[dict[nn.Module, Tensor], int]:
    """Run the model once. Returns each attention layer's input, and the size of the output."""
    seen: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        seen[layer] = arguments[0]

    with ExitStack() as hooks:
        for layer in model.stack.attentions():
            hooks.enter_context(layer.register_forward_pre_hook(record))
        output = model.step(inputs, model.stack.new_cache())
    return seen, output.shape[-1]


def _trace(step: _Step, inputs: list[Tensor]) -> bytes:
    caches = {
        f"cache.{layer}.{name}": tensor
        for layer, cache in enumerate(step.empty_caches)
        for name, tensor in cache.items()
    }
    output_names = ["output", *(f"updated_{name}" for name in caches)]
    free_axes = {name: {0: "batch"} for name in (*caches, *output_names)}
    # An input that is the same in every row, as positions are, may come with a single row.
    free_axes |= {name: {0: f"{name}_rows", 1: "tokens"} for name in step.names}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            step,
            (inputs, torch.zeros(1, dtype=torch.long), list(caches.values())),
            file,  # type: ignore[arg-type]
            input_names=[*step.names, "cache_length", *caches],
            output_names=output_names,
            dynamic_axes=free_axes,
            opset_version=18,
            do_constant_folding=False,
            dynamo=False,  # the newer exporter takes ten times as long, and a user is waiting
        )
    traced = onnx.load_from_string(file.getvalue())
    # The tracer cannot follow shapes through the runtime's own operators.
    del traced.graph.value_info[:]
    traced.graph.output[0].type.tensor_type.shape.dim[1].dim_value = step.output_size
    return traced.SerializeToString()


def _fold_constants(traced: bytes) -> bytes:
    """Have the runtime work out the constants, and merge what the layers compute alike."""
    options = onnxruntime.SessionOptions()
    # Higher levels would tie the file to this processor. They are applied whenever it is loaded.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(traced, options, ["CPUExecutionProvider"])
        return path.read_bytes()
