"""What every attention layer does, whatever its projections and tables."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from music_transformer.config import require
from music_transformer.nn.blocked import blocked_attention
from music_transformer.nn.cache import CHUNK, KeyValueCache
from music_transformer.nn.dense import (
    join_heads,
    other_scores,
    split_heads,
    table_scores,
    weights_of,
)
from music_transformer.nn.reach import Reach, Relation

Attended = tuple[Tensor, Tensor | None]


class Attention(nn.Module):
    """Self-attention over a sliding window of `max_seq` tokens, the query's own among them."""

    def __init__(self, h: int, d: int, max_seq: int, bidirectional: bool, scale: float) -> None:
        super().__init__()
        require(d % h == 0, f"a width of {d} cannot be shared among {h} heads")
        self.h, self.d, self.max_seq, self.bidirectional = h, d, max_seq, bidirectional
        self.scale = scale
        self.kernel: Callable[..., Tensor] = blocked_attention

    @property
    def output(self) -> nn.Linear:
        raise NotImplementedError

    def project(self, x: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Queries for `x`; keys and values for `memory` and then `x`."""
        raise NotImplementedError

    def tables(self) -> tuple[Tensor | None, Tensor | None]:
        """Embeddings (heads, distances, size) and biases (heads, distances), farthest first."""
        return None, None

    def relations(self, q: Tensor, marks: Tensor | None, of_keys: Tensor | None) -> list[Relation]:
        return []

    def new_cache(self, batch: int = 1) -> KeyValueCache:
        require(not self.bidirectional, "a bidirectional layer cannot decode from a cache")
        like, size = self.output.weight, self.d // self.h
        slots = torch.arange(self.max_seq + CHUNK, device=like.device)
        keys = like.new_zeros(batch, self.h, len(slots), size)
        return KeyValueCache(keys, keys.clone(), slots, slots.new_zeros(1))

    def attend(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        padding: Tensor | None = None,
        memory: Tensor | None = None,
        cache: KeyValueCache | None = None,
        depth: Tensor | None = None,
        marks: Tensor | None = None,
        need_weights: bool = False,
    ) -> Attended:
        """The output for `x`, (batch, tokens, d), and the weights if they are asked for.

        mask     (tokens, keys) or (batch, 1 or heads, tokens, keys), true where hidden
        padding  (batch, keys), true where hidden
        memory   (batch, earlier tokens, d), inputs that come before `x`
        cache    holds the tokens before `x`, and takes these in
        depth    (batch, tokens), how far back each token may look
        marks    (batch, keys, 2 or more), the time and pitch of each token

        Keys run from the oldest to the newest. With a cache, masks and weights cover all tokens
        since it was new, and marks only those of `x`.
        """
        q, k, v = self.project(x, memory)
        q, behind, hidden = q * self.scale, self.max_seq - 1, hidden_by(mask, padding, x.shape[1])
        reach = Reach(behind, behind * self.bidirectional, depth, hidden)
        if cache is not None:
            require(memory is None, "attention takes a memory or a cache, not both")
            out, weights = self._cached(q, k, v, reach, cache, marks, need_weights)
        else:
            own = None if marks is None else marks[:, marks.shape[1] - x.shape[1] :]
            out, weights = self._whole(q, k, v, reach, self.relations(q, own, marks), need_weights)
        return self.output(out), weights

    def _scaled_tables(self) -> tuple[Tensor | None, Tensor | None]:
        table, biases = self.tables()
        return table, None if biases is None else biases * self.scale

    def _whole(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        reach: Reach,
        relations: list[Relation],
        need_weights: bool,
    ) -> Attended:
        q, k, v = (split_heads(x, self.h) for x in (q, k, v))
        table, biases = self._scaled_tables()
        if not need_weights:
            if table is not None and biases is not None:
                table = torch.cat([table, biases[..., None]], dim=-1)
            return join_heads(self.kernel(q, k, v, reach, table, relations)), None
        keys = torch.arange(k.shape[2], device=q.device)
        distance = torch.arange(len(keys) - q.shape[2], len(keys), device=q.device)[:, None] - keys
        scores = q @ k.transpose(2, 3) + other_scores(distance, reach, relations, q.dtype)
        if table is not None:
            scores = scores + table_scores(q, table, biases, reach.rows(distance))
        weights = weights_of(scores)
        return join_heads(weights @ v), weights

    def _cached(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        reach: Reach,
        cache: KeyValueCache,
        marks: Tensor | None,
        need_weights: bool,
    ) -> Attended:
        outs, by_key, (table, biases) = [], [], self._scaled_tables()
        tokens = q.shape[1]  # one chunk needs no slicing, which keeps an exported graph general
        for start in [0] if tokens <= CHUNK else range(0, tokens, CHUNK):
            chunk = slice(None) if tokens <= CHUNK else slice(start, start + CHUNK)
            queries, own = q[:, chunk], None if marks is None else marks[:, chunk]
            index, distance = cache.place(queries.shape[1], own)
            depth = None if reach.depth is None else reach.depth[:, chunk]
            token = index[:, None] - distance.clamp(min=0)  # the one in each slot
            hidden = None if reach.hidden is None else reach.hidden[:, :, chunk]
            if hidden is not None:
                hidden = hidden.gather(-1, token.expand(*hidden.shape[:2], -1, -1))
            near = replace(reach, depth=depth, hidden=hidden)
            relations = self.relations(queries, own, cache.marks)
            if table is None:
                relative = other_scores(distance, near, relations, q.dtype)
            else:
                relative = cache.relative_scores(queries, table, biases, distance, near, relations)
            out, weights = cache.attend(queries, k[:, chunk], v[:, chunk], index, relative)
            outs.append(out)
            if need_weights and weights is not None:
                total = int(index[0]) - start + tokens
                ordered = weights.new_zeros(*weights.shape[:3], total)
                by_key.append(ordered.scatter_add(-1, token.expand_as(weights), weights))
        out = outs[0] if len(outs) == 1 else torch.cat(outs, dim=1)
        return out, torch.cat(by_key, dim=2) if need_weights else None


def hidden_by(mask: Tensor | None, padding: Tensor | None, queries: int) -> Tensor | None:
    """Both masks as one view, (batch or 1, heads or 1, queries, keys)."""
    if padding is not None:
        padding = padding.bool()[:, None, None]
        mask = padding if mask is None else padding | mask.bool()
    if mask is None:
        return None
    return mask.bool()[(None,) * (4 - mask.ndim)].expand(-1, -1, queries, -1)
