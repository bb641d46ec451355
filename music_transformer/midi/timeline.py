"""Looking up, for many notes at once, what a setting was on their channel at their tick."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.events import blocks

_TICK_BITS = 42
NEVER = 2**_TICK_BITS - 1  # a tick after all others


def _keys(group: ArrayLike, tick: ArrayLike) -> np.ndarray:
    """One number that sorts by group and then by tick."""
    return (np.asarray(group, np.int64) << _TICK_BITS) + np.minimum(tick, NEVER)


@dataclass(frozen=True)
class Timeline:
    """The changes of one setting, in order of group and then of tick.

    A group is whatever has a value of its own, usually a channel. `row` is the event in the file's
    table that made each change. Changes within a tick count in the order of their rows, and all
    come before that tick's notes.
    """

    key: np.ndarray
    row: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, events: np.ndarray, row: np.ndarray, group: np.ndarray, value: np.ndarray) -> Self:
        """From some rows of a table of events, in rising order."""
        key = np.empty(len(row), np.int64)
        for block in blocks(len(row)):
            key[block] = _keys(group[block], events["tick"][row[block]])
        if (key[1:] < key[:-1]).any():
            order = np.argsort(key, kind="stable")
            row, value = row[order], value[order]
            key.sort()
        return cls(key, row, value)

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, changes: np.ndarray | slice) -> Self:
        return type(self)(self.key[changes], self.row[changes], self.value[changes])

    @property
    def group(self) -> np.ndarray:
        return self.key >> _TICK_BITS

    @property
    def tick(self) -> np.ndarray:
        return self.key & NEVER

    def since(self, group: int, tick: int) -> Self:
        """One group's changes, from the one that is in force at a tick."""
        first, stop = self.key.searchsorted(_keys([group, group + 1], 0))
        in_force = self.key.searchsorted(_keys(group, tick), side="right") - 1
        return self[max(first, in_force) : stop]

    def value_at(self, group: ArrayLike, tick: ArrayLike, default: ArrayLike) -> np.ndarray:
        """The value in force, which is `default` before a group's first change."""
        if not len(self):
            return np.full(np.broadcast(group, tick).shape, default, np.int16)
        latest, found = self._latest(group, tick)
        return np.where(found, self.value[latest].astype(np.int16), default)

    def last_tick(self, group: ArrayLike, tick: ArrayLike) -> np.ndarray:
        """The tick of the last change up to and including a tick, or -1."""
        if not len(self):
            return np.full(np.broadcast(group, tick).shape, -1)
        latest, found = self._latest(group, tick)
        return np.where(found, self.key[latest] & NEVER, -1)

    def next_tick(self, group: ArrayLike, tick: ArrayLike) -> np.ndarray:
        """The tick of the first change at or after a tick, or NEVER."""
        past_the_end = np.iinfo(np.int64).max
        following = np.append(self.key, past_the_end)[self.key.searchsorted(_keys(group, tick))]
        return np.where(following >> _TICK_BITS == group, following & NEVER, NEVER)

    def _latest(self, group: ArrayLike, tick: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The index of the last change up to a tick, and whether there is one."""
        latest = self.key.searchsorted(_keys(group, tick), side="right") - 1
        return latest, (latest >= 0) & (self.key[latest] >> _TICK_BITS == group)
