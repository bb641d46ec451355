"""What a corpus needs of every scheme: to pack a piece into bytes, and to get its notes back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from music_transformer.midi.piece import Piece

Arrays = dict[str, np.ndarray]
Columns = Sequence[np.ndarray]  # a packed piece: an array of bytes for each of `Tokenizer.columns`


class Tokenizer(ABC):
    columns: ClassVar[tuple[str, ...]]  # a corpus keeps each in a file of this name

    @abstractmethod
    def pack(self, piece: Piece) -> np.ndarray:
        """What a corpus stores: bytes, (columns, rows)."""

    @abstractmethod
    def packed_notes(self, columns: Columns) -> Piece:
        """The notes of a packed piece, as far as this scheme keeps them."""
