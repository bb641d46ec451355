"""Writing sustain as pedal.

Performance events know only how long a note sounds, so a pedalled arpeggio comes out as twenty keys
that are all held down. Here the keys come up when the hand moves on, and the pedal holds the sound:

    before  C3 ==========            after  C3 ===.......
            G3    =======                   G3    ===....
            E4       ====                   E4       ====
                                         pedal  [_______]

A pedal holds every note of its channel. So it is down only between two *dampings*, the moments at
which some note has to stop, and every note sounds for exactly as long as it did.
"""

from dataclasses import dataclass

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.channels import PEDAL_DOWN, port_address
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.pedals import SILENCERS
from music_transformer.midi.piece import Piece, next_of_same
from music_transformer.midi.reading import Reading
from music_transformer.midi.timeline import NEVER

_HAND_SPAN = 12  # semitones from a key, within which a later note is taken to be for the same hand
# In seconds:
_SHORTEST_KEY = 0.08  # notes that begin sooner after a note are in its chord
_LONGEST_STAY = 0.5  # after this, a hand leaves its key for a note in any register
_DAMPING = 0.04  # from a damping until the pedal may go down again
_CATCH = 0.02  # from a key's going down to the pedal's, and from there to the key's coming up
_WORTH_A_PEDAL = 0.1  # by which a press must shorten some key

_PEDAL_CHANGERS = (midi.SUSTAIN, midi.SOSTENUTO, midi.HOLD, midi.RESET_CONTROLLERS, *SILENCERS)
_FULLY_DOWN = 127


def with_pedal(file: MidiFile, given: Piece) -> MidiFile:
    """The file, sounding the same, with pedal and shorter keys for all but the `given` notes."""
    reading = Reading.of(file)
    piece = reading.piece()
    is_new = ~piece.is_in(given)
    addresses = reading.addresses(slice(None))

    events, pedal_events = file.events.copy(), []
    for address in np.unique(addresses[is_new]).tolist():
        channel = _Channel.of(reading, address, addresses == address, is_new)
        for press in channel.presses():
            note_offs = channel.note_offs[press.notes]
            events["tick"][note_offs] = press.key_ups
            status = midi.CONTROL | address % midi.CHANNELS
            ticks, values = (press.down, press.up), (_FULLY_DOWN, press.value_after)
            # A DAW gives each track an instrument of its own, even if they share a channel.
            for track in set(events["track"][note_offs].tolist()):
                pedal_events.append(make_events(ticks, track, status, midi.SUSTAIN, values))
    return file.with_events(events, *pedal_events)


@dataclass(frozen=True)
class _Press:
    """One press of the pedal, and the notes that it holds. Times are in ticks."""

    down: int
    up: int
    value_after: int
    notes: np.ndarray
    key_ups: np.ndarray


@dataclass(frozen=True)
class _Channel:
    """The notes that one pedal acts on, from the first new one, in order. Times are in ticks."""

    reading: Reading
    address: int
    key: np.ndarray
    start: np.ndarray
    end: np.ndarray
    is_new: np.ndarray
    note_offs: np.ndarray  # rows of the file's events

    @classmethod
    def of(
        cls, reading: Reading, address: int, is_here: np.ndarray, is_new: np.ndarray
    ) -> "_Channel":
        note_ons = reading.file.events[reading.notes.on]
        first_new = note_ons["tick"][is_here & is_new].min()
        rows = is_here & (reading.notes.end >= first_new)
        notes, note_ons = reading.notes[rows], note_ons[rows]
        key = note_ons["a"].astype(int)
        return cls(reading, address, key, note_ons["tick"], notes.end, is_new[rows], notes.off)

    def presses(self) -> list[_Press]:
        own_moves = self._own_moves()
        is_struck_again = self.is_new & (next_of_same(self.key, self.start) == self.end)
        dampings = np.unique(np.concatenate([[0], self.end[~is_struck_again], own_moves]))
        # For each note, the last damping before its end. Its key has to stay down over that one.
        damping = dampings[np.maximum(dampings.searchsorted(self.end) - 1, 0)]
        down = np.maximum(self._later(damping, _DAMPING), self._later(self.start, _CATCH))
        key_up = np.maximum(self._hand_leaves(), self._later(down, _CATCH))

        own_value = self.reading.channels.value_at(midi.SUSTAIN, self.address, damping)
        can_be_held = self.is_new & (own_value < PEDAL_DOWN) & ~np.isin(self.end, own_moves)
        # One key stays to the very end, which is where a continuation of this file would begin.
        can_be_held[np.flatnonzero(self.end == self.end.max())[-1]] = False
        held = np.flatnonzero(can_be_held & (key_up < self.end))
        held = held[damping[held].argsort(kind="stable")]

        seconds = self.reading.tempo.seconds
        saved = seconds(self.end) - seconds(key_up)
        last_given = self.end[~self.is_new].max(initial=0)
        presses = []
        for notes in np.split(held, np.flatnonzero(np.diff(damping[held])) + 1):
            if saved[notes].max(initial=0) >= _WORTH_A_PEDAL:
                up = self.end[notes].max()
                value_after = own_value[notes[0]] if up < last_given else 0  # a user's half pedal
                presses.append(_Press(down[notes].min(), up, value_after, notes, key_up[notes]))
        return presses

    def _own_moves(self) -> np.ndarray:
        """The ticks at which the file itself moves a pedal, or stops the channel's notes."""
        channels = self.reading.channels
        moves = channels.changes(*_PEDAL_CHANGERS).since(self.address, 0)
        resets = channels.resets.since(int(port_address(self.address)), 0)
        return np.concatenate([moves.tick, resets.tick])

    def _hand_leaves(self) -> np.ndarray:
        """For each note, the later onset that its hand moves on to, or NEVER."""
        leaves = _first_from(self.start, self._later(self.start, _LONGEST_STAY))
        after_its_chord = self._later(self.start, _SHORTEST_KEY)
        for key in np.unique(self.key):
            notes, nearby = self.key == key, abs(self.key - key) <= _HAND_SPAN
            next_nearby = _first_from(self.start[nearby], after_its_chord[notes])
            leaves[notes] = np.minimum(leaves[notes], next_nearby)
        return leaves

    def _later(self, ticks: np.ndarray, seconds: float) -> np.ndarray:
        """A tick later at least, however coarse the file's ticks are."""
        tempo = self.reading.tempo
        later = np.rint(tempo.ticks(tempo.seconds(ticks) + seconds)).astype(np.int64)
        return np.maximum(later, ticks + 1)


def _first_from(onsets: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """For each tick, the first onset that is not before it, or NEVER."""
    return np.append(onsets, NEVER)[onsets.searchsorted(ticks)]
