"""Where a piano roll draws each part: a lane of its own, or one keyboard for all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece

_MOST_LANES = 40
_LEAST_ROWS, _MARGIN = 12, 2  # of a lane
_ROWS_A_DRUM = 2


@dataclass(frozen=True)
class Lanes:
    """Heights are in rows, of which a semitone has one. The first lane is the top one."""

    parts: np.ndarray  # (lanes,): the index of each one's part. Empty for a single keyboard
    edges: np.ndarray  # (lanes + 1,), falling
    lane: np.ndarray  # (notes,)
    row: np.ndarray  # (notes,)
    octaves: list[tuple[float, str]]  # the row and the name of each C

    @classmethod
    def of(cls, notes: Piece, is_new: np.ndarray) -> Self:
        parts = np.unique(notes.part)
        if not _reads_well_together(notes, is_new) and len(parts) <= _MOST_LANES:
            parts = parts[np.argsort([notes.parts[part].is_drum for part in parts], kind="stable")]
            return cls._stacked(notes, parts, [notes.part == part for part in parts])
        return cls._stacked(notes, parts[:0], [np.ones(len(notes), bool)])

    @classmethod
    def _stacked(cls, notes: Piece, parts: np.ndarray, members: list[np.ndarray]) -> Self:
        lane, row = np.zeros(len(notes), int), np.zeros(len(notes))
        edges, octaves = [0.0], []
        for index, own in enumerate(members):
            height = notes.pitch[own] if own.any() else np.array([48, 72])
            is_kit = own.any() and notes.is_drum[own].all()
            if is_kit:  # only the drums that are played get a row
                height = _ROWS_A_DRUM * np.unique(height, return_inverse=True)[1]
            rows = max(np.ptp(height), _LEAST_ROWS) + 2 * _MARGIN
            shift = edges[-1] - rows / 2 - (height.min() + height.max()) / 2
            lane[own], row[own] = index, (height + shift)[: own.sum()]
            edges.append(edges[-1] - rows)
            for octave in range(0 if is_kit else 11):
                if edges[-1] + 1 < 12 * octave + shift < edges[-2] - 1:
                    octaves.append((12 * octave + shift, f"C{octave - 1}"))
        return cls(parts, np.array(edges), lane, row, octaves)


def _reads_well_together(notes: Piece, is_new: np.ndarray) -> bool:
    """One player's two hands do, and so does a given tune with its new accompaniment."""
    parts, given, new = (
        set(part.tolist()) for part in (notes.part, notes.part[~is_new], notes.part[is_new])
    )
    if len(parts) > 2 or notes.is_drum.any():
        return False
    return len(np.unique(notes.channel)) <= 1 or len(given) == len(new) == 1
