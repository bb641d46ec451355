"""What can be counted in a song's bars. Each function takes a song that has been cut to them."""

from collections.abc import Collection

import numpy as np

from music_transformer.evaluation.statistics import cosines
from music_transformer.theory.chords import run_lengths
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    LENGTH,
    MAX_SLOTS,
    CellSong,
)


def f1(made: Collection[object], real: Collection[object]) -> float:
    """1 for the same items, and 0 for none in common."""
    return 2 * len(set(made) & set(real)) / max(len(made) + len(real), 1)


def note_set(song: CellSong) -> set[tuple[int, ...]]:
    """Each note's instrument, bar, slot and pitch."""
    notes = song.notes
    columns = song.parts["instrument"][notes["part"]], notes["bar"], notes["slot"], notes["pitch"]
    return set(map(tuple, np.transpose(columns).tolist()))


def spans(song: CellSong, notes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When some of the song's notes start and end, in quarter notes."""
    start = song.onsets(notes)
    return start, start + notes["exact"][:, LENGTH]


def sounding(song: CellSong, notes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For how many quarter notes each pitch class sounds between each two edges, (frames, 12)."""
    start, end = spans(song, notes)
    overlap = np.minimum(end, edges[1:, None]) - np.maximum(start, edges[:-1, None])
    return overlap.clip(min=0) @ np.eye(12)[notes["pitch"] % 12]


def clashes(song: CellSong) -> float:
    """The share of eighth notes in which two pitch classes a semitone apart sound.

    A class counts if it sounds for a quarter of the eighth, so that a slight overlap does not.
    """
    eighths = np.arange(0, song.lines[-1] + 0.25, 0.5)
    sounds = sounding(song, song.pitched_notes(), eighths) >= 0.125
    return float((sounds & np.roll(sounds, 1, axis=1)).any(axis=1).mean())


def out_of_range(old: CellSong, new: CellSong) -> float:
    """The share of the new notes that lie over a fifth outside their part's range so far."""
    low, high = np.full(len(old.parts), 128), np.full(len(old.parts), -1)
    np.minimum.at(low, old.notes["part"], old.notes["pitch"])
    np.maximum.at(high, old.notes["part"], old.notes["pitch"])
    notes = new.pitched_notes()
    notes = notes[high[notes["part"]] >= 0]
    beyond = np.maximum(low[notes["part"]] - notes["pitch"], notes["pitch"] - high[notes["part"]])
    return np.count_nonzero(beyond > 7) / max(len(notes), 1)


def chords(song: CellSong) -> np.ndarray:
    """The chords that the notes make, as notes of the chord part."""
    notes = song.with_chords().notes
    return notes[notes["part"] == CHORD_PART]


def longest_stay(song: CellSong) -> int:
    """The most bars on end that begin on one root, or that have no chord."""
    found = chords(song)
    bars, firsts = np.unique(found["bar"], return_index=True)
    roots = np.full(len(song.bars), -1)
    roots[bars] = found["pitch"][firsts] % 12
    return int(run_lengths(roots).max())


def pitch_classes(song: CellSong) -> np.ndarray:
    """The share of the sounding time that each has."""
    [time] = sounding(song, song.pitched_notes(), song.lines[[0, -1]])
    return time / max(time.sum(), 1e-9)


def rhythm(song: CellSong) -> np.ndarray:
    """The notes at each slot of a bar."""
    return np.bincount(song.notes["slot"], minlength=MAX_SLOTS)


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The cosine of two histograms."""
    return float(cosines(one[None], other[None])[0])


def doublings(new: float, old: float) -> float:
    return float(np.log2((new + 1) / (old + 1)))
