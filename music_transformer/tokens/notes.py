"""Tokenizers that are quick enough to run for every batch, so that a corpus can store notes."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from music_transformer.config import DataConfig
from music_transformer.midi.piece import Piece
from music_transformer.tokens.base import Lesson, Tokenizer
from music_transformer.tokens.performance_events import STEPS_PER_SECOND


def pack(piece: Piece) -> np.ndarray:
    # Rounded down from the middle of a 10 ms step, so that no time crosses into another step.
    start, end = (
        np.floor((t * STEPS_PER_SECOND + 0.5) * 10).astype("<i4") for t in (piece.start, piece.end)
    )
    times = np.stack([np.diff(start, prepend=0), end - start], axis=1).astype("<i4")
    small = np.stack([piece.pitch, piece.velocity, piece.channel], axis=1).astype(np.uint8)
    return np.concatenate([small, times.view(np.uint8)], axis=1).T


def unpack(columns: Sequence[np.ndarray]) -> Piece:
    pitch, velocity, channel = columns[:3]
    wait, length = np.stack(columns[3:], axis=1).view("<i4").T
    start = np.cumsum(wait) - 4.5
    return Piece.of(pitch, start / 1000, (start + length) / 1000, velocity, channel)


class NoteTokenizer(Tokenizer):
    # `wait` (since the last start) and `length` are in milliseconds and take four columns each,
    # low byte first: apart, the high bytes compress to nearly nothing.
    columns = (
        *("pitch", "velocity", "channel"),
        *(f"{name}{byte}" for name in ("wait", "length") for byte in range(4)),
    )

    def encode(self, piece: Piece) -> np.ndarray:
        return self.encode_prepared(self.prepare(piece))

    def pack(self, piece: Piece) -> np.ndarray:
        return pack(self.prepare(piece))

    def unpack(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return self.encode_prepared(unpack(columns))

    def packed_notes(self, columns: Sequence[np.ndarray]) -> Piece:
        return unpack(columns)

    def varied(
        self, columns: Sequence[np.ndarray], data: DataConfig, random: np.random.Generator
    ) -> Lesson:
        return Lesson(
            self.encode_prepared(self.played(unpack(columns), data, random)), self.state()
        )

    def played(self, piece: Piece, data: DataConfig, random: np.random.Generator) -> Piece:
        """Another performance of the piece."""
        return piece.transposed(int(random.integers(-data.transpose, data.transpose + 1)))

    @abstractmethod
    def prepare(self, piece: Piece) -> Piece:
        """The notes as this scheme hears them, in its order."""

    @abstractmethod
    def encode_prepared(self, piece: Piece) -> np.ndarray: ...
