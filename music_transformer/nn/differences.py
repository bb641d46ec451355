"""Attention scores for the difference between two tokens' times, or between their pitches."""

from typing import NamedTuple

from torch import Tensor


class DifferenceScores(NamedTuple):
    """Each query's score for every difference of one attribute, and the tokens' values of it."""

    scores: Tensor  # (batch, heads, queries, differences), from -widest to +widest
    of_query: Tensor  # (batch, queries)
    of_key: Tensor  # (batch, keys)

    def columns(self, queries: slice = slice(None), keys: slice = slice(None)) -> Tensor:
        """The column of `scores` for each query and key, (batch, heads, queries, keys)."""
        heads, widest = self.scores.shape[1], self.scores.shape[-1] // 2
        difference = self.of_query[:, None, queries, None] - self.of_key[:, None, None, keys]
        column = difference.clamp(-widest, widest) + widest
        return column.expand(-1, heads, -1, -1)

    def by_key(self) -> Tensor:
        """Each query's score for each key, (batch, heads, queries, keys)."""
        return self.scores.gather(-1, self.columns())
