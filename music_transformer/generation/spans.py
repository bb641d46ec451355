"""From bar numbers, as a musician counts them, to a primer or a gap in a song."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from music_transformer.config import require
from music_transformer.generation.directions import Directions
from music_transformer.midi.gap import Gap
from music_transformer.midi.parts import find_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, open_midi
from music_transformer.midi.splice import Primer
from music_transformer.theory.bars import Bars, find_bars, forced_bars

type Tracks = int | str | Iterable[int | str] | None

EARLIEST = 0.12  # quarter notes by which a note may come before its bar line


def open_primer(
    source: MidiSource, seconds: float | None, bars: int | None, directions: Directions
) -> Primer:
    """All of a song, or its first `seconds` or `bars`, which keep the whole song's bar lines."""
    if seconds is None and bars is None:
        return Primer.open(source)
    require(seconds is None or bars is None, "cut the primer at seconds or at bars, not both")
    piece = open_midi(source)[1]
    if bars is None:
        found = find_bars(piece, directions.metre, directions.tempo)
    else:
        found = forced_bars(piece, directions.metre, directions.tempo)
        outside = f"the primer cannot be cut after bar {bars}: it has bars 1-{len(found)}"
        require(1 <= bars <= len(found), outside)
        seconds = _line_second(found, bars, piece) if bars < len(found) else None
    primer = Primer.open(source, seconds)
    if found is None or primer.join >= piece.duration:
        return primer
    return replace(primer, bars=_until_the_join(found, primer))


def _until_the_join(bars: Bars, primer: Primer) -> Bars:
    """A whole song's bars, as far as a primer has them. The clock goes on at its usual tempo."""
    count = max(int(bars.seconds.searchsorted(primer.join - 1e-3)), 1)
    clock = primer.piece.tempo
    if bars.source != "file":
        clock, tick = bars.clock, float(bars.clock.ticks(primer.join))
        last_onset = max(round(float(clock.ticks(primer.piece.start[-1]))), 0)
        usual = clock.prevailing_quarter_length(last_onset) / clock.ticks_per_quarter
        kept = clock.tick < tick
        clock = replace(
            clock,
            tick=np.append(clock.tick[kept], tick),
            second=np.append(clock.second[kept], primer.join),
            tick_length=np.append(clock.tick_length[kept], usual),
        )
    return replace(bars, starts=bars.starts[: count + 1], metres=bars.metres[:count], clock=clock)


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
    require(parts != () or only_adds, "the list of tracks is empty: name one, or leave it out")

    chosen = piece if parts is None else piece[np.isin(piece.part, parts)]
    start, stop = (_line_second(bars, line, chosen) for line in (first - 1, last))
    if span is None and piece.duration < bars.seconds[-2:].mean():  # the song ends early in a bar
        stop = piece.duration
    return Gap(file, piece, start, stop, parts)


def _line_second(bars: Bars, line: int, piece: Piece) -> float:
    """Where a bar begins: at its line, or at a downbeat that was played a little early."""
    onsets, quarters = bars.clock.quarters(piece.start), bars.starts[line]
    quarters = onsets[onsets > quarters - EARLIEST].min(initial=quarters)
    return max(float(bars.clock.seconds(quarters * bars.clock.ticks_per_quarter)), 0)
