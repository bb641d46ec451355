"""New parts: the role, range and density that suit each instrument, and bands to begin with."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from music_transformer.midi.instruments import MELODY, parts_named
from music_transformer.midi.piece import Part
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.tokens.cells.features import BASS_ROLE, CHORDS_ROLE, LINE_ROLE, MELODY_ROLE
from music_transformer.tokens.cells.song import CellSong

_BASSES = {*range(32, 40), 43, 58}
_PLAY_CHORDS = {*range(8), *range(16, 22), 23, *range(24, 31), 46, *range(48, 55), *range(88, 96)}
_LINE_UPS = (
    ("drums", "bass", "piano", MELODY),
    ("drums", "bass", "guitar", "strings", MELODY),
    ("drums", "bass", "electric piano", "clean guitar", MELODY),
    ("drums", "bass", "nylon guitar", "piano", "strings", MELODY),
)
_RANGES = {
    0: range(35, 60),  # the drums and cymbals of a kit
    BASS_ROLE: range(26, 58),
    CHORDS_ROLE: range(33, 89),
    LINE_ROLE: range(53, 92),
    MELODY_ROLE: range(60, 89),
}
_LOW_LINES, _LOW_RANGE = {42, 47, 57, 60, 66, 67, 70}, range(38, 72)  # cello, trombone and such
_LOWEST_CEILING = 68
_TEMPOS = 80, 135
# In four quarter notes, by role. A part with no role is drums.
USUAL_NOTES = {0: 16, MELODY_ROLE: 5, BASS_ROLE: 5, CHORDS_ROLE: 12, LINE_ROLE: 4}


def role_of(part: Part) -> int:
    if part.is_drum or part.program >= FIRST_UNPITCHED_PROGRAM:
        return 0
    if part.name.casefold().startswith(MELODY):
        return MELODY_ROLE
    if part.program in _BASSES:
        return BASS_ROLE
    return CHORDS_ROLE if part.program in _PLAY_CHORDS else LINE_ROLE


def ranges(parts: Sequence[Part], song: CellSong) -> dict[int, range]:
    """The pitches that suit each part with no notes yet, by its number in the song.

    Chords stay under a tune, if the song has one in a singer's range or above.
    """
    tune = song.notes["pitch"][song.parts["is_melody"][song.notes["part"]]]
    has_notes, found = song.counts().sum(axis=0) > 0, {}
    for number, part in enumerate(parts, 1):
        role = role_of(part)
        if has_notes[number] or not (role or part.is_drum):
            continue
        pitches = _LOW_RANGE if part.program in _LOW_LINES else _RANGES[role]
        if role == CHORDS_ROLE and len(tune):
            pitches = range(pitches.start, max(int(np.median(tune)), _LOWEST_CEILING))
        found[number] = pitches
    return found


def named_apart(added: Sequence[Part], others: Sequence[Part]) -> list[Part]:
    """New parts, with a number after any name that another part has."""
    taken, parts = {part.name.casefold() for part in others}, []
    for part in added:
        names = (f"{part.name} {number}" if number > 1 else part.name for number in count(1))
        parts.append(replace(part, name=next(n for n in names if n.casefold() not in taken)))
        taken.add(parts[-1].name.casefold())
    return parts


def from_low_to_high(parts: Sequence[Part]) -> list[Part]:
    """The order in which new parts are written, so that a melody hears its accompaniment."""
    order = 0, BASS_ROLE, CHORDS_ROLE, LINE_ROLE, MELODY_ROLE
    return sorted(parts, key=lambda part: order.index(role_of(part)))


def some_line_up(random: np.random.Generator) -> list[Part]:
    return parts_named(_LINE_UPS[random.integers(len(_LINE_UPS))])


def some_tempo(random: np.random.Generator) -> int:
    return int(random.integers(*_TEMPOS))
