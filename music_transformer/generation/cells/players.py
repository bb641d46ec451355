"""New parts: the role and the density that suit each instrument, and bands to begin with."""

import numpy as np

from music_transformer.midi.instruments import MELODY, parts_named
from music_transformer.midi.piece import Part
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.tokens.cells.features import BASS_ROLE, CHORDS_ROLE, LINE_ROLE, MELODY_ROLE

_BASSES = {*range(32, 40), 43, 58}
_PLAY_CHORDS = {*range(8), *range(16, 22), 23, *range(24, 31), 46, *range(48, 55), *range(88, 96)}
_LINE_UPS = (
    ("drums", "bass", "piano", MELODY),
    ("drums", "bass", "guitar", "strings", MELODY),
    ("drums", "bass", "electric piano", "clean guitar", MELODY),
    ("drums", "bass", "nylon guitar", "piano", "strings", MELODY),
)
_TEMPOS = 80, 135
# In four quarter notes, by role. A part with no role is drums.
USUAL_NOTES = {0: 16, MELODY_ROLE: 5, BASS_ROLE: 5, CHORDS_ROLE: 12, LINE_ROLE: 4}


def role_of(part: Part) -> int:
    if part.is_drum or part.program >= FIRST_UNPITCHED_PROGRAM:
        return 0
    if part.name.casefold() == MELODY:
        return MELODY_ROLE
    if part.program in _BASSES:
        return BASS_ROLE
    return CHORDS_ROLE if part.program in _PLAY_CHORDS else LINE_ROLE


def from_low_to_high(parts: list[Part]) -> list[Part]:
    """The order in which new parts are written, so that a melody hears its accompaniment."""
    order = 0, BASS_ROLE, CHORDS_ROLE, LINE_ROLE, MELODY_ROLE
    return sorted(parts, key=lambda part: order.index(role_of(part)))


def some_line_up(random: np.random.Generator) -> list[Part]:
    return parts_named(_LINE_UPS[random.integers(len(_LINE_UPS))])


def some_tempo(random: np.random.Generator) -> int:
    return int(random.integers(*_TEMPOS))
