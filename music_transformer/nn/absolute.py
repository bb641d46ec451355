"""The paper's baseline: self-attention that knows positions only from what is in its input."""

import torch
from torch import Tensor, nn

from music_transformer.config import require
from music_transformer.nn.attention import (
    Attended,
    SelfAttention,
    dot_product_attention,
    join_heads,
)
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.context import Context


class AbsoluteAttention(SelfAttention):
    """`RelativeGlobalAttention` without its relative terms, and so with no use for `time_pitch`."""

    def __init__(self, h: int, d: int, max_seq: int, bidirectional: bool, scale: float) -> None:
        super().__init__(h, d, max_seq, bidirectional, scale)
        self.values = nn.Linear(d, d, bias=False)
        self.keys = nn.Linear(d, d, bias=False)
        self.queries = nn.Linear(d, d, bias=False)
        self.fc_out = nn.Linear(d, d)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        padding: Tensor | None = None,
        memory: Tensor | None = None,
        cache: KeyValueCache | None = None,
        lookback: Tensor | None = None,
        time_pitch: Tensor | None = None,
        need_weights: bool = False,
    ) -> Attended:
        require(memory is None or cache is None, "attention takes a memory or a cache, not both")
        queries = x.shape[1]
        q, k, v = map(self.split_heads, self.project(x, memory))
        context = Context(k, v, self.attention_mask(queries, mask, padding, lookback))
        if cache is not None:
            context = cache.extend(context, in_order=need_weights)
        out, weights = dot_product_attention(q * self.scale, context, need_weights, self.kernel)
        return self.fc_out(join_heads(out)), weights

    def project(self, x: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        both = x if memory is None else torch.cat([memory, x], dim=1)
        return self.queries(x), self.keys(both), self.values(both)

    @property
    def output(self) -> nn.Linear:
        return self.fc_out
