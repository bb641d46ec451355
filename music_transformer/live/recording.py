"""Both sides of an exchange, as they were played."""

from array import array

import numpy as np

from music_transformer.generation.performance.pedalling import with_pedal
from music_transformer.live.events import Note, Pedal
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.pairing import pair_notes
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MAX_SECONDS, notes_of
from music_transformer.midi.writing import note_offs

PLAYER, ANSWER = range(2)  # the sides, each with the track and the channel of that number
_NAMES = b"Player", b"Answer"
_TICKS_A_SECOND = 1000  # of a blank file


class Recording:
    """It takes 11 bytes an event, and is all that grows while an exchange goes on."""

    def __init__(self) -> None:
        self.has_notes = False
        self._times = array("d")
        self._messages = bytearray()  # MIDI's three bytes for each

    def add(self, side: int, event: Note | Pedal) -> None:
        if isinstance(event, Pedal):
            message = midi.CONTROL | side, midi.SUSTAIN, event.value
        else:
            status = midi.NOTE_ON if event.velocity else midi.NOTE_OFF
            message = status | side, event.pitch, event.velocity
            self.has_notes = True
        self._times.append(event.time)
        self._messages.extend(message)

    def file(self, now: float) -> tuple[MidiFile, Piece]:
        """A file that begins with the first note, and the player's notes in it.

        Any key or pedal that is still down comes up `now`.
        """
        status, a, b = np.array(self._messages).reshape(-1, 3).T
        times = np.array(self._times)
        origin = times[status == midi.NOTE_ON | PLAYER][0]
        ticks = np.rint(np.maximum(times - origin, 0) * _TICKS_A_SECOND)
        played = make_events(ticks, status & 0xF, status, a, b)

        file = MidiFile.blank()
        for side, name in enumerate(_NAMES[: played["track"].max() + 1]):  # a primer has no answer
            piano = make_events(0, side, midi.PROGRAM | side, 0, 0)
            file = file.named(side, name).with_added(piano)
        file = file.with_added(played, *_endings(played, round((now - origin) * _TICKS_A_SECOND)))
        if file.events["tick"].max() > MAX_SECONDS * _TICKS_A_SECOND:  # too long to be read back
            return file, Piece.of([], [], [])
        notes = notes_of(file)
        player = notes[notes.track == PLAYER]
        return with_pedal(file, player), player


def _endings(played: np.ndarray, tick: int) -> list[np.ndarray]:
    """Events that lift the keys and the pedal that are still down."""
    notes = pair_notes(played)
    hung = played[notes.on[notes.off < 0]]
    endings = [note_offs(hung, np.full(len(hung), tick))]
    if played["b"][played["status"] == midi.CONTROL | PLAYER][-1:].any():
        endings.append(make_events(tick, PLAYER, midi.CONTROL | PLAYER, midi.SUSTAIN, 0))
    return endings
