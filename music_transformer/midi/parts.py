"""Choosing among a piece's parts: by name or number, the melody, and those that go on."""

import re
from collections.abc import Iterable

import numpy as np

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.instruments import has_words, instrument_name
from music_transformer.midi.piece import Piece

_MOST_LISTED = 32
_RECENT_NOTES = 200
_MELODY_NAME = re.compile(r"melod|vocal|\b(voice|lead|tune)\b", re.IGNORECASE)
_SINGLE_LINE = 0.9  # of a melody's notes start alone
_CHORD_SECONDS = 0.03


def list_parts(piece: Piece) -> str:
    """The numbers and names that `find_part` takes, for a message: "1 Flute, 2 Bass"."""
    listed = [f"{number} {part.name}" for number, part in enumerate(piece.parts, 1)]
    return ", ".join(listed[:_MOST_LISTED] + ["..."] * (len(listed) > _MOST_LISTED))


def find_part(piece: Piece, wanted: int | str) -> int:
    """The index in `piece.parts` of the part with a name, or with a number counted from 1.

    A name is the part's own, its track's or its General MIDI instrument's, in any case. Some of its
    words will do, if only one part has them.
    """
    found = _matches(piece, str(wanted).strip())
    if len(found) == 1:
        return found[0]
    problem = "several tracks are" if found else "no track is"
    raise MusicTransformerError(
        f"{problem} {wanted!r}: choose by name or number with --track ({list_parts(piece)})"
    )


def find_parts(piece: Piece, wanted: int | str | Iterable[int | str]) -> list[int]:
    """The indices of one part or several. A string may list them, with commas between."""
    if isinstance(wanted, str):
        is_one_name = "," not in wanted or len(_matches(piece, wanted.strip(), whole=True)) == 1
        wanted = [wanted] if is_one_name else wanted.split(",")
    elif not isinstance(wanted, Iterable):
        wanted = [wanted]
    return sorted({find_part(piece, each) for each in wanted})


def _matches(piece: Piece, wanted: str, whole: bool = False) -> list[int]:
    """The parts that answer to `wanted` in the most exact way that any does."""
    names = [part.name for part in piece.parts]
    numbers = [str(number) for number in range(1, len(names) + 1)]
    track_names = [part.track_name for part in piece.parts]
    instruments = [instrument_name(part.instrument) for part in piece.parts]
    for labels in (numbers, names, track_names, instruments):
        found = [i for i, label in enumerate(labels) if label.casefold() == wanted.casefold()]
        if found and wanted:
            return found
    if not whole and not wanted.isdigit():
        for labels in (names, instruments):
            if found := [i for i, label in enumerate(labels) if has_words(label, wanted)]:
                return found
    return []


def playing_parts(piece: Piece) -> list[int]:
    """The indices of the parts that have notes."""
    return np.flatnonzero(np.bincount(piece.part)).tolist()


def mean_pitches(piece: Piece) -> np.ndarray:
    """Of each part, (parts,). It is 0 for one without notes."""
    totals = np.bincount(piece.part, piece.pitch, minlength=len(piece.parts))
    return totals / np.maximum(np.bincount(piece.part, minlength=len(piece.parts)), 1)


def melody_part(piece: Piece) -> int | None:
    """Of several parts: the one named as a melody, or else the highest, if it is a single line."""
    notes = piece.pitched()
    parts = playing_parts(notes)
    if len(parts) < 2:
        return None
    for index in parts:
        if _MELODY_NAME.search(piece.parts[index].track_name):
            return index
    highest = int(mean_pitches(notes).argmax())
    waits = np.diff(notes.start[notes.part == highest], prepend=-1)
    return highest if (waits > _CHORD_SECONDS).mean() >= _SINGLE_LINE else None


def recent(piece: Piece) -> Piece:
    """The last notes, which show what goes on."""
    return piece[-_RECENT_NOTES:]


def leading_part(piece: Piece) -> int:
    """The part that played most of the last notes."""
    return int(np.bincount(recent(piece).part).argmax())


def current_notes(piece: Piece) -> Piece:
    """The notes of each part's last instrument, less those of parts that have lost their channel.

    A part loses its channel to one that enters there after its last note, with another instrument.
    """
    rows, instrument = np.arange(len(piece)), piece.instrument
    first, last = np.zeros((2, len(piece.parts)), int)
    first[piece.part[::-1]], last[piece.part] = rows[::-1], rows
    playing = sorted(playing_parts(piece), key=lambda index: first[index])
    latest_to_enter = {(piece.parts[i].port, piece.channel[first[i]]): i for i in playing}
    goes_on = np.zeros(len(piece.parts), bool)
    for index in playing:
        rival = latest_to_enter[piece.parts[index].port, piece.channel[first[index]]]
        is_other = instrument[last[rival]] != instrument[last[index]]
        goes_on[index] = not (is_other and first[rival] > last[index])
    return piece[goes_on[piece.part] & (instrument == instrument[last[piece.part]])]


def last_parts(piece: Piece) -> dict[int, int]:
    """For each instrument that goes on at the end, the index of its leading part."""
    notes = current_notes(piece)
    instrument = notes.instrument
    return {
        each: leading_part(notes[instrument == each]) for each in np.unique(instrument).tolist()
    }
