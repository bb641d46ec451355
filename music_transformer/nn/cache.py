"""The keys and values of one layer's recent tokens. The caller owns it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from music_transformer.nn.dense import (
    join_heads,
    other_scores,
    split_heads,
    table_scores,
    weights_of,
)
from music_transformer.nn.reach import Reach, Relation

# Tokens that are written at once. The ring is this much longer than the window, so a chunk never
# overwrites a key that its own first query still needs.
CHUNK = 32


@dataclass
class KeyValueCache:
    """A preallocated ring: token n lies in slot n modulo the number of slots."""

    keys: Tensor  # (batch, heads, slots, size)
    values: Tensor
    slots: Tensor  # 0, 1, 2, ...
    length: Tensor  # tokens written so far; a tensor, so that a captured graph can be replayed
    marks: Tensor | None = None  # (batch, slots, marks), for relative pitch and time

    def select(self, rows: Tensor) -> "KeyValueCache":
        """An independent cache with copies of these rows of the batch."""
        marks = None if self.marks is None else self.marks[rows]
        return KeyValueCache(self.keys[rows], self.values[rows], self.slots, self.length, marks)

    def count(self, tokens: int) -> Tensor:
        self.length = self.length + tokens
        return self.length + torch.arange(-tokens, 0, device=self.length.device)

    def place(self, tokens: int, marks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Count in a chunk. Gives each new token's index, and its distance to each slot's.

        The distance to a slot that is still empty is negative.
        """
        size, index = len(self.slots), self.count(tokens)
        own = index[:, None] % size
        if self.marks is not None and marks is not None:
            self.marks.scatter_(1, own.expand_as(marks), marks)
        distance = own - self.slots
        return index, torch.where(
            (distance < 0) & (own < index[:, None]), distance + size, distance
        )

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, index: Tensor, relative: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Store a chunk, (batch, tokens, width), and give its output and its weights by slot."""
        q, k, v = (split_heads(x, self.keys.shape[1]) for x in (q, k, v))
        own = (index[:, None] % len(self.slots)).expand_as(k)
        self.keys.scatter_(2, own, k.to(self.keys.dtype))
        self.values.scatter_(2, own, v.to(self.values.dtype))
        weights = weights_of(q @ self.keys.mT + relative)
        return join_heads(weights @ self.values), weights

    def relative_scores(
        self,
        q: Tensor,
        table: Tensor,
        biases: Tensor | None,
        distance: Tensor,
        reach: Reach,
        relations: Sequence[Relation],
    ) -> Tensor:
        """All of each slot's score but the product with its key."""
        scores = table_scores(split_heads(q, len(table)), table, biases, reach.rows(distance))
        return scores + other_scores(distance, reach, relations, q.dtype)
