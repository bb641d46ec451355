"""A piece's bar lines: the file's if the notes fit them, or else found from the notes."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from music_transformer.midi.bars import MOST_QUARTERS, bars_until
from music_transformer.midi.piece import Piece
from music_transformer.midi.tempo import TempoMap

SLACK = 1e-3  # quarter notes
SUBDIVISIONS = np.array([1, 2, 3, 4, 6, 8])  # of a quarter note
LEAST_FIT = 0.35


@dataclass(frozen=True)
class Bars:
    """Bar lines that cover every note of a piece.

    `starts` has one more entry than there are bars, in quarter notes on `clock`. `metres` has each
    bar's numerator and denominator. A bar can be shorter than its metre says, as a pickup is.
    """

    starts: np.ndarray  # (bars + 1,)
    metres: np.ndarray  # (bars, 2)
    clock: TempoMap
    source: Literal["file", "notes", "given"]

    def __len__(self) -> int:
        return len(self.metres)

    @property
    def seconds(self) -> np.ndarray:
        """`starts` in seconds."""
        return self.clock.seconds(self.starts * self.clock.ticks_per_quarter)

    def extended(self, bars: int) -> Self:
        """With so many more bars of the last metre."""
        numerator, denominator = self.metres[-1]
        more = self.starts[-1] + 4 * numerator / denominator * np.arange(1, bars + 1)
        metres = np.concatenate([self.metres, np.tile(self.metres[-1], (bars, 1))])
        return replace(self, starts=np.append(self.starts, more), metres=metres)


def file_bars(piece: Piece) -> Bars | None:
    """The bar lines that the file states, if its notes fit them."""
    if not len(piece) or piece.tempo.quarters(piece.duration) > MOST_QUARTERS:
        return None
    bars = written_bars(piece)
    if np.median(np.diff(bars.starts)) <= 1 and len(bars) > 2:  # 1/4 stands for "unknown"
        return None
    onsets = piece.tempo.quarters(piece.start)
    turns = 2 * np.pi * np.outer(SUBDIVISIONS, onsets).astype(np.float32)
    return bars if np.cos(turns).mean(axis=1).max() >= LEAST_FIT else None


def find_bars(piece: Piece, metre: str | None = None, tempo: float | None = None) -> Bars | None:
    """The file's bar lines, or None."""
    return file_bars(piece)


def forced_bars(piece: Piece, metre: str | None = None, tempo: float | None = None) -> Bars:
    """The best guess, even for freely played music."""
    return find_bars(piece, metre, tempo) or written_bars(piece)


def written_bars(piece: Piece) -> Bars:
    """The bar lines of the file's time signatures, whether or not the notes fit them."""
    last_onset = float(piece.tempo.quarters(piece.start.max(initial=0)))
    last_end = float(piece.tempo.quarters(piece.duration))
    starts, numerators, denominators = bars_until(piece, max(last_onset, last_end - 2 * SLACK))
    metres = np.stack([numerators, denominators], axis=1).astype(np.int64)
    starts = np.append(starts, starts[-1] + 4 * numerators[-1] / denominators[-1])
    lengths = np.diff(starts)
    # Score editors write a pickup as one bar in a shorter metre.
    if len(metres) > 1 and lengths[0] < lengths[1] - SLACK:
        metres[0] = metres[1]
    return Bars(starts, metres, piece.tempo, "file")
