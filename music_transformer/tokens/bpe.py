"""Byte-pair encoding over band events, by the `tokenizers` library, as MidiTok does it.

Merges join only a key, its velocity and its length. So a token's first event decides whether the
grammar allows it, and a small corpus cannot be learnt by heart as a few long tokens.
"""

import json
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from tokenizers import Tokenizer as Merger
from tokenizers import models, pre_tokenizers, trainers

from music_transformer.config import DataConfig, Layout
from music_transformer.midi.piece import Piece
from music_transformer.tokens.band import BandTokenizer
from music_transformer.tokens.band_events import Events, Kind
from music_transformer.tokens.base import Arrays, Lesson, State, Take

_FIRST_LETTER = 0x4E00  # an event is a letter, in a range that holds no space
_INNER = Kind.VELOCITY, Kind.LENGTH


def _text(events: Events, ids: np.ndarray) -> str:
    """A word for each key with what follows it, and for each other event."""
    starts = np.flatnonzero(~np.isin(events.kind[ids], _INNER))
    return np.insert(ids + _FIRST_LETTER, starts, 32).astype("<u4").tobytes().decode("utf-32-le")


def _merger(model: models.Model) -> Merger:
    merger = Merger(model)
    merger.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return merger


def _letters(events: Events) -> list[str]:
    return [chr(_FIRST_LETTER + i) for i in range(len(events) - 2)]


def learn_merges(events: Events, pieces: Iterable[np.ndarray], count: int) -> str:
    """Up to `count` merges, as `TokenizerConfig.merges` holds them."""
    merger, letters = _merger(models.BPE()), _letters(events)
    trainer = trainers.BpeTrainer(
        vocab_size=len(letters) + count, initial_alphabet=letters, show_progress=False
    )
    merger.train_from_iterator((_text(events, ids) for ids in pieces), trainer)
    pairs = json.loads(merger.to_str())["model"]["merges"]
    sides = ((".".join(str(ord(c) - _FIRST_LETTER) for c in side) for side in p) for p in pairs)
    return " ".join(map("-".join, sides))


class MergedTokenizer(BandTokenizer):
    """Ids are the single events, then the merged ones, then the start and the end."""

    def __init__(self, scheme: str, echo: bool, merges: str) -> None:
        super().__init__(scheme, echo)
        self.single = BandTokenizer(scheme, echo)
        pairs: Any = [
            tuple("".join(chr(_FIRST_LETTER + int(i)) for i in side.split(".")) for side in sides)
            for sides in (merge.split("-") for merge in merges.split())
        ]
        words = list(dict.fromkeys(_letters(self.events) + list(map("".join, pairs))))
        self.merger = _merger(models.BPE({word: i for i, word in enumerate(words)}, pairs))
        spelt = [[ord(letter) - _FIRST_LETTER for letter in word] for word in words]
        spelt += [[self.single.start], [self.single.end]]
        self.spellings = np.array([word + [-1] * (3 - len(word)) for word in spelt])
        self.first = self.spellings[:, 0]
        self.layout = Layout(len(spelt), self.layout.labels, self.layout.buckets)

    @property
    def names(self) -> list[str]:
        singles = self.single.names
        return [", ".join(singles[i] for i in word if i >= 0) for word in self.spellings]

    def merged(self, ids: np.ndarray) -> np.ndarray:
        return np.array(self.merger.encode(_text(self.events, ids)).ids, np.int64)

    def plain(self, ids: np.ndarray) -> np.ndarray:
        spelt = self.spellings[ids]
        return spelt[spelt >= 0]

    def encode(self, piece: Piece) -> np.ndarray:
        return self.merged(self.single.encode(piece))

    def decode(self, ids: ArrayLike) -> Piece:
        return self.single.decode(self.plain(self.checked(ids)))

    def pack(self, piece: Piece) -> np.ndarray:
        return self.single.pack(piece)

    def unpack(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return self.merged(self.single.unpack(columns))

    def varied(
        self, columns: Sequence[np.ndarray], data: DataConfig, random: np.random.Generator
    ) -> Lesson:
        return Lesson(self.merged(self.single.varied(columns, data, random).ids), self.state())

    def state(self) -> State:
        return _MergedState(self, [self.single.state()])

    def take(
        self, primer: Piece, join: float, seconds: float, instruments: Sequence[int] = ()
    ) -> Take:
        return _MergedTake(self, self.single.take(primer, join, seconds, instruments))


class _MergedState(State):
    """A state for each row, since the rows' tokens spell different numbers of events."""

    def __init__(self, tokenizer: MergedTokenizer, rows: list[State]) -> None:
        self.tokenizer, self.rows = tokenizer, rows

    def select(self, rows: np.ndarray) -> Self:
        chosen = copy(self)
        chosen.rows = [self.rows[row].select(np.zeros(1, int)) for row in rows]
        return chosen

    def forget(self) -> None:
        for state in self.rows:
            state.forget()

    def skip(self, ids: np.ndarray) -> None:
        for state, tokens in zip(self.rows, ids, strict=True):
            state.skip(self.tokenizer.plain(tokens)[None])

    def read(self, ids: np.ndarray) -> Arrays:
        tokenizer, parts = self.tokenizer, []
        for state, tokens in zip(self.rows, ids, strict=True):
            ends = (tokenizer.spellings[tokens] >= 0).sum(axis=1).cumsum() - 1
            parts.append(
                {k: a[0, ends] for k, a in state.read(tokenizer.plain(tokens)[None]).items()}
            )
        arrays = {name: np.array([part[name] for part in parts]) for name in parts[0]}
        return arrays | {
            k: arrays[k].take(tokenizer.first, axis=-1) for k in ("buckets", "allowed")
        }


class _MergedTake(Take):
    def __init__(self, tokenizer: MergedTokenizer, take: Take) -> None:
        self.tokenizer, self.take, self.prompt = tokenizer, take, tokenizer.merged(take.prompt)

    def restrict(self, allowed: np.ndarray, state: State) -> np.ndarray:
        assert isinstance(state, _MergedState)
        singles = np.delete(allowed, np.s_[self.tokenizer.single.start : -2], axis=1)
        rows = [self.take.restrict(a[None], s) for a, s in zip(singles, state.rows, strict=True)]
        return np.concatenate(rows)[:, self.tokenizer.first]

    def lean(self, state: State) -> np.ndarray:
        assert isinstance(state, _MergedState)
        return np.vstack([self.take.lean(row) for row in state.rows])[:, self.tokenizer.first]

    def progress(self, state: State) -> np.ndarray:
        assert isinstance(state, _MergedState)
        return np.concatenate([self.take.progress(row) for row in state.rows])

    def notes(self, ids: np.ndarray) -> Piece:
        return self.take.notes(self.tokenizer.plain(ids))
