"""A performance as a score editor would export it, which is how many primers arrive."""

import numpy as np

from music_transformer.midi.piece import Piece

_CHORD_SECONDS = 0.04
_SHORTEST_UNIT = 0.09  # seconds; the grid's unit is less than twice this
_MULTIPLES = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 16])
_RELUCTANCE = 0.15 * (_MULTIPLES % 3 == 0)  # in octaves of length: dotted notes are the rarer
_PULSE = np.hanning(19)  # the gaps that the local tempo is read from
_HAND, _AHEAD = 7, 12  # a key comes up when one this near is struck, among this many notes


def flattened(piece: Piece, random: np.random.Generator) -> Piece:
    """On a steady grid, without the pedal, and mostly at one velocity."""
    first = np.diff(piece.start, prepend=-1) > _CHORD_SECONDS
    chord, played = first.cumsum() - 1, np.append(piece.start[first], piece.duration + 0.05)
    written = np.append(0, _steadied(np.diff(played)).cumsum())

    place = np.interp(piece.end, played, np.arange(len(played)))
    until = np.maximum(np.rint(place).astype(int), chord + 1)
    for ahead in range(1, _AHEAD):
        later = chord[ahead:]
        taken = (later > chord[:-ahead]) & (
            abs(piece.pitch[ahead:] - piece.pitch[:-ahead]) <= _HAND
        )
        np.minimum(until[:-ahead], later, out=until[:-ahead], where=taken)
    start, held = written[chord], random.choice([1, 1, 0.95, 0.9, 0.8])
    length = (written[until] - start) * np.where(place - chord < 0.4, 0.5, held)
    velocity = random.integers(50, 128) if random.random() < 0.75 else piece.velocity
    order = np.lexsort((piece.pitch, start))
    return Piece.of(piece.pitch, start, start + length, velocity, piece.channel)[order]


def _steadied(gaps: np.ndarray) -> np.ndarray:
    """Gaps as whole multiples of one unit. Note values halve, so tempo is an angle of their log."""
    octaves = np.log2(gaps / _SHORTEST_UNIT)
    turns = np.exp(2j * np.pi * octaves)
    usual, local = turns.sum(), np.convolve(turns, _PULSE)[len(_PULSE) // 2 :][: len(gaps)]
    unit = np.angle(usual) / (2 * np.pi) % 1
    in_tempo = octaves - unit - np.angle(local * usual.conjugate()) / (2 * np.pi)
    nearest = (abs(in_tempo[:, None] - np.log2(_MULTIPLES)) + _RELUCTANCE).argmin(axis=1)
    return _MULTIPLES[nearest] * _SHORTEST_UNIT * 2**unit
