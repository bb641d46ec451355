"""What the parts share: each bar's length, metre and signs, and MIDI's time signatures for them."""

import math

from music_transformer.midi.musicxml.score import (
    QUARTER,
    ROUNDING,
    Bar,
    Measure,
    Metre,
    Part,
    metre_length,
)

_OPENING_SIGNS = ("forward", "ending", "segno", "coda")  # they act at a bar's start
_CLOSING_SIGNS = ("backward", "after-jump", "ending-stop", "dacapo", "dalsegno", "tocoda", "fine")
_UNITS = (1, 2, 4, 8, 16, 32, 64, 128)
_MOST_BEATS = 255


def bars_of(parts: list[Part]) -> list[Bar]:
    """A sign in any part holds for all of them."""
    columns: list[list[Measure]] = []
    for part in parts:
        columns += [[] for _ in range(len(part.measures) - len(columns))]
        for column, measure in zip(columns, part.measures, strict=False):
            column.append(measure)
    bars = [_bar(column) for column in columns]
    for index, column in enumerate(columns):
        for measure in column:
            _collect_signs(measure, bars, index)
    return bars


def _bar(measures: list[Measure]) -> Bar:
    """A bar is as long as its longest part, so a pickup is short and a cadenza long."""
    metre = next((measure.metre for measure in measures if measure.metre), None)
    length = max(measure.length for measure in measures)
    full = metre_length(metre or (4, 4))
    if length == 0 or abs(length - full) < ROUNDING:
        length = full
    return Bar(length, metre)


def _collect_signs(measure: Measure, bars: list[Bar], index: int) -> None:
    for sign in _OPENING_SIGNS:
        for tick, value in measure.marks.get(sign, ()):
            # An opening sign on the closing bar line belongs to the next bar.
            owner = index + 1 if 0 < measure.length <= tick else index
            if owner < len(bars):
                bars[owner].signs.setdefault(sign, value)
    for sign in _CLOSING_SIGNS:
        for tick, value in measure.marks.get(sign, ()):
            is_on_opening_line = sign == "backward" and tick == 0 < measure.length
            owner = index - 1 if is_on_opening_line else index
            if owner >= 0:
                bars[owner].signs.setdefault(sign, value)


def time_signatures(played: list[Bar]) -> list[tuple[int, Metre]]:
    """The ticks at which to state a metre, so that MIDI's bar lines are the score's.

    Stating a metre starts a bar. So a short bar keeps its metre, which is stated again after it,
    and a long bar gets a metre of its own.
    """
    signatures = []
    tick, running = 0, None
    for bar in _joined(played):
        metre = bar.metre
        if metre is None or not _fits_midi(metre) or bar.length > metre_length(metre):
            metre = _metre_for(bar.length, metre[1] if metre else 4)
        if metre != running:
            signatures.append((tick, metre))
        running = metre if bar.length == metre_length(metre) else None
        tick += bar.length
    return signatures


def _joined(played: list[Bar]) -> list[Bar]:
    """A bar that a repeat sign or a line's end splits in two is one bar."""
    bars: list[Bar] = []
    for bar in played:
        same_metre = bars and bars[-1].metre == bar.metre
        if same_metre and bar.metre and bars[-1].length + bar.length == metre_length(bar.metre):
            bars[-1] = Bar(metre_length(bar.metre), bar.metre)
        else:
            bars.append(bar)
    return bars


def _fits_midi(metre: Metre) -> bool:
    return metre[0] <= _MOST_BEATS and metre[1] in _UNITS


def _metre_for(length: int, usual_unit: int) -> Metre:
    """The metre of exactly this length, or else one that is a little longer."""
    for unit in _UNITS:
        beats, remainder = divmod(length * unit, 4 * QUARTER)
        if unit >= usual_unit and not remainder and 0 < beats <= _MOST_BEATS:
            return beats, unit
    return min(max(math.ceil(length / QUARTER), 1), _MOST_BEATS), 4
