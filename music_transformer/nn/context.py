"""What a layer's queries attend to."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from music_transformer.nn.mask import AttentionMask


@dataclass(frozen=True)
class Context:
    """Keys and values, oldest first, that end with the queries' own tokens.

    The exception is a short step of decoding, which reads a cache's ring as it lies.
    """

    keys: Tensor  # (batch, heads, keys, head size)
    values: Tensor
    mask: AttentionMask
    time_pitch: Tensor | None = None  # (batch, keys, 2)
    ring_distance: Tensor | None = None  # (queries, keys), if the keys are in a ring's order
    dropped: int = 0  # earlier tokens that a cache no longer holds

    @property
    def in_order(self) -> bool:
        return self.ring_distance is None

    def distance(self, queries: int) -> Tensor:
        """Each query's position minus each key's, (queries, keys)."""
        if self.ring_distance is not None:
            return self.ring_distance
        keys, device = self.keys.shape[2], self.keys.device
        query_position = torch.arange(keys - queries, keys, device=device)
        key_position = torch.arange(keys, device=device)
        return query_position[:, None] - key_position

    def for_all_tokens(self, weights: Tensor) -> Tensor:
        """Attention weights, with a column of zeros for each dropped token."""
        return pad(weights, (self.dropped, 0)) if self.dropped else weights
