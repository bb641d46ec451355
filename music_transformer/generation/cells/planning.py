"""From what a musician asks to a plan. Every job is a choice of cells, with the rest known."""

from dataclasses import dataclass, replace

import numpy as np

from music_transformer.datasets.cells.labels import ending_labels
from music_transformer.generation.cells import players
from music_transformer.generation.cells.harmony import Change, chord_notes
from music_transformer.generation.cells.plan import Plan
from music_transformer.generation.cells.sheet import Sheet
from music_transformer.generation.directions import Directions
from music_transformer.theory.chord_symbols import read_key
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.tokens.cells.board import REACH
from music_transformer.tokens.cells.features import NOVELTY_CLASSES
from music_transformer.tokens.cells.song import CHORD_PART, MAX_SLOTS, SLOTS_PER_QUARTER, CellSong
from music_transformer.tokens.cells.task import CellTask, Controls, density_class

_RECENT_BARS = 8  # of a part, which set its usual density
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
    heard_until: int | None = None  # the bars from here until `first` are kept from the model


def plan_of(job: Job) -> Plan:
    """Its bars are those of `sheet_bars`."""
    bars, first = sheet_bars(job)
    heard = job.sheet.song.with_bars(bars)
    stop = first + job.stop - job.first
    song = (_emptied(heard, job, first, stop) if job.rewrites else heard).with_chords()

    written = job.written.copy()
    is_pitched = song.parts["instrument"] < FIRST_UNPITCHED_PROGRAM
    written[CHORD_PART] = not job.changes and (written & is_pitched).any()
    if job.changes:
        song = _with_given_chords(song, job, first, stop)

    controls = _controls(job, heard, first, stop)
    sees_ahead = job.rewrites or job.directions.loop
    task = CellTask(song, written, first, stop, sees_ahead, controls)
    rules = np.zeros((len(song.bars), len(song.parts)), int)
    rules[first:stop] = job.rules
    closing_chord = None
    if job.directions.ending and controls.key is not None:
        closing_chord = 12 * (controls.key.mode == "minor") + controls.key.tonic
    return Plan(task, rules, job.first_slot, heard if job.rewrites else None, closing_chord)


def sheet_bars(job: Job) -> tuple[np.ndarray, int]:
    """The sheet's bars that the model works with, and the index among them of the first new one."""
    song = job.sheet.song
    opening = min(int(song.notes["bar"][0]) if len(song.notes) else job.first, job.first)
    until = job.first if job.heard_until is None else job.heard_until
    before = np.arange(opening + max(until - opening - REACH, 0) // 16 * 16, until)
    after = np.arange(job.stop, min(job.stop + REACH, len(song.bars)))
    if job.directions.loop:
        after = np.arange(opening, min(opening + _LOOP_BARS, until))
    return np.concatenate([before, np.arange(job.first, job.stop), after]), len(before)


def _emptied(song: CellSong, job: Job, first: int, stop: int) -> CellSong:
    place = song.notes["bar"].astype(np.int64) * MAX_SLOTS + song.notes["slot"]
    inside = (place >= first * MAX_SLOTS + job.first_slot) & (place < stop * MAX_SLOTS)
    return replace(song, notes=song.notes[~(inside & job.written[song.notes["part"]])])


def _with_given_chords(song: CellSong, job: Job, first: int, stop: int) -> CellSong:
    """A bar that none of the given chords reaches keeps those that were recognised."""
    given = chord_notes(job.changes, job.sheet.grid, job.first, job.stop)
    given["bar"] += first - job.first
    gives_way = (song.notes["part"] == CHORD_PART) & np.isin(song.notes["bar"], given["bar"])
    return song.with_notes(np.concatenate([given, song.notes[~gives_way]]))


def _controls(job: Job, song: CellSong, first: int, stop: int) -> Controls:
    directions, bar = job.directions, np.arange(len(song.bars))
    is_new = (bar >= first) & (bar < stop)
    has_notes = song.counts().any(axis=0)
    roles = np.array([0, *map(players.role_of, job.sheet.parts)])

    controls = Controls(role=np.where(has_notes, 0, roles))
    if directions.key is not None:
        controls = replace(controls, key=read_key(directions.key))
    elif directions.ending and len(song.pitched_notes()):
        controls = replace(controls, key=song.key())
    if directions.ending:
        controls = replace(controls, ending=ending_labels(len(bar), stop - 1))
    if directions.novelty is not None:
        novelty = 1 + round(directions.novelty * (NOVELTY_CLASSES - 1))
        controls = replace(controls, novelty=novelty * is_new)
    if directions.density is not None:
        notes = directions.density * _usual_notes(song, stop, roles)
        density = density_class(notes, np.array(4 * SLOTS_PER_QUARTER))
        density[CHORD_PART] = 0
        controls = replace(controls, density=density * is_new[:, None])
    return controls


def _usual_notes(song: CellSong, stop: int, roles: np.ndarray) -> np.ndarray:
    """Of each part in four quarter notes: as in its last bars before `stop`, or as its role has."""
    in_four_quarters = song.counts() * 4 * SLOTS_PER_QUARTER / song.bars["slots"][:, None]
    usual = []
    for role, notes in zip(roles.tolist(), in_four_quarters[:stop].T, strict=True):
        recent = notes[notes > 0][-_RECENT_BARS:]
        usual.append(recent.mean() if len(recent) else players.USUAL_NOTES[role])
    return np.array(usual)
