"""The longest passage that some music shares with a corpus, in any key and at any speed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from music_transformer.datasets.near_duplicates import (
    NGRAM,
    in_chord_order,
    is_distinctive,
    ngram_hashes,
)
from music_transformer.midi.piece import Piece


class _Ngrams(NamedTuple):
    """The distinctive n-grams of all the samples, in order of hash."""

    hashes: np.ndarray
    sample: np.ndarray
    place: np.ndarray  # in its sample, in notes


def longest_copies(samples: Sequence[Piece], corpus: Iterable[Piece]) -> list[int]:
    """For each sample, in notes. A passage shorter than NGRAM, or a mere trill, counts as none."""
    ngrams = _ngrams_of(samples)
    longest = np.zeros(len(samples), int)
    for piece in corpus:
        np.maximum.at(longest, *_shared_passages(ngrams, piece))
    return longest.tolist()


def _ngrams_of(samples: Sequence[Piece]) -> _Ngrams:
    found = []
    for number, sample in enumerate(samples):
        pitches = in_chord_order(sample.pitched())
        place = np.flatnonzero(is_distinctive(pitches))
        found.append((ngram_hashes(pitches)[place], np.full(len(place), number), place))
    ngrams = _Ngrams(*map(np.concatenate, zip(*found, strict=True)))
    order = np.argsort(ngrams.hashes)
    return _Ngrams(*(column[order] for column in ngrams))


def _shared_passages(ngrams: _Ngrams, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """The sample, and the length in notes, of each passage that one shares with the piece."""
    hashes = ngram_hashes(in_chord_order(piece.pitched()))
    first = ngrams.hashes.searchsorted(hashes, "left")
    matches = ngrams.hashes.searchsorted(hashes, "right") - first

    # An entry for each match: its place in the piece, and its index in `ngrams`.
    place = np.repeat(np.arange(len(hashes)), matches)
    nth_at_place = np.arange(len(place)) - (matches.cumsum() - matches)[place]
    ngram = first[place] + nth_at_place
    sample, lag = ngrams.sample[ngram], place - ngrams.place[ngram]

    # Matches of one sample at one lag, one after another, are one passage.
    order = np.lexsort((place, lag, sample))
    place, lag, sample = place[order], lag[order], sample[order]
    goes_on = np.diff(place, prepend=-2) == 1
    goes_on[1:] &= (np.diff(lag) == 0) & (np.diff(sample) == 0)
    begins = np.flatnonzero(~goes_on)
    return sample[begins], np.diff(begins, append=len(place)) + NGRAM - 1
