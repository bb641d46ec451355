"""Given notes, which condition a model: a melody to accompany, or the music beyond a gap.

At every moment the decoder sees a window of them, placed by its own clock and not by counting
tokens. A longer run of them sets the key and the pulse.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.key import WEIGHTED_MAJOR_SCALE, pitch_class_histogram
from music_transformer.theory.pulse import find_pulses
from music_transformer.tokens.performance.codec import STEPS_PER_SECOND, to_level, to_steps

WINDOW = 10  # notes
_BEGUN = 2  # of the notes in a melody's window
ABSENT, MELODY, BEYOND = range(3)  # the roles of given notes

_EARLY = 3  # steps before its onset at which a note of the melody counts as begun
_FAR_AWAY = 2**30  # steps
_NOTES_FOR_KEY = 64
_NOTES_FOR_PULSE = 24
_HEAVIEST = 100  # steps: a longer note says no more about the key


class GivenNotes(NamedTuple):
    start: np.ndarray  # in steps
    end: np.ndarray
    pitch: np.ndarray
    level: np.ndarray
    role: np.ndarray


class View(NamedTuple):
    """What is given at each of some moments."""

    window: GivenNotes  # (moments, WINDOW) each
    tonic: np.ndarray  # (moments,), like the rest
    pulse: np.ndarray  # in steps
    steadiness: np.ndarray  # from 0 to 1
    on_pulse: np.ndarray  # a time on the pulse: the next note's start, or else the last one's


@dataclass(frozen=True)
class Given:
    """From the step `changes[i]` until the next, the window begins with the note `firsts[i]`."""

    role: int
    notes: np.ndarray  # the columns of GivenNotes, (5, notes), with absent notes at both ends
    exact_starts: np.ndarray  # in steps too, but not rounded
    changes: np.ndarray
    firsts: np.ndarray

    @classmethod
    def melody(cls, piece: Piece) -> Self:
        changes = np.maximum(to_steps(piece.start) - _EARLY, -1)
        return cls._of(piece, MELODY, changes, firsts=np.arange(len(piece) + 1))

    @classmethod
    def beyond(cls, piece: Piece, stops: np.ndarray) -> Self:
        """Until each of the seconds `stops`, the notes that start from there, and none before."""
        firsts = np.append(piece.start.searchsorted(stops), len(piece)) + _BEGUN
        return cls._of(piece, BEYOND, to_steps(stops), firsts)

    @classmethod
    def _of(cls, piece: Piece, role: int, changes: np.ndarray, firsts: np.ndarray) -> Self:
        notes = np.zeros((len(GivenNotes._fields), _BEGUN + len(piece) + WINDOW), np.int64)
        columns, real = GivenNotes(*notes), slice(_BEGUN, -WINDOW)
        columns.start[:_BEGUN] = columns.end[:_BEGUN] = -_FAR_AWAY
        columns.start[-WINDOW:] = columns.end[-WINDOW:] = _FAR_AWAY
        columns.start[real] = to_steps(piece.start)
        columns.end[real] = to_steps(piece.end)
        columns.pitch[real] = piece.pitch
        columns.role[real] = role
        if role == BEYOND:  # a melody's loudness says more about its file than about the music
            columns.level[real] = to_level(piece.velocity)

        exact_starts = columns.start.astype(float)
        exact_starts[real] = piece.start * STEPS_PER_SECOND
        return cls(role, notes, exact_starts, np.append(-1, changes), firsts)

    @property
    def begun(self) -> int:
        """How many notes of a window have begun, which is the place in it of the next note."""
        return _BEGUN if self.role == MELODY else 0

    def view(self, clock: np.ndarray) -> View:
        first = self.firsts[self.changes.searchsorted(clock, side="right") - 1]
        next_note = first + self.begun

        def run(length: int) -> np.ndarray:
            """Indices from the next note on. A third of a melody's lie before it."""
            earlier = length // 3 if self.role == MELODY else 0
            return next_note[:, None] + np.arange(-earlier, length - earlier)

        for_key = GivenNotes(*self.notes.take(run(_NOTES_FOR_KEY), axis=1, mode="clip"))
        weight = np.minimum(for_key.end - for_key.start, _HEAVIEST)
        tonic = WEIGHTED_MAJOR_SCALE.best_tonic(pitch_class_histogram(for_key.pitch, weight))
        pulse, steadiness = find_pulses(self.exact_starts.take(run(_NOTES_FOR_PULSE), mode="clip"))
        last_note = len(self.exact_starts) - WINDOW - 1
        return View(
            window=GivenNotes(*self.notes.take(first[:, None] + np.arange(WINDOW), axis=1)),
            tonic=tonic,
            pulse=pulse,
            steadiness=steadiness,
            on_pulse=self.exact_starts[np.minimum(next_note, last_note)],
        )


NOTHING = Given.melody(Piece.of([], [], []))
