"""Exports a model's cached step to ONNX, with 8-bit weights and an 8-bit cache.

The graph's inputs are the model's own, `cache_length`, and the cache's tensors, such as
`cache.0.keys`. Its outputs are `output`, for the last token, and `updated_cache.0.keys` and so on.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from music_transformer.generation.onnx import SPARE_SLOTS
from music_transformer.generation.onnx.byte_cache import ByteCache
from music_transformer.generation.onnx.byte_weights import rounded_linear
from music_transformer.nn import Decoder, KeyValueCache, SummedEmbedding

_HEADROOM = 1.5  # over the largest key or value in the calibration; larger ones are clipped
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
    slots: Tensor

    def __init__(self, model: Decoder, calibration: dict[str, Tensor]) -> None:
        super().__init__()
        self.model, self.names = model, list(calibration)
        tokens = calibration[self.names[0]].shape[1]
        roomy = [self._resized(layer, tokens) for layer in model.stack.new_cache()]
        self.output_size = model.step(calibration, roomy).shape[-1]
        slots = torch.arange(model.stack.config.window + SPARE_SLOTS)
        self.caches = [self._in_bytes(layer, slots) for layer in roomy]
        self.register_buffer("slots", slots)
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                layer.forward = partial(rounded_linear, layer)  # type: ignore[method-assign]
            elif isinstance(layer, SummedEmbedding):
                layer.forward = partial(_summed, layer)  # type: ignore[method-assign]

    @staticmethod
    def _resized(layer: KeyValueCache, slots: int) -> KeyValueCache:
        keys = layer.keys.new_zeros(1, layer.keys.shape[1], slots, layer.keys.shape[3])
        marks = None if layer.marks is None else layer.marks.new_zeros(1, slots, 2)
        return KeyValueCache(keys, keys.clone(), torch.arange(slots), layer.length, marks)

    def _in_bytes(self, seen: KeyValueCache, slots: Tensor) -> ByteCache:
        key_step, value_step = (
            x.abs().amax(2, keepdim=True).clamp(min=1e-6) * _HEADROOM / 127
            for x in (seen.keys, seen.values)
        )
        empty = self._resized(seen, len(slots))
        keys, values = empty.keys.to(torch.int8), empty.values.to(torch.int8)
        return ByteCache(
            keys,
            values,
            slots,
            empty.length,
            empty.marks,
            index=slots[:0],
            batch=1,
            key_step=key_step,
            value_step=value_step,
        )

    @staticmethod
    def buffers_of(cache: KeyValueCache) -> dict[str, Tensor]:
        found = {"keys": cache.keys, "values": cache.values, "marks": cache.marks}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def forward(
        self, inputs: Sequence[Tensor], length: Tensor, buffers: Sequence[Tensor]
    ) -> list[Tensor]:
        rest, index = iter(buffers), length + torch.arange(inputs[0].shape[1])
        cache = [
            replace(
                layer,
                index=index,
                batch=inputs[0].shape[0],
                slots=self.slots,
                **{name: next(rest) for name in self.buffers_of(layer)},
            )
            for layer in self.caches
        ]
        output = self.model.step(dict(zip(self.names, inputs, strict=True)), cache)
        return [output[:, -1], *(t for layer in cache for t in self.buffers_of(layer).values())]


def _summed(layer: SummedEmbedding, rows: Tensor) -> Tensor:
    """An embedding bag would be exported as a loop."""
    return nn.Embedding.forward(layer, rows).sum(-2)


def _trace(step: _Step, inputs: list[Tensor]) -> bytes:
    caches = {
        f"cache.{layer}.{name}": tensor
        for layer, cache in enumerate(step.caches)
        for name, tensor in step.buffers_of(cache).items()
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
    """Have the runtime round the weights, and merge the work that the layers have in common."""
    options = onnxruntime.SessionOptions()
    # Higher levels would tie the file to this processor. They are applied whenever it is loaded.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(traced, options, ["CPUExecutionProvider"])
        return path.read_bytes()
