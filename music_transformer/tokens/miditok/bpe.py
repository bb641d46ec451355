"""Byte-pair encoding over the events, by the `tokenizers` library, as MidiTok does it.

Merges join only a key, its velocity and its length. So a token's first event decides whether the
grammar allows it, and a small corpus cannot be learnt by heart as a few long tokens.

The library works on text, in which each event is a letter. `TokenizerConfig.merges` holds the
events' ids: "60-270 60.270-700" first joins 60 and 270, and then those two and 700.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tokenizers

from music_transformer.tokens.base import Arrays
from music_transformer.tokens.miditok.events import Events, Kind
from music_transformer.tokens.miditok.features import BandState
from music_transformer.tokens.miditok.tokenizer import BandTokenizer

_FIRST_LETTER = 0x4E00  # of a range that holds no space
_LONGEST = 3  # events in a token
_NO_EVENT = -1


def _to_word(ids: Iterable[int]) -> str:
    return "".join(chr(_FIRST_LETTER + i) for i in ids)


def _to_ids(word: str) -> list[int]:
    return [ord(letter) - _FIRST_LETTER for letter in word]


def _alphabet(events: Events) -> list[str]:
    """Every event but the start and the end."""
    return list(_to_word(range(len(events) - 2)))


def _to_text(events: Events, ids: np.ndarray) -> str:
    """A word for each key with what follows it, and for each other event."""
    word_starts = np.flatnonzero(~np.isin(events.kind[ids], (Kind.VELOCITY, Kind.LENGTH)))
    characters = np.insert(ids + _FIRST_LETTER, word_starts, ord(" "))
    return characters.astype("<u4").tobytes().decode("utf-32-le")


def _merger(model: tokenizers.models.Model) -> tokenizers.Tokenizer:
    merger = tokenizers.Tokenizer(model)
    merger.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return merger


def learn_merges(events: Events, pieces: Iterable[np.ndarray], count: int) -> str:
    """Up to `count` merges, as `TokenizerConfig.merges` holds them."""
    merger, alphabet = _merger(tokenizers.models.BPE()), _alphabet(events)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=len(alphabet) + count, initial_alphabet=alphabet, show_progress=False
    )
    merger.train_from_iterator((_to_text(events, ids) for ids in pieces), trainer)

    def written(word: str) -> str:
        return ".".join(map(str, _to_ids(word)))

    pairs = json.loads(merger.to_str())["model"]["merges"]
    return " ".join(f"{written(left)}-{written(right)}" for left, right in pairs)


def _parse_merges(merges: str) -> list[tuple[str, str]]:
    def word(written: str) -> str:
        return _to_word(map(int, written.split(".")))

    pairs = (merge.split("-") for merge in merges.split())
    return [(word(left), word(right)) for left, right in pairs]


class BpeTokenizer(BandTokenizer):
    """Ids are the single events, then the merged ones, then the start and the end."""

    def __init__(self, scheme: str, **settings: Any) -> None:
        super().__init__(scheme, **settings)
        pairs = _parse_merges(self.config.merges)
        words = list(dict.fromkeys(_alphabet(self.events) + [a + b for a, b in pairs]))
        vocabulary: Any = {word: i for i, word in enumerate(words)}
        self._merger = _merger(tokenizers.models.BPE(vocabulary, pairs))

        spelt = [*map(_to_ids, words), [len(self.events) - 2], [len(self.events) - 1]]
        # (vocabulary, _LONGEST): each token's events
        self.spellings = np.array([ids + [_NO_EVENT] * (_LONGEST - len(ids)) for ids in spelt])
        self.first = self.spellings[:, 0]
        self.layout = replace(self.layout, vocabulary=len(spelt))

    @property
    def names(self) -> list[str]:
        names = self.events.names()
        return [", ".join(names[i] for i in ids if i != _NO_EVENT) for ids in self.spellings]

    def to_tokens(self, events: np.ndarray) -> np.ndarray:
        return np.array(self._merger.encode(_to_text(self.events, events)).ids, np.int64)

    def to_events(self, ids: np.ndarray) -> np.ndarray:
        spelt = self.spellings[ids]
        return spelt[spelt != _NO_EVENT]

    def state(self) -> BandState:
        return _BpeState(self)


class _BpeState(BandState):
    """It follows the single events. A token's features are those after its last event."""

    def __init__(self, tokenizer: BpeTokenizer) -> None:
        super().__init__(tokenizer.config)
        self.tokenizer = tokenizer

    def skip_row(self, row: int, ids: np.ndarray) -> None:
        super().skip_row(row, self.tokenizer.to_events(ids))

    def read_row(self, row: int, ids: np.ndarray) -> Arrays:
        tokenizer = self.tokenizer
        by_event = super().read_row(row, tokenizer.to_events(ids))
        last_events = (tokenizer.spellings[ids] != _NO_EVENT).sum(axis=1).cumsum() - 1
        arrays = {name: array[last_events] for name, array in by_event.items()}
        for name in ("buckets", "allowed"):  # a next token goes by its first event
            arrays[name] = arrays[name].take(tokenizer.first, axis=-1)
        return arrays
