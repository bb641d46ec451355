"""Features from two echoes of a performance: one of its pitches, and one of their intervals.

The second finds a passage that returns in another key. Each hints at which keys come next, how soon
and how loud. The hints change only at an onset, so they are worked out once a note.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.performance.codec import (
    LEVELS,
    LONGEST_SHIFT,
    OFF,
    OFFS,
    ONS,
    SHIFTS,
    START,
    STEPS,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)
from music_transformer.tokens.performance.keyboard import Keyboard, Moments
from music_transformer.tokens.repeats import LIKENESSES, PADDING, History, find_echoes
from music_transformer.tokens.stream import Batched, LookUp

ECHOES = "pitch_echo", "interval_echo"
_IS_TRANSPOSED = np.array([0, 1])
_SPAN = 16  # notes that are compared
_SLACK = 3  # places by which a pitch may be out of order

# The notes around an echo that are hinted at, by their distance from it. The next one comes last,
# because where a key is among them twice, the later entry counts.
_NEIGHBOURS = np.array([8, 7, 6, -3, 5, -2, 4, -1, 0, 3, 2, 1])
_LAST_SIX = np.arange(-5, 1)  # notes, whose levels show how much louder the music is this time
_CHORD_STEPS = 5  # onsets within these are one chord

_WIDEST_INTERVAL = 36  # semitones
_WIDEST_CHANGE = 12  # levels
_WIDEST_RATIO = 16  # eighths of a doubling
_LONGEST_WAIT = 160  # steps
_WAIT = (5 * np.log2(1 + np.arange(_LONGEST_WAIT + 1) / 2)).astype(np.int64)  # coarser when longer
_LOUDNESS_BOUNDS = [-3, -1, 2, 4]  # levels above the neighbour's
_LOUDNESSES = len(_LOUDNESS_BOUNDS) + 1

# "Next" is the note that followed the echo.
_LABELS_OF_ONE = FeatureTable(
    likeness=LIKENESSES,
    next_interval=2 * _WIDEST_INTERVAL + 1,
    next_velocity_change=2 * _WIDEST_CHANGE + 1,
    wait_to_next=int(_WAIT[-1]) + 1,
    wait_to_next_chord=int(_WAIT[-1]) + 1,
    next_pitch=128,
)
_BUCKETS_OF_ONE = FeatureTable(
    on_neighbour=(len(_NEIGHBOURS) + 1) * _LOUDNESSES,  # which this key is, if any, and how loud
    off_neighbour=len(_NEIGHBOURS) + 1,
    shift_ratio=2 * _WIDEST_RATIO + 1,  # of the wait that it makes to the wait for the next note
    velocity_miss=2 * _WIDEST_CHANGE + 1,  # from the next note's
)
LABELS = _LABELS_OF_ONE.prefixed(ECHOES[0]) + _LABELS_OF_ONE.prefixed(ECHOES[1])
BUCKETS = _BUCKETS_OF_ONE.prefixed(ECHOES[0]) + _BUCKETS_OF_ONE.prefixed(ECHOES[1])

# One echo's hints for one note lie in one row of an array, so that they are copied in one call.
_KEY_NEIGHBOURS = slice(0, 128)  # which neighbour each key is, if any, times _LOUDNESSES
_KEY_LEVELS = slice(128, 256)  # the level at which each neighbour came
_LABEL_VALUES = slice(_KEY_LEVELS.stop, _KEY_LEVELS.stop + len(_LABELS_OF_ONE.sizes))
_NEXT_LEVEL, _NEXT_WAIT = _LABEL_VALUES.stop, _LABEL_VALUES.stop + 1  # as rows of tables

# The second echo's neighbours and levels count on from the first's, so one table serves both.
_KEY_VALUES = _BUCKETS_OF_ONE.sizes["on_neighbour"]
_ECHO = np.arange(len(ECHOES))
_NO_HINT = np.zeros((len(ECHOES), _NEXT_WAIT + 1), np.int16)
_NO_HINT[:, _KEY_NEIGHBOURS], _NO_HINT[:, _KEY_LEVELS] = _KEY_VALUES * _ECHO[:, None], -LEVELS
_NEIGHBOUR_VALUES = _NO_HINT[:, :1] + _LOUDNESSES * np.arange(1, len(_NEIGHBOURS) + 1, dtype="i2")

_levels = np.arange(LEVELS)
_IS_VELOCITY = np.isin(np.arange(VOCABULARY), np.arange(VELOCITY, START))
_CHANGE = centred(_levels - _levels[:, None], _WIDEST_CHANGE).astype(np.int16)  # (from, to)
# By the present level less a neighbour's. A key that is no neighbour is given the level -LEVELS,
# which lands among the zeros in the middle.
_LOUDNESS = np.zeros(4 * LEVELS, np.int16)
_LOUDNESS[_levels] = np.digitize(_levels, _LOUDNESS_BOUNDS)
_LOUDNESS[-_levels] = np.digitize(-_levels, _LOUDNESS_BOUNDS)


@cache
def _shift_ratios() -> np.ndarray:
    """By the wait for the next note, and within that by the wait so far: each shift's value."""
    hinted = np.arange(_LONGEST_WAIT + 1)[:, None]
    made = np.arange(1, _LONGEST_WAIT + LONGEST_SHIFT + 1)
    eighths = np.rint(8 * np.log2((made + 3) / (hinted + 3)))
    ratios = centred(eighths, _WIDEST_RATIO).astype(np.int8)
    return sliding_window_view(ratios, LONGEST_SHIFT, axis=1).reshape(-1, LONGEST_SHIFT)


class _Notes(NamedTuple):
    """The notes of some rows, (rows, notes) each. Shorter rows open with PADDING."""

    pitch: np.ndarray
    interval: np.ndarray  # from the note before, modulo 128
    step: np.ndarray
    level: np.ndarray


# A row's history opens with a note that never sounded.
_OPENING = np.zeros((len(_Notes._fields), 1), np.int32)


def _hints(histories: list[np.ndarray], count: int) -> np.ndarray:
    """(rows, count, echoes, a hint), for the last `count` notes of each history."""
    notes, padding = _padded(histories)
    rows, length = notes.pitch.shape
    by_pitch = find_echoes(notes.pitch.astype(np.int8), count, _SPAN, _SLACK)
    by_interval = find_echoes(notes.interval.astype(np.int8), count, _SPAN)
    echo, likeness = np.array([by_pitch, by_interval]).transpose(1, 2, 3, 0)

    # From here on, an index counts through all the rows, and arrays are (rows, count, echoes).
    pitch, step, level = notes.pitch.ravel(), notes.step.ravel(), notes.level.ravel()
    row = np.arange(rows)[:, None, None]
    first = row * length + padding[:, None, None]
    now = row * length + np.arange(length - count, length)[:, None]
    echo = np.maximum(row * length + echo, first)
    neighbours = np.maximum(echo[..., None] + _NEIGHBOURS, first[..., None])
    neighbours = np.minimum(neighbours, now[..., None])

    # The neighbours as they would be played this time.
    last_pitch = pitch[now]
    transposition = (last_pitch - pitch[echo]) * _IS_TRANSPOSED
    keys = (pitch[neighbours] + transposition[..., None]) % 128
    lead_up = np.concatenate([now, echo], axis=2)[..., None] + _LAST_SIX
    loudness = level[np.maximum(lead_up, first[..., None])].sum(axis=3, keepdims=True)
    louder = (loudness[:, :, :1] - loudness[:, :, 1:] + len(_LAST_SIX) // 2) // len(_LAST_SIX)
    levels = _levels.take(level[neighbours] + louder, mode="clip")

    echo_step = step[echo]
    rising_step = (notes.step + (row[:, 0] << 32)).ravel()
    next_chord = np.minimum(rising_step.searchsorted(rising_step[echo] + _CHORD_STEPS), now)
    next_wait = np.minimum(step[neighbours[..., -1]] - echo_step, _LONGEST_WAIT)
    next_pitch, next_level = keys[..., -1], levels[..., -1]
    labels = {
        "likeness": likeness,
        "next_interval": centred(next_pitch - last_pitch, _WIDEST_INTERVAL),
        "next_velocity_change": _CHANGE[level[now], next_level],
        "wait_to_next": _WAIT[next_wait],
        "wait_to_next_chord": _WAIT.take(step[next_chord] - echo_step, mode="clip"),
        "next_pitch": next_pitch,
    }

    hints = np.empty((rows, count, *_NO_HINT.shape), np.int16)
    hints[:] = _NO_HINT
    flat_keys = keys + np.arange(0, hints.size, hints.shape[-1]).reshape(rows, count, -1, 1)
    hints.put(flat_keys, _NEIGHBOUR_VALUES)
    hints.put(flat_keys + _KEY_LEVELS.start, levels)
    in_order = np.array([labels[name] for name in _LABELS_OF_ONE.sizes])
    hints[..., _LABEL_VALUES] = in_order.transpose(1, 2, 3, 0)
    hints[..., _NEXT_LEVEL] = next_level + LEVELS * _ECHO
    hints[..., _NEXT_WAIT] = next_wait * (_LONGEST_WAIT + 1)
    return hints


def _padded(histories: list[np.ndarray]) -> tuple[_Notes, np.ndarray]:
    """The histories made equally long, and how much padding each needed."""
    if len(histories) == 1:
        return _Notes(*histories[0][:, None]), np.zeros(1, int)
    lengths = np.array([history.shape[1] for history in histories])
    padding = lengths.max() - lengths
    columns = np.full((len(_Notes._fields), len(histories), lengths.max()), PADDING, np.int32)
    for row, first in enumerate(padding.tolist()):
        columns[:, row, first:] = histories[row]
    return _Notes(*columns), padding


class EchoFeatures(Batched):
    def __init__(self) -> None:
        self.history = History(_OPENING)
        self.hints = _hints([_OPENING], 1)[:, 0]  # for each row's last note

    def forget(self) -> None:
        self.history.forget()
        self.hints = _hints(self.history.rows, 1)[:, 0]

    def skip(self, ids: np.ndarray, before: Keyboard) -> None:
        for rows, histories, _ in self._add_notes(ids, before):
            self.hints[rows] = _hints(histories, 1)[:, 0]

    def read(self, ids: np.ndarray, before: Keyboard) -> np.ndarray:
        """The hints after each token, (moments, echoes, a hint)."""
        hints = self.hints[:, None].repeat(ids.shape[1], axis=1)
        for rows, histories, count in self._add_notes(ids, before):
            new = _hints(histories, count)
            by_note = np.concatenate([self.hints[rows, None], new], axis=1)
            notes_so_far = (ids[rows] < OFF).cumsum(axis=1)
            hints[rows] = by_note[np.arange(len(rows))[:, None], notes_so_far]
            self.hints[rows] = new[:, -1]
        return hints.reshape(ids.size, *_NO_HINT.shape)

    def _add_notes(
        self, ids: np.ndarray, before: Keyboard
    ) -> Iterator[tuple[np.ndarray, list[np.ndarray], int]]:
        """Add the onsets of `ids` to the history.

        Rows with equally many onsets come together: the rows, their histories, and that count.
        """
        is_onset = ids < OFF
        if not np.count_nonzero(is_onset):  # as in most steps of sampling
            return
        counts = is_onset.sum(axis=1)
        for count in set(counts.tolist()) - {0}:
            (rows,) = (counts == count).nonzero()
            tokens = ids[rows]
            step = before.clock[rows, None] + STEPS.take(tokens).cumsum(axis=1)
            level = _running_level(tokens, before.level()[rows])
            by_token = np.array(_Notes(tokens, tokens, step, level), np.int32)
            new = by_token[:, is_onset[rows]].reshape(-1, len(rows), count)

            notes = _Notes(*new)  # views, so the intervals are filled in in place
            notes.interval[:, 1:] -= notes.pitch[:, :-1]
            notes.interval[:, 0] -= [self.history.rows[row][0, -1] for row in rows.tolist()]
            np.mod(notes.interval, 128, out=notes.interval)
            histories = [self.history.extend(row, new[:, i]) for i, row in enumerate(rows.tolist())]
            yield rows, histories, count


def labels(hints: np.ndarray) -> np.ndarray:
    """The values of `LABELS`, side by side."""
    return hints[..., _LABEL_VALUES].reshape(len(hints), -1)


def compact(hints: np.ndarray, now: Moments) -> Arrays:
    """What `fill_planes` needs, (moments, echoes, ...)."""
    loudness = _LOUDNESS.take(now.level[:, None, None] - hints[..., _KEY_LEVELS])
    return {
        "echo_keys": np.add(hints[..., _KEY_NEIGHBOURS], loudness, dtype="u1", casting="unsafe"),
        "echo_level": hints[..., _NEXT_LEVEL],
        "echo_wait": hints[..., _NEXT_WAIT],
    }


class Buckets(NamedTuple):
    """Tables from what `compact` gives to buckets."""

    on: np.ndarray
    off: np.ndarray
    velocities: np.ndarray
    first_shifts: np.ndarray  # (echoes, 1)

    @classmethod
    def of(cls, table: FeatureTable) -> Self:
        def starts(name: str) -> np.ndarray:
            return np.array([[table[f"{echo}_{name}"]] for echo in ECHOES], np.int16)

        on = np.arange(_KEY_VALUES, dtype=np.int16)
        return cls(
            on=(starts("on_neighbour") + on).ravel(),
            off=(starts("off_neighbour") + on // _LOUDNESSES).ravel(),
            velocities=(starts("velocity_miss")[..., None] + _CHANGE).reshape(-1, LEVELS),
            first_shifts=starts("shift_ratio"),
        )

    def fill_planes(self, planes: Any, arrays: dict[str, Any], wait: Any, look_up: LookUp) -> None:
        """Planes that hold the `first_shifts`. It takes what `compact` gave out of `arrays`."""
        keys = arrays.pop("echo_keys")
        planes[..., ONS] = look_up(self.on, keys)
        planes[..., OFFS] = look_up(self.off, keys)
        planes[..., SHIFTS] += look_up(_shift_ratios(), arrays.pop("echo_wait") + wait[..., None])
        planes[..., VELOCITIES] = look_up(self.velocities, arrays.pop("echo_level"))


def _running_level(tokens: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The level of velocity after each token, given each row's level `before` them."""
    # A level counts up from its token's place, so that the running maximum is the latest.
    place = LEVELS * np.arange(1, tokens.shape[1] + 1)
    stamped = (place + tokens - VELOCITY) * _IS_VELOCITY[tokens]
    return np.maximum.accumulate(np.maximum(stamped, before[:, None]), axis=1) % LEVELS
