"""Augmentation: a performance as a score editor would export it, as many primers arrive."""

from dataclasses import replace

import numpy as np

from music_transformer.midi.piece import Piece

_CHORD_SECONDS = 0.04
_SHORTEST_UNIT = 0.09  # seconds; the grid's unit is less than twice this
_NOTE_VALUES = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 16])  # in units
_DOTTED_COST = 0.15 * (_NOTE_VALUES % 3 == 0)  # in doublings of length: dotted notes are the rarer
_TEMPO_WINDOW = np.hanning(19)  # the gaps that the local tempo is read from
_HAND = 7  # semitones: a key comes up when one this near goes down
_NOTES_AHEAD = 12
_STACCATO = 0.4  # a note is short if it was played for less than this share of the next gap
_ARTICULATIONS = [1, 1, 0.95, 0.9, 0.8]  # the share of its written length that a note sounds for
_ONE_VELOCITY_SHARE = 0.75


def flattened(piece: Piece, random: np.random.Generator) -> Piece:
    """On a steady grid, without the pedal, and mostly at one velocity."""
    opens_chord = np.diff(piece.start, prepend=-1) > _CHORD_SECONDS
    chord = opens_chord.cumsum() - 1
    played_times = np.append(piece.start[opens_chord], piece.duration + 0.05)  # of each chord
    written_times = np.append(0, _quantized(np.diff(played_times)).cumsum())

    played_end = np.interp(piece.end, played_times, np.arange(len(played_times)))  # in chords
    end_chord = np.maximum(np.rint(played_end).astype(int), chord + 1)
    for ahead in range(1, _NOTES_AHEAD):  # undo the pedal
        is_later = chord[ahead:] > chord[:-ahead]
        same_hand = abs(piece.pitch[ahead:] - piece.pitch[:-ahead]) <= _HAND
        ends = end_chord[:-ahead]
        np.minimum(ends, chord[ahead:], out=ends, where=is_later & same_hand)

    start = written_times[chord]
    sounding_share = np.where(played_end - chord < _STACCATO, 0.5, random.choice(_ARTICULATIONS))
    end = start + (written_times[end_chord] - start) * sounding_share
    velocity = piece.velocity
    if random.random() < _ONE_VELOCITY_SHARE:
        velocity = np.full_like(velocity, random.integers(50, 128))
    flat = replace(piece, start=start, end=end, release=end, velocity=velocity)
    return flat[np.lexsort((piece.pitch, start))]


def _quantized(gaps: np.ndarray) -> np.ndarray:
    """Gaps as note values of one unit.

    Note values halve and double, so the fractional part of a gap's logarithm shows the tempo. That
    is an angle, and is averaged as one.
    """
    doublings = np.log2(gaps / _SHORTEST_UNIT)
    angles = np.exp(2j * np.pi * doublings)
    overall = angles.sum()
    local = np.convolve(angles, _TEMPO_WINDOW)[len(_TEMPO_WINDOW) // 2 :][: len(gaps)]
    unit = np.angle(overall) / (2 * np.pi) % 1
    rubato = np.angle(local * overall.conjugate()) / (2 * np.pi)
    in_tempo = doublings - unit - rubato
    nearest = (abs(in_tempo[:, None] - np.log2(_NOTE_VALUES)) + _DOTTED_COST).argmin(axis=1)
    return _NOTE_VALUES[nearest] * _SHORTEST_UNIT * 2**unit
