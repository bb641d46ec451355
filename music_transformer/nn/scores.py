"""Scores for the features of each option, which are added to its logit."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_CACHED_BUCKETS = 2**16  # how many a CPU's thread takes at a time, so that they stay in its cache


def summed_scores(scores: Tensor, buckets: Tensor, starts: Tensor | None = None) -> Tensor:
    """For each option, the sum of its buckets' scores: (..., options).

    `buckets`, (..., features, options), are columns of `scores`, (..., columns). With `starts`,
    (features, 1), each feature's buckets count from its own start, and so can be single bytes.
    """
    if not scores.requires_grad or torch.compiler.is_compiling():
        return _picked(scores, buckets, starts)
    sums = _SummedScores.apply(scores.flatten(0, -2), buckets.flatten(0, -3), starts)
    return sums.unflatten(0, scores.shape[:-1])


def _columns(buckets: Tensor, starts: Tensor | None) -> Tensor:
    columns = buckets.to(torch.int64, copy=True)
    return (columns if starts is None else columns.add_(starts)).flatten(-2)


def _picked(scores: Tensor, buckets: Tensor, starts: Tensor | None) -> Tensor:
    return scores.gather(-1, _columns(buckets, starts)).view_as(buckets).sum(-2)


def _in_chunks(buckets: Tensor, *others: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """A GPU takes all rows at once, and a CPU as many as fit its caches."""
    _, features, options = buckets.shape
    cached_rows = _CACHED_BUCKETS * torch.get_num_threads() // (features * options)
    rows = max(cached_rows if buckets.is_cpu else len(buckets), 1)
    return zip(*(tensor.split(rows) for tensor in (buckets, *others)), strict=True)


class _SummedScores(torch.autograd.Function):
    """Autograd would keep the columns as int64, which would be the largest tensor of a step."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, buckets: Tensor, starts: Tensor | None) -> Tensor:
        ctx.save_for_backward(buckets, starts)
        ctx.shape = scores.shape
        chunks = _in_chunks(buckets, scores)
        return torch.cat([_picked(scores, buckets, starts) for buckets, scores in chunks])

    @staticmethod
    def backward(ctx: Any, d_sums: Tensor) -> tuple[Tensor, None, None]:
        all_buckets, starts = ctx.saved_tensors
        d_scores = d_sums.new_zeros(ctx.shape)
        for buckets, d_sum, d_score in _in_chunks(all_buckets, d_sums, d_scores):
            d_picked = d_sum.repeat(1, buckets.shape[1])
            d_score.scatter_add_(1, _columns(buckets, starts), d_picked)
        return d_scores, None, None
