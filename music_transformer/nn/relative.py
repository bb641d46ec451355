"""The paper's attention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from music_transformer.nn.attention import Attention
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.dense import split_heads
from music_transformer.nn.reach import Relation

# The widest differences of time (sixteenths) and pitch (semitones) that have their own embedding.
WIDEST_TIME, WIDEST_PITCH = 128, 48


class RelativeGlobalAttention(Attention):
    """Attention with a learned embedding `E`, and bias `Eb`, for each distance (Huang et al. 2018).

    The last row of `E` is distance 0, and the row before it distance 1. `Ef` and `Ebf` are laid out
    likewise for the future. Distances beyond `max_distance` share its row. `pitch_time` adds `Et`
    and `Ep`, for differences of time and pitch.
    """

    def __init__(
        self,
        h: int = 4,
        d: int = 256,
        max_seq: int = 2048,
        bidirectional: bool = False,
        rel_attn_bias: bool = True,
        *,
        max_distance: int | None = None,
        pitch_time: bool = False,
        scale: float | None = None,
    ) -> None:
        size = max(d // h, 1)
        super().__init__(h, d, max_seq, bidirectional, scale or size**-0.5)
        self.rel_attn_bias, self.pitch_time = rel_attn_bias, pitch_time
        rows = max_seq if max_distance is None else min(max_distance + 1, max_seq)
        self.qkv = nn.Linear(d, 3 * d)
        self.fc = nn.Linear(d, d)
        self.E = nn.Parameter(torch.randn(h, rows, size))
        if bidirectional:
            self.Ef = nn.Parameter(torch.randn(h, rows, size))
        if rel_attn_bias:
            self.Eb = nn.Parameter(torch.zeros(1, h, 1, rows))
        if rel_attn_bias and bidirectional:
            self.Ebf = nn.Parameter(torch.zeros(1, h, 1, rows))
        if pitch_time:
            self.Et = nn.Parameter(torch.zeros(h, 2 * WIDEST_TIME + 1, size))
            self.Ep = nn.Parameter(torch.zeros(h, 2 * WIDEST_PITCH + 1, size))

    forward = Attention.attend

    @property
    def output(self) -> nn.Linear:
        return self.fc

    def project(self, x: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = self.qkv(x).split(self.d, dim=-1)
        if memory is None:
            return q, k, v
        earlier = linear(memory, self.qkv.weight[self.d :], self.qkv.bias[self.d :])
        return (
            q,
            torch.cat([earlier[..., : self.d], k], 1),
            torch.cat([earlier[..., self.d :], v], 1),
        )

    def tables(self) -> tuple[Tensor | None, Tensor | None]:
        embeddings = self._spread(self.E, self.Ef if self.bidirectional else None)
        if not self.rel_attn_bias:
            return embeddings, None
        future = self.Ebf[0, :, 0] if self.bidirectional else None
        return embeddings, self._spread(self.Eb[0, :, 0], future)

    def _spread(self, past: Tensor, future: Tensor | None) -> Tensor:
        """One row for each distance within reach."""
        if future is not None:
            return torch.cat(
                [self._spread(past, None), self._spread(future, None).flip(1)[:, 1:]], 1
            )
        if clipped := self.max_seq - past.shape[1]:
            return torch.cat([past[:, :1].expand(-1, clipped, *past.shape[2:]), past], dim=1)
        return past

    def relations(self, q: Tensor, marks: Tensor | None, of_keys: Tensor | None) -> list[Relation]:
        if not self.pitch_time:
            return []
        assert marks is not None and of_keys is not None, "relative pitch and time need marks"
        return [
            Relation(split_heads(q, self.h) @ table.transpose(1, 2), marks[..., i], of_keys[..., i])
            for i, table in enumerate((self.Et, self.Ep))
        ]

    def new_cache(self, batch: int = 1) -> KeyValueCache:
        cache = super().new_cache(batch)
        if self.pitch_time:
            cache.marks = cache.length.new_zeros(batch, len(cache.slots), 2)
        return cache
