"""The attention of the Music Transformer (Huang et al. 2018, sections 3.3 and 3.4)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from music_transformer.config import require
from music_transformer.nn.attention import Attended, SelfAttention, join_heads
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.context import Context
from music_transformer.nn.differences import DifferenceScores

# The widest differences of time (sixteenths) and pitch (semitones) that have their own embedding.
WIDEST_TIME = 128
WIDEST_PITCH = 48


class RelativeGlobalAttention(SelfAttention):
    """Self-attention in which a query scores a key by its distance as well as by its content:

        score[i, j] = (q[i] · k[j] + q[i] · E[i - j] + Eb[i - j]) / √(head size)
        output[i]   = Σ softmax(score[i])[j] v[j],  over the j with 0 <= i - j < max_seq

    Each head has an embedding `E` and a bias `Eb` for each distance. They are stored farthest
    first, so the last row is for distance 0. A bidirectional layer has `Ef` and `Ebf` for the
    future, stored likewise. Distances beyond `max_distance` share its row. `pitch_time` adds
    `q[i] · Et[time[i] - time[j]]` and `q[i] · Ep[pitch[i] - pitch[j]]` to the sum.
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
        head_size = max(d // h, 1)
        super().__init__(h, d, max_seq, bidirectional, scale or head_size**-0.5)
        self.rel_attn_bias = rel_attn_bias
        self.pitch_time = pitch_time
        rows = max_seq if max_distance is None else min(max_distance + 1, max_seq)
        self.qkv = nn.Linear(d, 3 * d)
        self.fc = nn.Linear(d, d)
        self.E = nn.Parameter(torch.randn(h, rows, head_size))
        if bidirectional:
            self.Ef = nn.Parameter(torch.randn(h, rows, head_size))
        if rel_attn_bias:
            self.Eb = nn.Parameter(torch.zeros(1, h, 1, rows))
        if rel_attn_bias and bidirectional:
            self.Ebf = nn.Parameter(torch.zeros(1, h, 1, rows))
        if pitch_time:
            self.Et = nn.Parameter(torch.zeros(h, 2 * WIDEST_TIME + 1, head_size))
            self.Ep = nn.Parameter(torch.zeros(h, 2 * WIDEST_PITCH + 1, head_size))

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
        """The output for `x`, (batch, tokens, d), and the attention weights if they are needed.

        mask        (tokens, keys) or (batch, 1 or heads, tokens, keys), true where hidden
        padding     (batch, keys), true where hidden
        memory      (batch, earlier tokens, d), inputs that come before `x`
        cache       holds the tokens before `x`, and is given those of `x`
        lookback    (batch, tokens), how many earlier tokens each one may see
        time_pitch  (batch, keys, 2), each token's time and pitch; with a cache, only those of `x`

        Keys run from the oldest to the newest. With a cache, masks and weights cover all tokens
        since it was new.
        """
        require(memory is None or cache is None, "attention takes a memory or a cache, not both")
        queries = x.shape[1]
        q, k, v = map(self.split_heads, self.project(x, memory))
        context = Context(k, v, self.attention_mask(queries, mask, padding, lookback), time_pitch)
        if cache is not None:
            context = cache.extend(context, in_order=need_weights)

        if context.in_order and not need_weights:  # the same result, without the whole matrix
            return self.fc(join_heads(self._run_kernel(q, context, time_pitch))), None

        distance = context.distance(queries)
        scores = self.scores(q, context, distance, time_pitch)
        weights = context.mask.softmax(scores, distance)
        out = self.fc(join_heads(weights @ context.values))
        return out, context.for_all_tokens(weights) if need_weights else None

    def scores(
        self, q: Tensor, context: Context, distance: Tensor, time_pitch: Tensor | None
    ) -> Tensor:
        """The paper's (Q Kᵀ + S_rel) / √(head size), as (batch, heads, queries, keys)."""
        content = q @ context.keys.transpose(2, 3)

        # Score every distance once, and then pick each key's. The kernels pick by the paper's skew.
        embeddings, biases = self.distance_tables()
        by_distance = q @ embeddings.transpose(1, 2)
        if biases is not None:
            by_distance = by_distance + biases[:, None]
        behind, ahead = context.mask.behind, context.mask.ahead
        row = behind - distance.clamp(-ahead, behind)  # keys beyond these will be masked
        relative = by_distance.gather(-1, row.expand_as(content))

        for term in self.time_pitch_scores(q, time_pitch, context.time_pitch):
            relative = relative + term.by_key()
        return (content + relative) * self.scale

    def _run_kernel(self, q: Tensor, context: Context, time_pitch: Tensor | None) -> Tensor:
        """A kernel takes queries that are already scaled, and the biases as a last column."""
        q = q * self.scale
        table, biases = self.distance_tables()
        if biases is not None:
            table = torch.cat([table, biases[..., None] * self.scale], dim=-1)
        terms = self.time_pitch_scores(q, time_pitch, context.time_pitch)
        return self.kernel(q, context.keys, context.values, context.mask, table, terms)

    def project(self, x: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = self.qkv(x).split(self.d, dim=-1)
        if memory is not None:  # which needs no queries
            earlier = linear(memory, self.qkv.weight[self.d :], self.qkv.bias[self.d :])
            earlier_k, earlier_v = earlier.split(self.d, dim=-1)
            k = torch.cat([earlier_k, k], dim=1)
            v = torch.cat([earlier_v, v], dim=1)
        return q, k, v

    def distance_tables(self) -> tuple[Tensor, Tensor | None]:
        """Embeddings, (heads, distances, head size), and biases, (heads, distances).

        There is a row for each distance in the window, from the farthest past to the present, and
        in a bidirectional layer on to the farthest future.
        """
        embeddings = self._table(self.E, self.Ef if self.bidirectional else None)
        if not self.rel_attn_bias:
            return embeddings, None
        future_biases = self.Ebf[0, :, 0] if self.bidirectional else None
        return embeddings, self._table(self.Eb[0, :, 0], future_biases)

    def _table(self, past: Tensor, future: Tensor | None) -> Tensor:
        table = self._fill_window(past)
        if future is None:
            return table
        nearest_first = self._fill_window(future).flip(1)
        return torch.cat([table, nearest_first[:, 1:]], dim=1)  # distance 0 belongs to the past

    def _fill_window(self, rows: Tensor) -> Tensor:
        """Repeat the farthest row for the distances beyond `max_distance`."""
        missing = self.max_seq - rows.shape[1]
        if not missing:
            return rows
        farthest = rows[:, :1].expand(-1, missing, *rows.shape[2:])
        return torch.cat([farthest, rows], dim=1)

    def time_pitch_scores(
        self, q: Tensor, latest: Tensor | None, of_keys: Tensor | None
    ) -> list[DifferenceScores]:
        """The terms of `Et` and `Ep`. `latest` are times and pitches that end with the queries'."""
        if not self.pitch_time:
            return []
        assert latest is not None and of_keys is not None, "this layer needs time_pitch"
        of_queries = latest[:, latest.shape[1] - q.shape[2] :]
        return [
            DifferenceScores(q @ self.Et.transpose(1, 2), of_queries[..., 0], of_keys[..., 0]),
            DifferenceScores(q @ self.Ep.transpose(1, 2), of_queries[..., 1], of_keys[..., 1]),
        ]

    @property
    def output(self) -> nn.Linear:
        return self.fc

    def new_cache(self, batch: int = 1) -> KeyValueCache:
        cache = super().new_cache(batch)
        if self.pitch_time:
            cache.time_pitch = cache.length.new_zeros(batch, cache.slots, 2)
        return cache
