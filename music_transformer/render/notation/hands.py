"""Which hand plays each note of a keyboard part."""

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.render.notation.beats import SIXTEENTH, Layout
from music_transformer.render.notation.steady import steady_choices, sums_by

_SPLITS = np.arange(45, 77)  # the lowest pitch that may be the right hand's
_MIDDLE, _HAND_SPAN = 59.5, 12
# What a split costs, for each semitone or note.
_STRETCH, _BEAT_STRETCH, _WRONG_SIDE, _CROWDING, _MOVE = 1.0, 0.4, 0.02, 1.0, 0.4


def is_right_hand(notes: Piece, layout: Layout) -> np.ndarray:
    """Each beat is split at one pitch. That moves little, keeps to the gap between the hands and
    to the middle of the keyboard, and leaves chords that a hand can span.
    """
    onset = SIXTEENTH * np.rint(layout.ticks(notes.start) / SIXTEENTH)
    _, beat = np.unique(layout.beat_of(onset), return_inverse=True)
    beats = beat[-1] + 1
    pitch = notes.pitch[:, None]
    is_right = pitch >= _SPLITS  # (notes, splits)

    wrong_side = np.where(is_right, _MIDDLE - pitch, pitch - _MIDDLE).clip(min=0) ** 2
    crowding = np.exp(-abs(pitch - (_SPLITS - 0.5)) / 2)
    costs = sums_by(beat, _WRONG_SIDE * wrong_side + _CROWDING * crowding, beats)
    chords, beat_starts = (np.flatnonzero(np.diff(each, prepend=-1)) for each in (onset, beat))
    for in_hand in (is_right, ~is_right):
        costs += _STRETCH * sums_by(beat[chords], _stretch(pitch, in_hand, chords), beats)
        costs += _BEAT_STRETCH * _stretch(pitch, in_hand, beat_starts)
    split = _SPLITS[steady_choices(costs, _MOVE * abs(_SPLITS - _SPLITS[:, None]))]
    return notes.pitch >= split[beat]


def _stretch(pitch: np.ndarray, in_hand: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """By how much each run of notes is too wide for the hand, (runs, splits)."""
    highest = np.maximum.reduceat(np.where(in_hand, pitch, 0), firsts)
    lowest = np.minimum.reduceat(np.where(in_hand, pitch, 127), firsts)
    return (highest - lowest - _HAND_SPAN).clip(min=0)
