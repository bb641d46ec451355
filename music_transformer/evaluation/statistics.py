"""Figures that describe a passage of music, whoever wrote it."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.datasets.kinship import in_chord_order
from music_transformer.midi.piece import Piece
from music_transformer.theory.grid import Grid

Figures = dict[str, float]

_STRETCH = 10  # seconds
_FEWEST_NOTES, _FEWEST_PITCHES, _LONGEST_LOOP, _ALIKE = 5, 5, 24, 0.9
_SCALE = [0, 2, 4, 5, 7, 9, 11]


def pitch_classes(piece: Piece) -> np.ndarray:
    """The share of the strikes on each."""
    return np.bincount(piece.pitch % 12, minlength=12) / max(len(piece), 1)


def describe(piece: Piece, seconds: float) -> Figures:
    """Of one pitched note or more. `in_scale` is their share in the likeliest major scale."""
    classes = pitch_classes(piece)
    found = {
        "pitch_class_entropy": -classes[classes > 0] @ np.log2(classes[classes > 0]),
        "in_scale": max(np.roll(classes, -key)[_SCALE].sum() for key in range(12)),
        "notes_a_second": len(piece) / seconds,
        "mean_pitch": piece.pitch.mean(),
        "pitch_spread": piece.pitch.std(),
        "polyphony": (piece.release - piece.start).sum() / seconds,
        "mean_velocity": piece.velocity.mean(),
        "velocity_spread": piece.velocity.std(),
    }
    return {name: float(value) for name, value in found.items()}


def drift(primer: Piece, new: Piece) -> Figures:
    """Between passages of one length: in total variation, in doublings, and in semitones."""
    return {
        "key_drift": float(abs(pitch_classes(primer) - pitch_classes(new)).sum() / 2),
        "density_drift": float(abs(np.log2(len(new) / len(primer)))),
        "register_drift": float(abs(new.pitch.mean() - primer.pitch.mean())),
    }


def faults(piece: Piece, start: float, stop: float) -> Figures:
    """Whether any ten seconds have under five strikes, and whether any go round in a short loop."""
    pitch, silent, loops = in_chord_order(piece), False, False
    for begin in np.arange(start, max(stop - _STRETCH, start) + 0.5):
        line = pitch[slice(*piece.start.searchsorted([begin, begin + _STRETCH]))]
        silent |= len(line) < _FEWEST_NOTES
        if len(line) >= 4 * _FEWEST_NOTES:
            lags = min(_LONGEST_LOOP, len(line) // 4)  # at least four times round
            runs = sliding_window_view(line, len(line) - lags)
            repeats = (runs[1:] == runs[0]).mean(axis=1).max() >= _ALIKE
            loops |= bool(repeats) or len(set(line.tolist())) < _FEWEST_PITCHES
    return {"falls_silent": float(silent), "loops": float(loops)}


def cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of each pair of rows; 0 where either is silent."""
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return (one * other).sum(axis=1) / np.maximum(lengths, 1e-12)


def on_grid(grid: Grid | None, new: Piece) -> Figures:
    return {} if grid is None else {"on_grid": grid.share_on(new)}


def means(rows: Sequence[Figures]) -> Figures:
    """Of each figure, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
