"""The rule that no new note begins on a key that the primer still holds.

In a MIDI file, the old note's release would end the new one. The model cannot be trusted with this:
it hears only the end of a primer, and a long last chord cut short.
"""

import numpy as np

from music_transformer.midi.piece import DRUMS, Piece


class HeldKeys:
    def __init__(self, primer: Piece) -> None:
        self._until = np.zeros((128 - DRUMS, 128))  # (instrument, key), with the drums first
        np.maximum.at(self._until, (primer.instrument - DRUMS, primer.pitch), primer.end)

    def free_from(self) -> np.ndarray:
        """The second from which each key is free, (128,), for a model that has no instruments."""
        return self._until.max(axis=0)

    def are_free(self, notes: Piece) -> np.ndarray:
        """Whether each note's key is free on its own instrument when the note starts."""
        return notes.start >= self._until[notes.instrument - DRUMS, notes.pitch] - 1e-6
