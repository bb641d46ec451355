"""The model's own cached step, exported to ONNX with 8-bit weights and an 8-bit cache.

Run as a module, it renews the bundled models' recipes.
"""

import io
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from music_transformer.checkpoint import BUNDLED, Checkpoint, bundled_names
from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.generation.byte_cache import ByteCache
from music_transformer.generation.byte_weights import rounded_linear
from music_transformer.generation.engine import SPARE_SLOTS, input_names
from music_transformer.generation.steps import RECIPE, recipe_name
from music_transformer.midi.piece import Piece
from music_transformer.nn import KeyValueCache, MusicTransformer
from music_transformer.tokens import make_tokenizer

_HEADROOM = 1.5  # over the largest key or value in the calibration piece; larger ones are clipped


def _calibration(config: Config) -> dict[str, Tensor]:
    """The model's inputs for the opening of a fixed piece of random chords."""
    tokenizer, random = make_tokenizer(config.tokenizer), np.random.default_rng(0)
    start = np.cumsum(random.exponential(0.2, 200) * random.integers(2, size=200))
    end, velocity = start + random.exponential(0.5, 200), random.integers(20, 120, 200)
    ids = tokenizer.encode(Piece.of(random.integers(28, 100, 200), start, end, velocity))
    arrays = Excerpt(config, np.append(tokenizer.start, ids)).read(512)
    return {
        name: torch.from_numpy(arrays[name]) for name in input_names(config.model, tokenizer.layout)
    }


class _Step(nn.Module):
    """A function of plain tensors: the inputs, the tokens in the cache, and the cache's buffers."""

    slots: Tensor

    def __init__(self, model: MusicTransformer, calibration: dict[str, Tensor]) -> None:
        super().__init__()
        self.model, self.names = model, input_names(model.config, model.layout)
        roomy = [
            self._resized(layer, calibration["ids"].numel()) for layer in model.stack.new_cache()
        ]
        model(**calibration, cache=roomy)
        slots = torch.arange(model.config.window + SPARE_SLOTS)
        self.caches = [self._in_bytes(layer, slots) for layer in roomy]
        self.register_buffer("slots", slots)
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                layer.forward = partial(rounded_linear, layer)  # type: ignore[method-assign]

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
        logits = self.model(**dict(zip(self.names, inputs, strict=True)), cache=cache)
        return [logits[:, -1], *(t for layer in cache for t in self.buffers_of(layer).values())]


def export(checkpoint: Checkpoint) -> bytes:
    """A recipe: it names the checkpoint's weights, and does not hold them.

    Its axes "batch" and "tokens" are free. Each input `cacheN` comes back as `writtenN`.
    """
    calibration = _calibration(checkpoint.config)
    step = _Step(checkpoint.build().requires_grad_(False), calibration).eval()
    inputs = [calibration[name][:, :3] for name in step.names]
    buffers = [tensor for layer in step.caches for tensor in step.buffers_of(layer).values()]
    caches, written = ([f"{name}{i}" for i in range(len(buffers))] for name in ("cache", "written"))
    axes = {name: {0: "batch"} for name in ("logits", *caches, *written)}
    axes |= {name: {0: "batch", 1: "tokens"} for name in step.names} | {"positions": {1: "tokens"}}
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            step,
            (inputs, torch.zeros(1, dtype=torch.long), buffers),
            traced,  # type: ignore[arg-type]
            input_names=[*step.names, "length", *caches],
            output_names=["logits", *written],
            dynamic_axes=axes,
            opset_version=18,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or equal weights would be merged
            dynamo=False,  # the newer exporter takes ten times as long, and a user is waiting
        )
    model = onnx.load_from_string(traced.getvalue())
    del model.graph.input[len(inputs) + 1 + len(buffers) :], model.graph.value_info[:]
    for tensor in model.graph.initializer:
        if tensor.name.removeprefix("model.") in checkpoint.weights:
            onnx.external_data_helper.set_external_data(tensor, "checkpoint")
            tensor.ClearField("raw_data")
    return model.SerializeToString()


if __name__ == "__main__":
    for name in bundled_names():
        checkpoint = Checkpoint.load(BUNDLED / name)
        recipe = zlib.compress(export(checkpoint), 9)
        for old in (BUNDLED / name).glob(f"*{RECIPE}"):
            old.unlink()
        (BUNDLED / name / recipe_name(checkpoint)).write_bytes(recipe)
