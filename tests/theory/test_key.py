import numpy as np
import pytest

from music_transformer import Piece
from music_transformer.theory.key import (
    WEIGHTED_MAJOR_SCALE,
    Key,
    estimate_key,
    pitch_class_histogram,
)

C_MAJOR = [60, 64, 67, 65, 69, 72, 67, 71, 74, 60, 64, 67]  # the triads of I, IV, V and I
C_MINOR = [60, 63, 67, 65, 68, 72, 67, 71, 74, 60, 63, 67]


def played(pitches, channel=0):
    start = np.arange(len(pitches))
    return Piece.of(pitches, start, start + 1, channel=channel)


@pytest.mark.parametrize("tonic", range(12))
def test_a_cadence_gives_its_tonic_and_mode(tonic):
    assert estimate_key(played(C_MAJOR).transposed(tonic)) == Key(tonic, "major")
    assert estimate_key(played(C_MINOR).transposed(tonic)) == Key(tonic, "minor")


def test_drums_have_no_say_in_the_key():
    with_drums = played(C_MINOR + [42] * 50, channel=[0] * 12 + [9] * 50)
    assert estimate_key(with_drums).name == "C minor"
    assert estimate_key(played([42] * 50, channel=9)).name == "C major"


def test_a_key_is_spelt_as_its_signature_has_it():
    assert (Key(1, "major").name, Key(1, "minor").name) == ("Db major", "C# minor")


def test_many_runs_of_notes_get_a_tonic_each():
    scales = np.array([60, 62, 64, 65, 67, 69, 71, 72]) + np.arange(12)[:, None]
    histograms = pitch_class_histogram(scales, np.ones_like(scales))
    assert WEIGHTED_MAJOR_SCALE.best_tonic(histograms).tolist() == list(range(12))
