"""How long notes sound: the pedals that hold them, and the controllers that stop them.

Times are in ticks, and `address` is the channel whose controllers act on each note.
"""

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.channels import PEDAL_DOWN, Channels
from music_transformer.midi.timeline import NEVER, Timeline

SILENCERS = (midi.ALL_SOUND_OFF, midi.ALL_NOTES_OFF)


class Pedals:
    """A file's pedals. One that is never lifted lifts at `last_end`, or with its last event."""

    def __init__(self, channels: Channels, last_end: int, sostenuto: bool = True) -> None:
        self.last_end = last_end
        self.sustain = channels.timeline(midi.SUSTAIN)
        self.sustain_lifts = self.sustain[self.sustain.value < PEDAL_DOWN]
        self.sostenuto = channels.timeline(midi.SOSTENUTO) if sostenuto else self.sustain[:0]
        is_down = self.sostenuto.value >= PEDAL_DOWN
        was_down = np.roll(is_down, 1) & (np.diff(self.sostenuto.group, prepend=-1) == 0)
        self.sostenuto_presses = self.sostenuto[is_down & ~was_down]
        self.sostenuto_lifts = self.sostenuto[~is_down]

    @property
    def are_used(self) -> bool:
        return len(self.sustain) > len(self.sustain_lifts) or len(self.sostenuto_presses) > 0

    def releases(
        self, address: np.ndarray, start: np.ndarray, end: np.ndarray, restruck: np.ndarray
    ) -> np.ndarray:
        """When each note stops sounding. One that is held stops if its key is struck again.

        The sostenuto pedal holds the keys that were down when it was pressed. The sustain pedal
        holds every note that would stop while it is down.
        """
        release, is_held = end, np.zeros(len(end), bool)
        if len(self.sostenuto_presses):
            is_held = self.sostenuto_presses.last_tick(address, end - 1) >= start
            is_held &= self.sostenuto.value_at(address, end, 0) >= PEDAL_DOWN
            lift = self._lift(self.sostenuto, self.sostenuto_lifts, address, end)
            release = np.where(is_held, lift, end)
        is_sustained = self.sustain.value_at(address, release, 0) >= PEDAL_DOWN
        lift = self._lift(self.sustain, self.sustain_lifts, address, release)
        release = np.where(is_sustained, lift, release)
        return np.where(is_held | is_sustained, np.minimum(release, restruck), end)

    def _lift(
        self, moves: Timeline, lifts: Timeline, address: np.ndarray, tick: np.ndarray
    ) -> np.ndarray:
        """When a pedal that is down at a tick comes up."""
        lift = lifts.next_tick(address, tick)
        stuck = lift == NEVER
        lift[stuck] = np.maximum(moves.last_tick(address[stuck], NEVER), self.last_end)
        return np.maximum(lift, tick)
