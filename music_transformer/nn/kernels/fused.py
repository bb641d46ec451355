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

from music_transformer.nn.differences import DifferenceScores
from music_transformer.nn.kernels import triton_kernels as kernels
from music_transformer.nn.kernels.blocked import blocked_attention
from music_transformer.nn.mask import AttentionMask

LARGEST_HEAD = 128


def fused_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: AttentionMask,
    table: Tensor | None = None,
    terms: Sequence[DifferenceScores] = (),
) -> Tensor:
    """`blocked_attention`, to which it leaves padding, extra terms, fp64 and very large heads."""
    batch, _, queries, size = q.shape
    unusual = mask.hidden is not None or size > LARGEST_HEAD or q.dtype == torch.float64
    if table is None or terms or unusual:
        return blocked_attention(q, k, v, mask, table, terms)

    embeddings = table[..., :size].to(q.dtype)
    has_biases = table.shape[-1] > size
    biases = table[..., size] if has_biases else table.new_zeros(table.shape[:2])
    lookback = mask.lookback
    if lookback is None:
        lookback = torch.full((1, 1), mask.behind, device=q.device)
    lookback = lookback.clamp(max=mask.behind).int().expand(batch, queries)
    tensors = q, k, v, embeddings, biases.float(), lookback
    return _Fused.apply(mask, *(tensor.contiguous() for tensor in tensors))


def tile_size(size: int, dtype: torch.dtype) -> int:
    """As large as fits the shared memory of an sm_80 card."""
    return 64 if size * dtype.itemsize <= 128 else 32


def _sizes(q: Tensor, k: Tensor, mask: AttentionMask) -> dict[str, int]:
    """The arguments that all kernels end with. A diagonal is a query tile less a key tile."""
    _, heads, queries, size = q.shape
    keys, tile = k.shape[2], tile_size(size, q.dtype)
    offset = keys - queries
    return {
        "heads": heads,
        "queries": queries,
        "keys": keys,
        "behind": mask.behind,
        "ahead": mask.ahead,
        "lowest": max(-((mask.ahead + offset + tile - 1) // tile), 1 - triton.cdiv(keys, tile)),
        "highest": min((mask.behind - offset + tile - 1) // tile, triton.cdiv(queries, tile) - 1),
        "SIZE": size,
        "PADDED": max(triton.next_power_of_2(size), 16),
        "TILE": tile,
        **kernels.LAUNCH,
    }


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mask: AttentionMask, *inputs: Tensor) -> Tensor:
        q, k = inputs[:2]
        batch, heads, queries, _ = q.shape
        ctx.sizes = sizes = _sizes(q, k, mask)
        out = torch.empty_like(q)
        log_sum = q.new_empty(batch, heads, queries, dtype=torch.float32)  # the softmax's divisor
        grid = batch * heads, triton.cdiv(queries, sizes["TILE"])
        kernels.forward[grid](*inputs, out, log_sum, **sizes)
        ctx.save_for_backward(*inputs, out, log_sum)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, out, log_sum = ctx.saved_tensors
        q, k, v, table = inputs[:4]
        batch, heads, queries, size = q.shape
        sizes = ctx.sizes
        tile = sizes["TILE"]
        diagonals = sizes["highest"] - sizes["lowest"] + 1

        delta = (out.float() * d_out).sum(-1)  # what the softmax's gradient subtracts in each row
        shared = *inputs, d_out.contiguous(), log_sum, delta.contiguous()
        d_q, d_k, d_v = map(torch.empty_like, (q, k, v))
        d_bands = log_sum.new_empty(batch, heads, diagonals, 2 * tile, size + 1)
        matrices = batch * heads
        kernels.queries_backward[matrices, triton.cdiv(queries, tile)](*shared, d_q, **sizes)
        kernels.keys_backward[matrices, triton.cdiv(k.shape[2], tile)](*shared, d_k, d_v, **sizes)
        kernels.table_backward[matrices, diagonals](*shared, d_bands, **sizes)

        d_table = _join_bands(d_bands.sum(0), table.shape[1], sizes)
        return None, d_q, d_k, d_v, d_table[..., :-1], d_table[..., -1], None


def _join_bands(bands: Tensor, rows: int, sizes: dict[str, int]) -> Tensor:
    """Sum (heads, diagonals, 2 * tile, columns), which overlap by half, into a table's rows."""
    tile = sizes["TILE"]
    first_halves, second_halves = (half.flatten(1, 2) for half in bands.chunk(2, dim=2))
    summed = pad(first_halves, (0, 0, 0, tile)) + pad(second_halves, (0, 0, tile, 0))
    offset = sizes["keys"] - sizes["queries"]
    first_row = sizes["behind"] - offset - (sizes["highest"] + 1) * tile + 1
    return pad(summed, (0, 0, first_row, rows - first_row - summed.shape[1]))
