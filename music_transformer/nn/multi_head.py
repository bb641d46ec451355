"""Attention with no relative term."""

import torch
from torch import Tensor, nn

from music_transformer.nn.attention import Attended, Attention, hidden_by
from music_transformer.nn.reach import Reach


class MultiHeadAttention(Attention):
    """Queries, keys and values have a projection each.

    Called, it attends from one sequence to another. `attend` is its self-attention over a window.
    Scores are divided by the root of `embed_dim`, not of a head's size, unless `scale` is given.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        *,
        max_seq: int = 2048,
        bidirectional: bool = False,
        scale: float | None = None,
    ) -> None:
        super().__init__(num_heads, embed_dim, max_seq, bidirectional, scale or embed_dim**-0.5)
        self.values = nn.Linear(embed_dim, embed_dim, bias=False)
        self.keys = nn.Linear(embed_dim, embed_dim, bias=False)
        self.queries = nn.Linear(embed_dim, embed_dim, bias=False)
        self.fc_out = nn.Linear(embed_dim, embed_dim)

    @property
    def output(self) -> nn.Linear:
        return self.fc_out

    def project(self, x: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        both = x if memory is None else torch.cat([memory, x], dim=1)
        return self.queries(x), self.keys(both), self.values(both)

    def forward(
        self,
        values: Tensor,
        keys: Tensor,
        queries: Tensor,
        mask: Tensor | None = None,
        *,
        need_weights: bool = False,
    ) -> Attended:
        """`mask`, (batch, keys), is true where a key is *visible*."""
        q, k, v = self.queries(queries), self.keys(keys), self.values(values)
        hidden = hidden_by(None, None if mask is None else mask == 0, q.shape[1])
        everything = Reach(k.shape[1], q.shape[1], hidden=hidden)
        out, weights = self._whole(q * self.scale, k, v, everything, [], need_weights)
        return self.output(out), weights
