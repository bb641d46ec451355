"""Following performance events: which keys are down, since when, and at what velocity.

All of it follows from one table: when each token was last seen. A key sounds if its note on is
newer than its note off, the velocity is the newest velocity token, and so on. A running maximum
gives that table after every token at once, so a training batch and a single step run the same code.
"""

from typing import NamedTuple

import numpy as np

from music_transformer.tokens.performance.codec import (
    OFFS,
    ONS,
    SHIFT,
    STEPS,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)
from music_transformer.tokens.stream import Batched

# A token's stamp is `clock << _COUNT_BITS | tokens read`, so a later token has a larger one.
_COUNT_BITS = 28
_NEVER = np.minimum(np.arange(VOCABULARY), SHIFT) - 2**50  # no two keys tie, whatever the sort
_STRIDE = 16  # tokens


class Moments(NamedTuple):
    """The keyboard after each token. A batch is flattened, so arrays are (batch * tokens, ...)."""

    token: np.ndarray
    clock: np.ndarray  # in steps
    level: np.ndarray  # of velocity
    has_level: np.ndarray  # false until the first velocity token
    pitch: np.ndarray  # of the last onset
    previous_pitch: np.ndarray  # of the last onset on any other key
    wait: np.ndarray  # steps since the last onset
    keys_down: np.ndarray  # how many sound
    sounding: np.ndarray  # (moments, 128), like those below
    age: np.ndarray  # steps since the key's last onset
    rank: np.ndarray  # how many sounding keys began no later than this one


class KeyboardSnapshot(NamedTuple):
    clock: int  # in steps
    tokens: int  # how many have been read
    onsets: np.ndarray  # (128,): the step of each key's last onset, or a negative one
    sounding: np.ndarray  # (128,)


class Keyboard(Batched):
    def __init__(self) -> None:
        self.stamps = _NEVER[None].copy()  # (batch, vocabulary)
        self.clock = np.zeros(1, np.int64)
        self.tokens = np.zeros(1, np.int64)

    def level(self) -> np.ndarray:
        """Each row's present level of velocity."""
        return self.stamps[:, VELOCITIES].argmax(axis=1)

    def snapshots(self) -> list[KeyboardSnapshot]:
        onsets = self.stamps[:, ONS] >> _COUNT_BITS
        sounding = self.stamps[:, ONS] > self.stamps[:, OFFS]
        rows = enumerate(zip(self.clock.tolist(), self.tokens.tolist(), strict=True))
        return [KeyboardSnapshot(*counts, onsets[row], sounding[row]) for row, counts in rows]

    def skip(self, ids: np.ndarray) -> None:
        if ids.size:
            _, new_stamps = self._advance(ids)
            for stamps, tokens, new in zip(self.stamps, ids, new_stamps, strict=True):
                np.maximum.at(stamps, tokens, new)

    def read(self, ids: np.ndarray) -> Moments:
        clock, new_stamps = self._advance(ids)
        token, moment = ids.ravel(), np.arange(ids.size)
        stamps = self.stamps.repeat(ids.shape[1], axis=0)  # (moments, vocabulary)
        stamps[moment, token] = new_stamps.ravel()
        by_row = stamps.reshape(*ids.shape, VOCABULARY)
        _run_maximum(by_row)
        self.stamps = by_row[:, -1].copy()

        onsets = stamps[:, ONS]
        sounding = onsets > stamps[:, OFFS]
        age = clock.reshape(-1, 1) - (onsets >> _COUNT_BITS)
        level = stamps[:, VELOCITIES].argmax(axis=1)

        oldest_first = onsets.argsort(axis=1)
        pitch = oldest_first[:, -1]
        flat_order = oldest_first + 128 * moment[:, None]
        sounding_so_far = sounding.take(flat_order).cumsum(axis=1, dtype=np.uint8)
        rank = np.empty(sounding.shape, np.uint8)
        rank.put(flat_order, sounding_so_far)
        return Moments(
            token=token,
            clock=clock.ravel(),
            level=level,
            has_level=stamps[moment, VELOCITY + level] >= 0,
            pitch=pitch,
            previous_pitch=oldest_first[:, -2],
            wait=age[moment, pitch],
            keys_down=sounding_so_far[:, -1],
            sounding=sounding,
            age=age,
            rank=rank,
        )

    def _advance(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clock and the stamp after each token."""
        clock = self.clock[:, None] + STEPS.take(ids).cumsum(axis=1)
        tokens = self.tokens[:, None] + np.arange(1, ids.shape[1] + 1)
        self.clock, self.tokens = clock[:, -1], tokens[:, -1]
        return clock, clock << _COUNT_BITS | tokens


def _run_maximum(table: np.ndarray) -> None:
    """`np.maximum.accumulate` along the tokens, in place. NumPy's would take a column at a time."""
    tokens = table.shape[1]
    for i in range(1, min(_STRIDE, tokens)):  # within all blocks of _STRIDE tokens at once
        later = table[:, i::_STRIDE]
        np.maximum(later, table[:, i - 1 : -1 : _STRIDE], out=later)
    for i in range(_STRIDE, tokens, _STRIDE):  # and then from block to block
        later = table[:, i : i + _STRIDE]
        np.maximum(later, table[:, i - 1 : i], out=later)
