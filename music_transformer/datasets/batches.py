"""Endless training batches, augmented and tokenized as they are made."""

from collections.abc import Iterator, Sequence

import numpy as np

from music_transformer.config import Config
from music_transformer.datasets.corpus import Corpus
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.base import Arrays

# Random positions start anywhere below this, which is twice the slowest sinusoid's period.
_POSITIONS = 2**17


class Excerpt:
    """A walk through one piece's tokens, which begins with nothing in view."""

    def __init__(self, config: Config, ids: np.ndarray, start: int = 0, offset: int = 0) -> None:
        """`ids` open with the start token. `offset` is added to every position."""
        self.ids, self.start, self.at, self.offset = ids, start, start, offset
        self.state = make_tokenizer(config.tokenizer).state()
        self.state.skip(ids[None, :start])

    @property
    def left(self) -> int:
        return len(self.ids) - 1 - self.at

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


def batches(
    config: Config, corpus: Corpus, pieces: Sequence[int], seed: Sequence[int]
) -> Iterator[Arrays]:
    """Rows are always full: where one piece ends the next begins, and `depth` keeps them apart.

    With memory, each row of a batch goes on from the same row of the one before, through a whole
    piece in one transposition. Without it, each row is a fresh crop from a random place.
    """
    training, tokenizer = config.training, make_tokenizer(config.tokenizer)
    random = np.random.default_rng(seed)
    weights = corpus.notes[pieces] / corpus.notes[pieces].sum()

    def order() -> Iterator[int]:
        while True:
            if training.memory:
                yield from random.permutation(pieces)
            else:  # a longer piece has more crops
                yield from random.choice(pieces, len(pieces), p=weights)

    def begin(room: int) -> Excerpt:
        piece = corpus[next(upcoming)]
        widest = config.data.transpose
        piece = piece.transposed(int(random.integers(-widest, widest + 1)))
        if tokenizer.stretches:
            piece = piece.retimed(1 + config.data.stretch * random.uniform(-1, 1))
        ids = np.concatenate([[tokenizer.start], tokenizer.encode_prepared(piece), [tokenizer.end]])
        start, last = 0, max(len(ids) - 1 - room, 0)
        if not training.memory:  # crops that overhang are moved inside, so the ends get their share
            start = int(np.clip(random.integers(-room // 2, last + room // 2 + 1), 0, last))
        return Excerpt(
            config, ids, start, int(random.integers(_POSITIONS)) * training.random_positions
        )

    def row(lane: int) -> Arrays:
        parts, room = [], training.segment
        while room:
            excerpt = lanes.pop(lane, None) or begin(room)
            parts.append(excerpt.read(room))
            room -= parts[-1]["ids"].size
            if training.memory and excerpt.left:
                lanes[lane] = excerpt
        return _joined(parts, axis=1)

    upcoming, lanes = order(), dict[int, Excerpt]()
    while True:
        yield _joined([row(lane) for lane in range(training.batch_size)], axis=0)
