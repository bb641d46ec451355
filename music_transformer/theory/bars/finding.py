"""Choosing a piece's bar lines: the user's, the file's, or those that the notes imply."""

from dataclasses import replace

import numpy as np

from music_transformer.config import require
from music_transformer.midi.bars import MOST_QUARTERS
from music_transformer.midi.piece import Piece
from music_transformer.midi.tempo import TempoMap
from music_transformer.theory.bars import pulse, trust
from music_transformer.theory.bars.accents import Features, chord_starts, note_accents
from music_transformer.theory.bars.beats import SAME_BEAT, beat_offset, coherence
from music_transformer.theory.bars.downbeats import (
    ON_THE_BEAT,
    BeatNotes,
    best_downbeats,
    downbeat_scores,
    regular_downbeats,
)
from music_transformer.theory.bars.lines import SLACK, Bars, last_quarter, usual_tempo, written_bars
from music_transformer.theory.bars.metre import SAME_TEMPO, Metre, check_tempo

COMMON_TIME = Metre(4, 4)
MOST_NOTES = 500_000  # bounds the memory, here and in the models that need bars


def find_bars(piece: Piece, metre: str | None = None, tempo: float | None = None) -> Bars | None:
    """The file's bar lines, or else those of the notes. None if the music has no steady pulse.

    A `metre` such as "3/4", or a `tempo` in quarter notes a minute, overrules both.
    """
    if metre is not None or tempo is not None:
        return forced_bars(piece, metre, tempo)
    if not 0 < len(piece) <= MOST_NOTES:
        return None
    if (bars := file_bars(piece)) is not None:
        return bars
    bars, is_steady = _found_bars(piece, None, None)
    return bars if is_steady else None


def forced_bars(piece: Piece, metre: str | None = None, tempo: float | None = None) -> Bars:
    """As `find_bars`, but with the best guess for freely played music too."""
    require(len(piece) <= MOST_NOTES, f"too long to be read in bars: over {MOST_NOTES:,} notes")
    given_metre = None if metre is None else Metre.parse(metre)
    if tempo is not None:
        check_tempo(tempo)
    given = metre is not None or tempo is not None
    if not len(piece):
        only_metre = given_metre or written_bars(piece).last_metre
        clock = piece.tempo if tempo is None else pulse.clock_of(np.array([0, 60 / tempo]))
        starts = np.array([0, only_metre.quarters])
        return Bars(starts, np.array([only_metre]), clock, "given" if given else "file")

    bars = file_bars(piece)
    if bars is not None:
        same_metre = given_metre is None or (bars.metres == given_metre).all()
        same_tempo = tempo is None or abs(tempo / usual_tempo(piece, piece.tempo) - 1) < SAME_TEMPO
        if same_metre and same_tempo:
            return bars
    bars, _ = _found_bars(piece, given_metre, tempo)
    return replace(bars, source="given") if given else bars


def file_bars(piece: Piece) -> Bars | None:
    """The bar lines that the file states, if it is a score or its notes fit them."""
    if not len(piece) or piece.tempo.quarters(piece.duration) > MOST_QUARTERS:
        return None
    bars = written_bars(piece)
    if piece.is_score:
        return bars
    numerators, denominators = bars.metres.T
    if np.mean((numerators == 1) & (denominators >= 4)) > 0.5:  # 1/4 stands for "unknown"
        return None
    if not trust.lies_on_grid(piece):
        return None

    # A pickup, a change of metre, 6/8 or 5/4 shows that somebody has placed the bar lines.
    bar_lines = np.arange(len(bars) + 1) * numerators[0]
    is_plain = numerators[0] <= 4 and np.abs(bars.starts - bar_lines).max() < SLACK
    if not is_plain or len(chord_starts(piece)) < trust.FEW_ONSETS:
        return bars

    accents = note_accents(piece)
    if not trust.keeps_to_tempo_map(piece, accents):
        return None
    notes = BeatNotes.of(piece, accents, piece.tempo.quarters)
    if abs(beat_offset(notes.start, accents, trust.BEAT_HEAD_START)) > SAME_BEAT:
        return None
    return None if trust.contradicts_bar_lines(notes, bar_lines) else bars


def _found_bars(piece: Piece, metre: Metre | None, tempo: float | None) -> tuple[Bars, bool]:
    """Bars on the file's beats or on found ones, and whether the pulse is steady."""
    accents = note_accents(piece)
    clock = _clock_from_tempo_map(piece, accents, metre, tempo)
    if clock is not None:
        return _bars_on(clock, piece, accents, metre, since=0.0), True
    found = pulse.find_pulse(piece, accents, metre, tempo)
    return _bars_on(found.clock, piece, accents, metre, since=piece.start.min()), found.is_steady


def _clock_from_tempo_map(
    piece: Piece, accents: Features, metre: Metre | None, tempo: float | None
) -> TempoMap | None:
    """The file's clock, moved so that a beat falls on 0. None if the notes do not keep to it."""
    clock = piece.tempo
    if clock.quarters(piece.duration) > MOST_QUARTERS:
        return None
    if not trust.keeps_to_tempo_map(piece, accents):
        return None
    scale = 1.0
    if tempo is not None:
        scales = np.array([1, 2, 1 / 2, 3 / 2, 2 / 3])
        errors = np.abs(scales * usual_tempo(piece, piece.tempo) / tempo - 1)
        if errors.min() > SAME_TEMPO:
            return None
        scale = scales[errors.argmin()]
    elif metre is not None and metre.is_compound:
        _, halves, thirds, quarters, *_ = np.abs(coherence(clock.quarters(piece.start)))
        if thirds > max(halves, quarters):  # the file has it in triplets
            scale = metre.beat
    clock = replace(clock, ticks_per_quarter=clock.ticks_per_quarter / scale)

    beat = (metre or COMMON_TIME).beat
    offset = beat_offset(clock.quarters(piece.start) / beat, accents, head_start=0.5)
    return replace(clock, tick=clock.tick - offset * beat * clock.ticks_per_quarter)


def _bars_on(
    clock: TempoMap, piece: Piece, accents: Features, metre: Metre | None, since: float
) -> Bars:
    """Bars on a clock's beats. Whole bars of silence count from the second `since`."""
    beat = (metre or COMMON_TIME).beat
    start = clock.quarters(piece.start) / beat
    first_note = np.floor(start.min() + ON_THE_BEAT)
    first = min(first_note, np.ceil(clock.quarters(since) / beat - ON_THE_BEAT))
    notes = BeatNotes.of(piece, accents, lambda seconds: clock.quarters(seconds) / beat - first)
    scores = downbeat_scores(notes)
    if metre is None:
        lines = best_downbeats(scores, notes.start.min())
        metres = np.stack([np.diff(lines), np.full(len(lines) - 1, 4)], axis=1)
    else:
        lines = regular_downbeats(scores, notes.start.min(), round(metre.quarters / beat))
        metres = np.tile(metre, (len(lines) - 1, 1))

    if lines[0] < 0 and first + lines[1] <= first_note:  # a pickup with nothing in it
        lines, metres = lines[1:], metres[1:]
    starts = (first + lines.clip(min=0)) * beat
    if clock.quarters(0.0) > starts[0] + ON_THE_BEAT * beat:
        # The file begins inside a beat, so its first bar begins on a step of that beat.
        starts[0] = np.floor(start.min() * 12 + 0.5) / 12 * beat
    clock = _counting_from(clock, starts[0], latest=piece.start.min())
    bars = Bars(starts - starts[0], metres, clock, "notes")

    last = last_quarter(piece, clock)
    require(last <= MOST_QUARTERS, f"too long: over {MOST_QUARTERS:,} quarter notes")
    bars = bars.extended(int(max(last - bars.starts[-1], 0) / bars.last_metre.quarters) + 2)
    count = max(int(bars.starts.searchsorted(last + SLACK, side="right")), 1)
    return replace(bars, starts=bars.starts[: count + 1], metres=bars.metres[:count])


def _counting_from(clock: TempoMap, quarter: float, latest: float) -> TempoMap:
    """The same clock with its 0 at `quarter`.

    That moment is moved, if need be, to lie between second 0 and the second `latest`. Only the
    eighth note after it stretches to allow for that.
    """
    origin = quarter * clock.ticks_per_quarter
    rejoin = origin + clock.ticks_per_quarter / 2
    ticks = np.concatenate([[origin, rejoin], clock.tick[clock.tick > rejoin + SLACK]])
    seconds = clock.seconds(ticks)
    seconds[0] = min(max(seconds[0], 0.0), latest)
    tick_length = np.append(np.diff(seconds) / np.diff(ticks), clock.tick_length[-1])
    return replace(clock, tick=ticks - origin, second=seconds, tick_length=tick_length)
