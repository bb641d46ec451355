"""Endless training batches, augmented and tokenized as they are made."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Config
from music_transformer.datasets.corpus import Corpus
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.base import Arrays, State

# Random positions start anywhere below this, which is twice the slowest sinusoid's period.
_POSITIONS = 2**17


class Excerpt:
    """A walk through one piece's tokens, which begins with nothing in view."""

    def __init__(
        self,
        config: Config,
        ids: np.ndarray,
        start: int = 0,
        offset: int = 0,
        state: State | None = None,
    ) -> None:
        """`ids` open with the start token. `offset` is added to every position."""
        self.ids, self.start, self.at, self.offset = ids, start, 0, offset
        self.state = state or make_tokenizer(config.tokenizer).state()
        self.skip(start)

    @property
    def left(self) -> int:
        return len(self.ids) - 1 - self.at

    def skip(self, tokens: int) -> None:
        self.state.skip(self.ids[None, self.at : self.at + tokens])
        self.at += tokens

    def copy(self) -> Self:
        walk = copy(self)
        walk.state = self.state.select(np.zeros(1, int))
        return walk

    def branch(self, tokens: int) -> Self:
        """A walk through the next tokens alone, with neither attention nor echoes reaching back."""
        walk = self.copy()
        walk.ids, walk.start = self.ids[: self.at + tokens + 1], self.at
        walk.state.forget()
        return walk

    def read(self, tokens: int) -> Arrays:
        """The model's inputs for the next tokens, and their `targets`, as a batch of one."""
        index = np.arange(self.at, self.at + min(tokens, self.left))[None]
        self.at += index.size
        ids = self.ids[index]
        places = {"positions": index + self.offset, "depth": index - self.start}
        return {"ids": ids, "targets": self.ids[index + 1], **places, **self.state.read(ids)}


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
        """From the beginning if `place` is None. Workers take turns at crops; lanes have one."""
        if self.config.training.memory:
            lanes = self.config.training.batch_size
            return self._lanes(
                np.zeros((lanes, 2), int) if place is None else np.asarray(place).copy()
            )
        first = 0 if place is None else np.asarray(place).item()
        return map(self._crops, count(first + turn, turns))

    @cached_property
    def _shares(self) -> np.ndarray:
        """A longer piece has more crops."""
        return self.corpus.notes[self.pieces].cumsum() / self.corpus.notes[self.pieces].sum()

    def _crops(self, number: int) -> Arrays:
        random = np.random.default_rng([*self.seed, number])

        def crop(room: int) -> Arrays:
            piece = self.pieces[int(self._shares[:-1].searchsorted(random.random()))]
            return self._excerpt(piece, random, room).read(room)

        rows = [self._row(crop) for _ in range(self.config.training.batch_size)]
        return _joined(rows, axis=0) | {"place": np.array([number + 1])}

    def _lanes(self, place: np.ndarray) -> Iterator[Arrays]:
        """`place` holds each lane's finished pieces, and the tokens read of its next."""
        walks: dict[int, Excerpt] = {}

        @lru_cache(2)
        def order(epoch: int) -> np.ndarray:
            return np.random.default_rng([*self.seed, epoch, 1]).permutation(self.pieces)

        def go_on(lane: int, room: int) -> Arrays:
            done, at = place[lane]
            if lane not in walks:
                epoch, i = divmod(number := done * len(place) + lane, len(self.pieces))
                random = np.random.default_rng([*self.seed, number])
                walks[lane] = self._excerpt(order(epoch)[i], random)
                walks[lane].skip(at)
            part = walks[lane].read(room)
            place[lane] = (done, walks[lane].at) if walks[lane].left else (done + 1, 0)
            if not walks[lane].left:
                del walks[lane]
            return part

        while True:
            rows = [self._row(partial(go_on, lane)) for lane in range(len(place))]
            yield _joined(rows, axis=0) | {"place": place.copy()}

    def _row(self, read: Callable[[int], Arrays]) -> Arrays:
        parts, room = [], self.config.training.segment
        while room:
            parts.append(read(room))
            room -= parts[-1]["ids"].size
        return _joined(parts, axis=1)

    def _excerpt(self, i: int, random: np.random.Generator, crop: int | None = None) -> Excerpt:
        """A piece, augmented: from its start, or from a place that leaves room for a crop."""
        tokenizer = make_tokenizer(self.config.tokenizer)
        ids, state = tokenizer.varied(self.corpus[i], self.config.data, random)
        ids = np.concatenate([[tokenizer.start], ids, [tokenizer.end]])
        start = 0
        if crop is not None:  # crops that overhang are moved inside, so the ends get their share
            last = max(len(ids) - 1 - crop, 0)
            start = int(np.clip(random.integers(-crop // 2, last + crop // 2 + 1), 0, last))
        offset = int(random.integers(_POSITIONS)) * self.config.training.random_positions
        return Excerpt(self.config, ids, start, offset, state)
