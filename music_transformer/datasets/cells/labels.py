"""What a real song would have been asked for: its roles, novelty, density and ending."""

import numpy as np

from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM, TONES, tonic_chord
from music_transformer.theory.key import Key
from music_transformer.tokens.cells.features import (
    BASS_ROLE,
    CHORDS_ROLE,
    ENDING_BARS,
    LINE_ROLE,
    MELODY_ROLE,
    NOVELTY_CLASSES,
)
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    LENGTH,
    MAX_SLOTS,
    SLOTS_PER_QUARTER,
    CellSong,
)
from music_transformer.tokens.cells.task import density_class

_CHORDAL, _LOWEST_LINE = 1.7, 50  # notes an onset; mean pitch
_PHRASE = 4  # bars
_HELD_QUARTERS = 1.75
_NOTE_HASHES = np.random.default_rng(0).integers(2**40, size=MAX_SLOTS * 128).astype(float)


def roles(song: CellSong) -> np.ndarray:
    """Of each part."""
    notes, parts = song.notes, len(song.parts)
    place = (notes["bar"].astype(np.int64) * parts + notes["part"]) * MAX_SLOTS + notes["slot"]
    counts = np.bincount(notes["part"], minlength=parts).clip(min=1)
    onsets = np.bincount(notes["part"], np.diff(place, prepend=-1) != 0, parts).clip(min=1)
    mean_pitch = np.bincount(notes["part"], notes["pitch"], parts) / counts
    kinds = [
        (song.parts["instrument"] >= FIRST_UNPITCHED_PROGRAM, 0),
        (counts / onsets >= _CHORDAL, CHORDS_ROLE),
        (mean_pitch < _LOWEST_LINE, BASS_ROLE),
        (song.parts["is_melody"], MELODY_ROLE),
    ]
    return np.select([is_it for is_it, _ in kinds], [role for _, role in kinds], LINE_ROLE)


def repeats(song: CellSong) -> np.ndarray:
    """Which cells, (bars, parts), have notes, with the onsets and pitches of an earlier bar's."""
    notes, (bars, parts) = song.notes, (len(song.bars), len(song.parts))
    cell = notes["bar"].astype(np.int64) * parts + notes["part"]
    hashes = np.bincount(cell, _NOTE_HASHES[notes["slot"] * 128 + notes["pitch"]], bars * parts)
    repeated = hashes > 0
    repeated[np.unique(hashes + np.arange(bars * parts) % parts, return_index=True)[1]] = False
    return repeated.reshape(bars, parts)


def novelties(song: CellSong, written: np.ndarray) -> np.ndarray:
    """Of each bar, by the share of the written parts' cells with notes that are new."""
    counted = written & (np.arange(len(written)) != CHORD_PART)
    playing = np.count_nonzero(song.counts()[:, counted], axis=1)
    new = playing - repeats(song)[:, counted].sum(axis=1)
    classes = 1 + np.rint(new / playing.clip(min=1) * (NOVELTY_CLASSES - 1))
    return np.where(playing > 0, classes, 0)


def densities(song: CellSong) -> np.ndarray:
    """Of each cell, from the bars of its phrase in which its part plays."""
    counts = song.counts()
    phrases = np.arange(0, len(counts), _PHRASE)
    playing = np.add.reduceat(counts > 0, phrases)
    mean = np.add.reduceat(counts, phrases) / playing.clip(min=1)
    mean = mean.repeat(_PHRASE, axis=0)[: len(counts)]
    classes = density_class(mean, song.bars["slots"][:, None]) * (mean > 0)
    classes[:, CHORD_PART] = 0
    return classes


def closing_key(song: CellSong) -> Key | None:
    """The key of a song that closes by holding its tonic chord. None if it fades or stops."""
    notes, key = song.pitched_notes(), song.key()
    if not len(notes) or len(song.bars) - notes["bar"][-1] > 2:
        return None
    onset = song.lines[notes["bar"]] + notes["slot"] / SLOTS_PER_QUARTER
    end = onset + notes["exact"][:, LENGTH]
    held = notes["pitch"][(end > end.max() - 0.5) & (end - onset >= _HELD_QUARTERS)]
    if not len(held) or end.max() - onset.max() < 1:
        return None
    relative = (key.tonic + (9 if key.mode == "major" else 3)) % 12
    for tonic in (key, Key(relative, "minor" if key.mode == "major" else "major")):
        triad = TONES[tonic_chord(tonic)]
        if held.min() % 12 == tonic.tonic and triad[held % 12].mean() >= 0.7:
            return tonic
    return None


def ending_labels(bars: int, last: int) -> np.ndarray:
    """For a song of so many bars, whose closing chord is struck in the bar `last`."""
    left = 1 + last - np.arange(bars)
    return np.where(left <= ENDING_BARS, left.clip(min=0), 0)
