"""Relative attention a tile at a time, with memory linear in the length.

The backward pass writes the scores' gradient through the skew's view.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.hardware import fast_fp32
from music_transformer.nn.dense import weights_of
from music_transformer.nn.reach import Reach, Relation
from music_transformer.nn.tiles import Plan, Tile, by_lane, packed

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
    plan = Plan(q, k, reach, relations)
    if table is not None:  # cut or padded to the distances of the blocks
        ends = plan.farthest - reach.behind, -plan.nearest - reach.ahead
        table = pad(table.to(q.dtype), (0, 0, *ends))
    tensors = [x.transpose(0, 1).contiguous() for x in (q, k, v, *(r.scores for r in relations))]
    with torch.autocast(q.device.type, enabled=False), fast_fp32():
        return _Blocked.apply(plan, torch.is_grad_enabled(), table, *tensors).transpose(0, 1)


class _Inputs:
    """Its tensors are (heads, batch, tokens, size), but for the table."""

    def __init__(self, plan: Plan, table: Tensor | None, *tensors: Tensor) -> None:
        self.plan, self.table = plan, table
        self.q, self.k, self.v, *self.related = tensors

    @cached_property
    def q_and_ones(self) -> Tensor:
        """With a column of ones, to meet a bias in the table."""
        assert self.table is not None
        return pad(self.q, (0, self.table.shape[-1] - self.q.shape[-1]), value=1)

    def weights(self, tile: Tile, q: Tensor, k: Tensor) -> Tensor:
        """(lanes, queries, keys), for the tile's own `q` and `k`."""
        if self.table is None:
            scores = q.bmm(k.mT)
        else:
            with_ones = tile.by_head(tile.of_queries(self.q_and_ones))
            by_distance = with_ones.bmm(packed(tile.of_table(self.table)).mT)
            by_key = tile.block.by_key(by_distance.view(*q.shape[:2], -1))
            scores = packed(by_key).baddbmm_(q, k.mT)
        by_row = scores.view(tile.heads.stop - tile.heads.start, -1, *tile.block.shape)
        for related, columns in zip(
            self.related, self.plan.columns(tile, self.related), strict=True
        ):
            by_row += tile.of_queries(related).gather(-1, columns)
        self.plan.hide(tile, by_row)
        if self.plan.reach.hidden is None:  # and so every query sees something
            return torch.softmax(scores, -1, out=scores)
        return weights_of(scores)

    def gradients(self, kept: Sequence[Tensor | None], d_out: Tensor) -> tuple[Tensor | None, ...]:
        exact = torch.promote_types(d_out.dtype, torch.float32)  # for long sums
        d_q, d_k, d_v = torch.empty_like(d_out), torch.zeros_like(self.k), torch.zeros_like(self.v)
        d_related, d_table = [torch.zeros_like(x, dtype=exact) for x in self.related], None
        if self.table is not None:
            d_table = torch.zeros_like(self.table, dtype=exact)
            embeddings = self.table[..., : d_q.shape[-1]].contiguous()
        for tile, weights in zip(self.plan.tiles, kept, strict=True):
            q, k = by_lane(tile.of_queries(self.q)), by_lane(tile.of_keys(self.k))
            weights = self.weights(tile, q, k) if weights is None else weights
            d_part = by_lane(tile.of_queries(d_out))
            _add_product(tile.of_keys(d_v), weights.mT, d_part)
            d_scores = d_part.bmm(by_lane(tile.of_keys(self.v)).mT)
            torch._softmax_backward_data(d_scores, weights, -1, q.dtype, grad_input=d_scores)
            _add_product(tile.of_keys(d_k), d_scores.mT, q)
            d_queries, own = d_scores.bmm(k), tile.of_queries(d_q)
            if d_table is not None:
                d_by_distance = tile.by_head(tile.block.by_distance(d_scores))
                tile.by_head(d_queries).baddbmm_(d_by_distance, packed(tile.of_table(embeddings)))
                with_ones = tile.by_head(tile.of_queries(self.q_and_ones))
                tile.of_table(d_table).add_(d_by_distance.mT.bmm(with_ones))
            own.copy_(d_queries.view(own.shape))
            for total, columns in zip(
                d_related, self.plan.columns(tile, self.related), strict=True
            ):
                tile.of_queries(total).scatter_add_(
                    -1, columns, d_scores.view(columns.shape).to(exact)
                )
        return d_table, d_q, d_k, d_v, *d_related


class _Blocked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: Plan, training: bool, table: Tensor | None, *tensors: Tensor
    ) -> Tensor:
        inputs, kept = _Inputs(plan, table, *tensors), []
        heads, batch, tokens, size = inputs.q.shape
        out = inputs.q.new_empty(batch, tokens, heads, size).permute(2, 0, 1, 3)  # heads joined
        for tile in plan.tiles:
            q, k = by_lane(tile.of_queries(inputs.q)), by_lane(tile.of_keys(inputs.k))
            weights, own = inputs.weights(tile, q, k), tile.of_queries(out)
            own.copy_(weights.bmm(by_lane(tile.of_keys(inputs.v))).view(own.shape))
            kept.append(weights if training and tile.block.shape[1] <= KEPT_KEYS else None)
        ctx.plan = plan
        ctx.save_for_backward(table, *tensors, *kept)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        saved, count = ctx.saved_tensors, 4 + len(ctx.plan.marks)
        with torch.autocast(d_out.device.type, enabled=False), fast_fp32():
            return None, None, *_Inputs(ctx.plan, *saved[:count]).gradients(saved[count:], d_out)


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.is_contiguous():
        by_lane(total).baddbmm_(a, b)
    else:
        total += a.bmm(b).view(total.shape)
