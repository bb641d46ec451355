"""Which cells each job writes: going on, rewriting, and adding parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from music_transformer.config import require
from music_transformer.generation.cells import players
from music_transformer.generation.cells.closing import closing_bars_start
from music_transformer.generation.cells.harmony import typed_changes, written_changes
from music_transformer.generation.cells.plan import FREE, HAS_COME_IN, KEEPS_GOING, PLAYS, RESTS
from music_transformer.generation.cells.planning import Job
from music_transformer.generation.cells.sheet import Sheet
from music_transformer.generation.directions import Directions
from music_transformer.generation.lengths import bars_of, end_of, with_room
from music_transformer.generation.writer import Length
from music_transformer.midi.gap import Gap
from music_transformer.midi.instruments import short_name
from music_transformer.midi.parts import current_notes, playing_parts
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.splice import Primer
from music_transformer.theory.bars import SLACK, forced_bars
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    DRUM_KIT,
    SLOTS_PER_QUARTER,
    SLOTS_PER_SIXTEENTH,
)

_LATEST_ENTRY = 2  # the new bar by which a named instrument has played
_NOTES_AROUND = 100


def continuation(
    primer: Primer, length: Length, band: Sequence[Part], directions: Directions
) -> tuple[Job, float, float]:
    """The job, and the seconds at which its music begins and ends.

    A `band` names the instruments to play. Without one, every part of the primer goes on.
    """
    piece, join = primer.piece, primer.join
    bars = with_room(bars_of(primer, directions), join, length)
    going_on = playing_parts(current_notes(piece))
    named = [i for i in going_on if any(_answers_to(piece.parts[i], asked) for asked in band)]
    added = [asked for asked in band if not any(_answers_to(piece.parts[i], asked) for i in named)]
    added = players.named_apart(added, piece.parts)
    sheet = Sheet.of(piece, bars, named, players.from_low_to_high(added))
    written = sheet.among(
        [*(piece.parts[index] for index in (named if band else going_on)), *added]
    )

    first, first_slot = sheet.place_of(join)
    last_key_up = float(bars.clock.quarters(join)) - sheet.grid.lines[0]
    heard_until = None if piece.duration > join else closing_bars_start(sheet.song, last_key_up)
    if heard_until is not None and first_slot:  # after a close, music begins on a bar line
        first, first_slot = first + 1, 0
        join = sheet.second_of(first)

    until = end_of(bars, join, length, on_a_line=directions.ending or directions.loop)
    stop = max(int(sheet.grid.lines.searchsorted(bars.clock.quarters(until) - SLACK)), first + 1)
    if directions.ending and first_slot and stop == first + 1:  # the last chord needs a whole bar
        stop, until = stop + 1, sheet.second_of(stop + 1)
    if directions.loop:  # the song's pickup completes the last bar
        until = float(sheet.grid.seconds(sheet.grid.lines[stop] - sheet.pickup))
        require(until > join, "the loop is too short: its pickup fills all of the new music")
    rules = np.full((stop - first, len(written)), FREE)
    if band:
        rules[min(_LATEST_ENTRY, max(len(rules) - 1, 1)) - 1 :, written] = HAS_COME_IN
    changes = []
    if directions.chords is not None:
        changes = typed_changes(
            directions.chords, bars, sheet.grid.lines[first] + 0.25 * (first_slot > 0)
        )
    job = Job(sheet, written, first, first_slot, stop, rules, directions, changes)
    return replace(job, heard_until=heard_until), join, until


def _answers_to(part: Part, asked: Part) -> bool:
    """Whether a song's part is an instrument that was named: "bass" is any bass."""
    names = part.name.casefold(), short_name(part.instrument).casefold()
    return part.instrument == asked.instrument or asked.name.casefold() in names


def rewriting(
    gap: Gap, added: Sequence[Part], directions: Directions, melody: int | None = None
) -> Job:
    """The gap's parts are written anew, and the `added` ones beside them. All else is known."""
    piece = gap.piece
    bars = forced_bars(piece, directions.metre, directions.tempo)
    bars = with_room(bars, gap.stop, Length(bars=1))
    chosen = _rewritten_parts(gap)
    added = players.named_apart(added, piece.parts)
    sheet = Sheet.of(piece, bars, chosen, players.from_low_to_high(added))
    is_chosen, is_added = sheet.among([piece.parts[i] for i in chosen]), sheet.among(added)
    if melody is not None:
        sheet.song.parts["is_melody"] = sheet.among([piece.parts[melody]])

    first, first_slot = _first_place(sheet, gap, chosen)
    last, last_slot = sheet.place_of(gap.stop)
    if directions.ending and last_slot < SLOTS_PER_QUARTER:  # too short for a last chord
        last_slot = 0
    stop = max(last + (last_slot > 0), first + 1)
    has_last_bar = stop > first + 1 or not first_slot
    require(has_last_bar or not directions.ending, "an ending needs a whole bar: widen the span")
    plays = sheet.song.counts()[first:stop] > 0

    is_kit = sheet.song.parts["instrument"] == DRUM_KIT
    has_drums = plays[:, is_kit & ~is_chosen].any(axis=1).mean() > 0.5
    problem = "the song has drums there already: leave them out, or redo them with --infill-bars"
    require(not (has_drums and (is_kit & is_added).any()), problem)

    # A rewritten part plays where it did. One that had nothing there plays along with the others.
    rules = np.where(plays, PLAYS, RESTS)
    is_empty = is_added | (is_chosen & ~plays.any(axis=0))
    rules[:, is_empty] = _playing_along(sheet, first, stop)[:, None]
    rules[:, CHORD_PART] = FREE
    if directions.chords is not None:
        downbeat = max(first, sheet.first_downbeat) if sheet.first_downbeat < stop else first
        changes = typed_changes(directions.chords, bars, sheet.grid.lines[downbeat])
    else:
        changes = written_changes(gap.file, sheet.grid, first)
    job = Job(sheet, is_chosen | is_added, first, first_slot, stop, rules, directions, changes)
    return replace(job, rewrites=bool(chosen), last_slot=last_slot if stop > last else 0)


def _first_place(sheet: Sheet, gap: Gap, chosen: Sequence[int]) -> tuple[int, int]:
    """The bar and slot from which a gap is written. `chosen` are the parts that are rewritten."""
    first, slot = sheet.place_of(gap.start) if gap.start or sheet.pickup else (0, 0)
    if not chosen and first < sheet.first_downbeat < sheet.place_of(gap.stop)[0]:
        return sheet.first_downbeat, 0  # new parts begin with the song, after any pickup
    kept = gap.before[np.isin(gap.before.part, chosen)]
    keeps_downbeat = not slot and (kept.start >= sheet.second_of(first) - 1e-6).any()
    return first, SLOTS_PER_SIXTEENTH if keeps_downbeat else slot


def _rewritten_parts(gap: Gap) -> list[int]:
    """Those that were named; or else those that play in the gap, or if none does, around it."""
    if gap.parts is not None:
        return list(gap.parts)
    piece = gap.piece
    inside = piece[gap.is_replaced]
    return playing_parts(inside if len(inside) else _around(gap.before, gap.after))


def _around(before: Piece, after: Piece) -> Piece:
    return before[-_NOTES_AROUND:] if len(before) else after[:_NOTES_AROUND]


def _playing_along(sheet: Sheet, first: int, stop: int) -> np.ndarray:
    """The rule in each bar for a part that is new there.

    It begins and ends with the others. It may rest where the band is thin, as in an introduction.
    """
    sounds = _sounding_bars(sheet)[first:stop]
    if not sounds.any():
        return np.full(len(sounds), KEEPS_GOING)
    playing = np.count_nonzero(sheet.song.counts()[first:stop], axis=1)
    is_full = playing > np.median(playing[playing > 0]) / 2 if playing.any() else sounds
    is_within = (sounds.cumsum() > 0) & (sounds[::-1].cumsum()[::-1] > 0)
    return np.select([is_full, is_within], [KEEPS_GOING, FREE], RESTS)


def _sounding_bars(sheet: Sheet) -> np.ndarray:
    """Whether any note starts in each bar, or is held through its first quarter note."""
    song = sheet.song
    onset = sheet.grid.quarters_at(song.notes["bar"], song.notes["slot"])
    latest_end = np.zeros(len(song.bars))
    np.maximum.at(latest_end, song.notes["bar"], onset + song.notes["exact"][:, 0])
    is_held = np.append(-np.inf, np.maximum.accumulate(latest_end)[:-1]) > sheet.grid.lines[:-1] + 1
    return song.counts().any(axis=1) | is_held
