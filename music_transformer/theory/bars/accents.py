"""What makes a note sound accented: the evidence for tempo, beats and downbeats."""

from collections.abc import Mapping

import numpy as np

from music_transformer.midi.piece import Piece

Features = Mapping[str, np.ndarray]

TOGETHER = 0.05  # seconds within which notes are heard as one chord
KICKS = (35, 36)
SNARES = (37, 38, 39, 40)
CRASHES = (49, 52, 55, 57)


def note_accents(piece: Piece) -> Features:
    """Each kind of accent, as a number a note from 0 to about 1."""
    drum = piece.is_drum
    pitched = ~drum
    kick = drum & np.isin(piece.pitch, KICKS)
    snare = drum & np.isin(piece.pitch, SNARES)
    crash = drum & np.isin(piece.pitch, CRASHES)
    lowest = np.quantile(piece.pitch[pitched], 0.05) if pitched.any() else 0
    bass = pitched * np.clip(1 - (piece.pitch - lowest - 4) / 12, 0, 1)
    ringing = pitched * _saturated(piece.release - piece.start)
    since_last, until_next = _gaps(piece)
    notes_of_part = np.bincount(piece.part)[piece.part]
    usual_velocity = np.bincount(piece.part, piece.velocity)[piece.part] / notes_of_part
    return {
        "note": pitched * 1.0,
        "held": pitched * _saturated(piece.end - piece.start),
        "ringing": ringing,
        "gap after": pitched * _saturated(until_next),
        "entry": (since_last > 3) * 1.0,
        "loud": np.clip((piece.velocity - usual_velocity) / 16, 0, 1),
        "bass": bass,
        "long bass": bass * ringing,
        "kick": kick * 1.0,
        "snare": snare * 1.0,
        "crash": crash * 1.0,
        "other drum": (drum & ~kick & ~snare & ~crash) * 1.0,
    }


def weighted_sum(features: Features, weights: Mapping[str, float]) -> np.ndarray:
    """A linear model's score."""
    return np.asarray(sum(weights[name] * values for name, values in features.items()))


def chord_starts(piece: Piece) -> np.ndarray:
    """The seconds at which something is struck. Notes struck together count once."""
    starts = np.sort(piece.start)
    return starts[np.diff(starts, prepend=-np.inf) > TOGETHER / 2]


def _saturated(seconds: np.ndarray) -> np.ndarray:
    """Lengths from 0 to 1, where all from two seconds on are equally long."""
    return np.clip(seconds / 2, 0, 1)


def _gaps(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """For each note, the seconds since its part last struck, and until it next does."""
    # With the parts laid end to end, one search serves them all.
    time = piece.start + piece.part * (np.ptp(piece.start) + 100)
    in_order = np.concatenate([[-np.inf], np.sort(time), [np.inf]])
    previous = in_order[in_order.searchsorted(time - TOGETHER) - 1]
    following = in_order[in_order.searchsorted(time + TOGETHER)]
    return time - previous, following - time
