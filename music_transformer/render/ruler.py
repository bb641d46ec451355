"""The time axis of a piano roll: bar numbers below, and chords above."""

from typing import TYPE_CHECKING

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import Bars
from music_transformer.theory.chords import chords_of
from music_transformer.theory.key import estimate_key
from music_transformer.theory.spelling import Signature

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBER_INCHES, _LETTER_INCHES = 0.35, 0.07
_LEAST_INCHES_FOR_CHORDS = 0.12  # of a bar's width
_CHORD_ROWS = 2


def draw_bars(axes: "Axes", bars: Bars, inches: float) -> None:
    """Bar lines, with as many numbers as fit in a width. They count from 1."""
    shown = _shown_bars(axes, bars)
    step = 1
    while len(shown) / step > inches / _NUMBER_INCHES:
        step *= 2
    numbered = shown[shown % step == 0]
    axes.set_xticks(bars.seconds[numbered], [str(bar + 1) for bar in numbered])
    axes.set_xlabel("bars")
    lines = bars.seconds[shown if step <= 4 else numbered]
    across = axes.get_xaxis_transform()
    axes.vlines(lines, 0, 1, transform=across, colors="0.78", linewidths=0.6, zorder=0.8)


def draw_chords(axes: "Axes", piece: Piece, bars: Bars, inches: float) -> None:
    """Each change of chord, in the first row that has room for its name."""
    left, right = axes.get_xlim()
    if len(_shown_bars(axes, bars)) > inches / _LEAST_INCHES_FOR_CHORDS:
        return
    seconds_a_letter = (right - left) * _LETTER_INCHES / inches
    free_from = np.full(_CHORD_ROWS, -np.inf)
    last_name = ""
    for second, name in timed_chords(piece, bars):
        if name == last_name or not left - 1e-6 <= second < right or free_from.min() > second:
            continue
        row = int(np.argmax(free_from <= second))
        free_from[row], last_name = second + (len(name) + 0.7) * seconds_a_letter, name
        axes.annotate(
            name,
            (max(second, left), 1),
            xycoords=axes.get_xaxis_transform(),
            xytext=(0, 3 + 9 * row),
            textcoords="offset points",
            fontsize=7.5,
        )


def _shown_bars(axes: "Axes", bars: Bars) -> np.ndarray:
    left, right = axes.get_xlim()
    starts = bars.seconds[:-1]
    return np.flatnonzero((starts >= left - 1e-6) & (starts < right - 1e-6))


def timed_chords(piece: Piece, bars: Bars) -> list[tuple[float, str]]:
    """The second and the name of each chord."""
    chords = chords_of(piece, bars)
    quarters = bars.starts[chords.bar] + chords.offset
    seconds = bars.clock.seconds(quarters * bars.clock.ticks_per_quarter)
    signature = Signature.of(estimate_key(piece))
    names = map(signature.chord_name, chords.chord.tolist(), chords.bass.tolist())
    return list(zip(seconds.tolist(), names, strict=True))
