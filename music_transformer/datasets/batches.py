"""Endless training batches of id streams, augmented and tokenized as they are made."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Config
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.examples import make_example
from music_transformer.tokens import stream_tokenizer
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.stream import LookUp, State

# Random positions start anywhere below this, which is twice the slowest sinusoid's period.
_POSITIONS = 2**17


class Excerpt:
    """A reader of one piece's tokens from `start` on. Attention reaches no further back."""

    def __init__(
        self,
        config: Config,
        ids: np.ndarray,
        start: int = 0,
        offset: int = 0,
        state: State | None = None,
    ) -> None:
        """`ids` open with the start token. `offset` is added to every position."""
        self.ids = ids
        self.start = start
        self.offset = offset
        self.state = state or stream_tokenizer(config.tokenizer).state()
        self.at = 0  # the next token to read
        self.skip(start)

    @property
    def left(self) -> int:
        """How many tokens are still to be predicted."""
        return len(self.ids) - 1 - self.at

    def skip(self, tokens: int) -> None:
        self.state.skip(self.ids[None, self.at : self.at + tokens])
        self.at += tokens

    def copy(self) -> Self:
        twin = copy(self)
        twin.state = self.state.select(np.zeros(1, int))
        return twin

    def branch(self, tokens: int) -> Self:
        """A reader of the next tokens alone, with neither attention nor echoes reaching back."""
        branch = self.copy()
        branch.ids = self.ids[: self.at + tokens + 1]
        branch.start = self.at
        branch.state.forget()
        return branch

    def read(self, tokens: int, compact: bool = False) -> Arrays:
        """The model's inputs for the next tokens, and their `targets`, as a batch of one."""
        index = np.arange(self.at, self.at + min(tokens, self.left))[None]
        self.at += index.size
        ids = self.ids[index]
        return {
            "ids": ids,
            "targets": self.ids[index + 1],
            "positions": index + self.offset,
            "depth": index - self.start,
            **(self.state.read_compact(ids) if compact else self.state.read(ids)),
        }


def _joined(parts: Sequence[Arrays], axis: int) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


@dataclass(frozen=True)
class Batches:
    """Rows are always full: where one piece ends the next begins, and `depth` keeps them apart.

    With memory, each row of a batch goes on from the same row of the one before, through a whole
    piece in one transposition. Without it, each row is a fresh crop from a random place.

    All that is random follows from `seed` and a count. So a batch's `place` array is all that it
    takes to go on from there, and any number of workers make the same batches.
    """

    config: Config
    corpus: Corpus
    pieces: Sequence[int]
    seed: Sequence[int]

    def after(self, place: ArrayLike | None, turn: int = 0, turns: int = 1) -> Iterator[Arrays]:
        """From the beginning if `place` is None.

        Of `turns` workers, this one has the turn `turn`. With memory each batch goes on from the
        one before, so a worker then makes its share of the rows of every batch.
        """
        if self.config.training.memory:
            beginning = np.zeros((self.config.training.batch_size, 2), int)
            place = beginning if place is None else np.asarray(place).copy()
            return self._continuous(place, np.array_split(np.arange(len(place)), turns)[turn])
        first = 0 if place is None else np.asarray(place).item()
        return map(self._crops, count(first + turn, turns))

    def expand(self, batch: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
        """The model's inputs, from a batch's compact features."""
        return stream_tokenizer(self.config.tokenizer).expand(batch, look_up)

    @cached_property
    def _cumulative_shares(self) -> np.ndarray:
        """A longer piece has more crops."""
        notes = self.corpus.notes[self.pieces]
        return notes.cumsum() / notes.sum()

    def _crops(self, number: int) -> Arrays:
        """The batch with this number."""
        random = np.random.default_rng([*self.seed, number])

        def crop(tokens: int) -> Arrays:
            chosen = int(self._cumulative_shares[:-1].searchsorted(random.random()))
            excerpt = self._excerpt(self.pieces[chosen], random, crop=tokens)
            return excerpt.read(tokens, compact=True)

        rows = [self._full_row(crop) for _ in range(self.config.training.batch_size)]
        return _joined(rows, axis=0) | {"place": np.array([number + 1])}

    def _continuous(self, place: np.ndarray, own_rows: np.ndarray) -> Iterator[Arrays]:
        """`place` holds, for each row, its finished pieces and the tokens read of its next."""
        excerpts: dict[int, Excerpt] = {}

        @lru_cache(2)
        def order(epoch: int) -> np.ndarray:
            return np.random.default_rng([*self.seed, epoch, 1]).permutation(self.pieces)

        def read_on(row: int, tokens: int) -> Arrays:
            finished, at = place[row]
            if row not in excerpts:
                number = finished * len(place) + row
                epoch, index = divmod(number, len(self.pieces))
                random = np.random.default_rng([*self.seed, number])
                excerpts[row] = self._excerpt(order(epoch)[index], random)
                excerpts[row].skip(at)
            arrays = excerpts[row].read(tokens, compact=True)
            if excerpts[row].left:
                place[row] = finished, excerpts[row].at
            else:
                place[row] = finished + 1, 0
                del excerpts[row]
            return arrays

        while True:
            rows = [self._full_row(partial(read_on, row)) for row in own_rows.tolist()]
            yield _joined(rows, axis=0) | {"place": place[own_rows]}

    def _full_row(self, read: Callable[[int], Arrays]) -> Arrays:
        """`read` gives at most the number of tokens that it is asked for."""
        parts, missing = [], self.config.training.segment
        while missing:
            parts.append(read(missing))
            missing -= parts[-1]["ids"].size
        return _joined(parts, axis=1)

    def _excerpt(self, piece: int, random: np.random.Generator, crop: int | None = None) -> Excerpt:
        """A piece, augmented: from its start, or from a place that leaves room for a crop."""
        tokenizer = stream_tokenizer(self.config.tokenizer)
        ids, state = make_example(tokenizer, self.corpus[piece], random, augment=self.config.data)
        ids = np.concatenate([[tokenizer.start], ids, [tokenizer.end]])
        start = 0
        if crop is not None:  # crops that overhang are moved inside, so the ends get their share
            last = max(len(ids) - 1 - crop, 0)
            start = int(np.clip(random.integers(-crop // 2, last + crop // 2 + 1), 0, last))
        offset = int(random.integers(_POSITIONS)) * self.config.training.random_positions
        return Excerpt(self.config, ids, start, offset, state)
