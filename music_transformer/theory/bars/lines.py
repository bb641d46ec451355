"""Bar lines on a clock."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from music_transformer.midi.bars import bars_until
from music_transformer.midi.piece import Piece
from music_transformer.midi.tempo import TempoMap
from music_transformer.theory.bars.metre import Metre

SLACK = 1e-3  # quarter notes
OVERHANG = 0.1  # quarter notes


@dataclass(frozen=True)
class Bars:
    """Bar lines that cover every note of a piece.

    `starts` has one more entry than there are bars, in quarter notes on `clock`, and begins with 0.
    `metres` has each bar's numerator and denominator. A bar can be shorter than its metre says, as
    a pickup is. The clock goes on steadily past the last bar.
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

    @property
    def last_metre(self) -> Metre:
        """The metre in which the music would go on.

        That is not the last bar's if it is cut short: to half a bar, or to make up for a pickup.
        """
        last = Metre(*self.metres[-1].tolist())
        before = Metre(*self.metres[max(len(self) - 2, 0)].tolist())
        makes_up = abs(self.starts[1] + last.quarters - before.quarters) < SLACK
        return before if makes_up or 2 * last.quarters <= before.quarters else last

    def extended(self, bars: int) -> Self:
        """With so many more bars of the last metre."""
        metre = self.last_metre
        more = self.starts[-1] + metre.quarters * np.arange(1, bars + 1)
        metres = np.concatenate([self.metres, np.tile(metre, (bars, 1))])
        return replace(self, starts=np.append(self.starts, more), metres=metres)


def written_bars(piece: Piece) -> Bars:
    """The bar lines of the file's time signatures, whether or not the notes fit them."""
    starts, numerators, denominators = bars_until(piece, last_quarter(piece, piece.tempo))
    metres = np.stack([numerators, denominators], axis=1).astype(np.int64)
    starts = np.append(starts, starts[-1] + 4 * numerators[-1] / denominators[-1])
    lengths = np.diff(starts)
    # Score editors write a pickup as one bar in a shorter metre.
    if len(metres) > 1 and lengths[0] < lengths[1] - SLACK:
        metres[0] = metres[1]
    return Bars(starts, metres, piece.tempo, "file")


def last_quarter(piece: Piece, clock: TempoMap) -> float:
    """The last moment that needs a bar. A note that ends just after a bar line needs none."""
    last_onset = float(clock.quarters(piece.start.max(initial=0)))
    return max(last_onset, float(clock.quarters(piece.duration)) - OVERHANG)


def usual_tempo(piece: Piece, clock: TempoMap) -> float:
    """The clock's median tempo at the notes, in quarter notes a minute."""
    return float(60 / np.median(clock.quarter_length(clock.ticks(piece.start))))
