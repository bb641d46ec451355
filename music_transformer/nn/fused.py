"""Relative attention as fused Triton kernels, which never store the scores.

A tile of queries against a tile of keys spans a band of distances twice as wide as a tile. The
queries are multiplied by that band of the table, and a gather does the skew in registers. All tiles
on one diagonal share a band, so the table's gradient is summed by diagonals, with no atomics.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.nn import fused_kernels as kernels
from music_transformer.nn.blocked import blocked_attention
from music_transformer.nn.reach import Reach, Relation

LARGEST_HEAD = 128


def fused_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    reach: Reach,
    table: Tensor | None = None,
    relations: Sequence[Relation] = (),
) -> Tensor:
    """`blocked_attention`, to which it leaves masks, relations, fp64 and very large heads."""
    size = q.shape[-1]
    unusual = reach.hidden is not None or size > LARGEST_HEAD or q.dtype == torch.float64
    if table is None or relations or unusual:
        return blocked_attention(q, k, v, reach, table, relations)
    bias = table[..., size] if table.shape[-1] > size else table.new_zeros(table.shape[:2])
    depth = (
        torch.full((1, 1), reach.behind, device=q.device) if reach.depth is None else reach.depth
    )
    depth = depth.clamp(max=reach.behind).int().expand(q.shape[0], q.shape[2])
    tensors = (q, k, v, table[..., :size].to(q.dtype), bias.float(), depth)
    return _Fused.apply(reach, *(tensor.contiguous() for tensor in tensors))


def tile_size(size: int, dtype: torch.dtype) -> int:
    """As large as fits the shared memory of an sm_80 card."""
    return 64 if size * dtype.itemsize <= 128 else 32


def _sizes(q: Tensor, k: Tensor, reach: Reach) -> dict[str, int]:
    """The arguments that all kernels end with. A diagonal is a query tile less a key tile."""
    _, heads, queries, size = q.shape
    keys, tile = k.shape[2], tile_size(size, q.dtype)
    offset = keys - queries
    return {
        "heads": heads,
        "queries": queries,
        "keys": keys,
        "behind": reach.behind,
        "ahead": reach.ahead,
        "lowest": max(-((reach.ahead + offset + tile - 1) // tile), 1 - triton.cdiv(keys, tile)),
        "highest": min((reach.behind - offset + tile - 1) // tile, triton.cdiv(queries, tile) - 1),
        "SIZE": size,
        "PADDED": max(triton.next_power_of_2(size), 16),
        "TILE": tile,
        **kernels.LAUNCH,
    }


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, reach: Reach, *inputs: Tensor) -> Tensor:
        q, k = inputs[:2]
        ctx.sizes = sizes = _sizes(q, k, reach)
        out, log_sum = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
        grid = q.shape[0] * q.shape[1], triton.cdiv(q.shape[2], sizes["TILE"])
        kernels.forward[grid](*inputs, out, log_sum, **sizes)
        ctx.save_for_backward(*inputs, out, log_sum)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, out, log_sum = ctx.saved_tensors
        (q, k, v, table), sizes, tile = inputs[:4], ctx.sizes, ctx.sizes["TILE"]
        given = (*inputs, d_out.contiguous(), log_sum, (out.float() * d_out).sum(-1).contiguous())
        d_q, d_k, d_v = map(torch.empty_like, (q, k, v))
        rows, diagonals = q.shape[0] * q.shape[1], sizes["highest"] - sizes["lowest"] + 1
        bands = log_sum.new_empty(*q.shape[:2], diagonals, 2 * tile, q.shape[3] + 1)
        kernels.queries_backward[rows, triton.cdiv(q.shape[2], tile)](*given, d_q, **sizes)
        kernels.keys_backward[rows, triton.cdiv(k.shape[2], tile)](*given, d_k, d_v, **sizes)
        kernels.table_backward[rows, diagonals](*given, bands, **sizes)

        # Each band overlaps the next by half. The first starts at the table's row `first`.
        early, late = (half.flatten(1, 2) for half in bands.sum(0).chunk(2, dim=2))
        summed = pad(early, (0, 0, 0, tile)) + pad(late, (0, 0, tile, 0))
        first = sizes["behind"] - (k.shape[2] - q.shape[2]) - (sizes["highest"] + 1) * tile + 1
        d_table = pad(summed, (0, 0, first, table.shape[1] - first - summed.shape[1]))
        return None, d_q, d_k, d_v, d_table[..., :-1], d_table[..., -1], None
