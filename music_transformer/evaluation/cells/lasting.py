"""Figures of 64 new bars, which show whether the music comes to loop or to fray."""

from collections.abc import Iterable

import numpy as np

from music_transformer.datasets.cells.labels import repeats
from music_transformer.evaluation.cells import measures
from music_transformer.evaluation.cells.trial import Trial
from music_transformer.evaluation.statistics import Figures, Table, counted
from music_transformer.tokens.cells.song import CellSong

_NEW_BARS, _LAST_BARS = 64, 32
_STUCK_BARS = 12


def long_continuation(trials: Iterable[Trial]) -> Table:
    """Beside the real bars, of the songs that are long enough."""
    rows: dict[str, list[Figures]] = {"model": [], "real": []}
    for trial in trials:
        if trial.song.notes["bar"][-1] >= trial.first + _NEW_BARS:
            rows["model"].append(late_figures(trial.continued(bars=_NEW_BARS), trial.first))
            rows["real"].append(late_figures(trial.song, trial.first))
    return {name: counted(own) for name, own in rows.items() if own}


def late_figures(song: CellSong, first: int) -> Figures:
    """Of the last half of the new bars, which begin at `first`. Getting stuck counts anywhere."""
    stop = first + _NEW_BARS
    primer, late = song.between(0, first), song.between(stop - _LAST_BARS, stop)
    cells = max(int(np.count_nonzero(late.counts())), 1)
    return {
        "repeated_cells": repeats(song)[stop - _LAST_BARS : stop].sum() / cells,
        "parts_in_a_bar": cells / _LAST_BARS,
        "roots": len(np.unique(measures.chords(late)["pitch"] % 12)),
        "stuck_on_a_root": float(measures.longest_stay(song.between(first, stop)) >= _STUCK_BARS),
        "clashes": measures.clashes(late),
        "out_of_range": measures.out_of_range(primer, late),
    }
