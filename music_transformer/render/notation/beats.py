"""The bars and beats of a written score. Times are in ticks from its start."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.theory.bars import Bars, Metre

QUARTER, EIGHTH, SIXTEENTH, THIRTY_SECOND = 24, 12, 6, 3  # ticks
WHOLE, TRIPLET, SEXTUPLET = 4 * QUARTER, QUARTER // 3, QUARTER // 6


@dataclass(frozen=True)
class Measure:
    start: int
    stop: int
    metre: Metre
    downbeat: int  # `start`, or where a pickup would start if it were a whole bar

    @property
    def is_pickup(self) -> bool:
        return self.downbeat < self.start

    @property
    def beat(self) -> int:
        """The ticks of the groups that notes are beamed in: a quarter, or a dotted note."""
        is_dotted = self.metre.is_compound and self.metre.denominator <= 16
        return round(self.metre.beat * QUARTER) if is_dotted else QUARTER

    def beat_start(self, tick: int) -> int:
        return tick - (tick - self.downbeat) % self.beat


@dataclass(frozen=True)
class Layout:
    measures: list[Measure]
    lines: np.ndarray  # each measure's start, and the last one's end
    beats: np.ndarray  # each beat's start, and the last one's end
    bars: Bars
    line_quarters: np.ndarray  # `lines` on the clock of `bars`

    @classmethod
    def of(cls, bars: Bars) -> Self:
        """With a spare bar at the end, for a last note that rounds up to the closing bar line."""
        bars = bars.extended(1)
        line_quarters = bars.starts.astype(float)
        lengths = np.diff(line_quarters) * QUARTER
        if abs(math.remainder(lengths[0], THIRTY_SECOND)) > 0.1:
            # No plain note value fits this pickup, so rests fill it to whole quarters.
            lengths[0] = QUARTER * math.ceil(lengths[0] / QUARTER)
            line_quarters[0] = line_quarters[1] - lengths[0] / QUARTER
        lengths = THIRTY_SECOND * np.rint(lengths / THIRTY_SECOND).clip(min=1).astype(int)
        lines = np.append(0, lengths.cumsum())

        measures, beats = [], []
        for start, length, metre in zip(
            lines.tolist(), lengths.tolist(), bars.metres.tolist(), strict=False
        ):
            measure = _measure(start, length, Metre(*metre))
            every_beat = range(measure.downbeat, measure.stop, measure.beat)
            beats += [start, *(tick for tick in every_beat if tick > start)]
            measures.append(measure)
        return cls(measures, lines, np.array([*beats, lines[-1]]), bars, line_quarters)

    def ticks(self, seconds: np.ndarray) -> np.ndarray:
        """Not rounded."""
        return np.interp(self.bars.clock.quarters(seconds), self.line_quarters, self.lines)

    @property
    def line_seconds(self) -> np.ndarray:
        return self.bars.clock.seconds(self.line_quarters * self.bars.clock.ticks_per_quarter)

    def beat_of(self, ticks: np.ndarray) -> np.ndarray:
        return self.beats[1:-1].searchsorted(ticks, "right")

    def measure_of(self, ticks: np.ndarray) -> np.ndarray:
        return self.lines[1:-1].searchsorted(ticks, "right")

    def measure_at(self, seconds: np.ndarray) -> np.ndarray:
        """A note that is played a little before a bar line counts as after it."""
        return self.measure_of(self.ticks(seconds) + THIRTY_SECOND - 0.5)


def _measure(start: int, length: int, metre: Metre) -> Measure:
    """A short first bar is a pickup. Any other that does not fill its metre gets one of its own."""
    full = metre.quarters * QUARTER
    if start == 0 and length < full and full % THIRTY_SECOND == 0:
        return Measure(0, length, metre, length - round(full))
    if length != full or metre.denominator > 32:
        units = (unit for unit in (4, 8, 16, 32) if length * unit % WHOLE == 0)
        unit = next(unit for unit in units if unit >= min(metre.denominator, 8))
        metre = Metre(length * unit // WHOLE, unit)
    return Measure(start, start + length, metre, start)
