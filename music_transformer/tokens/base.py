"""What every tokenizer provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Layout
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece

Arrays = dict[str, np.ndarray]


class State(ABC):
    """What the tokens so far imply, for a batch of rows. Training and sampling share it."""

    @abstractmethod
    def read(self, ids: np.ndarray) -> Arrays:
        """Take in `ids`, (batch, tokens), and give the model's inputs for the moment after each.

        labels   (batch, tokens, n)              rows of one embedding table, to be summed
        keys     (batch, tokens, 128)            the pitches that sound
        buckets  (batch, tokens, 2, vocabulary)  two learned scores for each next token's logit
        allowed  (batch, tokens, vocabulary)     the grammar
        marks    (batch, tokens, 3)              time, pitch and voice, on a grid only
        """

    @abstractmethod
    def skip(self, ids: np.ndarray) -> None:
        """Take in `ids` without describing them, which is far cheaper."""

    def select(self, rows: np.ndarray) -> Self:
        """A copy that holds these rows. Every attribute of a state is an array of rows."""
        copy = object.__new__(type(self))
        vars(copy).update({name: value[rows] for name, value in vars(self).items()})
        return copy


class Take(ABC):
    """The plan for one stretch of new music: what the model hears first, and what it may write."""

    prompt: np.ndarray

    @abstractmethod
    def restrict(self, allowed: np.ndarray, state: State) -> np.ndarray:
        """Narrow the grammar, (batch, vocabulary), so that the music stays playable."""

    @abstractmethod
    def progress(self, state: State) -> np.ndarray:
        """The share of the stretch that each row has written; 1 or more when it is done."""

    @abstractmethod
    def notes(self, ids: np.ndarray) -> Piece:
        """The notes that one row's tokens add, on the primer's clock."""


class Tokenizer(ABC):
    """The two last ids of every vocabulary start and end a piece; `encode` writes neither."""

    layout: ClassVar[Layout]
    stretches: ClassVar[bool]  # whether playing a piece faster changes its tokens
    voices: ClassVar[int]  # the parts that it writes; a decoded note's channel says which

    @property
    def start(self) -> int:
        return self.layout.vocabulary - 2

    @property
    def end(self) -> int:
        return self.layout.vocabulary - 1

    def encode(self, piece: Piece) -> np.ndarray:
        return self.encode_prepared(self.prepare(piece))

    def checked(self, ids: ArrayLike) -> np.ndarray:
        """`ids` from a caller as an array, or an error."""
        array, size = np.asarray(ids), self.layout.vocabulary
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size):
            raise MusicTransformerError(f"token ids must be whole numbers from 0 to {size - 1}")
        return array.astype(np.int64)

    @abstractmethod
    def prepare(self, piece: Piece) -> Piece:
        """The notes as this scheme hears them, in its order. A corpus stores these."""

    @abstractmethod
    def encode_prepared(self, piece: Piece) -> np.ndarray: ...

    @abstractmethod
    def decode(self, ids: ArrayLike) -> Piece: ...

    @abstractmethod
    def state(self) -> State:
        """One row, before any token."""

    @abstractmethod
    def take(self, primer: Piece, join: float, seconds: float) -> Take:
        """A plan for `seconds` of music from the time `join`, after the primer's notes."""
