"""Bar lines. Times here are in quarter notes."""

import numpy as np

from music_transformer.config import require
from music_transformer.midi.piece import Piece

MOST_QUARTERS = 100_000
_SLACK, _SHORTEST = 1e-3, 0.25


def bars_until(piece: Piece, quarters: float) -> np.ndarray:
    """Start, beats and unit of each bar that has begun, (3, bars). A new metre starts a bar."""
    require(quarters <= MOST_QUARTERS, f"too long: over {MOST_QUARTERS:,} quarter notes")
    changes = [(0.0, 4, 4)]
    for second, beats, unit in piece.metres:
        changes.append((float(piece.tempo.quarters(second)), beats, unit))
    stops = [start - _SLACK for start, _, _ in changes[1:]] + [np.inf]
    bars = []
    for (start, beats, unit), stop in zip(changes, stops, strict=True):
        length = max(4 * beats / unit, _SHORTEST)
        starts = np.arange(start, min(stop, quarters + _SLACK), length)
        bars.append(np.broadcast_arrays(starts, beats, min(unit, 256)))
    return np.concatenate(bars, axis=1)


def bar_start(piece: Piece, quarters: float) -> float:
    """The last bar line up to a time."""
    return float(bars_until(piece, quarters)[0, -1])
