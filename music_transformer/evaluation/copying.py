"""The longest passage that some music shares with a corpus, in any key and at any speed."""

from collections.abc import Iterable, Sequence

import numpy as np

from music_transformer.datasets.kinship import RUN, in_chord_order, is_telling, run_hashes
from music_transformer.midi.piece import Piece


def longest_copies(samples: Sequence[Piece], corpus: Iterable[Piece]) -> list[int]:
    """For each sample, in notes. A passage shorter than RUN, or a mere trill, counts as none."""
    lines = [in_chord_order(sample.pitched()) for sample in samples]
    places = [np.flatnonzero(is_telling(line)) for line in lines]
    wanted = np.concatenate([run_hashes(line)[at] for line, at in zip(lines, places, strict=True)])
    owner, order = np.repeat(np.arange(len(lines)), list(map(len, places))), np.argsort(wanted)
    wanted, owner, place = wanted[order], owner[order], np.concatenate(places)[order]

    longest = np.zeros(len(samples), int)
    for piece in corpus:
        runs = run_hashes(in_chord_order(piece.pitched()))
        first, stop = (wanted.searchsorted(runs, side) for side in ("left", "right"))  # type: ignore[call-overload]
        at = np.repeat(np.arange(len(runs)), stop - first)
        match = np.arange(len(at)) - ((stop - first).cumsum() - stop)[at]
        # Matches along one diagonal, one after another, are one passage.
        keys = np.array([at, at - place[match], owner[match]])
        keys = keys[:, np.lexsort(keys)]
        begins = np.flatnonzero((np.diff(keys, prepend=-2).T != [1, 0, 0]).any(axis=1))
        np.maximum.at(longest, keys[2, begins], np.diff(begins, append=len(at)) + RUN - 1)
    return longest.tolist()
