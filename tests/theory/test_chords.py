import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import written_bars
from music_transformer.theory.facts import chord_names_by_bar


def names(*chords):
    """For chords of (quarter notes, pitches), one after another at 120."""
    rows, at = [], 0
    for quarters, pitches in chords:
        rows += [(pitch, at / 2, (at + quarters) / 2) for pitch in pitches]
        at += quarters
    piece = Piece.of(*np.array(rows).T)
    return chord_names_by_bar(piece, written_bars(piece))


def test_triads_sevenths_and_inversions_are_named():
    found = names(
        (4, [45, 60, 64]), (2, [41, 57, 60]), (2, [48, 64, 67]), (4, [47, 62, 65, 67]), (4, [])
    )
    assert found == [["Am"], ["F", "C"], ["G7/B"]]


def test_an_arpeggio_with_a_passing_note_is_one_chord():
    assert names(*[(0.5, [pitch]) for pitch in (48, 55, 60, 62, 64, 67, 64, 60)]) == [["C"]]


def test_a_silent_bar_has_no_chord_and_a_held_one_is_stated_again():
    assert names((8, [50, 53, 57]), (4, []), (4, [43, 59, 62])) == [["Dm"], ["Dm"], [], ["G"]]
