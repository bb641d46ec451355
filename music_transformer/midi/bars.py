"""Bar lines. Times here are in quarter notes."""

import numpy as np

from music_transformer.midi.piece import Piece


def bar_length(piece: Piece) -> float:
    """Of the last metre."""
    _, beats, unit = piece.metres[-1] if piece.metres else (0, 4, 4)
    return 4 * beats / unit


def bar_start(piece: Piece, quarters: float) -> float:
    """The last bar line up to a time. A change of metre starts a bar."""
    anchor, length = 0.0, 4.0
    for second, beats, unit in piece.metres:
        if (at := float(piece.tempo.quarters(second))) <= quarters + 1e-6:
            anchor, length = at, 4 * beats / unit
    return anchor + float(np.floor((quarters - anchor) / length + 1e-6)) * length


def seconds_of_bars(piece: Piece, join: float, bars: int) -> float:
    """From the second `join` to the bar line that is nearest to `bars` bars later."""
    stop = bar_start(piece, float(piece.tempo.quarters(join)) + (bars + 0.5) * bar_length(piece))
    return float(piece.tempo.seconds(stop * piece.tempo.ticks_per_quarter)) - join
