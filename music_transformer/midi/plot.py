"""Piano rolls."""

from typing import TYPE_CHECKING

import numpy as np

from music_transformer.midi.piece import Piece

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GIVEN, _NEW = (0.25, 0.28, 0.33), (0.85, 0.33, 0.05)
_LEAST_CONTEXT = 20  # seconds


def piano_roll(piece: Piece, join: float = 0.0) -> "Figure":
    """Notes from `join` on are orange, and louder ones stronger. A long primer shows its end."""
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure

    left = max(join - max(piece.duration - join, _LEAST_CONTEXT), 0)
    notes = piece.pitched().sustained()
    notes = notes[notes.end >= left]
    low, high = notes.pitch - 0.42, notes.pitch + 0.42
    corners = [(notes.start, low), (notes.end, low), (notes.end, high), (notes.start, high)]
    colours = np.where((notes.start >= join - 1e-6)[:, None], _NEW, _GIVEN)
    colours = np.column_stack([colours, 0.25 + 0.75 * notes.velocity / 127])

    figure = Figure(figsize=(12, 4), layout="constrained")
    axes = figure.subplots()
    bars = list(np.transpose(corners, (2, 0, 1)))
    axes.add_collection(
        PolyCollection(bars, facecolors=colours, edgecolors="white", linewidths=0.2)
    )
    axes.set_yticks(range(0, 128, 12), [f"C{octave}" for octave in range(-1, 10)])
    pitches = notes.pitch.min(initial=60) - 3, notes.pitch.max(initial=60) + 3
    axes.set(xlim=(left, max(piece.duration, left + 0.1)), ylim=pitches, xlabel="seconds")
    axes.grid(axis="y", alpha=0.25)
    return figure
