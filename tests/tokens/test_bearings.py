import numpy as np
import pytest

from music_transformer import Piece
from music_transformer.tokens.bearings import pulses, tonics
from music_transformer.tokens.given import Given

SIXTEENTHS = np.cumsum([0, 2, 2, 3, 1, 0, 0, 4, 6, 1, 1, 8, 2, 3, 3, 2, 0, 12, 2, 1, 1, 4, 2, 2])


@pytest.mark.parametrize(("tempo", "pulse"), [(120, 12.5), (97, 1500 / 97), (60, 12.5)])
def test_the_pulse_is_a_sixteenth_or_half_of_one(tempo, pulse):
    found, steadiness = pulses(np.round(SIXTEENTHS * 1500 / tempo + 33.3, 1)[None])
    assert found[0] == pytest.approx(pulse, rel=1e-3) and steadiness[0] > 0.9


def test_free_playing_and_a_lone_chord_are_not_steady():
    free = np.random.default_rng(0).uniform(10, 80, 24).cumsum()
    found, steadiness = pulses(np.array([free, np.zeros(24)]))
    assert steadiness.max() < 0.25 and ((found > 8) & (found < 19)).all()


def test_the_key_moves_with_the_tune():
    tunes = np.array([60, 62, 64, 65, 67, 69, 71, 72]) + np.arange(12)[:, None]
    assert tonics(tunes, np.ones_like(tunes)).tolist() == list(range(12))


def test_nothing_inside_a_gap_shows_in_what_is_given():
    random = np.random.default_rng(0)
    start, pitch = random.uniform(0.1, 0.4, 200).cumsum(), random.integers(40, 90, 200)
    whole = Piece.of(pitch, start, start + 0.3)
    views = [
        Given.beyond(piece, np.array([20.0])).view(np.arange(1000, 2000, 7))
        for piece in (whole, whole[start >= 20])
    ]
    assert all(map(np.array_equal, *views))
