"""Which keys a query may see."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class AttentionMask:
    """A sliding window, and what else is hidden within it. It is a rule, and holds no full matrix.

    The distance from a query to a key is the query's position minus the key's. The query sees the
    key when `-ahead <= distance <= behind`, unless `lookback` or `hidden` rules it out.
    """

    behind: int
    ahead: int = 0
    lookback: Tensor | None = None  # (batch, queries): a shorter `behind`, query by query
    hidden: Tensor | None = None  # (batch or 1, heads or 1, queries, keys): true where masked

    def additive(self, distance: Tensor, dtype: torch.dtype) -> Tensor:
        """Zero where a key is seen and minus infinity elsewhere. `distance` is (queries, keys)."""
        unseen = (distance > self.behind) | (distance < -self.ahead)
        if self.lookback is not None:
            unseen = unseen | (distance > self.lookback[:, None, :, None])
        if self.hidden is not None:
            unseen = unseen | self.hidden
        return torch.where(unseen, -torch.inf, 0.0).to(dtype)

    def softmax(self, scores: Tensor, distance: Tensor) -> Tensor:
        """The attention weights, (batch, heads, queries, keys): zero for a key that is not seen."""
        scores = scores + self.additive(distance, scores.dtype)
        if self.hidden is None:  # and so every query sees a key
            return scores.softmax(-1)
        return softmax_or_zeros(scores)


def softmax_or_zeros(scores: Tensor) -> Tensor:
    """A softmax that gives zeros, and not NaN, for a row that is all minus infinity."""
    sees_nothing = scores.amax(-1, keepdim=True) == -torch.inf
    weights = scores.masked_fill(sees_nothing, 0).softmax(-1)
    return weights.masked_fill(sees_nothing, 0)


def merge_masks(mask: Tensor | None, padding: Tensor | None, queries: int) -> Tensor | None:
    """A caller's mask and (batch, keys) padding, both true where hidden, as one `hidden` view."""
    hidden = None if mask is None else mask.bool()
    if padding is not None:
        padded = padding.bool()[:, None, None]
        hidden = padded if hidden is None else hidden | padded
    if hidden is None:
        return None
    missing_axes = (None,) * (4 - hidden.ndim)
    return hidden[missing_axes].expand(-1, -1, queries, -1)
