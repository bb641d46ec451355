"""The cache of the exported step: 8-bit keys and values, read by one ONNX Runtime kernel.

Decoding is bound by reading the cache, so a quarter of the bytes is about twice as fast.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from music_transformer.nn import KeyValueCache


class _GroupQueryAttention(torch.autograd.Function):
    """Appends to the cache and attends. It exists to be exported: tracing needs only its shapes."""

    @staticmethod
    def forward(ctx: Any, heads: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        return inputs[0].clone(), inputs[3].clone(), inputs[4].clone()

    @staticmethod
    def symbolic(graph: Any, heads: int, *inputs: Any) -> tuple[Any, ...]:
        *sequences, relative, key_step, value_step = inputs
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        outputs = graph.op(
            "com.microsoft::GroupQueryAttention",
            *(*sequences, absent, absent, absent, relative, absent, key_step, value_step),
            num_heads_i=heads,
            kv_num_heads_i=heads,
            scale_f=1.0,
            k_quant_type_s="PER_CHANNEL",
            v_quant_type_s="PER_CHANNEL",
            kv_cache_bit_width_i=8,
            outputs=3,
        )
        return tuple(
            out.setType(inputs[i].type()) for out, i in zip(outputs, (0, 3, 4), strict=True)
        )


@dataclass(kw_only=True)
class ByteCache(KeyValueCache):
    """The kernel cannot go round a ring, so the engine moves the window back when it is full."""

    # The layers share these two, and so the graph works out its mask and its shapes once.
    index: Tensor  # of this step's tokens
    batch: int
    key_step: Tensor  # (1, heads, 1, size): the value of one unit, for each channel
    value_step: Tensor

    def count(self, tokens: int) -> Tensor:
        return self.index

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, index: Tensor, relative: Tensor
    ) -> tuple[Tensor, None]:
        last = index[-1:].int().repeat(self.batch)
        slots = torch.tensor(len(self.slots), dtype=torch.int)
        inputs = q, k, v, self.keys, self.values, last, slots, relative
        out, self.keys, self.values = _GroupQueryAttention.apply(
            int(self.key_step.shape[1]), *inputs, self.key_step, self.value_step
        )
        return out, None

    def table_scores(self, q: Tensor, table: Tensor, biases: Tensor | None, rows: Tensor) -> Tensor:
        """A head at a time, because only plain matrices get 8-bit weights."""
        heads, _, size = map(int, table.shape)
        parts = q[:, None].split([size] * heads, dim=3)
        scores = [
            linear(parts[h], table[h], None if biases is None else biases[h]) for h in range(heads)
        ]
        return torch.cat(scores, dim=1).gather(3, rows.repeat(self.batch, heads, 1, 1))
