"""The cache of the exported step: 8-bit keys and values, read by one ONNX Runtime kernel.

Decoding is bound by reading the cache, so a quarter of the bytes is about twice as fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.generation.onnx.operators import ByteProduct, CachedAttention, Padded
from music_transformer.nn import KeyValueCache
from music_transformer.nn.dense import other_scores
from music_transformer.nn.reach import Reach, Relation

_LARGEST_FACTOR = 63  # more would overflow the 16-bit sums of processors without VNNI


@dataclass(kw_only=True)
class ByteCache(KeyValueCache):
    """The kernel cannot go round a ring, so the engine moves the window back when it is full."""

    # The layers share these two, and so the graph works out its mask and its shapes once.
    index: Tensor  # of this step's tokens
    batch: int
    key_step: Tensor  # (1, heads, 1, size): the value of one unit, for each channel
    value_step: Tensor

    @property
    def heads(self) -> int:
        return int(self.key_step.shape[1])

    def count(self, tokens: int) -> Tensor:
        return self.index

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, index: Tensor, relative: Tensor
    ) -> tuple[Tensor, None]:
        last = index[-1:].int().repeat(self.batch)
        slots = torch.tensor(len(self.slots), dtype=torch.int)
        relative = relative[(None,) * (4 - relative.ndim)]
        inputs = q, k, v, self.keys, self.values, last, slots, relative
        out, self.keys, self.values = CachedAttention.apply(
            self.heads, *inputs, self.key_step, self.value_step
        )
        return out, None

    def relative_scores(
        self,
        q: Tensor,
        table: Tensor,
        biases: Tensor | None,
        distance: Tensor,
        reach: Reach,
        relations: Sequence[Relation],
    ) -> Tensor:
        """The paper's skew: rows of one more than the slots, read as rows of the slots.

        The padding hides what has left the window, and the kernel hides the future.
        """
        slots, index = len(self.slots), self.index
        beyond = slots + 1 - int(table.shape[1])
        biases = torch.zeros_like(table[..., 0]) if biases is None else biases
        by_distance = _by_distance(q, pad(table, (0, 0, beyond, 0)))
        by_distance = by_distance + pad(biases, (beyond, 0), value=-torch.inf)[:, None]
        none = torch.zeros(2, dtype=torch.long)
        pads = torch.cat([none, index[:1] - slots, none, slots - 1 - index[-1:]])
        by_slot = Padded.apply(by_distance.view(self.batch, self.heads, -1), pads)
        by_slot = by_slot.view(self.batch, self.heads, -1, slots)
        if reach.depth is None and not relations:
            return by_slot
        return by_slot + other_scores(distance, reach, relations, q.dtype)


def _by_distance(q: Tensor, table: Tensor) -> Tensor:
    """Each head's queries times its table, (batch, heads, tokens, distances).

    Only a plain matrix is packed for 8-bit products. So the heads' tables lie in one, and each head
    has a row of queries that is zero in the others' channels. The zeros cost less than more nodes.
    """
    heads, _, size = map(int, table.shape)
    matrix = table.transpose(1, 2).reshape(heads * size, -1)
    steps = matrix.abs().amax(1).clamp(min=1e-20) / _LARGEST_FACTOR
    own = torch.arange(heads * size) // size == torch.arange(heads)[:, None, None]
    return ByteProduct.apply(q[:, None] * (own * steps), (matrix / steps[:, None]).round().char())
