from dataclasses import replace

import numpy as np
import pytest
from making import CLEAN

from music_transformer import read_midi
from music_transformer.midi.piece import Part, Piece
from music_transformer.render.plot import piano_roll, png_of

TRIO = Piece.of(
    [72, 64, 36],
    [0, 1, 2],
    [1, 2, 3],
    part=[0, 1, 2],
    parts=[Part("Lead", 29), Part("Rhythm", 29), Part("Kit", is_drum=True)],
)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_a_roll_tells_given_from_new_and_loud_from_soft():
    piece = read_midi(CLEAN)
    figure = piano_roll(piece, piece.start >= 8)
    colours = figure.axes[0].collections[0].get_facecolors()
    assert np.array_equal(colours[:, 0] > 0.5, piece.start >= 8)
    assert np.corrcoef(colours[:, 3], piece.velocity)[0, 1] > 0.99


def test_parts_that_share_a_program_have_their_own_names_and_colours():
    figure = piano_roll(TRIO)
    assert legend(figure) == ["New", "Lead", "Rhythm", "Kit"]
    lead, rhythm = figure.axes[0].collections[0].get_facecolors()
    assert not np.array_equal(lead, rhythm)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "label"),
    [(r"_solo $\frac$", r"_solo $\frac$"), ("Étude\n2", "Étude 2"), ("\x01", "Overdriven Guitar")],
)
def test_a_name_is_drawn_as_text_or_gives_way_to_the_instruments(name, label):
    figure = piano_roll(replace(TRIO, parts=(Part(name, 29), *TRIO.parts[1:])))
    assert legend(figure)[1] == label and png_of(figure).startswith(b"\x89PNG")
