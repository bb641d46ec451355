"""Telling a song that has closed from one that merely stops."""

import numpy as np

from music_transformer.tokens.cells.song import SLOTS_PER_QUARTER, CellSong

_SHORTEST_SONG, _LONGEST_PHRASES, _MOST_CLOSING_BARS = 8, 32, 8  # bars
_THIN = 0.45  # of the song's usual onsets a quarter note


def closing_bars_start(song: CellSong, end: float) -> int | None:
    """The first of the thin bars that close a song, such as a held last chord; or None.

    `end` is when its last key comes up, in quarter notes from its first bar line. A few phrases
    that end on a long note in their last bar have not closed.
    """
    if not len(song.notes):
        return None
    first, lines = int(song.notes["bar"][0]), song.lines
    stop = min(int(lines.searchsorted(end - 0.25)), len(song.bars))
    if stop - first < _SHORTEST_SONG:
        return None
    quarters = np.minimum(song.bars["slots"] / SLOTS_PER_QUARTER, end - lines[:-1])[:stop]
    density = song.counts().sum(axis=1)[:stop] / quarters
    is_thin = density < _THIN * np.median(density[first:])

    start = stop
    while is_thin[start - 1] and stop - start < min(_MOST_CLOSING_BARS, (stop - first) // 2):
        start -= 1
    ends_a_phrase = (stop - first) % 4 == 0 and stop - first <= _LONGEST_PHRASES
    return None if stop - start <= ends_a_phrase else start
