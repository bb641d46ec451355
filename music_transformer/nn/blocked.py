"""Relative attention a block of queries at a time, with memory linear in the length.

A block meets only the keys that it can see. Its scores by distance become scores by key through
the paper's skew, here a view whose rows are one element shorter, so that each starts one place
further left:

    distance   4 3 2 1 0 . .            key   0 1 2 3 4
    query 2        a b c . .                  a b c . .
    query 3      d e f g .          ->        d e f g .
    query 4    h i j k l                      h i j k l

The dots are distances out of reach. They hold minus infinity, so the skew also does the masking.
The backward pass writes the scores' gradient through the same view.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.hardware import fast_fp32
from music_transformer.nn.dense import weights_of
from music_transformer.nn.reach import Reach, Relation

# Queries in a block. A CPU wants it to fit its cache; a GPU wants few, large launches.
BLOCK = {"cpu": 128, "cuda": 512}
# A block with no more keys than this keeps its weights for the backward pass, and others compute
# them again. A fixed number keeps memory linear.
KEPT_KEYS = 1024


def blocked_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    reach: Reach,
    table: Tensor | None = None,
    relations: Sequence[Relation] = (),
) -> Tensor:
    """Attend with (batch, heads, tokens, size) tensors. The queries are the last of the keys.

    `q` is already scaled. `table` is (heads, distances, size or size + 1), from `reach.behind` down
    to `-reach.ahead`; a column beyond the size is a bias.
    """
    scores = [relation.scores for relation in relations]
    table = None if table is None else table.to(q.dtype)
    with torch.autocast(q.device.type, enabled=False), fast_fp32():
        return _Blocked.apply(reach, relations, torch.is_grad_enabled(), q, k, v, table, *scores)


class _Block(NamedTuple):
    queries: slice
    keys: slice
    columns: slice  # of its scores by distance, those within reach
    rows: slice  # of the table, for those columns
    farthest: int  # the distance of column 0: from its last query to its first key

    @property
    def shape(self) -> tuple[int, int]:
        return self.queries.stop - self.queries.start, self.keys.stop - self.keys.start


def _blocks(q: Tensor, k: Tensor, reach: Reach) -> Iterator[_Block]:
    length, keys, size = q.shape[2], k.shape[2], BLOCK.get(q.device.type, BLOCK["cuda"])
    for start in range(0, length, size):
        stop = min(start + size, length)
        first, last = keys - length + start, keys - length + stop - 1
        low, high = max(first - reach.behind, 0), min(last + reach.ahead, keys - 1)
        farthest = last - low
        most, least = min(farthest, reach.behind), max(first - high, -reach.ahead)
        columns = slice(farthest - most, farthest - least + 1)
        rows = slice(reach.behind - most, reach.behind - least + 1)
        yield _Block(slice(start, stop), slice(low, high + 1), columns, rows, farthest)


def _by_distance(like: Tensor, block: _Block, outside: float) -> tuple[Tensor, Tensor]:
    """Fresh scores by distance: the part within reach, not yet filled, and the view by key."""
    queries, keys = block.shape
    whole = like.new_empty(*like.shape[:2], queries, queries + keys - 1)
    whole[..., : block.columns.start] = whole[..., block.columns.stop :] = outside
    strides = (*whole.stride()[:2], whole.stride(2) - 1, 1)
    by_key = whole.as_strided((*like.shape[:2], queries, keys), strides, queries - 1)
    return whole[..., block.columns], by_key


def _part(tensor: Tensor, tokens: slice = slice(None)) -> Tensor:
    """Some tokens of (batch, heads, tokens, size), packed as (heads, batch, tokens, size).

    With heads first, one product with a head's table serves the whole batch.
    """
    return tensor[:, :, tokens].transpose(0, 1).contiguous()


def _with_ones(q: Tensor, table: Tensor) -> Tensor:
    """(heads, batch * queries, size), with a column of ones to meet a bias in the table."""
    return pad(q, (0, table.shape[-1] - q.shape[-1]), value=1).flatten(1, 2)


def _weights(
    q: Tensor,
    k: Tensor,
    table: Tensor | None,
    block: _Block,
    reach: Reach,
    relations: Sequence[Relation],
) -> Tensor:
    """(heads, batch, queries, keys) for one block's parts."""
    within, by_key = _by_distance(q, block, -torch.inf)
    if table is None:
        within.zero_()
    else:
        product = _with_ones(q, table) @ table[:, block.rows].contiguous().mT
        within.copy_(product.view(within.shape))
    scores = by_key.clone(memory_format=torch.contiguous_format)
    scores.flatten(0, 1).baddbmm_(q.flatten(0, 1), k.flatten(0, 1).mT)
    by_batch = scores.transpose(0, 1)
    for relation in relations:
        columns = relation.columns(block.queries, block.keys)
        by_batch += relation.scores[:, :, block.queries].gather(-1, columns)
    if reach.depth is not None:
        _hide_beyond_depth(scores, block, reach.depth[:, block.queries], reach.behind)
    if reach.hidden is None:
        return torch.softmax(scores, -1, out=scores)
    by_batch.masked_fill_(reach.hidden[:, :, block.queries, block.keys], -torch.inf)
    return weights_of(scores)


def _hide_beyond_depth(scores: Tensor, block: _Block, depth: Tensor, behind: int) -> None:
    queries, keys = block.shape
    to_first_key = torch.arange(1 - queries, 1, device=depth.device) + block.farthest
    beyond = to_first_key - depth  # (batch, queries): how many of the first keys to hide
    if depth.is_cpu:  # looking costs a GPU a wait, but saves a CPU most of this work
        keys = int((beyond * (depth < behind)).max())
    if keys > 0:
        hidden = torch.arange(keys, device=depth.device) < beyond[..., None]
        scores[..., :keys] += scores.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


class _Blocked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        reach: Reach,
        relations: Sequence[Relation],
        training: bool,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        table: Tensor | None,
        *scores: Tensor,
    ) -> Tensor:
        batch, heads, length, size = q.shape
        out = q.new_empty(batch, length, heads, size).transpose(1, 2)
        # Packed copies are quicker to slice, and let the projection that they came from be freed.
        k, v, kept = _part(k).transpose(0, 1), _part(v).transpose(0, 1), []
        for block in _blocks(q, k, reach):
            parts = _part(q, block.queries), _part(k, block.keys)
            weights = _weights(*parts, table, block, reach, relations)
            out[:, :, block.queries] = (weights @ _part(v, block.keys)).transpose(0, 1)
            kept.append(weights if training and block.shape[1] <= KEPT_KEYS else None)
        ctx.reach, ctx.relations = reach, relations
        ctx.save_for_backward(q, k, v, table, *kept)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        with torch.autocast(d_out.device.type, enabled=False), fast_fp32():
            return None, None, None, *_Blocked.gradients(ctx, d_out)

    @staticmethod
    def gradients(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, table, *kept = ctx.saved_tensors
        exact = torch.promote_types(q.dtype, torch.float32)  # for sums over the whole batch
        d_q = torch.empty_like(q)
        d_k, d_v = q.new_zeros(2, k.shape[1], k.shape[0], *k.shape[2:])
        d_table = None if table is None else torch.zeros_like(table, dtype=exact)
        d_relations = [torch.zeros_like(r.scores, dtype=exact) for r in ctx.relations]
        for block, weights in zip(_blocks(q, k, ctx.reach), kept, strict=True):
            queries, keys = _part(q, block.queries), _part(k, block.keys)
            if weights is None:
                weights = _weights(queries, keys, table, block, ctx.reach, ctx.relations)
            d_part = _part(d_out, block.queries)
            d_v[:, :, block.keys] += weights.mT @ d_part
            d_weights = d_part @ _part(v, block.keys).mT
            d_scores = torch._softmax_backward_data(
                d_weights, weights, -1, q.dtype, grad_input=d_weights
            )
            d_k[:, :, block.keys] += d_scores.mT @ queries
            d_queries = d_scores @ keys
            if d_table is not None:
                d_within, d_by_key = _by_distance(queries, block, 0)
                d_within[..., : block.shape[0]] = d_within[..., -block.shape[0] :] = 0
                d_by_key.copy_(d_scores)
                d_product = d_within.flatten(1, 2).contiguous()
                embeddings = table[:, block.rows, : q.shape[-1]].contiguous()
                d_queries.flatten(1, 2).baddbmm_(d_product, embeddings)
                d_table[:, block.rows] += (_with_ones(queries, table).mT @ d_product).mT
            d_q[:, :, block.queries] = d_queries.transpose(0, 1)
            for relation, d_relation in zip(ctx.relations, d_relations, strict=True):
                columns = relation.columns(block.queries, block.keys)
                by_batch = d_scores.transpose(0, 1).to(exact)
                d_relation[:, :, block.queries].scatter_add_(-1, columns, by_batch)
        return d_q, d_k.transpose(0, 1), d_v.transpose(0, 1), d_table, *d_relations
