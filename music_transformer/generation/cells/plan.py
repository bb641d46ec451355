"""A plan: the cells to write, and the rules that they keep to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from music_transformer.tokens.cells.song import CellSong
from music_transformer.tokens.cells.task import CellTask

# What a cell may do.
FREE, PLAYS, RESTS = 0, 1, 2
HAS_COME_IN = 3  # it plays, unless its part has already played in the new bars
KEEPS_GOING = 4  # it plays, unless its part played in the bar before


TEMPERATURE = 0.9  # the default


class Manner(NamedTuple):
    """How a job is sampled. The temperatures are those at the default; another scales them all.

    `harmony` multiplies what the model itself gives an option for suiting the chord and the other
    parts. It has only learnt from real songs, so at 1 it trusts its own earlier bars too far.
    """

    choice: float  # the temperature among a rest, new notes and the repeats
    chord: float
    note: float
    harmony: float


GOING_ON = Manner(choice=1.0, chord=1.0, note=TEMPERATURE, harmony=1.25)
FOLLOWING = GOING_ON._replace(harmony=2.0)  # going on under given chords
FITTING_IN = Manner(choice=0.5, chord=0.5, note=0.6, harmony=2.0)  # new parts beside known ones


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
    manner: Manner = GOING_ON
    ranges: Mapping[int, range] = field(default_factory=dict)  # the pitches of each new part
    followers: Collection[int] = ()  # the parts that repeat a bar only under the same chords
    bass: int | None = None  # the part that opens each chord with that chord's bass note
    scale: np.ndarray | None = None  # (12,): the pitch classes that new notes keep to
