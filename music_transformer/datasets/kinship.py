"""Finding versions of one song, so that a split keeps them on one side.

Two pieces are kin if they share many runs of intervals, which a change of key, tempo, instrument or
length leaves alone. Each piece keeps only its runs of smallest hash, a fair sample (MinHash).
"""

import numpy as np

from music_transformer.midi.piece import Piece

SKETCH, RUN = 64, 12
_PITCHES, _SHARED, _NEIGHBOURS = 5, 0.125, 8
_CHORD_SECONDS = 0.04


def in_chord_order(piece: Piece) -> np.ndarray:
    """The pitches, with each chord from the bottom up, in whatever order it was played."""
    chord = (np.diff(piece.start, prepend=0) > _CHORD_SECONDS).cumsum()
    return piece.pitch[np.lexsort((piece.pitch, chord))]


def run_hashes(pitch: np.ndarray) -> np.ndarray:
    """A hash of the intervals of each RUN notes."""
    steps, runs = (np.diff(pitch) + 128).astype(np.uint64), max(len(pitch) - RUN + 1, 0)
    hashes = np.zeros(runs, np.uint64)
    for offset in range(RUN - 1):
        hashes = (hashes + steps[offset : offset + runs]) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def is_telling(pitch: np.ndarray) -> np.ndarray:
    """Which runs have enough different pitches to be more than a trill or a repeated chord."""
    runs = np.sort(
        pitch.astype(np.int16)[np.arange(len(pitch) - RUN + 1)[:, None] + np.arange(RUN)]
    )
    return np.count_nonzero(np.diff(runs), axis=1) + 1 >= _PITCHES


def sketch(piece: Piece) -> np.ndarray:
    """(SKETCH,), padded with zeros."""
    notes = piece.pitched()
    lines = [in_chord_order(notes[notes.channel == n]) for n in np.unique(notes.channel)]
    runs = [run_hashes(line)[is_telling(line)] for line in lines or [notes.pitch]]
    hashes = np.sort(np.concatenate(runs))
    smallest = hashes[np.diff(hashes, prepend=np.uint64(0)) != 0][:SKETCH]
    return np.pad(smallest, (0, SKETCH - len(smallest)))


def families(sketches: np.ndarray) -> list[int]:
    """For each piece, the first of those that it is kin to, directly or through others."""
    count, sizes = len(sketches), np.count_nonzero(sketches, axis=1)
    order = np.argsort(sketches.ravel(), kind="stable")
    hashes, owner = sketches.ravel()[order], order // SKETCH
    pairs = []
    for apart in range(1, _NEIGHBOURS + 1):  # not every pair, or a common run would cost a square
        same = np.flatnonzero((hashes[apart:] == hashes[:-apart]) & (hashes[apart:] != 0))
        pairs.append(owner[same] * count + owner[same + apart])
    pair, shared = np.unique(np.concatenate(pairs), return_counts=True)
    first, second = np.divmod(pair, count)
    kin = shared >= _SHARED * np.maximum(sizes[first], sizes[second])
    family = np.arange(count)
    while (family[first[kin]] != family[second[kin]]).any():
        for one, other in ((first[kin], second[kin]), (second[kin], first[kin])):
            np.minimum.at(family, one, family[other])
    return family.tolist()
