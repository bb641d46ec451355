"""Trying a model of cells on real songs, a task at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from music_transformer.config import require, require_choice
from music_transformer.evaluation.cells import arranging, continuing, lasting
from music_transformer.evaluation.cells.trial import NEW_BARS, PRIMER_BARS, Methods, Trial
from music_transformer.evaluation.statistics import Table
from music_transformer.midi.events import MidiFile
from music_transformer.midi.piece import Piece

TASKS: dict[str, Callable[[Iterable[Trial]], Table]] = {
    "continuation": continuing.continuation,
    "long": lasting.long_continuation,
    "infill": arranging.infill,
    "bass": arranging.bass,
    "drums": arranging.drums,
    "chords": continuing.chords,
    "novelty": continuing.novelty,
    "density": continuing.density,
    "ending": continuing.ending,
    "loop": continuing.loop,
}

Opener = Callable[[], tuple[MidiFile, Piece]]


def tasks_named(text: str) -> list[str]:
    """From "all", or names with commas between."""
    names = list(TASKS) if text == "all" else text.split(",")
    for name in names:
        require_choice("a task", name, tuple(TASKS))
    return names


def task_reports(
    songs: Sequence[Opener],
    count: int,
    tasks: Sequence[str],
    methods: Methods,
    training: Iterable[Piece] | None = None,
    watched: Callable[[Iterable[Trial]], Iterable[Trial]] = iter,
) -> dict[str, Table]:
    """A table for each task, on up to `count` of the songs. `watched` can show the progress."""
    trials = list(islice(_trials(songs, methods), count))
    require(
        trials, f"no song has the {PRIMER_BARS + NEW_BARS + NEW_BARS // 2} bars that a task needs"
    )
    tables = {}
    for name in tasks:
        if name == "continuation":
            tables["samples"] = continuing.continuation(watched(trials), training)
        else:
            tables[name] = TASKS[name](watched(trials))
    return tables


def _trials(songs: Sequence[Opener], methods: Methods) -> Iterator[Trial]:
    for index in np.random.default_rng(0).permutation(len(songs)).tolist():
        file, piece = songs[index]()
        if trial := Trial.of(file, piece, index, methods):
            yield trial
