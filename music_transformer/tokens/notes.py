"""Tokenizers that are quick enough to run for every batch, so that a corpus can store notes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from music_transformer.midi.piece import Part, Piece
from music_transformer.tokens.base import Columns
from music_transformer.tokens.stream import StreamTokenizer

_EVERY_CODE = np.arange(256)


def _milliseconds(seconds: np.ndarray) -> np.ndarray:
    """Rounded down from the middle of a 10 ms step, so that no time crosses into another step."""
    return np.floor((seconds * 100 + 0.5) * 10).astype("<i4")


def pack(piece: Piece, part_codes: np.ndarray = _EVERY_CODE) -> np.ndarray:
    """The bytes of `NoteTokenizer.columns`. `part_codes` has a byte for each part, rising."""
    start, end = _milliseconds(piece.start), _milliseconds(piece.end)
    wait, length = np.diff(start, prepend=0), end - start
    times = np.stack([wait, length], axis=1).astype("<i4")
    small = np.stack([piece.pitch, piece.velocity, part_codes[piece.part]], axis=1)
    return np.concatenate([small.astype(np.uint8), times.view(np.uint8)], axis=1).T


def unpack(
    columns: Columns, part_codes: np.ndarray = _EVERY_CODE, parts: Sequence[Part] | None = None
) -> Piece:
    pitch, velocity, code = columns[:3]
    wait, length = np.stack(columns[3:], axis=1).view("<i4").T
    start = np.cumsum(wait) - 4.5  # the middle of the times that round to this millisecond
    end = start + length
    part = part_codes.searchsorted(code)
    return Piece.of(pitch, start / 1000, end / 1000, velocity, part=part, parts=parts)


class NoteTokenizer(StreamTokenizer):
    # "channel" holds the code of a note's part. `wait` (since the last start) and `length` are in
    # milliseconds and take four columns each, low byte first: apart, the high bytes compress to
    # nearly nothing.
    columns = (
        *("pitch", "velocity", "channel"),
        *(f"{name}{byte}" for name in ("wait", "length") for byte in range(4)),
    )
    parts: ClassVar[tuple[Part, ...]]  # of a packed piece
    part_codes: ClassVar[np.ndarray]

    @abstractmethod
    def prepare(self, piece: Piece) -> Piece:
        """The notes that this scheme keeps, in its order."""

    @abstractmethod
    def encode_prepared(self, piece: Piece) -> np.ndarray: ...

    def encode(self, piece: Piece) -> np.ndarray:
        return self.encode_prepared(self.prepare(piece))

    def pack(self, piece: Piece) -> np.ndarray:
        return pack(self.prepare(piece), self.part_codes)

    def packed_notes(self, columns: Columns) -> Piece:
        return unpack(columns, self.part_codes, self.parts)

    def unpack(self, columns: Columns) -> np.ndarray:
        return self.encode_prepared(self.packed_notes(columns))
