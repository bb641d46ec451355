"""A file's parts: what one track plays on one channel. A part's number is track * 16 + channel."""

import re

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.piece import DRUMS, Piece

RECENT_NOTES = 200  # the part that played most of these goes on
_MELODY = re.compile(r"melod|vocal|\b(voice|lead|tune)\b", re.IGNORECASE)
_SINGLE_LINE = 0.9  # of a melody's notes start alone


def last_parts(piece: Piece) -> dict[int, int]:
    """The part of each instrument that still has a channel at the end."""
    last, instrument = np.zeros(16, np.int64), piece.instrument
    last[piece.channel] = instrument
    current = last[piece.channel] == instrument
    return {
        number: leading_part(piece[current & (instrument == number)])
        for number in np.unique(instrument[current]).tolist()
    }


def places(piece: Piece) -> np.ndarray:
    return piece.track * 16 + piece.channel


def leading_part(piece: Piece) -> int:
    return int(np.bincount(places(piece)[-RECENT_NOTES:]).argmax())


def voice_parts(piece: Piece, voices: int) -> np.ndarray:
    """A part for each voice if the piece has as many; else its leading part for all."""
    notes = piece.pitched()
    if not len(notes):
        return np.arange(voices)
    parts = np.unique(places(notes))
    return parts if len(parts) == voices else np.full(voices, leading_part(notes))


def seats(
    file: MidiFile, known: dict[int, int], instruments: list[int], tick: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each instrument's part, and the events that set up a new track for those not `known`."""
    status = file.events["status"][file.events["status"] < midi.SYSEX]
    touched, played = set(status & 0xF), set(status[status & 0xF0 == midi.NOTE_ON] & 0xF)
    free = sorted(set(range(16)) - played - {midi.DRUM_CHANNEL}, key=lambda n: (n in touched, n))
    parts, track, entries = dict(known), int(file.events["track"].max()), [file.events[:0]]
    for instrument in (number for number in instruments if number not in known):
        require(free or instrument == DRUMS, "no MIDI channel is left for a new instrument")
        track, channel = track + 1, midi.DRUM_CHANNEL if instrument == DRUMS else free.pop(0)
        parts[instrument] = track * 16 + channel
        entries.append(make_events(tick, track, midi.PROGRAM | channel, max(instrument, 0), 0))
        if channel in touched:
            controls = (midi.RESET_CONTROLLERS, midi.VOLUME), (0, 100)
            entries.append(make_events(tick, track, midi.CONTROL | channel, *controls))
    return np.array([parts[number] for number in instruments], int), np.concatenate(entries)


def part_names(piece: Piece) -> dict[int, str]:
    """The pitched parts in the file's order, by their track's name or else their instrument's."""
    return {i: piece.parts[i].name for i in np.unique(piece.pitched().part).tolist()}


def melody_part(piece: Piece) -> int | None:
    """Of several parts: the one named as a melody, or else the highest, if it is a single line."""
    notes = piece.pitched()
    parts = np.flatnonzero(np.bincount(notes.part)).tolist()
    if len(parts) < 2:
        return None
    for part in parts:
        alone = sum(piece.parts[other].track == piece.parts[part].track for other in parts) == 1
        if alone and _MELODY.search(piece.parts[part].name):
            return part
    highest = max(parts, key=lambda part: notes.pitch[notes.part == part].mean())
    gaps = np.diff(notes.start[notes.part == highest], prepend=-1)
    return highest if (gaps > 0.03).mean() >= _SINGLE_LINE else None
