import numpy as np
import pytest

from music_transformer.theory.pulse import find_pulses

SIXTEENTHS = np.cumsum([0, 2, 2, 3, 1, 0, 0, 4, 6, 1, 1, 8, 2, 3, 3, 2, 0, 12, 2, 1, 1, 4, 2, 2])


@pytest.mark.parametrize(("tempo", "pulse"), [(120, 12.5), (97, 1500 / 97), (60, 12.5)])
def test_the_pulse_is_a_sixteenth_or_half_of_one(tempo, pulse):
    found, steadiness = find_pulses(np.round(SIXTEENTHS * 1500 / tempo + 33.3, 1)[None])
    assert found[0] == pytest.approx(pulse, rel=1e-3) and steadiness[0] > 0.9


def test_free_playing_and_a_lone_chord_are_not_steady():
    free = np.random.default_rng(0).uniform(10, 80, 24).cumsum()
    found, steadiness = find_pulses(np.array([free, np.zeros(24)]))
    assert steadiness.max() < 0.25 and ((found > 8) & (found < 19)).all()
