"""Figures that describe a passage of music, whoever wrote it."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.datasets.near_duplicates import in_chord_order
from music_transformer.midi.piece import Piece
from music_transformer.theory.grid import Grid
from music_transformer.theory.key import MAJOR_SCALE, pitch_class_histogram

Figures = dict[str, float]
Table = dict[str, Figures]  # by column

_FAULT_SECONDS = 10
_FEWEST_NOTES = 5
_FEWEST_PITCHES = 5
_LONGEST_LOOP = 24  # notes
_ALIKE = 0.9  # of a loop's notes are the same as on the turn before


def pitch_classes(piece: Piece) -> np.ndarray:
    """The share of the notes that has each."""
    return pitch_class_histogram(piece.pitch, np.ones(len(piece))) / max(len(piece), 1)


def describe(piece: Piece, seconds: float) -> Figures:
    """Of one pitched note or more. `in_scale` is their share in the likeliest major scale."""
    shares = pitch_classes(piece)
    used = shares[shares > 0]
    figures = {
        "pitch_class_entropy": -used @ np.log2(used),
        "in_scale": MAJOR_SCALE.fits(shares).max(),
        "notes_a_second": len(piece) / seconds,
        "mean_pitch": piece.pitch.mean(),
        "pitch_spread": piece.pitch.std(),
        "polyphony": (piece.release - piece.start).sum() / seconds,
        "mean_velocity": piece.velocity.mean(),
        "velocity_spread": piece.velocity.std(),
    }
    return {name: float(value) for name, value in figures.items()}


def drift(primer: Piece, new: Piece) -> Figures:
    """Between passages of one length: in total variation, in doublings, and in semitones."""
    return {
        "key_drift": float(abs(pitch_classes(primer) - pitch_classes(new)).sum() / 2),
        "density_drift": float(abs(np.log2(len(new) / len(primer)))),
        "register_drift": float(abs(new.pitch.mean() - primer.pitch.mean())),
    }


def faults(piece: Piece, start: float, stop: float) -> Figures:
    """Whether any ten seconds have under five notes, and whether any go round in a short loop."""
    pitches = in_chord_order(piece)
    falls_silent = loops = False
    for begin in np.arange(start, max(stop - _FAULT_SECONDS, start) + 0.5):
        first, last = piece.start.searchsorted([begin, begin + _FAULT_SECONDS])
        falls_silent = falls_silent or last - first < _FEWEST_NOTES
        loops = loops or _is_loop(pitches[first:last])
    return {"falls_silent": float(falls_silent), "loops": float(loops)}


def _is_loop(pitches: np.ndarray) -> bool:
    if len(pitches) < 4 * _FEWEST_NOTES:
        return False
    longest = min(_LONGEST_LOOP, len(pitches) // 4)  # at least four times round
    shifted = sliding_window_view(pitches, len(pitches) - longest)
    agreement = (shifted[1:] == shifted[0]).mean(axis=1)
    return bool(agreement.max() >= _ALIKE) or len(set(pitches.tolist())) < _FEWEST_PITCHES


def cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of each pair of rows; 0 where either is silent."""
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return (one * other).sum(axis=1) / np.maximum(lengths, 1e-12)


def on_grid(grid: Grid | None, new: Piece) -> Figures:
    return {} if grid is None else {"on_grid": grid.share_on(new)}


def counted(rows: Sequence[Figures]) -> Figures:
    """The number of rows, and their means."""
    return {"pieces": len(rows)} | means(rows)


def means(rows: Sequence[Figures]) -> Figures:
    """Of each figure, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
