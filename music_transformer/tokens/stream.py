"""Schemes that write a piece as one stream of ids, and the state that follows such a stream."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Layout, TokenizerConfig
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece
from music_transformer.tokens.base import Arrays, Columns, Tokenizer


class LookUp(Protocol):
    def __call__(self, table: np.ndarray, index: Any) -> Any:
        """The table's rows, as a new array of the index's library, on the index's device."""


def look_up(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """NumPy's `LookUp`."""
    return table.take(index, axis=0)


class Batched:
    """Something that follows a batch. Each of its NumPy attributes has a row for each stream."""

    def select(self, rows: np.ndarray) -> Self:
        """An independent copy that holds these rows. A row may be named several times."""
        chosen = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(chosen, name, value[rows])
            elif isinstance(value, Batched):
                setattr(chosen, name, value.select(rows))
        return chosen


class Snapshot(Protocol):
    """Where one stream stands after its last token. Each scheme adds what it knows of the notes."""

    @property
    def clock(self) -> int:
        """The time, in the scheme's own unit."""


class State[SnapshotT: Snapshot](Batched, ABC):
    """What the tokens so far imply, for a batch of streams. Training and sampling share it."""

    @abstractmethod
    def read(self, ids: np.ndarray) -> Arrays:
        """Take in `ids`, (batch, tokens), and give the model's inputs for the moment after each.

        labels   (batch, tokens, n)              rows of one embedding table, to be summed
        keys     (batch, tokens, 128)            the pitches that sound
        buckets  (batch, tokens, n, vocabulary)  which learned scores each next token's logit gets
        allowed  (batch, tokens, vocabulary)     the grammar
        marks    (batch, tokens, 3)              time, pitch and voice, for chorales only
        given    (batch, tokens, notes, n)       features of the given notes in view, if it has any
        """

    def read_compact(self, ids: np.ndarray) -> Arrays:
        """As `read`, but in a smaller form that the tokenizer's `expand` completes."""
        return self.read(ids)

    @abstractmethod
    def skip(self, ids: np.ndarray) -> None:
        """Take in `ids` without working out the model's inputs, which is far cheaper."""

    @abstractmethod
    def forget(self) -> None:
        """Let no echo reach back before this moment."""

    @abstractmethod
    def snapshots(self) -> list[SnapshotT]:
        """One for each row, for generation's constraints and guidance. The next token ends it."""


class StreamTokenizer(Tokenizer):
    """The two last ids of every vocabulary start and end a piece; `encode` writes neither."""

    config: TokenizerConfig
    layout: Layout
    top_p_among = slice(None)  # the ids of which top-p may cut the least likely

    @property
    def start(self) -> int:
        return self.layout.vocabulary - 2

    @property
    def end(self) -> int:
        return self.layout.vocabulary - 1

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """For each id: its kind, and after a colon any value."""

    @abstractmethod
    def encode(self, piece: Piece) -> np.ndarray: ...

    @abstractmethod
    def decode(self, ids: ArrayLike) -> Piece: ...

    @abstractmethod
    def unpack(self, columns: Columns) -> np.ndarray:
        """The ids of a packed piece."""

    @abstractmethod
    def state(self) -> State:
        """For one stream, before any token."""

    def expand(self, compact: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
        """From the arrays of `State.read_compact` to those of `State.read`. Others pass through."""
        return compact

    def checked(self, ids: ArrayLike) -> np.ndarray:
        """A caller's ids as an array, or an error if they are not in the vocabulary."""
        array = np.asarray(ids)
        last = self.layout.vocabulary - 1
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() > last):
            raise MusicTransformerError(f"token ids must be whole numbers from 0 to {last}")
        return array.astype(np.int64)
