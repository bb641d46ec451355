"""A plan: the cells to write, and the rules that they keep to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from music_transformer.theory.key import Key
from music_transformer.tokens.cells.song import CellSong
from music_transformer.tokens.cells.task import CellTask

# What a cell may do.
FREE, PLAYS, RESTS = 0, 1, 2
HAS_COME_IN = 3  # it plays, unless its part has already played in the new bars
KEEPS_GOING = 4  # it plays, unless its part played in the bar before


TEMPERATURE = 0.9  # the default


class Manner(NamedTuple):
    """How a part is sampled. The temperatures are those at the default; another scales them.

    The rest multiply the model's own scores for some features. It trusts its own earlier bars too
    far, and `harmony` draws it back to the chord and the other parts.
    """

    choice: float  # the temperature among a rest, new notes and the repeats
    note: float  # that of all other questions
    harmony: float = 1
    doubling: float = 1  # of another part


GOING_ON = Manner(choice=1, note=TEMPERATURE, harmony=1.2)
CHORDS = Manner(choice=1, note=1, harmony=1.25)
DRUMS = Manner(choice=1, note=0.9)
FOLLOWING = Manner(choice=1, note=0.8, harmony=2)  # under given chords, or at a given density
NEW_MELODY = Manner(choice=1, note=0.9, harmony=1.25, doubling=0)
# Beside known parts there is less to invent.
FITTING_IN = Manner(choice=0.5, note=0.45, harmony=2)
FITTING_DRUMS = Manner(choice=0.5, note=0.3)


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
    manners: Sequence[Manner] = ()  # of each part
    ranges: Mapping[int, range] = field(default_factory=dict)  # the pitches of each new part
    followers: Collection[int] = ()  # the parts that repeat a bar only under the same chords
    bass: int | None = None  # the part that opens each chord with that chord's bass note
    key: Key | None = None  # whose scale the new notes keep to
