"""The baselines: relative attention as section 3.4 of the paper has it, on whole matrices."""

import runpy
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


@cache
def future(length: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).triu(1)


def skewed_scores(q: Tensor, table: Tensor) -> Tensor:
    """Pad, reshape, slice. A column of the table beyond the head's size is a bias."""
    length, size = q.shape[-2:]
    q_and_ones = pad(q, (0, table.shape[-1] - size), value=1)  # quicker than adding the bias
    by_distance = q_and_ones @ table[:, -length:].to(q.dtype).mT
    return pad(by_distance, (1, 0)).reshape(*q.shape[:2], length + 1, length)[:, :, 1:]


def dense_skew(q: Tensor, k: Tensor, v: Tensor, mask: object, table: Tensor, *_: object) -> Tensor:
    """Stands in for `SelfAttention.kernel`, so that all else in the model is the same."""
    scores = q @ k.mT + skewed_scores(q, table)
    return scores.masked_fill_(future(q.shape[2], q.device), -torch.inf).softmax(-1) @ v


class PublishedLayer(nn.Module):
    """The layer in `layers.py` of maximmashkov1/relative-global-attention, as a block calls it."""

    def __init__(self, file: Path, width: int, window: int) -> None:
        super().__init__()
        layer = runpy.run_path(str(file))["RelativeGlobalAttention"]
        self.layer = layer(width // 64, width, window)

    def forward(self, x: Tensor, **_: object) -> tuple[Tensor, None]:
        return self.layer(x, future(x.shape[1], x.device))[0], None
