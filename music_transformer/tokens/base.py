"""What every tokenizer provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import DataConfig, Layout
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
        buckets  (batch, tokens, n, vocabulary)  learned scores for each next token's logit
        allowed  (batch, tokens, vocabulary)     the grammar
        marks    (batch, tokens, 3)              time, pitch and voice, on a grid only
        given    (batch, tokens, notes, n)       features of the given notes in view, if it has any
        """

    @abstractmethod
    def skip(self, ids: np.ndarray) -> None:
        """Take in `ids` without describing them, which is far cheaper."""

    def forget(self) -> None:  # noqa: B027
        """Let no echo reach back before this moment."""

    def select(self, rows: np.ndarray) -> Self:
        """A copy that holds these rows. Every array of a state has a row for each."""
        chosen = copy(self)
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        vars(chosen).update({name: array[rows] for name, array in arrays.items()})
        return chosen


class Traits(NamedTuple):
    """What sampling can keep steady."""

    of_token: np.ndarray  # (vocabulary, traits): how far each token has each
    keys_down: np.ndarray  # 1 for a token that strikes a key, and -1 for one that releases it


class Lesson(NamedTuple):
    """Tokens to learn or to score, and the state to read them with, which holds any given notes."""

    ids: np.ndarray
    state: State


class Take(ABC):
    """The plan for one stretch of new music: what the model hears first, and what it may write."""

    prompt: np.ndarray

    def state(self, blank: State) -> State:
        """The state to read the prompt with."""
        return blank

    def steer(self, logits: np.ndarray, state: State) -> np.ndarray:
        """The model's logits, (batch, vocabulary), with probability moved between tokens."""
        return logits

    def lean(self, state: State) -> np.ndarray | float:
        """What to add to the logits."""
        return 0.0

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

    layout: Layout
    voices: ClassVar[int | None]  # parts, told by a note's channel; None if it has instruments
    columns: ClassVar[tuple[str, ...]]  # of a packed piece

    temperature: ClassVar[float] = 1.0  # the default for sampling
    traits: Traits | None = None

    @property
    def start(self) -> int:
        return self.layout.vocabulary - 2

    @property
    def end(self) -> int:
        return self.layout.vocabulary - 1

    def checked(self, ids: ArrayLike) -> np.ndarray:
        """`ids` from a caller as an array, or an error."""
        array, size = np.asarray(ids), self.layout.vocabulary
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size):
            raise MusicTransformerError(f"token ids must be whole numbers from 0 to {size - 1}")
        return array.astype(np.int64)

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of each id: its kind, and after a colon any value."""

    @abstractmethod
    def encode(self, piece: Piece) -> np.ndarray: ...

    @abstractmethod
    def decode(self, ids: ArrayLike) -> Piece: ...

    @abstractmethod
    def pack(self, piece: Piece) -> np.ndarray:
        """What a corpus stores: bytes, (columns, rows)."""

    @abstractmethod
    def unpack(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The ids of a packed piece."""

    def packed_notes(self, columns: Sequence[np.ndarray]) -> Piece:
        return self.decode(self.unpack(columns))

    @abstractmethod
    def varied(
        self, columns: Sequence[np.ndarray], data: DataConfig, random: np.random.Generator
    ) -> Lesson:
        """A packed piece, augmented."""

    def lesson(self, columns: Sequence[np.ndarray], random: np.random.Generator) -> Lesson:
        """A packed piece as it is."""
        return Lesson(self.unpack(columns), self.state())

    @abstractmethod
    def state(self) -> State:
        """One row, before any token."""

    def opening(self, sample: Callable[[int], np.ndarray]) -> tuple[float, tuple[int, int] | None]:
        """The tempo and metre of music from nothing. `sample` draws a piece's first tokens."""
        return 120, None

    @abstractmethod
    def take(
        self, primer: Piece, join: float, seconds: float, instruments: Sequence[int] = ()
    ) -> Take:
        """A plan for `seconds` of music from the time `join`, after the primer's notes."""
