"""From what a musician asks to a plan. Every job is a choice of cells, with the rest known."""

from dataclasses import dataclass, replace

import numpy as np

from music_transformer.datasets.cells import labels
from music_transformer.generation.cells import players
from music_transformer.generation.cells.guidance import keeping_to_chords, manners_of
from music_transformer.generation.cells.harmony import Change, chord_notes
from music_transformer.generation.cells.plan import (
    Plan,
)
from music_transformer.generation.cells.sheet import Sheet
from music_transformer.generation.directions import Directions
from music_transformer.theory.chord_symbols import read_key
from music_transformer.theory.chords import TONES, tonic_chord
from music_transformer.theory.key import Key, best_key
from music_transformer.tokens.cells.board import FURTHEST_REPEAT
from music_transformer.tokens.cells.features import (
    NOVELTY_CLASSES,
)
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    MAX_SLOTS,
    NOTE,
    SLOTS_PER_QUARTER,
    CellSong,
)
from music_transformer.tokens.cells.task import CellTask, Controls, density_class, sets_harmony

_RECENT_BARS = 8  # of a part, which set its usual density
_KEY_BARS = 32  # before an ending, which set its key
_LOOP_BARS = 8  # of the song's opening, which a loop sees ahead of it


@dataclass(frozen=True)
class Job:
    """The cells of a sheet to write: these parts, from a bar and slot until the bar `stop`."""

    sheet: Sheet
    written: np.ndarray  # (parts,); the chords are decided later
    first: int
    first_slot: int
    stop: int
    rules: np.ndarray  # (new bars, parts)
    directions: Directions
    changes: list[Change]  # the chords that are given
    rewrites: bool = False  # what it replaces must not return, and the song goes on after it
    last_slot: int = 0  # of the last bar, from which its notes are cut off; 0 keeps them all
    heard_until: int | None = None  # the bars from here until `first` are kept from the model

    @property
    def replaced(self) -> np.ndarray:
        """The notes that make way for the new ones."""
        notes = self.within(self.sheet.song.notes)
        return notes[self.written[notes["part"]] & self.rewrites]

    def within(self, notes: np.ndarray) -> np.ndarray:
        """Of some notes in the sheet's bars, those that start in the span."""
        place = notes["bar"].astype(np.int64) * MAX_SLOTS + notes["slot"]
        stop = (self.stop - 1) * MAX_SLOTS + (self.last_slot or MAX_SLOTS)
        return notes[(place >= self.first * MAX_SLOTS + self.first_slot) & (place < stop)]


def plan_of(job: Job) -> Plan:
    """Its bars are those of `sheet_bars`."""
    bars, first = sheet_bars(job)
    heard = job.sheet.song.with_bars(bars)
    stop = first + job.stop - job.first
    song = _emptied(heard, job, first, stop) if job.rewrites else heard

    written = job.written.copy()
    chords_are_heard = not job.changes and sets_harmony(song, ~written, first, stop)
    song = song.with_chords(~written if chords_are_heard else None)
    written[CHORD_PART] = not (job.changes or chords_are_heard)
    has_company = bool(song.counts()[first:stop, 1:][:, ~written[1:]].any())
    key = _key(job, heard, first, stop, harmonises=has_company and written[CHORD_PART])
    closing_chord = tonic_chord(key) if key and job.directions.ending else None
    if job.changes:
        song = _with_given_chords(song, job, first, stop, closing_chord)

    controls = replace(
        _controls(job, heard, first, stop), key=key, chords_are_heard=chords_are_heard
    )
    sees_ahead = job.rewrites or job.directions.loop
    task = CellTask(song, written, first, stop, sees_ahead, controls)
    rules = np.zeros((len(song.bars), len(song.parts)), int)
    rules[first:stop] = job.rules
    plan = Plan(task, rules, job.first_slot, heard if job.rewrites else None, closing_chord)

    fits_in = has_company and not len(job.replaced)  # who redoes bars wants other ideas
    is_told = bool(job.changes) or job.directions.density is not None
    manners = manners_of(song, np.asarray(controls.role), fits_in, is_told)
    plan = replace(plan, manners=manners, ranges=players.ranges(job.sheet.parts, song))
    if job.directions.key is not None and not job.changes:
        plan = replace(plan, key=key)
    if job.changes:
        return keeping_to_chords(plan, written, job.sheet.parts)
    if has_company:
        return keeping_to_chords(plan, written & ~song.counts().any(axis=0), job.sheet.parts)
    return plan


def sheet_bars(job: Job) -> tuple[np.ndarray, int]:
    """The sheet's bars that the model works with, and the index among them of the first new one."""
    song = job.sheet.song
    opening = min(int(song.notes["bar"][0]) if len(song.notes) else job.first, job.first)
    until = job.first if job.heard_until is None else job.heard_until
    before = np.arange(opening + max(until - opening - FURTHEST_REPEAT, 0) // 16 * 16, until)
    after = np.arange(job.stop, min(job.stop + FURTHEST_REPEAT, len(song.bars)))
    if job.directions.loop:
        downbeat = opening + (job.sheet.pickup > 0)
        after = np.arange(downbeat, min(downbeat + _LOOP_BARS, until))
    return np.concatenate([before, np.arange(job.first, job.stop), after]), len(before)


def _emptied(song: CellSong, job: Job, first: int, stop: int) -> CellSong:
    place = song.notes["bar"].astype(np.int64) * MAX_SLOTS + song.notes["slot"]
    inside = (place >= first * MAX_SLOTS + job.first_slot) & (place < stop * MAX_SLOTS)
    return replace(song, notes=song.notes[~(inside & job.written[song.notes["part"]])])


def _key(job: Job, song: CellSong, first: int, stop: int, harmonises: bool) -> Key | None:
    """The one that is asked for, or the one that an ending or a lone tune needs.

    That is the song's key of late, or else that of the given chords.
    """
    if job.directions.key is not None:
        return read_key(job.directions.key)
    lately = song.between(max(first - _KEY_BARS, 0), stop)
    if len(lately.pitched_notes()):
        return lately.key() if job.directions.ending or harmonises else None
    if not job.directions.ending:
        return None
    chords = [change.chord[0] for change in job.changes if change.chord is not None]
    opening = chords[:1] * (len(chords) // 2)  # progressions tend to begin at home
    return best_key(TONES[chords + opening].sum(axis=0))


def _with_given_chords(
    song: CellSong, job: Job, first: int, stop: int, closing_chord: int | None
) -> CellSong:
    """A bar that none of the given chords reaches keeps those that were recognised."""
    given = chord_notes(job.changes, job.sheet.grid, job.first, job.stop)
    given["bar"] += first - job.first
    if closing_chord is not None:
        closing = np.zeros(1, NOTE)
        closing["bar"], closing["pitch"] = stop - 1, closing_chord
        given = np.concatenate([given[given["bar"] < stop - 1], closing])
    gives_way = (song.notes["part"] == CHORD_PART) & np.isin(song.notes["bar"], given["bar"])
    return song.with_notes(np.concatenate([given, song.notes[~gives_way]]))


def _controls(job: Job, song: CellSong, first: int, stop: int) -> Controls:
    directions, bar = job.directions, np.arange(len(song.bars))
    is_new = (bar >= first) & (bar < stop)
    has_notes = song.counts().any(axis=0)
    roles = np.array([0, *map(players.role_of, job.sheet.parts)])

    controls = Controls(role=np.where(has_notes, 0, roles))
    if directions.ending:
        controls = replace(controls, ending=labels.ending_labels(len(bar), stop - 1))
    if directions.novelty is not None:
        novelty = 1 + round(directions.novelty * (NOVELTY_CLASSES - 1))
        controls = replace(controls, novelty=novelty * is_new)
    if directions.density is not None:
        notes = directions.density * _usual_notes(song, stop, roles)
        density = density_class(notes, np.array(4 * SLOTS_PER_QUARTER))
        density[CHORD_PART] = 0
        is_asked = is_new & (bar < stop - directions.ending)  # a last chord has no density
        controls = replace(controls, density=density * is_asked[:, None])
    return controls


def _usual_notes(song: CellSong, stop: int, roles: np.ndarray) -> np.ndarray:
    """Of each part in four quarter notes: as in its last bars before `stop`, or as its role has."""
    in_four_quarters = song.counts() * 4 * SLOTS_PER_QUARTER / song.bars["slots"][:, None]
    usual = []
    for role, notes in zip(roles.tolist(), in_four_quarters[:stop].T, strict=True):
        recent = notes[notes > 0][-_RECENT_BARS:]
        usual.append(recent.mean() if len(recent) else players.USUAL_NOTES[role])
    return np.array(usual)
