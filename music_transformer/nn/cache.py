"""The keys and values of one layer's recent tokens. The caller owns it."""

from dataclasses import dataclass

import torch
from torch import Tensor

# Tokens that are written at once. The ring is this much longer than the window, so a chunk never
# overwrites a key that its own first query still needs.
CHUNK = 32


@dataclass
class KeyValueCache:
    """A preallocated ring: token n lies in slot n modulo the number of slots."""

    keys: Tensor  # (batch, heads, slots, size)
    values: Tensor
    length: Tensor  # tokens written so far; a tensor, so that a captured graph can be replayed
    marks: Tensor | None = None  # (batch, slots, marks), for relative pitch and time

    def write(self, keys: Tensor, values: Tensor, marks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Add a chunk. Returns each new token's index, and its distance to each slot's token."""
        size, device = self.keys.shape[2], keys.device
        index = self.length + torch.arange(keys.shape[2], device=device)
        slots = index % size
        self.keys.scatter_(2, slots[:, None].expand_as(keys), keys.to(self.keys.dtype))
        self.values.scatter_(2, slots[:, None].expand_as(keys), values.to(self.values.dtype))
        if self.marks is not None and marks is not None:
            self.marks.scatter_(1, slots[:, None].expand_as(marks), marks)
        self.length = self.length + keys.shape[2]
        distance = slots[:, None] - torch.arange(size, device=device)
        return index, torch.where(distance < 0, distance + size, distance)
