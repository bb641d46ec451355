"""The note state of performance events, with two echoes: of the pitches, and of their intervals.

The second finds a passage that returns in another key. Each says which keys came next, how soon and
how loud. These hints change only when a key is struck, so they are worked out once a note.
"""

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
_NO_LEVEL = -LEVELS

_levels = np.arange(LEVELS)
_CHANGES = np.clip(_levels - _levels[:, None], -_CHANGE, _CHANGE) + _CHANGE
_TOUCH = np.zeros(2 * LEVELS * 2, np.int16)  # by how much louder this strike is than the echo's
_TOUCH[_levels], _TOUCH[-_levels] = (np.digitize(x, [-3, -1, 2, 4]) for x in (_levels, -_levels))
_ratios = np.log2((np.arange(1, WAIT + 101) + 3) / (np.arange(WAIT + 1)[:, None] + 3))
_RATIOS = sliding_window_view(  # (the echo's gap, the wait so far, the shift)
    (np.rint(8 * _ratios).clip(-_RATIO, _RATIO) + _RATIO).astype(np.int16), 100, axis=1
)


def _hints(notes: np.ndarray, count: int) -> np.ndarray:
    """(count, 2, _HINTS), for the last columns of `notes`: pitch, interval, step and level."""
    pitch, _, step, level = notes
    by_pitch, by_interval = notes[:2].astype(np.int8)
    found = echoes(by_pitch, count, _SPAN, _SLACK), echoes(by_interval, count, _SPAN)
    echo, likeness = np.array(found).transpose(1, 2, 0)  # (count, 2) each
    now = np.arange(len(pitch) - count, len(pitch))[:, None]
    around = np.minimum(np.maximum(echo[..., None] + _AROUND, 0), now[..., None])
    keys = (pitch[around] + ((pitch[now] - pitch[echo]) * [0, 1])[..., None]) % 128
    recent, then = (level[np.maximum(i[..., None] + _BEFORE, 0)].sum(-1) for i in (now, echo))
    louder = (recent - then + len(_BEFORE) // 2) // len(_BEFORE)
    levels = np.minimum(np.maximum(level[around] + louder[..., None], 0), LEVELS - 1)
    chord = np.minimum(step.searchsorted(step[echo] + _CHORD), now)
    gap, chord_gap = (np.minimum(step[i] - step[echo], WAIT) for i in (around[..., -1], chord))

    hints = np.zeros((count, 2, _HINTS), np.int16)
    flat = keys + np.arange(0, hints.size, _HINTS).reshape(count, 2, 1)
    hints[..., _KEY_LEVELS] = _NO_LEVEL
    hints.put(flat + _KEY_LEVELS.start, levels)
    hints.put(flat, np.arange(1, len(_AROUND) + 1))
    hints[..., OFFS] = _OFF + hints[..., ONS]
    hints[..., ONS] = _ON + hints[..., ONS] * _TOUCHES
    hints[..., VELOCITIES] = _LEVEL + _CHANGES[levels[..., -1]]
    leap = np.minimum(np.maximum(keys[..., -1] - pitch[now], -_LEAP), _LEAP) + _LEAP
    change = _CHANGES[level[now], levels[..., -1]]
    labels = np.array([likeness, leap, change, _GAP[gap], _GAP[chord_gap], keys[..., -1]])
    hints[..., _HINT_LABELS] = labels.transpose(1, 2, 0) + _LABEL_STARTS
    hints[..., -1] = gap
    return hints


_NO_NOTES = np.zeros((4, 1), np.int32)  # one that never sounded, so that there is always a last
_NO_HINTS = _hints(_NO_NOTES, 1)


class EchoState(NoteState):
    def __init__(self) -> None:
        super().__init__()
        self.notes, self.hints = ragged([_NO_NOTES]), _NO_HINTS.copy()

    def forget(self) -> None:
        self.notes = ragged(notes[:, -1:] for notes in self.notes)
        self.hints = np.concatenate([_hints(notes, 1) for notes in self.notes])

    def skip(self, ids: np.ndarray) -> None:
        for row in np.flatnonzero((ids < OFF).any(axis=1)).tolist():
            self.hints[row] = _hints(self._with_notes(row, ids[row]), 1)[0]
        super().skip(ids)

    def read(self, ids: np.ndarray) -> Arrays:
        struck = ids < OFF
        hints = self.hints[:, None].repeat(ids.shape[1], axis=1)  # (batch, tokens, 2, _HINTS)
        for row in np.flatnonzero(struck.any(axis=1)).tolist():
            note = struck[row].cumsum()
            new = _hints(self._with_notes(row, ids[row]), note[-1])
            hints[row] = np.concatenate([self.hints[row, None], new])[note]
            self.hints[row] = new[-1]

        arrays = super().read(ids)
        level, wait = (column[..., None] for column in note_state.level_and_wait(arrays))
        hints[..., ONS] += _TOUCH.take(level[..., None] - hints[..., _KEY_LEVELS])
        hints[..., SHIFTS] = _SHIFT + _RATIOS[hints[..., -1], wait]
        labels = hints[..., _HINT_LABELS].reshape(*ids.shape, -1)
        arrays["labels"] = np.concatenate([arrays["labels"], labels], axis=2)
        arrays["buckets"] = np.concatenate([arrays["buckets"], hints[..., :VOCABULARY]], axis=2)
        return arrays

    def _with_notes(self, row: int, ids: np.ndarray) -> np.ndarray:
        """Add the notes of `ids` to a row's history, before the rest of the state has read them."""
        earlier, struck = self.notes[row], ids < OFF
        is_level = (ids >= VELOCITY) & (ids < VELOCITY + LEVELS)
        levels = np.concatenate([[self.stamps[row, VELOCITIES].argmax()], ids[is_level] - VELOCITY])
        pitch, step = ids[struck], self.clock[row] + STEPS.take(ids).cumsum()[struck]
        interval = (pitch - np.concatenate([earlier[0, -1:], pitch[:-1]])) % 128
        new = np.array([pitch, interval, step, levels[is_level.cumsum()[struck]]], np.int32)
        notes = np.concatenate([earlier, new], axis=1)
        self.notes[row] = notes[:, -KEPT:]
        return notes
