"""Where a continuation stops, for a length in bars or in seconds."""

import numpy as np

from music_transformer.generation.directions import Directions
from music_transformer.generation.writer import Length, require_within_limit
from music_transformer.midi.splice import Primer
from music_transformer.theory.bars import Bars, forced_bars, written_bars


def bars_of(primer: Primer, directions: Directions) -> Bars:
    """The whole song's if the primer was cut from one. Free playing gets the best guess."""
    if primer.bars is not None:
        return primer.bars
    if not len(primer.piece):
        return written_bars(primer.piece)
    return forced_bars(primer.piece, directions.metre, directions.tempo)


def with_room(bars: Bars, join: float, length: Length) -> Bars:
    """With all the bars that the new music can need."""
    numerator, denominator = bars.metres[-1]
    bar_length = 4 * numerator / denominator
    end = float(bars.clock.quarters(join + (length.seconds or 0))) + (length.bars or 0) * bar_length
    require_within_limit(float(bars.clock.seconds(end * bars.clock.ticks_per_quarter)))
    return bars.extended(max(int((end - bars.starts[-1]) / bar_length), 0) + 4)


def end_of(bars: Bars, join: float, length: Length, on_a_line: bool) -> float:
    """The second at which the new music stops. Bars go to the line nearest to that many later."""
    lines = bars.seconds
    position = np.interp(join, lines, np.arange(len(lines)))  # in bars
    if length.bars is not None:
        return float(lines[int(position + length.bars + 0.5)])
    assert length.seconds is not None
    if not on_a_line:
        return join + length.seconds
    end = np.interp(join + length.seconds, lines, np.arange(len(lines)))
    return float(lines[max(round(end), int(position + 0.5) + 1)])
