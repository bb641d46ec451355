"""A plan: the cells to write, and the rules that they keep to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from music_transformer.tokens.cells.song import CellSong
from music_transformer.tokens.cells.task import CellTask

# What a cell may do.
FREE, PLAYS, RESTS = 0, 1, 2
HAS_COME_IN = 3  # it plays, unless its part has already played in the new bars
KEEPS_GOING = 4  # it plays, unless its part played in the bar before


TEMPERATURE = 0.8  # the default


class Temperatures(NamedTuple):
    """Of each kind of question, at the default temperature. Another one scales them all."""

    choice: float  # among a rest, new notes and the repeats
    chord: float
    note: float


GOING_ON = Temperatures(choice=1.0, chord=0.8, note=TEMPERATURE)
# Beside other parts there is less to invent, and the chords are there to be heard.
FITTING_IN = Temperatures(choice=0.5, chord=0.1, note=0.6)


@dataclass(frozen=True)
class Plan:
    """The task's written cells, from the slot `first_slot` of its first bar.

    The notes that the task's song has in that bar stay, and new ones follow them.
    """

    task: CellTask
    rules: np.ndarray  # (bars, parts)
    first_slot: int = 0
    replaced: CellSong | None = None  # the song with the notes to be replaced, which do not return
    closing_chord: int | None = None  # the only chord of the last bar
    temperatures: Temperatures = GOING_ON

    @property
    def replaced_notes(self) -> np.ndarray:
        """Those that the written cells had."""
        task = self.task
        notes = self.replaced.notes if self.replaced else task.song.notes[:0]
        is_inside = (notes["bar"] >= task.first) & (notes["bar"] < task.stop)
        return notes[is_inside & task.written[notes["part"]]]
