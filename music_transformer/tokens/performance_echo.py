"""The note state of performance events, with two echoes: of the pitches, and of their intervals.

The second finds a passage that returns in another key. Each says which keys came next, how soon and
how loud. These hints change only when a key is struck, so they are worked out once a note.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.config import Layout
from music_transformer.tokens import note_state
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.echo import KEPT, LIKENESSES, echoes, ragged
from music_transformer.tokens.note_state import LEVELS, WAIT, NoteState
from music_transformer.tokens.performance_events import (
    OFF,
    OFFS,
    ONS,
    SHIFTS,
    STEPS,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)

_SPAN, _SLACK = 16, 3
_CHORD = 5  # steps within which strikes are one chord
_LEAP, _CHANGE, _RATIO, _TOUCHES = 36, 12, 16, 5
# Notes around the echo. Where a key is among them twice, the one named later here counts.
_AROUND = np.array([8, 7, 6, -3, 5, -2, 4, -1, 0, 3, 2, 1])
_BEFORE = np.arange(-5, 1)
_GAP = (5 * np.log2(1 + np.arange(WAIT + 1) / 2)).astype(np.int64)


def _starts(first: int, *sizes: int) -> tuple[np.ndarray, int]:
    """Where each table starts for each of the two echoes, (2, tables), and where they all end."""
    bounds = first + np.cumsum([0, *sizes, *sizes])
    return bounds[:-1].reshape(2, -1), int(bounds[-1])


_LABEL_STARTS, _LABELS = _starts(
    note_state.LAYOUT.labels, LIKENESSES, 2 * _LEAP + 1, 2 * _CHANGE + 1, *[_GAP[-1] + 1] * 2, 128
)
_BUCKET_STARTS, _BUCKETS = _starts(
    note_state.LAYOUT.buckets,
    (len(_AROUND) + 1) * _TOUCHES,
    len(_AROUND) + 1,
    2 * _RATIO + 1,
    2 * _CHANGE + 1,
)
LAYOUT = Layout(VOCABULARY, _LABELS, _BUCKETS)
_ON, _OFF, _SHIFT, _LEVEL = _BUCKET_STARTS.T[..., None].astype(np.int16)

# A note's hints, for each echo: buckets, the level at which each key came, labels, and the gap.
_KEY_LEVELS = slice(VOCABULARY, VOCABULARY + 128)
_HINT_LABELS = slice(_KEY_LEVELS.stop, -1)
_HINTS = _KEY_LEVELS.stop + _LABEL_STARTS.shape[1] + 1
_BLANK = np.zeros((2, _HINTS), np.int16)
_BLANK[:, ONS], _BLANK[:, OFFS], _BLANK[:, _KEY_LEVELS] = _ON, _OFF, -LEVELS
_places = np.arange(1, len(_AROUND) + 1)
_PLACES = np.stack([_ON + _places * _TOUCHES, _OFF + _places], axis=2)  # for an on, and an off
_ON_AND_OFF = np.array([0, OFF])
_MOVES = np.array([0, 1])  # only the echo of intervals is transposed
_IS_LEVEL = np.isin(np.arange(VOCABULARY), np.arange(VELOCITY, VELOCITY + LEVELS))

_levels, _leaps = np.arange(LEVELS), np.arange(2 * _LEAP + 1)
_CHANGES = np.clip(_levels - _levels[:, None], -_CHANGE, _CHANGE) + _CHANGE
_TOUCH = np.zeros(2 * LEVELS * 2, np.int16)  # by how much louder this strike is than the echo's
_TOUCH[_levels], _TOUCH[-_levels] = (np.digitize(x, [-3, -1, 2, 4]) for x in (_levels, -_levels))
_ratios = np.log2((np.arange(1, WAIT + 101) + 3) / (np.arange(WAIT + 1)[:, None] + 3))
_RATIOS = sliding_window_view(  # (the echo's gap, the wait so far, the shift)
    (np.rint(8 * _ratios).clip(-_RATIO, _RATIO) + _RATIO).astype(np.int16), 100, axis=1
)


def _hints(notes: np.ndarray, firsts: np.ndarray, count: int) -> np.ndarray:
    """(rows, count, 2, _HINTS), for the last `count` notes of each row.

    `notes` is (4, rows, notes): pitch, interval, step and level, with -1 before a row's first.
    """
    _, rows, length = notes.shape
    by_pitch, by_interval = notes[:2].astype(np.int8)
    found = echoes(by_pitch, count, _SPAN, _SLACK), echoes(by_interval, count, _SPAN)
    echo, likeness = np.array(found).transpose(1, 2, 3, 0)  # (rows, count, 2) each
    # From here on, an index counts through all the rows.
    pitch, _, step, level = notes.reshape(4, -1)
    row = np.arange(rows)[:, None, None]
    first, now = row * length + firsts[:, None, None], (row + 1) * length - count
    echo, now = np.maximum(echo + row * length, first), now + np.arange(count)[:, None]
    around = np.minimum(np.maximum(echo[..., None] + _AROUND, first[..., None]), now[..., None])
    last = pitch[now]
    keys = (pitch[around] + ((last - pitch[echo]) * _MOVES)[..., None]) % 128
    before = np.maximum(np.concatenate([now, echo], axis=2)[..., None] + _BEFORE, first[..., None])
    sums = level[before].sum(axis=3, keepdims=True)
    louder = (sums[:, :, :1] - sums[:, :, 1:] + len(_BEFORE) // 2) // len(_BEFORE)
    levels = _levels.take(level[around] + louder, mode="clip")
    then, in_order = step[echo], (notes[2] + (row[:, 0] << 32)).ravel()
    chord = np.minimum(in_order.searchsorted(in_order[echo] + _CHORD), now)
    gap, key, loud = np.minimum(step[around[..., -1]] - then, WAIT), keys[..., -1], levels[..., -1]

    hints = np.empty((rows, count, 2, _HINTS), np.int16)
    hints[:] = _BLANK
    flat = keys + np.arange(0, hints.size, _HINTS).reshape(rows, count, 2, 1)
    hints.put(flat[..., None] + _ON_AND_OFF, _PLACES)
    hints.put(flat + _KEY_LEVELS.start, levels)
    hints[..., VELOCITIES] = _LEVEL + _CHANGES[loud]
    leap, change = _leaps.take(key - last + _LEAP, mode="clip"), _CHANGES[level[now], loud]
    labels = [likeness, leap, change, _GAP[gap], _GAP.take(step[chord] - then, mode="clip"), key]
    hints[..., _HINT_LABELS] = np.array(labels).transpose(1, 2, 3, 0) + _LABEL_STARTS
    hints[..., -1] = gap
    return hints


def _first_hints(notes: np.ndarray) -> np.ndarray:
    return _hints(notes, np.zeros(notes.shape[1], int), 1)[:, 0]


_NO_NOTES = np.zeros((4, 1), np.int32)  # one that never sounded, so that there is always a last
_NO_HINTS = _first_hints(_NO_NOTES[:, None])


class EchoState(NoteState):
    def __init__(self) -> None:
        super().__init__()
        self.notes, self.hints = ragged([_NO_NOTES]), _NO_HINTS.copy()

    def forget(self) -> None:
        self.notes = ragged(notes[:, -1:] for notes in self.notes)
        self.hints = _first_hints(np.stack(list(self.notes), axis=1))

    def skip(self, ids: np.ndarray) -> None:
        for rows, notes, firsts, _ in self._add_notes(ids):
            self.hints[rows] = _hints(notes, firsts, 1)[:, 0]
        super().skip(ids)

    def read(self, ids: np.ndarray) -> Arrays:
        hints = self.hints[:, None].repeat(ids.shape[1], axis=1)  # (batch, tokens, 2, _HINTS)
        for rows, notes, firsts, count in self._add_notes(ids):
            known = np.concatenate([self.hints[rows, None], _hints(notes, firsts, count)], axis=1)
            hints[rows] = known[np.arange(len(rows))[:, None], (ids[rows] < OFF).cumsum(axis=1)]
            self.hints[rows] = known[:, -1]

        arrays = super().read(ids)
        level, wait = note_state.level_and_wait(arrays)
        hints[..., ONS] += _TOUCH.take(level[..., None, None] - hints[..., _KEY_LEVELS])
        hints[..., SHIFTS] = _SHIFT + _RATIOS[hints[..., -1], wait[..., None]]
        labels = hints[..., _HINT_LABELS].reshape(*ids.shape, -1)
        arrays["labels"] = np.concatenate([arrays["labels"], labels], axis=2)
        arrays["buckets"] = np.concatenate([arrays["buckets"], hints[..., :VOCABULARY]], axis=2)
        return arrays

    def _add_notes(
        self, ids: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
        """Add the notes of `ids` to the rows' histories, before the rest of the state reads them.

        Rows that strike equally many keys come together, with what `_hints` takes.
        """
        struck = ids < OFF
        counts = struck.sum(axis=1)
        for count in set(counts.tolist()) - {0}:
            (rows,) = (counts == count).nonzero()
            own, at, earlier = ids[rows], struck[rows], self.notes[rows]
            held = [notes.shape[1] for notes in earlier]
            notes = np.full((4, len(rows), max(held) + count), -1, np.int32)
            firsts = max(held) - np.array(held)
            for i, first in enumerate(firsts.tolist()):
                notes[:, i, first:-count] = earlier[i]
                self.notes[rows[i]] = notes[:, i, first:][:, -KEPT:]
            # A level counts from its place in `own`, so that the running maximum is the latest.
            levels = (own - VELOCITY + LEVELS * np.arange(1, own.shape[1] + 1)) * _IS_LEVEL[own]
            levels = np.maximum(levels, self.stamps[rows, VELOCITIES].argmax(axis=1)[:, None])
            steps = self.clock[rows, None] + STEPS.take(own).cumsum(axis=1)
            new = np.array([own, own, steps, np.maximum.accumulate(levels, axis=1) % LEVELS])
            notes[..., -count:] = new[:, at].reshape(4, -1, count)
            notes[1, :, -count:] = (notes[0, :, -count:] - notes[0, :, -count - 1 : -1]) % 128
            yield rows, notes, firsts, count
