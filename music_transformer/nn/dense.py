"""Attention on whole score matrices: for a few queries against a cache, and for inspection."""

from collections.abc import Sequence

import torch
from torch import Tensor

from music_transformer.nn.reach import Reach, Relation


def relative_scores(
    q: Tensor,
    distance: Tensor,
    reach: Reach,
    by_distance: Tensor | None,
    relations: Sequence[Relation],
) -> Tensor:
    """What is added to queries times keys: the relative terms, and minus infinity where hidden.

    `distance` is (queries, keys), for keys in any order. `by_distance` holds each query's scores
    for the distances from `reach.behind` down to `-reach.ahead`.
    """
    scores = torch.where(reach.hides(distance), -torch.inf, 0.0).to(q.dtype)
    if by_distance is not None:
        column = (reach.behind - distance).clamp(0, reach.behind + reach.ahead)
        scores = scores + by_distance.gather(-1, column.expand(q.shape[0], q.shape[1], -1, -1))
    for relation in relations:
        scores = scores + relation.scores.gather(-1, relation.columns())
    return scores


def weights_of(scores: Tensor) -> Tensor:
    """A softmax that gives zeros to a query that sees nothing."""
    blind = scores.amax(-1, keepdim=True) == -torch.inf
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
