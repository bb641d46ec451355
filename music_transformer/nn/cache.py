"""The keys and values of one layer's recent tokens, for decoding. The caller owns the cache."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from music_transformer.nn.context import Context

# The ring is this much longer than the window. So this many tokens can be stored at once without
# overwriting a key that the first of them still needs.
SHORT_STEP = 32


@dataclass
class KeyValueCache:
    """A preallocated ring: token n lies in slot n modulo the number of slots."""

    keys: Tensor  # (batch, heads, slots, head size)
    values: Tensor
    length: Tensor  # (1,): tokens so far. A tensor, so that a captured CUDA graph can read it
    time_pitch: Tensor | None = None  # (batch, slots, 2), for relative time and pitch

    @classmethod
    def empty(cls, batch: int, heads: int, window: int, head_size: int, like: Tensor) -> Self:
        """With the type and device of `like`."""
        keys = like.new_zeros(batch, heads, window + SHORT_STEP, head_size)
        return cls(keys, keys.clone(), length=like.new_zeros(1, dtype=torch.long))

    @property
    def slots(self) -> int:
        return self.keys.shape[2]

    def select(self, rows: Tensor) -> Self:
        """An independent cache with copies of these rows of the batch."""
        time_pitch = None if self.time_pitch is None else self.time_pitch[rows]
        return replace(self, keys=self.keys[rows], values=self.values[rows], time_pitch=time_pitch)

    def extend(self, new: Context, in_order: bool = False) -> Context:
        """Store new tokens, and return them together with the earlier ones that they can see.

        A short step gets the ring itself, unless `in_order` or its mask needs the keys in order.
        """
        tokens = new.keys.shape[2]
        positions = self.length + torch.arange(tokens, device=self.length.device)
        if tokens <= SHORT_STEP and not in_order and new.mask.hidden is None:
            self._store(new, positions)
            context = self._whole_ring(new, positions)
        else:
            context = self._copy_in_order(new)
            self._store(new, positions)
        self.length = self.length + tokens
        return context

    def _store(self, new: Context, positions: Tensor) -> None:
        last = slice(-self.slots, None)  # any before these would be overwritten at once
        slot = positions[last] % self.slots
        self.keys.index_copy_(2, slot, new.keys[:, :, last].to(self.keys.dtype))
        self.values.index_copy_(2, slot, new.values[:, :, last].to(self.values.dtype))
        if self.time_pitch is not None and new.time_pitch is not None:
            self.time_pitch.index_copy_(1, slot, new.time_pitch[:, last])

    def _whole_ring(self, new: Context, positions: Tensor) -> Context:
        """This copies nothing and has fixed shapes, so a step is quick and can be captured.

        A slot that is empty, or holds a later token, gets a distance beyond the window.
        """
        query = positions[:, None]
        slot = torch.arange(self.slots, device=positions.device)
        distance = (query - slot) % self.slots
        distance = distance.masked_fill(slot > query, self.slots)
        return Context(self.keys, self.values, new.mask, self.time_pitch, ring_distance=distance)

    def _copy_in_order(self, new: Context) -> Context:
        length = int(self.length)
        dropped = max(length - new.mask.behind, 0)
        slot = torch.arange(dropped, length, device=self.length.device) % self.slots

        def joined(ring: Tensor, latest: Tensor, axis: int) -> Tensor:
            earlier = ring.index_select(axis, slot).to(latest.dtype)
            return torch.cat([earlier, latest], axis)

        keys = joined(self.keys, new.keys, 2)
        values = joined(self.values, new.values, 2)
        time_pitch = None
        if self.time_pitch is not None and new.time_pitch is not None:
            time_pitch = joined(self.time_pitch, new.time_pitch, 1)
        mask = new.mask
        if mask.hidden is not None:
            mask = replace(mask, hidden=mask.hidden[..., dropped : dropped + keys.shape[2]])
        return Context(keys, values, mask, time_pitch, dropped=dropped)
