"""Finding versions of one song, so that a split keeps them on one side.

Two pieces are near duplicates if they share many n-grams of pitch intervals, which a change of key,
tempo, instrument or length leaves alone. A piece's sketch is a fair sample of its n-grams: those
with the smallest hashes (MinHash).
"""

import numpy as np

from music_transformer.midi.piece import Piece

SKETCH_SIZE = 64  # hashes
NGRAM = 12  # notes
_MIN_PITCHES = 5  # different ones, in a distinctive n-gram
_MIN_SHARED = 0.125  # of the larger sketch
_NEIGHBOURS = 8
_CHORD_SECONDS = 0.04
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def in_chord_order(piece: Piece) -> np.ndarray:
    """The pitches, with each chord from the bottom up, in whatever order it was played."""
    begins_chord = np.diff(piece.start, prepend=0) > _CHORD_SECONDS
    return piece.pitch[np.lexsort((piece.pitch, begins_chord.cumsum()))]


def ngram_hashes(pitch: np.ndarray) -> np.ndarray:
    """For each NGRAM notes in a row, a hash of their intervals."""
    intervals = (np.diff(pitch) + 128).astype(np.uint64)
    count = max(len(pitch) - NGRAM + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for offset in range(NGRAM - 1):
        hashes = (hashes + intervals[offset : offset + count]) * _HASH_MULTIPLIER
    return hashes


def is_distinctive(pitch: np.ndarray) -> np.ndarray:
    """Which n-grams have enough different pitches to be more than a trill or a repeated chord."""
    notes = np.arange(len(pitch) - NGRAM + 1)[:, None] + np.arange(NGRAM)
    ngrams = np.sort(pitch.astype(np.int16)[notes])
    different = np.count_nonzero(np.diff(ngrams), axis=1) + 1
    return different >= _MIN_PITCHES


def sketch(piece: Piece) -> np.ndarray:
    """The SKETCH_SIZE smallest hashes of the piece's distinctive n-grams, padded with zeros."""
    notes = piece.pitched()
    lines = [in_chord_order(notes[notes.channel == n]) for n in np.unique(notes.channel)]
    found = [ngram_hashes(line)[is_distinctive(line)] for line in lines or [notes.pitch]]
    hashes = np.sort(np.concatenate(found))
    is_first = np.diff(hashes, prepend=np.uint64(0)) != 0
    smallest = hashes[is_first][:SKETCH_SIZE]
    return np.pad(smallest, (0, SKETCH_SIZE - len(smallest)))


def families(sketches: np.ndarray) -> list[int]:
    """For each piece, the first piece that a chain of near duplicates links it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second, shared = _shared_hashes(sketches)
    sizes = np.count_nonzero(sketches, axis=1)
    alike = shared >= _MIN_SHARED * np.maximum(sizes[first], sizes[second])
    links = coo_array((shared[alike], (first[alike], second[alike])), shape=(len(sizes),) * 2)
    _, component = connected_components(links, directed=False)
    _, first_piece = np.unique(component, return_index=True)
    return first_piece[component].tolist()


def _shared_hashes(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of pieces, and how many hashes each pair shares.

    Among the pieces that have one hash, each is paired with only the next few. With every pair, a
    common n-gram would cost the square of the number of pieces.
    """
    count = len(sketches)
    order = np.argsort(sketches.ravel(), kind="stable")
    hashes, piece = sketches.ravel()[order], order // SKETCH_SIZE
    pairs = []
    for apart in range(1, _NEIGHBOURS + 1):
        equal = np.flatnonzero((hashes[apart:] == hashes[:-apart]) & (hashes[apart:] != 0))
        pairs.append(piece[equal] * count + piece[equal + apart])
    pair, shared = np.unique(np.concatenate(pairs), return_counts=True)
    return pair // count, pair % count, shared
