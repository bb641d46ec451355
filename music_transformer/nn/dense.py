"""Attention on whole score matrices: for a few queries against a cache, and for inspection.

These are exported too, so they do without `.mT`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from music_transformer.nn.reach import Reach, Relation


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, heads, tokens, size) from (batch, tokens, width)."""
    return x.view(x.shape[0], x.shape[1], heads, int(x.shape[2]) // heads).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def table_scores(q: Tensor, table: Tensor, biases: Tensor | None, rows: Tensor) -> Tensor:
    """Each query times the table's row for each key. `rows` is (queries, keys)."""
    by_distance = q @ table.transpose(1, 2)
    by_distance = by_distance if biases is None else by_distance + biases[:, None]
    return by_distance.gather(-1, rows.expand(q.shape[0], q.shape[1], -1, -1))


def other_scores(
    distance: Tensor, reach: Reach, relations: Sequence[Relation], dtype: torch.dtype
) -> Tensor:
    """The relations' scores, and minus infinity where hidden. Keys may be in any order."""
    scores = torch.where(reach.hides(distance), -torch.inf, 0.0).to(dtype)
    for relation in relations:
        scores = scores + relation.scores.gather(-1, relation.columns())
    return scores


def weights_of(scores: Tensor) -> Tensor:
    """A softmax that gives zeros to a query that sees nothing."""
    blind = scores.amax(-1, keepdim=True) == -torch.inf
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
