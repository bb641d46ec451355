"""New notes as events on a file's own clock."""

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.events import make_events
from music_transformer.midi.piece import Piece, next_of_same
from music_transformer.midi.tempo import TempoMap

_RELEASE_VELOCITY = 64


def tick_from(tempo: TempoMap, seconds: float) -> int:
    """The first tick that is not before a time."""
    return int(np.ceil(tempo.ticks(seconds) - 1e-4))


def note_events(
    new: Piece, parts: np.ndarray, tempo: TempoMap, first: int, last: float = np.inf
) -> np.ndarray:
    """Releases and then strikes, for notes with a part each, between two ticks."""
    start = np.maximum(np.rint(tempo.ticks(new.start)), first)
    end = np.minimum(np.maximum(np.rint(tempo.ticks(new.end)), start + 1), last)
    end = _one_at_a_time(np.unique(parts, return_inverse=True)[1] * 128 + new.pitch, start, end)
    strikes = make_events(start, parts // 16, midi.NOTE_ON | parts % 16, new.pitch, new.velocity)
    return np.concatenate([releases(strikes[end > start], end[end > start]), strikes[end > start]])


def releases(strikes: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    status = midi.NOTE_OFF | strikes["status"] & 0xF
    return make_events(ticks, strikes["track"], status, strikes["a"], _RELEASE_VELOCITY)


def _one_at_a_time(key: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Ends for notes in order of start, such that a strike takes over from the note on its key.

    Voices meet in unisons, and a file's ticks may be coarser than the model's steps.
    """
    order, apart = np.argsort(key, kind="stable"), key * (end.max(initial=0) + 1)
    latest = np.empty_like(end)
    latest[order] = np.maximum.accumulate((end + apart)[order])
    return np.minimum(latest - apart, next_of_same(key, start))
