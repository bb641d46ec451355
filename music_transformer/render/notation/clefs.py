"""A staff's clef in each bar: the one that needs the fewest ledger lines."""

from typing import NamedTuple

import numpy as np

from music_transformer.midi.piece import Part, Piece
from music_transformer.render.notation.beats import Layout
from music_transformer.render.notation.steady import steady_choices, sums_by


class Clef(NamedTuple):
    sign: str
    line: int | None
    octave: int  # -1 if it sounds an octave lower
    middle: int  # the pitch on the staff's middle line


TREBLE, BASS, ALTO = Clef("G", 2, 0, 71), Clef("F", 4, 0, 50), Clef("C", 3, 0, 60)
_HIGH_TREBLE, _LOW_TREBLE = Clef("G", 2, 1, 83), Clef("G", 2, -1, 59)
_LOW_BASS = Clef("F", 4, -1, 38)
PERCUSSION = Clef("percussion", None, 0, 0)

GUITARS, _BASSES, _VIOLA = range(24, 32), (*range(32, 40), 43), 41
_REACH = 12  # semitones from the middle line that are easy to read
# In semitones beyond that reach, averaged over a bar's notes.
_UNUSUAL_CLEF, _CLEF_CHANGE = 1.0, 6.0


def usual_clefs(part: Part, notes: Piece) -> tuple[Clef, ...]:
    """The clefs for a part on one staff, the likeliest first."""
    if part.is_drum:
        return (PERCUSSION,)
    if part.program in GUITARS:
        return _LOW_TREBLE, TREBLE, BASS
    if part.program in _BASSES:
        return _LOW_BASS, BASS, TREBLE
    if part.program == _VIOLA:
        return ALTO, TREBLE, BASS
    is_high = np.median(notes.pitch) >= ALTO.middle
    return (TREBLE, BASS, _HIGH_TREBLE) if is_high else (BASS, TREBLE, _LOW_BASS)


def clefs_by_bar(notes: Piece, choices: tuple[Clef, ...], layout: Layout) -> list[Clef]:
    """A clef changes only at a bar in which the staff plays."""
    if not len(notes):
        return [choices[0]] * len(layout.measures)
    played, bar, counts = np.unique(
        layout.measure_at(notes.start), return_inverse=True, return_counts=True
    )
    beyond = (abs(notes.pitch[:, None] - [clef.middle for clef in choices]) - _REACH).clip(min=0)
    costs = sums_by(bar, beyond, len(played)) / counts[:, None]
    costs[:, 1:] += _UNUSUAL_CLEF
    chosen = steady_choices(costs, _CLEF_CHANGE)
    last_played = played[1:].searchsorted(np.arange(len(layout.measures)), "right")
    return [choices[index] for index in chosen[last_played]]
