"""A song's feel: new notes take their exact lengths, velocities and timing from its own notes.

The model chooses a class of each. Borrowing the exact value keeps quantised music exact, down to a
score editor's shortened lengths, and keeps played music as loose as it was played.
"""

import numpy as np

from music_transformer.tokens.cells.features import TOUCH_OPTIONS
from music_transformer.tokens.cells.song import (
    BASS,
    LENGTH,
    LENGTH_TICKS,
    NOMINAL,
    ON_TIME,
    TIMING,
    VELOCITY,
    CellSong,
)

_NOTATED = ~np.isin(LENGTH_TICKS, (1, 2, 5, 7, 10, 11, 14, 20, 22, 28, 32))
_ENOUGH_NOTES = 8  # to show which velocities a part has
_DRUM_HIT = 5  # the class of a sixteenth


class Feel:
    def __init__(self, song: CellSong) -> None:
        self._notes = [song.notes[song.notes["part"] == part] for part in range(len(song.parts))]
        self._pools: dict[tuple[int, int, int], np.ndarray] = {}
        # (parts, touches, classes)
        self.allowed = np.array([_allowed_classes(notes) for notes in self._notes])

    def exact(self, part: int, touch: int, kind: int, random: np.random.Generator) -> float:
        """The value of one of the part's notes in the class `kind`, or else the class's own."""
        if (part, touch, kind) not in self._pools:
            notes = self._notes[part]
            own = notes["exact"][:, touch][notes["touch"][:, touch] == kind]
            self._pools[part, touch, kind] = own if len(own) else NOMINAL[touch, kind : kind + 1]
        pool = self._pools[part, touch, kind]
        return pool[int(random.random() * len(pool))]

    def drum_length(self, part: int) -> int:
        """The class that a drum part last had. The model is not asked, since it makes no sound."""
        notes = self._notes[part]
        return int(notes["touch"][-1, LENGTH]) if len(notes) else _DRUM_HIT


def _allowed_classes(notes: np.ndarray) -> np.ndarray:
    """A part keeps to the classes that it has, and to lengths that can be notated."""
    allowed = np.zeros((4, TOUCH_OPTIONS), bool)
    allowed[np.arange(4), notes["touch"]] = True
    allowed[LENGTH] |= _NOTATED
    allowed[VELOCITY] |= len(notes) < _ENOUGH_NOTES
    allowed[TIMING, ON_TIME] |= len(notes) == 0
    allowed[BASS] = True
    return allowed
