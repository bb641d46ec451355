"""Which notes go on which staff."""

import re
from dataclasses import dataclass

import numpy as np

from music_transformer.midi.instruments import short_name
from music_transformer.midi.piece import Part, Piece
from music_transformer.render.notation import clefs
from music_transformer.render.notation.beats import Layout
from music_transformer.render.notation.hands import is_right_hand

_KEYBOARDS = {*range(9), *range(16, 22), 46}  # pianos, organs, the accordion and the harp
_HAND = re.compile(r"[\s,(-]*\b((right|left)( hand)?|[rl]\.?h)\b[.)]*", re.IGNORECASE)
_LOWEST_IN_TREBLE, _HIGHEST_IN_BASS = 55, 64


@dataclass(frozen=True)
class Staff:
    notes: Piece
    clefs: list[clefs.Clef]  # one for each bar


@dataclass(frozen=True)
class Player:
    """One of the score's parts."""

    name: str
    part: Part
    staves: list[Staff]


def players_of(piece: Piece, layout: Layout) -> list[Player]:
    """In the file's order, but with the drums last."""
    played = [(piece.parts[index], piece[piece.part == index]) for index in np.unique(piece.part)]
    played.sort(key=lambda pair: pair[0].is_drum)
    players = []
    while played:
        part, notes = played.pop(0)
        name = part.name
        if part.instrument not in _KEYBOARDS:
            notes = notes.sustained()  # only a keyboard's pedal is written
        if played and _are_two_hands(part, notes, *played[0]):
            other, other_notes = played.pop(0)
            right, left = sorted([notes, other_notes], key=lambda hand: -hand.pitch.mean())
            name = _shared_name(part, other)
            staves = _grand_staff(right, left, layout)
        elif _needs_two_staves(part, notes):
            is_right = is_right_hand(notes, layout)
            staves = _grand_staff(notes[is_right], notes[~is_right], layout)
        else:
            choices = clefs.usual_clefs(part, notes)
            staves = [Staff(notes, clefs.clefs_by_bar(notes, choices, layout))]
        players.append(Player(name, part, staves))
    return players


def _grand_staff(right: Piece, left: Piece, layout: Layout) -> list[Staff]:
    return [
        Staff(right, clefs.clefs_by_bar(right, (clefs.TREBLE, clefs.BASS), layout)),
        Staff(left, clefs.clefs_by_bar(left, (clefs.BASS, clefs.TREBLE), layout)),
    ]


def _are_two_hands(one: Part, notes: Piece, other: Part, other_notes: Piece) -> bool:
    """Neighbours on one keyboard: named as hands, or a high and a low one that are named alike."""
    if one.instrument not in _KEYBOARDS or one.instrument != other.instrument:
        return False
    if _HAND.search(one.name) and _HAND.search(other.name):
        return True
    low, high = sorted(np.median(each.pitch) for each in (notes, other_notes))
    return _unnumbered(one) == _unnumbered(other) and low < clefs.ALTO.middle <= high


def _unnumbered(part: Part) -> str:
    return part.name.rstrip("0123456789 ")


def _shared_name(one: Part, other: Part) -> str:
    name = _unnumbered(one) if _unnumbered(one) == _unnumbered(other) else _HAND.sub("", one.name)
    return name.strip() or short_name(one.instrument)


def _needs_two_staves(part: Part, notes: Piece) -> bool:
    """Whether a keyboard, or another part that plays chords, is too wide for either clef."""
    if part.is_drum or part.program in clefs.GUITARS:
        return False
    low, high = np.percentile(notes.pitch, [2, 98], method="nearest")
    if part.program in _KEYBOARDS:
        return bool(low < _LOWEST_IN_TREBLE and high > _HIGHEST_IN_BASS)
    plays_chords = np.mean(np.diff(notes.start, prepend=-1) < 0.05) > 0.4
    return bool(plays_chords and low < _LOWEST_IN_TREBLE - 5 and high > _HIGHEST_IN_BASS + 5)
