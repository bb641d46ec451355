"""The tasks that the band model learns: going on, redoing, adding, following chords and ending."""

from dataclasses import replace

import numpy as np

from music_transformer.datasets.cells import labels
from music_transformer.datasets.cells.augment import thinned
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.tokens.cells.song import BASS_FAMILY, CHORD_PART, CellSong
from music_transformer.tokens.cells.task import CellTask, Controls, sets_harmony

# How often a task has each of these.
_SOME_PARTS, _ADDED, _GIVEN_CHORDS, _FRESH_START = 0.55, 0.5, 0.15, 0.2
_GAP_OF_ALL_PARTS, _GAP_OF_SOME_PARTS, _ENDING = 0.2, 0.7, 0.35
_KEY, _ROLE, _NOVELTY, _DENSITY = 0.2, 0.4, 0.2, 0.15
_THINNED = 0.6  # of those with a density: songs seldom change theirs, which would teach nothing
_ASTRAY = 0.5  # of those with added parts

_LONGEST, _LONGEST_GAP, _FURTHEST_BACK = 32, 24, 256  # bars
_CLOSING_BARS = 3  # are left out unless an ending is asked for, so that none comes unasked
_SHORT_SONG = 16
_MOST_BARS_ASTRAY = 6


def random_task(song: CellSong, random: np.random.Generator) -> CellTask:
    """For a song without chords."""

    def happens(share: float) -> bool:
        return random.random() < share

    bars = len(song.bars)
    closing_key = labels.closing_key(song) if happens(_ENDING) else None
    some_parts = len(song.parts) > 2 and happens(_SOME_PARTS)
    sees_ahead = closing_key is None and happens(
        _GAP_OF_SOME_PARTS if some_parts else _GAP_OF_ALL_PARTS
    )
    if closing_key is not None:
        first, stop = max(bars - int(random.integers(4, 13)), 0), bars
    else:
        end = bars - _CLOSING_BARS * (bars > _SHORT_SONG)
        first = max(int(random.integers(-8, end)), 0)
        stop = min(first + (int(random.integers(2, _LONGEST_GAP)) if sees_ahead else _LONGEST), end)

    # Users' primers are often short, and begin anywhere in a song.
    begin = max(first - _FURTHEST_BACK, 0) // 16 * 16
    if happens(_FRESH_START):
        begin = max(first - int(random.integers(0, 3)) * 4, 0)
    is_heard_ahead = sees_ahead or some_parts
    song = song.between(begin, min(stop + (_FURTHEST_BACK if is_heard_ahead else 1), bars))
    first, stop = first - begin, stop - begin

    # A user's song has no part that is yet to come in, but for one that is being added.
    heard = song.counts()[: None if is_heard_ahead else first + 12].sum(axis=0) > 0
    heard[CHORD_PART] = True
    song = song.with_parts(heard)
    has_density = happens(_DENSITY)
    if has_density and happens(_THINNED):
        is_new = (song.notes["bar"] >= first) & (song.notes["bar"] < stop)
        song = thinned(song, is_new == happens(0.4))

    written = np.ones(len(song.parts), bool)
    if some_parts:
        written = _choose_parts(song, first, stop, random)
        if happens(_ADDED):
            song, sees_ahead = _as_if_added(song, written, first), False
            if happens(_ASTRAY):
                song = _gone_astray(song, written, first, random)
    chords_are_given = written[1:].any() and happens(_GIVEN_CHORDS)
    chords_are_heard = not chords_are_given and sets_harmony(song, ~written, first, stop)
    song = song.with_chords(~written if chords_are_heard else None)
    written[CHORD_PART] = not (chords_are_given or chords_are_heard)

    controls = Controls(
        key=closing_key or (song.key() if happens(_KEY) else None),
        role=labels.roles(song) * (random.random(len(written)) < _ROLE),
        novelty=labels.novelties(song, written) if happens(_NOVELTY) else 0,
        density=labels.densities(song) if has_density else 0,
        chords_are_heard=chords_are_heard,
    )
    if closing_key is not None:
        last = int(song.pitched_notes()["bar"].max(initial=0))
        controls = replace(controls, ending=labels.ending_labels(len(song.bars), last))
    return CellTask(song, written, first, stop, sees_ahead, controls)


def _choose_parts(song: CellSong, first: int, stop: int, random: np.random.Generator) -> np.ndarray:
    """Mostly one part that plays in these bars. Sometimes a few, or all but the melody."""
    bars_played = np.count_nonzero(song.counts()[first:stop], axis=0) + 0.01
    bars_played[CHORD_PART] = 0
    bars_played[song.parts["instrument"] // 8 == BASS_FAMILY] *= 2  # it is asked for most
    kind, parts = random.random(), len(song.parts) - 1
    if parts < 2:
        return np.ones(len(song.parts), bool)
    if kind < 0.2 and song.parts["is_melody"].any():
        return ~song.parts["is_melody"]
    count = 1 if kind < 0.75 else random.integers(1, parts)
    chosen = random.choice(parts + 1, count, replace=False, p=bars_played / bars_played.sum())
    return np.isin(np.arange(parts + 1), chosen)


def _as_if_added(song: CellSong, written: np.ndarray, first: int) -> CellSong:
    """With the written parts silent until the bar `first`."""
    notes = song.notes
    is_earlier = written[notes["part"]] & (notes["bar"] < first)
    return replace(song, notes=notes.compress(~is_earlier))


def _gone_astray(
    song: CellSong, written: np.ndarray, first: int, random: np.random.Generator
) -> CellSong:
    """With cells that do not belong there in the written parts' last bars before `first`.

    A model that has only seen parts that fit would take its own mistakes for the song's style.
    Each cell is one of the part's later ones, and half of them are transposed.
    """
    is_pitched = song.parts["instrument"] < FIRST_UNPITCHED_PROGRAM
    slots, plays = song.bars["slots"], song.counts() > 0
    cells = [song.notes]
    for bar in range(max(first - int(random.integers(1, _MOST_BARS_ASTRAY + 1)), 0), first):
        for part in np.flatnonzero(written & is_pitched).tolist():
            sources = np.flatnonzero(plays[:, part] & (slots == slots[bar]))
            if len(sources):
                cell = song.cell(int(random.choice(sources)), part)
                shift = random.integers(-5, 6) * random.integers(2)
                cell["bar"], cell["pitch"] = bar, cell["pitch"] + shift
                cells.append(cell[(cell["pitch"] >= 0) & (cell["pitch"] < 128)])
    return song.with_notes(np.concatenate(cells))
