"""The note state of performance events, and their grammar.

All of it follows from one table: when each token was last seen. A key sounds if its note on is
newer than its note off, the velocity is the newest velocity token, and so on. A running maximum
gives that table after every token at once, so a training batch and a single step run the same code.
"""

import numpy as np

from music_transformer.config import Layout
from music_transformer.tokens.base import Arrays, State
from music_transformer.tokens.performance_events import (
    END,
    OFF,
    OFFS,
    ONS,
    SHIFT,
    SHIFTS,
    START,
    STEPS,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)

_CLOCK = 28  # a stamp is clock << _CLOCK | tokens read, so later is larger
_NEVER = np.minimum(np.arange(VOCABULARY), SHIFT) - 2**50  # no two keys tie, whatever the sort
_STRIDE = 16  # tokens
_LEAP, WAIT, _OLDEST, _RANKS, LEVELS = 48, 160, 2047, 24, 32
_AGE = (6 * np.log2(1 + np.arange(_OLDEST + 1) / 4)).astype(np.int16)
_AGES = int(_AGE[-1]) + 1

# Where each kind of bucket, and each kind of label, starts in its table. Bucket 0 says nothing.
_INTERVAL, _RECENCY, _LENGTH, _RANK, _GAP, _CHANGE, _BUCKETS = np.cumsum(
    [1, 2 * _LEAP + 1, _AGES, _AGES, _RANKS + 1, WAIT + 1, 2 * LEVELS - 1]
).tolist()
_PITCH_LABEL, _LEAP_LABEL, _WAIT_LABEL, _LABELS = np.cumsum(
    [LEVELS, 128, 2 * _LEAP + 1, WAIT + 1]
).tolist()
_LABEL_STARTS = np.array([0, _PITCH_LABEL, _LEAP_LABEL, _WAIT_LABEL])
LAYOUT = Layout(VOCABULARY, _LABELS, _BUCKETS)

# Tables by (the present value, the next one). A lookup is one NumPy call, and a step pays by call.
_keys, _levels = np.arange(128, dtype=np.int16), np.arange(LEVELS, dtype=np.int16)
_LEAPS = np.clip(_keys - _keys[:, None], -_LEAP, _LEAP) + _LEAP
_INTERVALS = _INTERVAL + _LEAPS
_CHANGES = _CHANGE + _levels - _levels[:, None] + LEVELS - 1
_GAPS = (_GAP + np.minimum(np.arange(WAIT + 1)[:, None] + STEPS[SHIFTS], WAIT)).astype(np.int16)
_RECENCIES, _LENGTHS = _RECENCY + _AGE, _LENGTH + _AGE
_RANKED = (_RANK + np.minimum(np.arange(129), _RANKS)).astype(np.int16)
_MAY_FOLLOW = np.ones((VOCABULARY, VOCABULARY), bool)
_MAY_FOLLOW[:, START] = _MAY_FOLLOW[VELOCITIES, OFF:] = False
_AT_LEVEL = np.ones((LEVELS + 1, VOCABULARY), bool)  # the last row: before any velocity
_AT_LEVEL[_levels, VELOCITY + _levels] = _AT_LEVEL[-1, ONS] = False
_WITH_KEYS_DOWN = np.ones((129, VOCABULARY), bool)
_WITH_KEYS_DOWN[1:, END] = _WITH_KEYS_DOWN[128, VELOCITIES] = False


def level_and_wait(arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """After each token that was read: the velocity's level, and the steps since a strike."""
    return arrays["labels"][..., 0], arrays["labels"][..., 3] - _WAIT_LABEL


def last_pitch(arrays: Arrays) -> np.ndarray:
    return arrays["labels"][..., 1] - _PITCH_LABEL


def _run_maximum(table: np.ndarray) -> None:
    """`np.maximum.accumulate` along the tokens, which it would take a column at a time."""
    for i in range(1, min(_STRIDE, table.shape[1])):
        later = table[:, i::_STRIDE]
        np.maximum(later, table[:, i - 1 : -1 : _STRIDE], out=later)
    for i in range(_STRIDE, table.shape[1], _STRIDE):
        later = table[:, i : i + _STRIDE]
        np.maximum(later, table[:, i - 1 : i], out=later)


class NoteState(State):
    """The grammar: only a silent key is struck, only a key struck before this step is released, a
    velocity differs from the last and leads to a strike, the first strike has a velocity, and a
    piece ends in silence.
    """

    def __init__(self) -> None:
        self.stamps = _NEVER[None].copy()
        self.clock = np.zeros(1, np.int64)
        self.count = np.zeros(1, np.int64)

    def struck(self) -> np.ndarray:
        """The step of each key's last strike, or a negative one, (batch, 128)."""
        return self.stamps[:, ONS] >> _CLOCK

    def sounding(self) -> np.ndarray:
        return self.stamps[:, ONS] > self.stamps[:, OFFS]

    def skip(self, ids: np.ndarray) -> None:
        if ids.size:
            for row, tokens, stamps in zip(self.stamps, ids, self._advance(ids)[1], strict=True):
                np.maximum.at(row, tokens, stamps)

    def read(self, ids: np.ndarray) -> Arrays:
        clock, stamp = self._advance(ids)
        flat, rows = ids.ravel(), np.arange(ids.size)
        stamps = self.stamps.repeat(ids.shape[1], axis=0)  # (batch * tokens, vocabulary)
        stamps[rows, flat] = stamp.ravel()
        by_row = stamps.reshape(*ids.shape, VOCABULARY)
        _run_maximum(by_row)
        self.stamps = by_row[:, -1].copy()

        struck = stamps[:, ONS]
        sounding, age = struck > stamps[:, OFFS], clock.reshape(-1, 1) - (struck >> _CLOCK)
        oldest_first, level = struck.argsort(axis=1), stamps[:, VELOCITIES].argmax(axis=1)
        pitch, in_order = oldest_first[:, -1], oldest_first + 128 * rows[:, None]
        wait, down = np.minimum(age[rows, pitch], WAIT), sounding.take(in_order).cumsum(axis=1)
        labels = (
            np.array([level, pitch, _LEAPS[oldest_first[:, -2], pitch], wait]).T + _LABEL_STARTS
        )

        rank = np.empty(sounding.shape, np.int16)
        rank.put(in_order, _RANKED.take(down))
        buckets = np.zeros((ids.size, 2, VOCABULARY), np.int16)
        buckets[:, 0, ONS] = _INTERVALS.take(pitch, axis=0)
        buckets[:, 1, ONS] = _RECENCIES.take(age, mode="clip")
        buckets[:, 0, OFFS] = _LENGTHS.take(age, mode="clip")
        buckets[:, 1, OFFS] = rank
        buckets[:, 0, SHIFTS] = _GAPS.take(wait, axis=0)
        buckets[:, 0, VELOCITIES] = _CHANGES.take(level, axis=0)

        allowed = _MAY_FOLLOW.take(flat, axis=0) & _WITH_KEYS_DOWN.take(down[:, -1], axis=0)
        allowed &= _AT_LEVEL.take(np.where(stamps[rows, VELOCITY + level] < 0, -1, level), axis=0)
        allowed[:, :SHIFT] &= np.concatenate([~sounding, sounding & (age > 0)], axis=1)
        found = {"labels": labels, "keys": sounding, "buckets": buckets, "allowed": allowed}
        return {name: value.reshape(*ids.shape, *value.shape[1:]) for name, value in found.items()}

    def _advance(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clock and the stamp after each token."""
        clock = self.clock[:, None] + STEPS.take(ids).cumsum(axis=1)
        count = self.count[:, None] + np.arange(1, ids.shape[1] + 1)
        self.clock, self.count = clock[:, -1], count[:, -1]
        return clock, clock << _CLOCK | count
