import numpy as np
import pytest
from making import CLEAN, GIVEN, ROOT, midi_bytes, note, rows, untrained

from music_transformer import Composer, MusicTransformerError, Piece, read_midi
from music_transformer.generation.performance.ending import Ending
from music_transformer.tokens.performance import codec

MAJOR = [0, 4, 7, 12, 5, 9, 2, 7, 11, 0, 4, 7]
MINOR = [0, 3, 7, 12, 5, 8, 2, 7, 11, 0, 3, 7]


def tune(tonic, degrees):
    notes = enumerate(degrees * 3)
    return midi_bytes(*(e for i, d in notes for e in note(tonic + d, 300 * i, 300 * i + 280)))


def last_chord(piece):
    return piece[piece.start == piece.start[-1]]


@pytest.mark.parametrize(
    ("tonic", "degrees", "triad"), [(62, MAJOR, {2, 6, 9}), (53, MINOR, {5, 8, 0})]
)
def test_any_model_goes_from_the_dominant_to_a_ringing_tonic_in_time(novice, tonic, degrees, triad):
    primer = tune(tonic, degrees)
    result = novice.continue_(primer, 13, ending=True, seed=0)
    piece, chord = result.piece, last_chord(result.piece)
    assert rows(piece[~result.is_new]) == rows(read_midi(primer))
    assert set(chord.pitch % 12) == triad
    assert chord.pitch.min() % 12 == chord.pitch.max() % 12 == tonic % 12
    np.testing.assert_allclose(chord.release, result.join + 13, atol=0.002)
    assert 2.99 <= chord.release[0] - chord.start[0] < 4.1

    before = piece[piece.start < chord.start[0]]
    assert before.release.max() <= chord.start[0]
    late = before[before.start > chord.start[0] - 4]
    degrees = ((late.pitch - tonic) % 12).tolist()
    assert np.isin(degrees[degrees.index(7) :], [7, 11, 2, 5]).mean() > 0.7


def test_steady_notes_slow_to_half_their_pace(novice):
    ending = Ending(novice.tokenizer, Piece.of([], [], []), 0, 15)
    start = 0.25 * np.arange(1, 60)
    steady = codec.encode(Piece.of(np.full(len(start), 60), start, start + 0.1))
    waits = np.diff(np.unique(ending.close(steady[:0]).notes(steady).start))
    assert waits[0] == pytest.approx(0.25) and waits[-2] == pytest.approx(0.5, abs=0.05)
    assert (np.diff(waits) > -1e-9).all()


def test_each_variation_closes_in_the_key_that_its_own_body_found(novice):
    ending = Ending(novice.tokenizer, Piece.of([], [], []), 0, 32)
    for tonic in (57, 63):
        body = codec.encode(read_midi(tune(tonic, MAJOR)))
        assert last_chord(ending.close(body).notes(body[:0])).pitch.min() % 12 == tonic % 12


@pytest.mark.parametrize("seconds", [0.001, 0.3, 2])
@pytest.mark.parametrize("primer", [None, CLEAN])
def test_the_shortest_endings_fit_their_time(novice, primer, seconds):
    result = novice.continue_(primer, seconds, ending=True, temperature=0)
    assert len(last_chord(result.piece)) >= 4
    assert result.piece.duration == pytest.approx(result.join + seconds, abs=0.01)


def test_the_bundled_piano_repeats_by_seed_and_its_variations_differ():
    composer, primer, shares = Composer.load("piano"), ROOT / "data" / "primer.mid", []
    for seconds in (4, 23):  # without a body, and with one
        first = composer.variations(primer, 2, seconds, ending=True, seed=1, progress=shares.append)
        assert first[0].data != first[1].data
        assert shares == sorted(shares) and shares[-1] == 1
        shares.clear()
    again = composer.variations(primer, 2, 23, ending=True, seed=1)
    assert [one.data for one in first] == [one.data for one in again]


def test_a_job_that_cannot_end_is_refused():
    composer = Composer(untrained(tokenizer=GIVEN), engine="torch")
    with pytest.raises(MusicTransformerError, match="only when it continues"):
        composer.accompany(tune(60, MAJOR), ending=True)
    with pytest.raises(MusicTransformerError, match="only when it continues"):
        composer.infill(CLEAN, 2, 4, ending=True)
    with pytest.raises(MusicTransformerError, match="cannot be told the ending"):
        Composer(untrained(tokenizer="chorale")).continue_(CLEAN, ending=True)
