"""The tokenizer for music as it is played: one instrument, free in time, with dynamics."""

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.piece import Piece
from music_transformer.tokens import performance_events
from music_transformer.tokens.base import Take, Tokenizer
from music_transformer.tokens.note_state import LAYOUT, NoteState
from music_transformer.tokens.performance_take import PerformanceTake


class PerformanceTokenizer(Tokenizer):
    """The paper's performance events. It applies the pedal, merges instruments and drops drums."""

    layout = LAYOUT
    stretches, voices = True, 1

    def prepare(self, piece: Piece) -> Piece:
        notes = piece.pitched().sustained()
        return notes[np.lexsort((notes.pitch, notes.start))]

    def encode_prepared(self, piece: Piece) -> np.ndarray:
        return performance_events.encode(piece)

    def decode(self, ids: ArrayLike) -> Piece:
        return performance_events.decode(self.checked(ids))

    def state(self) -> NoteState:
        return NoteState()

    def take(self, primer: Piece, join: float, seconds: float) -> Take:
        return PerformanceTake(primer.pitched(), join, seconds)
