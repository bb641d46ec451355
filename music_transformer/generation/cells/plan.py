"""A plan: the cells to write, and the rules that they keep to."""

from dataclasses import dataclass

import numpy as np

from music_transformer.tokens.cells.song import CellSong
from music_transformer.tokens.cells.task import CellTask

# What a cell may do.
FREE, PLAYS, RESTS = 0, 1, 2
HAS_COME_IN = 3  # it plays, unless its part has already played in the new bars
KEEPS_GOING = 4  # it plays, unless its part played in the bar before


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
