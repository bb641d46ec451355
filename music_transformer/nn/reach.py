"""The one rule for which keys a query sees, and what the attention kernels share."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Reach:
    """A query sees a key when `-ahead <= distance <= behind`, where distance = query - key.

    `depth`, (batch, queries), shortens `behind` query by query: to the start of a piece, or of the
    previous local block. `hidden` broadcasts to (batch, heads, queries, keys) and is true where a
    key is masked, as padding is.
    """

    behind: int
    ahead: int = 0
    depth: Tensor | None = None
    hidden: Tensor | None = None

    def hides(self, distance: Tensor) -> Tensor:
        """The whole mask, from distances (queries, keys). The blocked path never builds it."""
        hidden = (distance > self.behind) | (distance < -self.ahead)
        if self.depth is not None:
            hidden = hidden | (distance > self.depth[:, None, :, None])
        return hidden if self.hidden is None else hidden | self.hidden

    def rows(self, distance: Tensor) -> Tensor:
        """Of a table that runs from `behind` down to `-ahead`."""
        return (self.behind - distance).clamp(0, self.behind + self.ahead)


class Relation(NamedTuple):
    """A score for the difference between a query's mark and a key's, such as their pitches."""

    scores: Tensor  # (batch, heads, queries, 2 * widest difference + 1)
    of_query: Tensor  # (batch, queries)
    of_key: Tensor  # (batch, keys)

    def columns(self, queries: slice = slice(None), keys: slice = slice(None)) -> Tensor:
        """Each pair's column of `scores`, (batch, heads, queries, keys)."""
        widest = self.scores.shape[-1] // 2
        difference = self.of_query[:, None, queries, None] - self.of_key[:, None, None, keys]
        return (difference.clamp(-widest, widest) + widest).expand(-1, self.scores.shape[1], -1, -1)
