import numpy as np
import pytest
from making import ROOT

from music_transformer import Piece, read_midi
from music_transformer.theory.grid import Grid


def played(starts):
    return Piece.of(60 + np.arange(len(starts)) % 5 * 2, starts, np.add(starts, 0.1))


@pytest.mark.parametrize(
    ("gap", "pulse"), [(0.25, 0.125), (0.75, 0.125), (1 / 6, 1 / 6), (30 / 119.8, 15 / 119.8)]
)
def test_the_grid_is_the_files_own_if_the_notes_keep_to_it_and_else_theirs(gap, pulse):
    grid = Grid.of(piece := played(0.3 + gap * np.arange(128)))
    assert grid.pulse == pytest.approx(pulse) and grid.share_on(piece) == 1


def test_free_playing_and_a_few_notes_have_no_grid():
    assert Grid.of(read_midi(ROOT / "data" / "primer.mid")) is None
    assert Grid.of(played([0, 0.5, 1])) is None and Grid.of(played([])) is None
