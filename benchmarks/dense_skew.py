"""The baseline: relative attention as section 3.4 of the paper computes it, on whole matrices."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def future(q: Tensor) -> Tensor:
    return torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=q.device).triu(1)


def skewed_scores(q: Tensor, table: Tensor) -> Tensor:
    """Pad, reshape, slice. A column of the table beyond the head's size is a bias."""
    length, size = q.shape[-2:]
    rows = table[:, -length:].to(q.dtype)
    by_distance = q @ rows[..., :size].mT
    if rows.shape[-1] > size:
        by_distance += rows[:, None, :, size]
    return pad(by_distance, (1, 0)).reshape(*q.shape[:2], length + 1, length)[:, :, 1:]


def dense_skew(q: Tensor, k: Tensor, v: Tensor, mask: object, table: Tensor, *_: object) -> Tensor:
    """Stands in for `SelfAttention.kernel`, so that all else in the model is the same."""
    scores = q @ k.mT + skewed_scores(q, table)
    return scores.masked_fill_(future(q), -torch.inf).softmax(-1) @ v
