"""The tokenizer of chorales."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import TokenizerConfig
from music_transformer.midi.piece import Piece
from music_transformer.tokens.chorale import codec, features
from music_transformer.tokens.notes import NoteTokenizer


class ChoraleTokenizer(NoteTokenizer):
    """Four voices on a grid of sixteenths, by the file's own tempo. Dynamics are not kept.

    `settings` are those of `TokenizerConfig`.
    """

    parts = codec.PARTS
    part_codes = np.arange(codec.VOICES)

    def __init__(self, **settings: Any) -> None:
        self.config = TokenizerConfig(name="chorale", **settings)
        self.layout = features.layout(self.config)

    @property
    def names(self) -> list[str]:
        return codec.names()

    def prepare(self, piece: Piece) -> Piece:
        return codec.from_grid(codec.to_grid(piece.pitched()))

    def encode_prepared(self, piece: Piece) -> np.ndarray:
        return codec.encode(piece)

    def decode(self, ids: ArrayLike) -> Piece:
        return codec.decode(self.checked(ids))

    def state(self) -> features.ChoraleState:
        return features.ChoraleState(self.config)
