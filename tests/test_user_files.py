"""From a file as a user's program saves it to the result, with the bundled models."""

import numpy as np
import pytest
from making import SAVED

from music_transformer import Composer, read_midi

TRIES = 3  # a part may rest in one variation, but not in all


@pytest.fixture(scope="module")
def composer():
    return Composer.load("auto")


def new_notes(composer, name):
    """Those of each variation of four more bars."""
    results = composer.variations(SAVED / f"{name}.mid", TRIES, bars=4, seed=0)
    pieces = [read_midi(result.data) for result in results]
    return [piece[piece.start > results[0].join - 0.03] for piece in pieces]


@pytest.mark.parametrize(
    "name", ["gs_drums_ch11", "two_ports", "mpe", "one_channel_export", "two_guitars"]
)
def test_each_part_goes_on_in_its_own_track_and_register(composer, name):
    song, variations = read_midi(SAVED / f"{name}.mid"), new_notes(composer, name)
    assert all(new.parts == song.parts for new in variations)
    for part in range(len(song.parts)):
        old = song.pitch[song.part == part]
        new = np.concatenate([each.pitch[each.part == part] for each in variations])
        assert len(new) and old.min() <= np.median(new) <= old.max()


def test_four_bars_after_a_ritardando_take_eight_seconds(composer):
    closed = read_midi(SAVED / "ritardando_band.mid").duration
    lengths = [new.duration - closed for new in new_notes(composer, "ritardando_band")]
    assert max(lengths) == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("name", ["plain_band_93", "free_band_93"])
def test_a_band_goes_on_at_the_pulse_that_was_played(composer, name):
    sixteenths = np.concatenate([new.start for new in new_notes(composer, name)]) * 93 / 15
    assert np.mean(np.abs(sixteenths - sixteenths.round()) < 0.12) > 0.8  # chance is 0.24


def test_a_rewrite_of_two_guitars_empties_neither(composer):
    piece = read_midi(composer.infill_bars(SAVED / "two_guitars.mid", 5, 8, seed=0).data)
    assert set(piece.part[(piece.start > 8) & (piece.start < 15.9)]) == {0, 1, 2}


def test_an_accompaniment_is_in_the_key_that_a_transposed_tune_sounds_in(composer):
    results = composer.accompaniments(SAVED / "rpn_transposed.mid", TRIES, seed=0)
    pieces = [read_midi(result.data) for result in results]
    tune = np.unique(read_midi(SAVED / "rpn_transposed.mid").pitch % 12)
    added = np.concatenate([piece.pitch[piece.part == 1] for piece in pieces]) % 12
    assert np.isin(added, tune).mean() > np.isin(added, (tune + 6) % 12).mean() + 0.3
