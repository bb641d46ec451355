"""Guidance towards a grid, a melody's harmony and its chords. The anchor has a file of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.config import Sampling
from music_transformer.generation.task import Guidance, Span
from music_transformer.midi.musicxml import ChordSymbol
from music_transformer.midi.piece import Piece, chroma
from music_transformer.theory.grid import Grid
from music_transformer.tokens.performance.codec import (
    LONGEST_SHIFT,
    ONS,
    SHIFTS,
    STEPS,
    STEPS_PER_SECOND,
    to_steps,
)
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

_SHIFT_STEPS = STEPS[SHIFTS]
_CLASS_OF_KEY = np.arange(128) % 12


class Snapping(NamedTuple):
    """How firmly shifts from a line of the grid are kept to it."""

    tolerance: float  # the share of its length by which a shift may change
    # Shifts up to this many steps are left out. They spread a chord, and a model that hears itself
    # do that goes back to playing freely.
    shortest: int


FIRM = Snapping(tolerance=0.4, shortest=5)
GENTLE = Snapping(tolerance=0.12, shortest=0)  # for a model that is told the pulse


class KeepToGrid(Guidance[KeyboardSnapshot]):
    """A shift that would land near a line gives its probability to the one that lands on it.

    The others stay, since releases fall between lines. From there, any line is near.
    """

    _ROUNDING = 2  # steps from a line that are always near it
    _TRACE = 1e-9  # of its probability stays with a shift, in case constraints rule out the rest

    def __init__(self, grid: Grid, join: float, span: Span, snapping: Snapping) -> None:
        """The span begins at the grid's second `join`."""
        lines, bounds = grid.lines(join, (span.length + 2 * LONGEST_SHIFT) / STEPS_PER_SECOND)
        self.lines = span.begin + np.floor(lines * STEPS_PER_SECOND + 0.5 + 1e-6).astype(int)
        self.bounds = span.begin + bounds * STEPS_PER_SECOND
        self.begin = span.begin
        self.tolerance = np.maximum(snapping.tolerance * _SHIFT_STEPS, self._ROUNDING)
        self.shortest = snapping.shortest

    def apply(
        self, logits: np.ndarray, rows: list[KeyboardSnapshot], sampling: Sampling
    ) -> np.ndarray:
        guided = logits.copy()
        for shift_logits, now in zip(guided[:, SHIFTS], rows, strict=True):
            shift_logits[:] = self._snapped(shift_logits, now.clock)
        return guided

    def _nearest_line(self, step: np.ndarray | int) -> np.ndarray:
        return self.lines[self.bounds.searchsorted(step)]

    def _snapped(self, logits: np.ndarray, clock: int) -> np.ndarray:
        best = logits.max()
        weights = np.exp(logits - best, dtype=float)
        trace = self._TRACE * weights + np.finfo(float).tiny

        to_line = self._nearest_line(clock + _SHIFT_STEPS) - clock
        moves = (to_line >= max(self.begin - clock, 1)) & (to_line <= LONGEST_SHIFT)
        if self._nearest_line(clock) == clock:
            moves &= abs(to_line - _SHIFT_STEPS) <= self.tolerance
            weights[: self.shortest] = 0
        new_shift = np.where(moves, to_line, _SHIFT_STEPS)
        return best + np.log(np.bincount(new_shift - 1, weights, LONGEST_SHIFT) + trace)


class FollowMelody(Guidance[KeyboardSnapshot]):
    """Towards the melody's pitch classes of the coming second, and away from the semitones beside.

    Left alone, a small model heeds its own last bar more than the tune.
    """

    _STRENGTH = 0.8  # nats
    _FRAME = 10  # steps
    _AHEAD = np.linspace(1, 0.1, 12)  # the weights of the coming frames

    def __init__(self, melody: Piece) -> None:
        """`melody` is on the model's clock."""
        edges = np.arange(0, melody.duration + 3, self._FRAME / STEPS_PER_SECOND)
        coming = sliding_window_view(chroma(melody, edges), len(self._AHEAD), axis=0) @ self._AHEAD
        coming /= np.maximum(coming.max(axis=1, keepdims=True), 1e-9)
        clashes = (np.roll(coming, 1, axis=1) + np.roll(coming, -1, axis=1)) / 2
        middle = 0.5 * coming.max(axis=1, keepdims=True)
        self.bias = self._STRENGTH * (coming - clashes - middle)  # (frames, pitch classes)

    def apply(
        self, logits: np.ndarray, rows: list[KeyboardSnapshot], sampling: Sampling
    ) -> np.ndarray:
        by_class = self.bias.take([now.clock // self._FRAME for now in rows], axis=0, mode="clip")
        guided = logits.astype(float)
        guided[:, ONS] += sampling.temperature * by_class.take(_CLASS_OF_KEY, axis=1)
        return guided


class FollowChords(Guidance[KeyboardSnapshot]):
    """Towards the notes of the chord symbol in force, and in the low register towards its bass."""

    _OUTSIDE_CHORD, _NOT_THE_BASS = -4.0, -2.0  # nats
    _LOW_KEYS = np.arange(128) < 48
    _EARLY = 5  # steps before a change at which a note belongs to the new chord

    def __init__(self, chords: Sequence[ChordSymbol], clock_shift: float) -> None:
        """`clock_shift` is what to add to a symbol's second, to put it on the model's clock."""
        seconds = np.array([chord.second for chord in chords])
        self.changes = to_steps(seconds + clock_shift) - self._EARLY
        self.bias = np.zeros((1 + len(chords), 128))  # first for the time before any chord
        for bias, chord in zip(self.bias[1:], chords, strict=True):
            if chord.pitch_classes:  # "N.C." has none
                in_chord = np.isin(_CLASS_OF_KEY, [*chord.pitch_classes, chord.bass])
                bias[~in_chord] += self._OUTSIDE_CHORD
                bias[self._LOW_KEYS & (chord.bass != _CLASS_OF_KEY)] += self._NOT_THE_BASS

    def apply(
        self, logits: np.ndarray, rows: list[KeyboardSnapshot], sampling: Sampling
    ) -> np.ndarray:
        chord = self.changes.searchsorted([now.clock for now in rows], side="right")
        guided = logits.astype(float)
        guided[:, ONS] += sampling.temperature * self.bias[chord]
        return guided
