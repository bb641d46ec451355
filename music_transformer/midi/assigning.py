"""Giving a song's parts to the notes of a model that knows only voices or instruments.

Each function returns the new notes with parts that `writing.add_notes` takes.
"""

import numpy as np

from music_transformer.midi.instruments import short_name
from music_transformer.midi.parts import (
    current_notes,
    leading_part,
    mean_pitches,
    playing_parts,
    recent,
)
from music_transformer.midi.piece import DRUMS, Part, Piece


def by_voice(new: Piece, song: Piece, voices: int) -> Piece:
    """A pitched part for each voice if the song has as many, or else its leading part for all.

    A note's voice is its `part`. If the song has no pitched notes, each voice is a new part.
    """
    pitched = song.pitched()
    parts = playing_parts(pitched)
    if not parts:
        names = ["Piano"] if voices == 1 else [f"Voice {voice + 1}" for voice in range(voices)]
        return new.with_parts(new.part, [Part(name) for name in names])
    if len(parts) == voices:
        return new.with_parts(np.array(parts)[new.part], song.parts)
    return new.with_parts(leading_part(pitched), song.parts)


def by_register(new: Piece, song: Piece) -> Piece:
    """Each note goes to the part of the song whose mean pitch is nearest."""
    parts = np.array(playing_parts(song))
    distances = abs(np.arange(128)[:, None] - mean_pitches(song)[parts])
    return new.with_parts(parts[distances.argmin(axis=1)][new.pitch], song.parts)


def by_instrument(new: Piece, song: Piece) -> Piece:
    """Each note goes to the part that has its instrument: of several, the nearest in register.

    An instrument that the song lacks is a new part.
    """
    current, parts = current_notes(song), list(song.parts)
    part = np.zeros(len(new), int)
    for instrument in np.unique(new.instrument).tolist():
        rows = new.instrument == instrument
        heard = recent(current[current.instrument == instrument])
        if len(heard):
            part[rows] = by_register(new[rows], heard).part
        else:
            part[rows] = len(parts)
            parts.append(Part(short_name(instrument), max(instrument, 0), instrument == DRUMS))
    return new.with_parts(part, parts)
