"""Guidance towards a density that was asked for.

The model is told the density, but left to itself it mostly keeps that of the song.
"""

import numpy as np

from music_transformer.tokens.cells.board import Board, notes_of
from music_transformer.tokens.cells.features import END_OF_CELL
from music_transformer.tokens.cells.song import MAX_SLOTS, SLOTS_PER_QUARTER

# A cell loses so many nats, times the square of its error in doublings beyond the tolerance.
_NATS, _TOLERANCE = 12.0, 0.2


def repeat_bias(board: Board, bar: int, part: int, sources: np.ndarray) -> np.ndarray:
    """For repeating each of some bars. A rest has none."""
    wanted = _wanted_notes(board, bar, part)
    edges = board.cells["edges"][sources, part]
    notes = edges[:, -1] - edges[:, 0]
    return _bias(notes, wanted) * (notes > 0)


def position_bias(board: Board, bar: int, part: int) -> np.ndarray:
    """For each slot and the cell's end: against falling behind an even pace, or running ahead."""
    slots, so_far = board.bars["slots"][bar], len(notes_of(board, bar, part))
    wanted = _wanted_notes(board, bar, part)
    due = wanted * np.arange(MAX_SLOTS + 1) / slots
    due[END_OF_CELL] = wanted
    chord = wanted / 4  # this many may come at once, or be late
    return _bias(so_far + chord, due + chord)


def _wanted_notes(board: Board, bar: int, part: int) -> float:
    """The reverse of `density_class`."""
    in_four_quarters = 2 ** ((board.density[bar, part] - 1) / 2)
    return in_four_quarters * board.bars["slots"][bar] / (4 * SLOTS_PER_QUARTER)


def _bias(notes: np.ndarray | float, wanted: np.ndarray | float) -> np.ndarray:
    error = abs(np.log2((notes + 1) / (wanted + 1)))
    return -_NATS * np.maximum(error - _TOLERANCE, 0) ** 2
