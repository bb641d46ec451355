"""Which note-off belongs to which note-on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi import events as midi


@dataclass(frozen=True)
class Pairs:
    """For each note: the rows of its note-on and note-off (-1 if none), and its last tick."""

    on: np.ndarray
    off: np.ndarray
    end: np.ndarray

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.on, self.off, self.end))

    def __len__(self) -> int:
        return len(self.on)

    def __getitem__(self, notes: np.ndarray) -> Self:
        return type(self)(self.on[notes], self.off[notes], self.end[notes])


def key_of(events: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """One number for the track, channel and key of each of some note events."""
    channel = events["status"][rows] & 0xF
    return (events["track"][rows] * midi.CHANNELS + channel) * 128 + events["a"][rows]


def pair_notes(events: np.ndarray) -> Pairs:
    """A file's notes, in order of track, channel, key and then tick.

    On each key, note-ons and note-offs nest like brackets. A note-off with nothing to close is
    ignored. A note-on that is never closed ends at the key's next note-on, or with its track. The
    others pair up first on, first off.
    """
    kind = events["status"] & 0xF0
    is_note = ((kind == midi.NOTE_ON) | (kind == midi.NOTE_OFF)) & (events["a"] < 128)
    rows = np.flatnonzero(is_note).astype(np.int32)
    rows = rows[np.lexsort((events["tick"][rows], key_of(events, rows)))]
    key = key_of(events, rows)
    is_on = (kind[rows] == midi.NOTE_ON) & (events["b"][rows] > 0)
    is_stray = _closes_nothing(key, is_on)
    is_hung = _closes_nothing(key[::-1], ~is_on[::-1])[::-1]

    on, is_closed = rows[is_on], ~is_hung[is_on]
    off = np.full(len(on), -1, np.int32)
    off[is_closed] = rows[~is_on & ~is_stray]
    end = events["tick"][off]
    if not is_closed.all():
        end = np.where(is_closed, end, _ends_without_note_off(events, on, key[is_on]))
    return Pairs(on, off, end)


def _closes_nothing(key: np.ndarray, opens: np.ndarray) -> np.ndarray:
    """Which brackets close when none is open on their key: those that reach a new low of depth."""
    step = np.where(opens, np.int8(1), np.int8(-1))
    # Each key starts lower than any before it could go, so one running minimum serves them all.
    depth = np.cumsum(np.diff(key, prepend=key[:1]) != 0)
    depth *= -(len(key) + 1)
    depth += np.cumsum(step, dtype=np.int32)
    lowest_before = depth - step
    np.minimum.accumulate(lowest_before, out=lowest_before)
    return depth < lowest_before


def _ends_without_note_off(events: np.ndarray, on: np.ndarray, key: np.ndarray) -> np.ndarray:
    """For each note-on, the tick of the next on its key, or else its track's last."""
    track_ends = np.zeros(events["track"].max() + 1, np.int64)
    np.maximum.at(track_ends, events["track"], events["tick"])
    end = track_ends[events["track"][on]]
    np.copyto(end[:-1], events["tick"][on[1:]], where=key[1:] == key[:-1])
    return end
