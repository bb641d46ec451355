"""Relative attention a block of queries at a time, with memory linear in the length.

A lane is one head of one row of the batch. On a CPU, lanes go through in groups whose scores stay
in the processor's cache. The backward pass writes the scores' gradient through the skew's view.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.hardware import fast_fp32
from music_transformer.nn.dense import weights_of
from music_transformer.nn.reach import Reach, Relation
from music_transformer.nn.skew import Block, blocks_of

# Queries in a block. A CPU wants it to fit its cache; a GPU wants few, large launches.
BLOCK = {"cpu": 128, "cuda": 512}
GROUP_SCORES = 2**19  # for each thread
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
    plan = _Plan(q, k, reach, relations)
    if table is not None:  # cut or padded to the distances of the blocks
        ends = plan.farthest - reach.behind, -plan.nearest - reach.ahead
        table = pad(table.to(q.dtype), (0, 0, *ends)).repeat(len(q), 1, 1)
    lanes = [x.flatten(0, 1).contiguous() for x in (q, k, v, *(r.scores for r in relations))]
    with torch.autocast(q.device.type, enabled=False), fast_fp32():
        return _Blocked.apply(plan, torch.is_grad_enabled(), table, *lanes).view(q.shape)


class _Plan:
    """All that does not depend on the values: the blocks, the groups and the masks."""

    def __init__(self, q: Tensor, k: Tensor, reach: Reach, relations: Sequence[Relation]) -> None:
        (self.batch, self.heads, queries, _), keys = q.shape, k.shape[2]
        size = BLOCK["cpu" if q.is_cpu else "cuda"]
        self.reach, self.marks = reach, [(r.of_query, r.of_key) for r in relations]
        self.blocks = list(blocks_of(queries, keys, reach, size))
        self.farthest = max((b.farthest for b in self.blocks), default=0)
        self.nearest = min((b.farthest - b.distances + 1 for b in self.blocks), default=0)
        largest = max((b.shape[0] * b.shape[1] for b in self.blocks), default=1)
        fitting = max(GROUP_SCORES * torch.get_num_threads() // largest, 1)
        self.together = fitting if q.is_cpu else max(self.batch * self.heads, 1)
        self.above = q.new_full((size, size), -torch.inf).triu_(1)
        self.below = self.above.mT.contiguous()

    def groups(self, table: Tensor | None, *tensors: Tensor) -> Iterator["_Group"]:
        every = torch.arange(self.batch * self.heads, device=self.above.device)
        for start in range(0, len(every), self.together):
            lanes = slice(start, start + self.together)
            rows, heads = every[lanes] // self.heads, every[lanes] % self.heads
            own = None if table is None else table[lanes]
            q, k, v, *scores = (x[lanes] for x in tensors)
            yield _Group(self, lanes, rows, heads, q, k, v, own, scores)

    def distances(self, block: Block) -> slice:
        """Its rows of the table."""
        start = self.farthest - block.farthest
        return slice(start, start + block.distances)

    def hide_corners(self, scores: Tensor, block: Block) -> None:
        if (new := block.too_new) > 1:
            scores[:, :new, -new:].add_(self.above[:new, :new])
        if (old := block.too_old) > 1:
            scores[:, -old:, :old].add_(self.below[:old, :old])


def _packed(x: Tensor) -> Tensor:
    """Contiguous, down to the stride of a single lane: with any other, oneDNN's caller copies."""
    return x.reshape(-1).view(x.shape)


def _part(x: Tensor, tokens: slice) -> Tensor:
    return _packed(x[:, tokens])


@dataclass
class _Group:
    """Its tensors are (lanes, tokens or distances, size)."""

    plan: _Plan
    lanes: slice
    rows: Tensor  # of the batch, for each lane
    heads: Tensor
    q: Tensor
    k: Tensor
    v: Tensor
    table: Tensor | None
    related: list[Tensor]  # each relation's scores

    @cached_property
    def q_and_ones(self) -> Tensor:
        """With a column of ones, to meet a bias in the table."""
        assert self.table is not None
        return pad(self.q, (0, self.table.shape[-1] - self.q.shape[-1]), value=1)

    @cached_property
    def first_keys(self) -> Tensor | None:
        """(lanes, queries): the earliest key that `depth` allows, or None if it hides nothing."""
        depth, keys = self.plan.reach.depth, self.k.shape[1]
        if depth is None:
            return None
        depth = depth.expand(self.plan.batch, -1)[self.rows]
        first = torch.arange(keys - depth.shape[1], keys, device=depth.device) - depth
        first = first * (depth < self.plan.reach.behind)
        # Looking costs a GPU a wait, but saves a CPU most of the masking.
        return None if first.is_cpu and first.max() <= 0 else first

    def columns(self, block: Block) -> Iterator[Tensor]:
        """Of each relation's scores."""
        for scores, marks in zip(self.related, self.plan.marks, strict=True):
            relation = Relation(scores[:, None], *(x[self.rows] for x in marks))
            yield relation.columns(block.queries, block.keys)[:, 0]

    def weights(self, block: Block, q: Tensor, k: Tensor) -> Tensor:
        """(lanes, queries, keys), for the block's own `q` and `k`."""
        plan, hidden = self.plan, self.plan.reach.hidden
        if self.table is None:
            scores = q.bmm(k.mT)
        else:
            table = _part(self.table, plan.distances(block))
            by_distance = _part(self.q_and_ones, block.queries).bmm(table.mT)
            scores = _packed(block.by_key(by_distance)).baddbmm_(q, k.mT)
        for related, columns in zip(self.related, self.columns(block), strict=True):
            scores += related[:, block.queries].gather(-1, columns)
        plan.hide_corners(scores, block)
        if self.first_keys is not None:
            beyond = self.first_keys[:, block.queries, None] - block.keys.start
            keys = max(int(beyond.max()), 0) if beyond.is_cpu else block.shape[1]
            before = torch.arange(keys, device=q.device) < beyond
            scores[..., :keys] += scores.new_zeros(before.shape).masked_fill_(before, -torch.inf)
        if hidden is None:
            return torch.softmax(scores, -1, out=scores)
        hidden = hidden[:, :, block.queries, block.keys].expand(plan.batch, plan.heads, -1, -1)
        return weights_of(scores.masked_fill_(hidden[self.rows, self.heads], -torch.inf))


class _Blocked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: _Plan, training: bool, table: Tensor | None, *tensors: Tensor
    ) -> Tensor:
        out, kept = torch.empty_like(tensors[0]), []
        for group in plan.groups(table, *tensors):
            for block in plan.blocks:
                q, k = _part(group.q, block.queries), _part(group.k, block.keys)
                weights = group.weights(block, q, k)
                out[group.lanes, block.queries] = weights.bmm(_part(group.v, block.keys))
                kept.append(weights if training and block.shape[1] <= KEPT_KEYS else None)
        ctx.plan = plan
        ctx.save_for_backward(table, *tensors, *kept)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        table, *saved = ctx.saved_tensors
        inputs = 3 + len(ctx.plan.marks)
        with torch.autocast(d_out.device.type, enabled=False), fast_fp32():
            found = _gradients(ctx.plan, table, saved[:inputs], iter(saved[inputs:]), d_out)
        return None, None, *found


def _gradients(
    plan: _Plan,
    table: Tensor | None,
    tensors: Sequence[Tensor],
    kept: Iterator[Tensor | None],
    d_out: Tensor,
) -> tuple[Tensor | None, ...]:
    exact = torch.promote_types(d_out.dtype, torch.float32)  # for long sums
    d_q, d_k, d_v = (torch.zeros_like(x) for x in tensors[:3])
    d_related = [torch.zeros_like(x, dtype=exact) for x in tensors[3:]]
    d_table = None if table is None else torch.zeros_like(table)
    for group in plan.groups(table, *tensors):
        lanes = group.lanes
        if group.table is not None:
            embeddings = group.table[..., : d_q.shape[-1]].contiguous()
        for block in plan.blocks:
            q, k = _part(group.q, block.queries), _part(group.k, block.keys)
            if (weights := next(kept)) is None:
                weights = group.weights(block, q, k)
            d_part = _part(d_out[lanes], block.queries)
            _add_product(d_v[lanes, block.keys], weights.mT, d_part)
            d_scores = d_part.bmm(_part(group.v, block.keys).mT)
            torch._softmax_backward_data(d_scores, weights, -1, q.dtype, grad_input=d_scores)
            _add_product(d_k[lanes, block.keys], d_scores.mT, q)
            d_queries = d_scores.bmm(k)
            if d_table is not None:
                distances = plan.distances(block)
                d_by_distance = q.new_zeros(len(q), block.shape[0], block.distances)
                block.by_key(d_by_distance).copy_(d_scores)
                d_queries.baddbmm_(d_by_distance, _part(embeddings, distances))
                with_ones = _part(group.q_and_ones, block.queries)
                _add_product(d_table[lanes, distances], d_by_distance.mT, with_ones)
            d_q[lanes, block.queries] = d_queries
            for d_relation, columns in zip(d_related, group.columns(block), strict=True):
                d_relation[lanes, block.queries].scatter_add_(-1, columns, d_scores.to(exact))
    return d_table, d_q, d_k, d_v, *d_related


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.is_contiguous():
        _packed(total).baddbmm_(a, b)
    else:
        total += a.bmm(b)
