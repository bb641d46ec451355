"""The export's stand-in for an attention layer: one runtime kernel, over a cache of 8-bit values.

Decoding is bound by reading the cache, so a quarter of the bytes is about twice as fast. The kernel
cannot go round a ring: it fills the slots in order, and the engine slides them when it is full.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from music_transformer.generation.onnx.operators import ByteProduct, CachedAttention, Padded
from music_transformer.nn.attention import SelfAttention
from music_transformer.nn.mask import AttentionMask
from music_transformer.nn.relative import RelativeGlobalAttention

_HEADROOM = 1.5  # over the largest key or value of the calibration; larger ones are clipped
_LARGEST_FACTOR = 63  # in the table; more would overflow the 16-bit sums of a CPU without VNNI


class NewTokens(NamedTuple):
    """Where a step's tokens go. The layers share it, and so the graph works it out once."""

    batch: int
    slot: Tensor  # (tokens,)
    distance: Tensor  # (tokens, slots)


@dataclass
class ByteCache:
    """One layer's cache within a step. The layer replaces its tensors with the updated ones."""

    tensors: dict[str, Tensor]  # as `ByteAttention.empty_cache` gives them
    new: NewTokens


class ByteAttention(nn.Module):
    def __init__(self, layer: SelfAttention, typical_input: Tensor, slots: int) -> None:
        super().__init__()
        self.layer = layer
        self.slots = slots
        _, keys, values = layer.project(typical_input)
        self.key_scale = nn.Buffer(_channel_scales(layer.split_heads(keys)))
        self.value_scale = nn.Buffer(_channel_scales(layer.split_heads(values)))
        self.distance_scores: _DistanceScores | None = None
        self.has_time_pitch = False
        if isinstance(layer, RelativeGlobalAttention):
            self.distance_scores = _DistanceScores(layer, slots)
            self.has_time_pitch = layer.pitch_time

    def empty_cache(self) -> dict[str, Tensor]:
        shape = 1, self.layer.h, self.slots, self.layer.head_size
        tensors = {name: torch.zeros(shape, dtype=torch.int8) for name in ("keys", "values")}
        if self.has_time_pitch:
            tensors["time_pitch"] = torch.zeros(1, self.slots, 2, dtype=torch.long)
        return tensors

    def forward(
        self,
        x: Tensor,
        *,
        cache: ByteCache,
        lookback: Tensor | None,
        time_pitch: Tensor | None,
        **others: Any,
    ) -> tuple[Tensor, None]:
        assert others == {"memory": None, "padding": None, "need_weights": False}, others
        q, k, v = self.layer.project(x)
        q = q * self.layer.scale
        mask = AttentionMask(self.layer.max_seq - 1, lookback=lookback)
        bias = self._bias(q, mask, cache, time_pitch)

        tensors = cache.tensors
        last_slot = cache.new.slot[-1:].int().repeat(cache.new.batch)
        out, tensors["keys"], tensors["values"] = CachedAttention.apply(
            self.layer.h,
            q,
            k,
            v,
            tensors["keys"],
            tensors["values"],
            last_slot,
            torch.tensor(self.slots, dtype=torch.int),
            bias,
            self.key_scale,
            self.value_scale,
        )
        return self.layer.output(out), None

    def _bias(
        self, q: Tensor, mask: AttentionMask, cache: ByteCache, time_pitch: Tensor | None
    ) -> Tensor:
        """All of each slot's score but the product with its key: (batch, heads, tokens, slots)."""
        if self.distance_scores is None:
            additive = mask.additive(cache.new.distance, q.dtype)
            return additive[None, None] if mask.lookback is None else additive

        bias = self.distance_scores(q, cache.new)  # which hides all outside the window
        if mask.lookback is not None:
            bias = bias + mask.additive(cache.new.distance, q.dtype)
        if self.has_time_pitch:
            assert isinstance(self.layer, RelativeGlobalAttention) and time_pitch is not None
            slot = cache.new.slot[:, None].expand_as(time_pitch)
            of_keys = cache.tensors["time_pitch"].scatter(1, slot, time_pitch)
            cache.tensors["time_pitch"] = of_keys
            heads = self.layer.split_heads(q)
            for term in self.layer.time_pitch_scores(heads, time_pitch, of_keys):
                bias = bias + term.by_key()
        return bias


class _DistanceScores(nn.Module):
    """The terms of `E` and `Eb`, for each new token and each slot.

    The runtime packs only a plain matrix for 8-bit products. So the heads' tables lie in one, and
    each head gets a copy of the query that is zero in the other heads' channels. The zeros cost
    less than more nodes would.
    """

    def __init__(self, layer: RelativeGlobalAttention, slots: int) -> None:
        super().__init__()
        self.heads = layer.h
        self.slots = slots
        embeddings, biases = layer.distance_tables()
        if biases is None:
            biases = torch.zeros_like(embeddings[..., 0])

        # The skew needs one distance more than there are slots. Those past the window are hidden.
        past_window = slots + 1 - layer.max_seq
        embeddings = pad(embeddings, (0, 0, past_window, 0))
        biases = pad(biases * layer.scale, (past_window, 0), value=-torch.inf)
        self.biases = nn.Buffer(biases[:, None])

        table = embeddings.transpose(1, 2).reshape(layer.d, slots + 1)
        scales = table.abs().amax(1).clamp(min=1e-20) / _LARGEST_FACTOR
        self.table = nn.Buffer((table / scales[:, None]).round().char())
        head_of_channel = torch.arange(layer.d) // layer.head_size
        is_own_channel = head_of_channel == torch.arange(layer.h)[:, None, None]
        self.query_scales = nn.Buffer(is_own_channel * scales)  # (heads, 1, width)

    def forward(self, q: Tensor, new: NewTokens) -> Tensor:
        by_distance = ByteProduct.apply(q[:, None] * self.query_scales, self.table) + self.biases

        # The paper's skew: rows of `slots + 1` are read as rows of `slots`, from an offset that
        # puts distance 0 on each token's own slot. The kernel hides the later slots.
        flat = by_distance.view(new.batch, self.heads, -1)
        unchanged = torch.zeros(2, dtype=torch.long)  # the first two axes
        at_start = new.slot[:1] - self.slots
        at_end = self.slots - 1 - new.slot[-1:]
        shifted = Padded.apply(flat, torch.cat([unchanged, at_start, unchanged, at_end]))
        return shifted.view(new.batch, self.heads, -1, self.slots)


def _channel_scales(typical: Tensor) -> Tensor:
    """The value of one unit of a byte, (1, heads, 1, size), from (1, heads, tokens, size)."""
    return typical.abs().amax(2, keepdim=True).clamp(min=1e-6) * _HEADROOM / 127
