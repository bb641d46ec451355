"""Given notes: a melody to accompany, or the music that waits beyond a gap.

At every moment the decoder sees a window of them, placed by its own clock and not by counting
tokens. A longer run of them sets the key and the pulse.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.tokens.bearings import pulses, tonics
from music_transformer.tokens.performance_events import STEPS_PER_SECOND, to_steps

WINDOW, _BEHIND = 10, 2  # notes; of a melody, these last have begun
ABSENT, MELODY, BEYOND = range(3)
_TOGETHER, _NEVER = 3, 2**30  # steps
_FOR_KEY, _FOR_PULSE, _WEIGHTIEST = 64, 24, 100  # notes; notes; steps


class View(NamedTuple):
    """What is given at each of some moments."""

    notes: np.ndarray  # (moments, WINDOW, 5)
    tonic: np.ndarray  # (moments,), like the rest
    pulse: np.ndarray  # in steps
    steadiness: np.ndarray  # from 0 to 1
    anchor: np.ndarray  # a time on the pulse: the next note's start, or the last one's


@dataclass(frozen=True)
class Given:
    """From the step `turns[i]` until the next, the window begins with the note `firsts[i]`."""

    notes: np.ndarray  # (notes, 5): start, end, pitch, level and role, with absent ones around
    starts: np.ndarray  # in steps too, but not rounded
    role: int
    turns: np.ndarray
    firsts: np.ndarray

    @classmethod
    def _of(cls, piece: Piece, role: int, turns: np.ndarray, firsts: np.ndarray) -> Self:
        # A melody's loudness says more about its file than about the music.
        level = (piece.velocity - 1) // 4 * (role == BEYOND)
        columns = to_steps(piece.start), to_steps(piece.end), piece.pitch, level, 0 * level + role
        notes = np.pad(np.array(columns).T, ((_BEHIND, WINDOW), (0, 0)))
        notes[:_BEHIND, :2], notes[-WINDOW:, :2] = -_NEVER, _NEVER
        starts = notes[:, 0].astype(float)
        starts[_BEHIND:-WINDOW] = piece.start * STEPS_PER_SECOND
        return cls(notes, starts, role, np.append(-1, turns), firsts)

    @classmethod
    def melody(cls, piece: Piece) -> Self:
        turns = to_steps(piece.start) - _TOGETHER
        return cls._of(piece, MELODY, np.maximum(turns, -1), np.arange(len(piece) + 1))

    @classmethod
    def beyond(cls, piece: Piece, stops: np.ndarray) -> Self:
        """Until each of the seconds `stops`, the notes that start from there, and none before."""
        firsts = np.append(piece.start.searchsorted(stops), len(piece)) + _BEHIND
        return cls._of(piece, BEYOND, to_steps(stops), firsts)

    @property
    def behind(self) -> int:
        """The notes of a window that have begun."""
        return _BEHIND if self.role == MELODY else 0

    def view(self, clock: np.ndarray) -> View:
        first = self.firsts[self.turns.searchsorted(clock, side="right") - 1]
        coming = first + self.behind

        def run(of: np.ndarray, notes: int) -> np.ndarray:
            index = coming[:, None] + np.arange(notes) - (notes // 3 if self.behind else 0)
            return of.take(index, axis=0, mode="clip")

        start, end, pitch = run(self.notes, _FOR_KEY).transpose(2, 0, 1)[:3]
        return View(
            self.notes[first[:, None] + np.arange(WINDOW)],
            tonics(pitch, np.minimum(end - start, _WEIGHTIEST)),
            *pulses(run(self.starts, _FOR_PULSE)),
            self.starts[np.minimum(coming, len(self.starts) - WINDOW - 1)],
        )


NOTHING = Given.melody(Piece.of([], [], []))
