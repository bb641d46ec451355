"""Attention weights in one piece: for a few queries against a cache, and for inspection."""

from collections.abc import Sequence

import torch
from torch import Tensor

from music_transformer.nn.reach import Reach, Relation


def attention_weights(
    q: Tensor,
    k: Tensor,
    distance: Tensor,
    reach: Reach,
    by_distance: Tensor | None = None,
    relations: Sequence[Relation] = (),
) -> Tensor:
    """(batch, heads, queries, keys), for keys in any order.

    `distance` is (queries, keys). `by_distance` holds each query's scores for the distances from
    `reach.behind` down to `-reach.ahead`.
    """
    scores = q @ k.transpose(-1, -2)
    if by_distance is not None:
        column = (reach.behind - distance).clamp(0, reach.behind + reach.ahead)
        scores = scores + by_distance.gather(-1, column.expand_as(scores))
    for relation in relations:
        scores = scores + relation.scores.gather(-1, relation.columns())
    hidden = reach.hides(distance)
    if reach.hidden is None:  # a query always sees itself
        return scores.masked_fill(hidden, -torch.inf).softmax(-1)
    blind = hidden.all(-1, keepdim=True)
    return scores.masked_fill(hidden & ~blind, -torch.inf).softmax(-1).masked_fill(blind, 0)
