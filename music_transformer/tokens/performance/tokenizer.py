"""The tokenizer of performance events."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import TokenizerConfig
from music_transformer.midi.parts import melody_part
from music_transformer.midi.piece import Part, Piece
from music_transformer.tokens.notes import NoteTokenizer, pack
from music_transformer.tokens.performance import codec, features
from music_transformer.tokens.performance.attributes import NO_ATTRIBUTES, Attributes
from music_transformer.tokens.performance.given import NOTHING, Given
from music_transformer.tokens.stream import LookUp

MELODY_PART = 1  # of a packed piece; all its other notes are in part 0


class PerformanceTokenizer(NoteTokenizer):
    """The paper's performance events. It applies the pedal, merges instruments and drops drums.

    `settings` are those of `TokenizerConfig`.
    """

    parts = Part("Piano"), Part("Melody")
    part_codes = np.array([0, 16])
    # Each long shift, and each release of a pedalled chord, is unlikely by itself. With those cut
    # off too, the music grows denser and drier until it loops.
    top_p_among = codec.ONS

    def __init__(self, **settings: Any) -> None:
        self.config = TokenizerConfig(name="performance", **settings)
        self.layout = features.layout(self.config)

    @property
    def names(self) -> list[str]:
        return codec.names()

    def prepare(self, piece: Piece) -> Piece:
        notes = piece.pitched().sustained(sostenuto=False)  # as note-seq has it
        return notes[np.lexsort((notes.pitch, notes.start))]

    def pack(self, piece: Piece) -> np.ndarray:
        """The melody is kept apart, for a model that learns to accompany."""
        notes = self.prepare(piece)
        is_melody = notes.part == melody_part(piece)
        return pack(notes.with_parts(is_melody * MELODY_PART, self.parts), self.part_codes)

    def encode_prepared(self, piece: Piece) -> np.ndarray:
        return codec.encode(piece)

    def decode(self, ids: ArrayLike) -> Piece:
        return codec.decode(self.checked(ids))

    def state(
        self, given: Given = NOTHING, attributes: Attributes = NO_ATTRIBUTES
    ) -> features.PerformanceState:
        return features.PerformanceState(self.config, given, attributes)

    def expand(self, compact: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
        return features.expand(self.config, compact, look_up)
