"""Relative attention a tile at a time, with memory linear in the length.

Inside, tensors are (heads, batch, tokens, head size). The backward pass is written out, so that it
too goes a tile at a time, and writes the scores' gradient through the skew's view.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.hardware import fast_fp32
from music_transformer.nn.differences import DifferenceScores
from music_transformer.nn.kernels.skew import aligned
from music_transformer.nn.kernels.tiles import Tile, Tiling, as_matrices, packed
from music_transformer.nn.mask import AttentionMask, softmax_or_zeros

# A block with no more keys than this keeps its weights for the backward pass, and others compute
# them again. A fixed number keeps memory linear. A GPU has less to spare, and larger batches.
CPU_KEPT_KEYS, GPU_KEPT_KEYS = 2048, 1024


def blocked_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: AttentionMask,
    table: Tensor | None = None,
    terms: Sequence[DifferenceScores] = (),
) -> Tensor:
    """Attend with (batch, heads, tokens, head size) tensors. The queries are the last of the keys.

    `q` is already scaled. `table` holds the distances' embeddings, (heads, distances, head size),
    from `mask.behind` down to `-mask.ahead`; an extra last column is their bias. `terms` are added
    to the scores.
    """
    tiling = Tiling(q, k, mask, terms)
    if table is not None:  # cut or padded to the distances that the tiles span
        before = tiling.farthest - mask.behind
        after = -tiling.nearest - mask.ahead
        zero_columns = aligned(table.shape[-1]) - table.shape[-1]
        table = pad(table.to(q.dtype), (0, zero_columns, before, after))
    tensors = [q, k, v, *(term.scores for term in terms)]
    heads_first = [tensor.transpose(0, 1).contiguous() for tensor in tensors]
    with torch.autocast(q.device.type, enabled=False), fast_fp32():
        out = _BlockedAttention.apply(tiling, torch.is_grad_enabled(), table, *heads_first)
    return out.transpose(0, 1)


class _BlockedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tiling: Tiling, training: bool, table: Tensor | None, *tensors: Tensor
    ) -> Tensor:
        out, kept_weights = _Passes(tiling, table, *tensors).forward(training)
        ctx.tiling = tiling
        ctx.input_count = 1 + len(tensors)
        ctx.save_for_backward(table, *tensors, *kept_weights)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs, kept_weights = saved[: ctx.input_count], saved[ctx.input_count :]
        with torch.autocast(d_out.device.type, enabled=False), fast_fp32():
            return None, None, *_Passes(ctx.tiling, *inputs).backward(kept_weights, d_out)


class _Passes:
    """The two passes over the tiles. `d_x` is the gradient of the loss with respect to `x`."""

    def __init__(self, tiling: Tiling, table: Tensor | None, *tensors: Tensor) -> None:
        self.tiling = tiling
        self.table = table
        self.q, self.k, self.v, *self.term_scores = tensors

    @cached_property
    def q_and_ones(self) -> Tensor:
        """The queries, with ones for the table's further columns: its biases, and zeros."""
        assert self.table is not None
        return pad(self.q, (0, self.table.shape[-1] - self.q.shape[-1]), value=1)

    def weights(self, tile: Tile, q: Tensor, k: Tensor) -> Tensor:
        """The attention weights, (matrices, queries, keys), for the tile's own `q` and `k`."""
        if self.table is None:
            scores = q.bmm(k.mT)
        else:
            q_and_ones = tile.by_head(tile.of_queries(self.q_and_ones))
            by_distance = q_and_ones.bmm(packed(tile.of_table(self.table)).mT)
            by_key = tile.block.skew(by_distance.view(*q.shape[:2], -1))
            scores = packed(by_key).baddbmm_(q, k.mT)

        by_head_and_row = scores.view(tile.head_count, -1, *tile.block.shape)
        term_columns = self.tiling.term_columns(tile, self.term_scores)
        for term_scores, columns in zip(self.term_scores, term_columns, strict=True):
            by_head_and_row += tile.of_queries(term_scores).gather(-1, columns)
        self.tiling.apply_mask(tile, by_head_and_row)

        if self.tiling.mask.hidden is None:  # and so every query sees a key
            return torch.softmax(scores, -1, out=scores)
        return softmax_or_zeros(scores)

    def forward(self, training: bool) -> tuple[Tensor, list[Tensor | None]]:
        """The output, and each tile's weights if they are kept for the backward pass."""
        heads, batch, tokens, head_size = self.q.shape
        # Laid out so that joining the heads afterwards copies nothing.
        out = self.q.new_empty(batch, tokens, heads, head_size).permute(2, 0, 1, 3)
        kept_weights = []
        for tile in self.tiling.tiles:
            q = as_matrices(tile.of_queries(self.q))
            k = as_matrices(tile.of_keys(self.k))
            v = as_matrices(tile.of_keys(self.v))
            weights = self.weights(tile, q, k)
            _assign(tile.of_queries(out), weights.bmm(v))
            keep = training and k.shape[1] <= (CPU_KEPT_KEYS if k.is_cpu else GPU_KEPT_KEYS)
            kept_weights.append(weights if keep else None)
        return out, kept_weights

    def backward(
        self, kept_weights: Sequence[Tensor | None], d_out: Tensor
    ) -> tuple[Tensor | None, ...]:
        """The gradients of the table, the queries, the keys, the values and each term's scores."""
        at_least_fp32 = torch.promote_types(d_out.dtype, torch.float32)  # for the long sums
        d_q = torch.empty_like(d_out)
        d_k = torch.zeros_like(self.k)
        d_v = torch.zeros_like(self.v)
        d_terms = [torch.zeros_like(scores, dtype=at_least_fp32) for scores in self.term_scores]
        d_table = None
        if self.table is not None:
            d_table = torch.zeros_like(self.table, dtype=at_least_fp32)
            embeddings = self.table[..., : d_q.shape[-1]].contiguous()

        for tile, weights in zip(self.tiling.tiles, kept_weights, strict=True):
            q = as_matrices(tile.of_queries(self.q))
            k = as_matrices(tile.of_keys(self.k))
            if weights is None:
                weights = self.weights(tile, q, k)

            # Back through `weights @ v`, and through the softmax in place.
            d_tile_out = as_matrices(tile.of_queries(d_out))
            _add_product(tile.of_keys(d_v), weights.mT, d_tile_out)
            d_scores = d_tile_out.bmm(as_matrices(tile.of_keys(self.v)).mT)
            torch._softmax_backward_data(d_scores, weights, -1, q.dtype, grad_input=d_scores)

            # Back through each part of the scores: content, distance, and the other terms.
            _add_product(tile.of_keys(d_k), d_scores.mT, q)
            d_tile_q = d_scores.bmm(k)
            if d_table is not None:
                d_by_distance = tile.by_head(tile.block.unskew(d_scores))
                tile.by_head(d_tile_q).baddbmm_(d_by_distance, packed(tile.of_table(embeddings)))
                q_and_ones = tile.by_head(tile.of_queries(self.q_and_ones))
                tile.of_table(d_table).add_(d_by_distance.mT.bmm(q_and_ones))
            _assign(tile.of_queries(d_q), d_tile_q)
            term_columns = self.tiling.term_columns(tile, self.term_scores)
            for d_term, columns in zip(d_terms, term_columns, strict=True):
                d_by_key = d_scores.view(columns.shape).to(at_least_fp32)
                tile.of_queries(d_term).scatter_add_(-1, columns, d_by_key)
        return d_table, d_q, d_k, d_v, *d_terms


def _assign(target: Tensor, matrices: Tensor) -> None:
    target.copy_(matrices.view(target.shape))


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.is_contiguous():
        as_matrices(total).baddbmm_(a, b)
    else:
        total += a.bmm(b).view(total.shape)
