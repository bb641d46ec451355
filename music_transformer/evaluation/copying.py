"""The longest passage that some music shares with a corpus, in any key and at any speed."""

from collections.abc import Iterable, Sequence

import numpy as np

from music_transformer.datasets.kinship import in_chord_order, run_hashes
from music_transformer.midi.piece import Piece

SHORTEST = 12  # notes; a shorter passage counts as none
_VARIED = 5  # different pitches in any SHORTEST notes, or it is only a trill or a repeated chord


def longest_copies(samples: Sequence[Piece], corpus: Iterable[Piece]) -> list[int]:
    """For each sample, in notes."""
    hashes, owners, places = [], [], []
    for number, sample in enumerate(samples):
        pitch = in_chord_order(sample.pitched())
        runs = run_hashes(pitch, SHORTEST - 1)
        varied = [i for i in range(len(runs)) if len(set(pitch[i : i + SHORTEST])) >= _VARIED]
        hashes, owners, places = (
            [*hashes, runs[varied]],
            owners + [number] * len(varied),
            places + varied,
        )
    order = np.argsort(wanted := np.concatenate(hashes))
    wanted, owner, place = wanted[order], np.array(owners, int)[order], np.array(places, int)[order]

    longest = np.zeros(len(samples), int)
    for piece in corpus:
        runs = run_hashes(in_chord_order(piece.pitched()), SHORTEST - 1)
        first, stop = (wanted.searchsorted(runs, side) for side in ("left", "right"))  # type: ignore[call-overload]
        at = np.repeat(np.arange(len(runs)), stop - first)
        match = np.arange(len(at)) - ((stop - first).cumsum() - stop)[at]
        # Matches along one diagonal, one after another, are one passage.
        keys = np.array([at, at - place[match], owner[match]])
        keys = keys[:, np.lexsort(keys)]
        begins = np.flatnonzero((np.diff(keys, prepend=-2).T != [1, 0, 0]).any(axis=1))
        np.maximum.at(longest, keys[2, begins], np.diff(begins, append=len(at)) + SHORTEST - 1)
    return longest.tolist()
