"""The tokenizer of MidiTok's schemes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import TokenizerConfig, require_choice
from music_transformer.midi.piece import Piece
from music_transformer.tokens.base import Columns
from music_transformer.tokens.miditok import features
from music_transformer.tokens.miditok.decoding import decode
from music_transformer.tokens.miditok.encoding import encode
from music_transformer.tokens.miditok.events import SCHEMES, events_of
from music_transformer.tokens.stream import StreamTokenizer


class BandTokenizer(StreamTokenizer):
    """It keeps programs, drums, tempo and metre, and applies the pedal.

    Parts that share a program become one. MidiTok is too slow to run for every batch, so a corpus
    stores the events. Here each token is one event; `BpeTokenizer` merges them.

    `settings` are those of `TokenizerConfig`.
    """

    columns = "id0", "id1"  # an event's id, low byte first

    def __init__(self, scheme: str = "remi", **settings: Any) -> None:
        require_choice("the scheme", scheme, SCHEMES)
        self.config = TokenizerConfig.from_dict({"name": scheme, **settings})
        self.events = events_of(scheme)
        self.layout = features.layout(self.config)
        self.first = np.arange(len(self.events))  # each token's first event

    @property
    def names(self) -> list[str]:
        return self.events.names()

    def to_tokens(self, events: np.ndarray) -> np.ndarray:
        """From the ids of single events to the model's."""
        return events

    def to_events(self, ids: np.ndarray) -> np.ndarray:
        """From the model's ids to those of single events."""
        return ids

    def encode(self, piece: Piece) -> np.ndarray:
        return self.to_tokens(encode(self.events.scheme, piece))

    def decode(self, ids: ArrayLike) -> Piece:
        return decode(self.events, self.to_events(self.checked(ids)))

    def pack(self, piece: Piece) -> np.ndarray:
        events = encode(self.events.scheme, piece)
        return events.astype("<u2")[:, None].view(np.uint8).T

    def packed_events(self, columns: Columns) -> np.ndarray:
        return np.stack(columns, axis=1).view("<u2")[:, 0].astype(np.int64)

    def packed_notes(self, columns: Columns) -> Piece:
        return decode(self.events, self.packed_events(columns))

    def unpack(self, columns: Columns) -> np.ndarray:
        return self.to_tokens(self.packed_events(columns))

    def state(self) -> features.BandState:
        return features.BandState(self.config)
