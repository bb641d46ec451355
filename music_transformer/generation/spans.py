"""From bar numbers, as a musician counts them, to a primer or a gap in a song."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from music_transformer.config import require
from music_transformer.generation.directions import Directions
from music_transformer.midi.gap import Gap
from music_transformer.midi.parts import find_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, open_midi
from music_transformer.midi.splice import Primer
from music_transformer.theory.bars import Bars, forced_bars

Tracks: TypeAlias = int | str | Iterable[int | str] | None

_EARLIEST = 0.12  # quarter notes by which a note may come before its bar line


def open_primer(
    source: MidiSource, seconds: float | None, bars: int | None, directions: Directions
) -> Primer:
    """All of a song, or its first `seconds` or `bars`."""
    if bars is not None:
        require(seconds is None, "cut the primer at seconds or at bars, not both")
        require(bars >= 1, f"the primer cannot be cut after {bars} bars")
        piece = open_midi(source)[1]
        found = forced_bars(piece, directions.metre, directions.tempo)
        if bars < len(found):
            seconds = _line_second(found, bars, piece)
    return Primer.open(source, seconds)


def gap_of_bars(
    source: MidiSource,
    span: tuple[int, int] | None,
    track: Tracks,
    only_adds: bool,
    directions: Directions,
) -> Gap:
    """The bars of `span`, which count from 1 and include both ends; or with None the whole song.

    It has the parts of `track`. Without that it has all, or if it `only_adds` none.
    """
    file, piece = open_midi(source)
    bars = forced_bars(piece, directions.metre, directions.tempo)
    first, last = span or (1, len(bars))
    require(first <= last, f"bars {first}-{last} are reversed: give the first one first")
    outside = f"bars {first}-{last} are outside the song, which has bars 1-{len(bars)}"
    require(first >= 1 and last <= len(bars), outside)
    parts = tuple(find_parts(piece, track)) if track is not None else () if only_adds else None

    chosen = piece if parts is None else piece[np.isin(piece.part, parts)]
    start, stop = (_line_second(bars, line, chosen) for line in (first - 1, last))
    return Gap(file, piece, start, stop, parts)


def _line_second(bars: Bars, line: int, piece: Piece) -> float:
    """Where a bar begins: at its line, or at a downbeat that was played a little early."""
    onsets, quarters = bars.clock.quarters(piece.start), bars.starts[line]
    quarters = onsets[onsets > quarters - _EARLIEST].min(initial=quarters)
    return max(float(bars.clock.seconds(quarters * bars.clock.ticks_per_quarter)), 0)
