"""Figures of parts that are taken out of a song and written again."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from music_transformer.evaluation.cells import measures
from music_transformer.evaluation.cells.trial import NEW_BARS, Trial
from music_transformer.evaluation.statistics import Figures, Table, counted
from music_transformer.tokens.cells.song import (
    BASS_FAMILY,
    CHORD_PART,
    DRUM_KIT,
    SLOTS_PER_QUARTER,
    CellSong,
)

_KICK, _SNARE, _CYMBAL = range(3)
_KINDS = dict.fromkeys((35, 36), _KICK) | dict.fromkeys((37, 38, 39, 40), _SNARE)
_KINDS |= dict.fromkeys((42, 44, 46, 49, 51, 52, 53, 55, 57, 59), _CYMBAL)
# The eighth notes of a bar on which each plays.
_ROCK_BEAT = {_KICK: (0, 4), _SNARE: (2, 6), _CYMBAL: range(8)}


def infill(trials: Iterable[Trial]) -> Table:
    """One part is emptied over 8 bars. It is any that plays in half of them, and elsewhere too."""
    rows: dict[str, list[Figures]] = {"model": [], "again": []}
    for trial in trials:
        first, stop, plays = trial.first, trial.stop, trial.song.counts() > 0
        inside = plays[first:stop].sum(axis=0)
        parts = np.flatnonzero((inside >= NEW_BARS / 2) & (plays.sum(axis=0) > inside + 1))
        if not len(parts):
            continue
        part = int(np.random.default_rng(trial.seed).choice(parts))
        emptied = trial.without([part], trial.second_before(first), trial.second_before(stop))
        made = trial.arranged(emptied, bars=(first + 1, stop), track=part)

        real = _notes_of(trial.song, part, first)
        for name, notes in (
            ("model", _notes_of(made, part, first)),
            ("again", _notes_of(trial.song, part, first - NEW_BARS)),
        ):
            rows[name].append({"note_f1": measures.f1(notes, real)})
    return {name: counted(own) for name, own in rows.items()}


def _notes_of(song: CellSong, part: int, first: int) -> set[tuple[int, ...]]:
    bars = song.between(first, first + NEW_BARS)
    return measures.note_set(replace(bars, notes=bars.notes[bars.notes["part"] == part]))


def bass(trials: Iterable[Trial]) -> Table:
    """How often a new bass has the real one's pitch class, in the half bars in which that plays.

    A half bar's class is the one at its start, or the one that sounds longest. The baseline is
    the root of the chord that is recognised from the other parts.
    """
    rows: dict[str, list[Figures]] = {"model": [], "root": []}
    for trial in trials:
        song, is_bass = trial.song, _is_bass(trial.song)
        others = song.with_parts(~is_bass)
        if not is_bass.any() or not len(others.pitched_notes()):
            continue
        made = trial.arranged(trial.without(np.flatnonzero(is_bass)), add=["bass"])
        halves = np.interp(np.arange(0, len(song.bars), 0.5), *_numbered(song.lines))
        real = _bass_classes(song, halves)
        found = {"model": _bass_classes(made, halves), "root": _roots(others, halves)}
        for name, classes in found.items():
            first, longest = ((classes == real) & (real >= 0)).sum(axis=1) / (real >= 0).sum(
                axis=1
            ).clip(min=1)
            rows[name].append({"same_first_note": first, "same_longest_note": longest})
    return {name: counted(own) for name, own in rows.items()}


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(len(values)), values


def _is_bass(song: CellSong) -> np.ndarray:
    return song.parts["instrument"] // 8 == BASS_FAMILY


def _bass_classes(song: CellSong, edges: np.ndarray) -> np.ndarray:
    """The first and the longest between each two edges, (2, spans); -1 where the bass rests."""
    notes = song.notes[_is_bass(song)[song.notes["part"]]]
    time = measures.sounding(song, notes, edges)
    sixteenths = np.stack([edges[:-1], edges[:-1] + 0.25], axis=1).ravel()
    opening = measures.sounding(song, notes, sixteenths)[::2]
    return np.array([np.where(t.max(axis=1) >= 0.1, t.argmax(axis=1), -1) for t in (opening, time)])


def _roots(song: CellSong, edges: np.ndarray) -> np.ndarray:
    notes = song.with_chords().notes
    chords = notes[notes["part"] == CHORD_PART]
    start, _ = measures.spans(song, chords)
    return chords["pitch"][(start.searchsorted(edges[:-1], "right") - 1).clip(min=0)] % 12


def drums(trials: Iterable[Trial]) -> Table:
    """F1 by kick, snare and cymbal, in the bars of 4/4 in which the real drums play."""
    rows: dict[str, list[Figures]] = {"model": [], "rock beat": []}
    for trial in trials:
        song, is_kit = trial.song, trial.song.parts["instrument"] == DRUM_KIT
        in_four = song.bars["slots"] == 4 * SLOTS_PER_QUARTER
        real = {hit for hit in _hits(song) if in_four[hit[0]]}
        if not real or not len(song.pitched_notes()):
            continue
        bars = {bar for bar, _, _ in real}
        made = trial.arranged(trial.without(np.flatnonzero(is_kit)), add=["drums"])
        beat = {
            (bar, eighth * SLOTS_PER_QUARTER // 2, kind)
            for bar in bars
            for kind, eighths in _ROCK_BEAT.items()
            for eighth in eighths
        }
        rows["model"].append({"f1": measures.f1({h for h in _hits(made) if h[0] in bars}, real)})
        rows["rock beat"].append({"f1": measures.f1(beat, real)})
    return {name: counted(own) for name, own in rows.items()}


def _hits(song: CellSong) -> set[tuple[int, int, int]]:
    """The bar, slot and kind of each."""
    notes = song.notes[song.parts["instrument"][song.notes["part"]] == DRUM_KIT]
    rows = notes[["bar", "slot", "pitch"]].tolist()
    return {(bar, slot, _KINDS[pitch]) for bar, slot, pitch in rows if pitch in _KINDS}
