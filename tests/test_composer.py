import gc
import weakref

import numpy as np
import pretty_midi
import pytest
from making import CASES, CLEAN, READABLE, ROOT, rows, untrained

from music_transformer import Composer, MusicTransformerError, read_midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.pairing import pair_notes

PRIMERS = [name for name in READABLE if name.startswith("valid") and "drums" not in name]


def assert_playable(result, seconds):
    piece = result.piece
    new = piece[piece.start >= result.join - 1e-6]
    pairs = pair_notes(MidiFile.from_bytes(result.data).events)
    assert len(new) and (pairs.off < 0).sum() <= len(pairs.on) - len(new)
    assert (new.end - new.start).min() > 0 and (new.release - new.start).max() <= 10.05
    assert new.start[0] <= result.join + 1.05 and np.diff(new.start).max(initial=0) <= 4.05
    assert seconds - 2.05 <= new.duration - result.join <= seconds + 0.05
    for pitch in np.unique(new.pitch):
        same = piece[(piece.pitch == pitch) & (piece.channel == new.channel[0])]
        late = same.start[1:] >= result.join
        assert (same.start[1:][late] >= same.end[:-1][late] - 1e-6).all()


@pytest.mark.parametrize("name", [*PRIMERS, "same/tpq_24.mid", "same/tempo_changes.mid"])
@pytest.mark.parametrize("cut", [False, True])
def test_an_untrained_model_keeps_the_primer_and_goes_on_playably(novice, name, cut):
    primer = read_midi(CASES / name)
    at = primer.start[0] + 0.6 if cut else None
    result = novice.continue_(CASES / name, seconds=17, primer_seconds=at, seed=0)
    assert result.join == (at or primer.duration)
    kept = result.piece[result.piece.start < result.join - 1e-6]
    assert rows(kept) == rows(primer[primer.start < result.join])
    assert_playable(result, 17)


@pytest.mark.parametrize("favourite", [60, 256, 355, 389, slice(0, 256)], ids=str)
def test_a_model_stuck_on_some_tokens_still_plays_and_ends(favourite):
    checkpoint = untrained()
    checkpoint.weights["head.bias"][favourite] += 100
    seconds = 12 if favourite == 355 else 2
    result = Composer(checkpoint, engine="torch").continue_(None, seconds, temperature=0)
    assert_playable(result, seconds)
    assert len(result.piece) <= 200 + 400 * seconds


def test_the_shortest_length_still_has_a_note(novice):
    assert len(novice.continue_(None, 0.001, seed=0).piece) > 0


def test_a_seed_repeats_and_variations_differ(novice):
    first = novice.variations(CLEAN, 3, seconds=8)
    again = novice.variations(CLEAN, 3, seconds=8, seed=first[0].seed)
    assert [one.data for one in first] == [one.data for one in again]
    assert len({one.data for one in first}) == 3
    for one in first:
        assert_playable(one, 8)


def test_pretty_midi_goes_in_and_comes_out(novice):
    result = novice.continue_(pretty_midi.PrettyMIDI(str(CLEAN)), seconds=5, seed=0)
    assert len(result.to_pretty_midi().instruments[0].notes) == len(result.piece) > 88


def test_chorales_are_written_in_four_voices_on_the_primers_grid():
    composer = Composer(untrained(tokenizer="chorale"), engine="torch")
    assert set(composer.continue_(None, 2, seed=0).piece.channel) == {0, 1, 2, 3}
    piece = composer.continue_(CASES / "same" / "tempo_75.mid", 2, seed=0).piece
    sixteenths = piece.start[piece.start >= 16] / 0.2
    assert len(sixteenths) > 8 and np.allclose(sixteenths, sixteenths.round())


def test_log_probs_are_distributions_that_do_not_see_their_token(novice):
    ids = novice.tokenizer.encode(read_midi(CLEAN))[:50]
    found = novice.log_probs(ids)
    assert found.shape == (50, 390) and novice.log_probs([]).shape == (0, 390)
    np.testing.assert_allclose(np.exp(found).sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(novice.log_probs([*ids[:49], 300]), found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seconds": 0}, "seconds"),
        ({"seconds": float("nan")}, "seconds"),
        ({"seconds": 1e9}, "too long"),
        ({"seed": -1}, "seed"),
        ({"top_p": 2}, "top_p"),
        ({"temprature": 1}, "choose from temperature"),
    ],
)
def test_bad_options_are_refused(novice, options, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        novice.continue_(CLEAN, **options)


def test_the_bundled_model_knows_music_and_its_fast_copy_agrees():
    composer = Composer.load("piano", engine="onnx")
    ids = composer.tokenizer.encode(read_midi(ROOT / "data" / "primer.mid"))
    exact, session, fast = composer.log_probs(ids)[np.arange(len(ids)), ids], composer.session(), []
    for token in ids:
        fast.append(session.log_probs()[token])
        session.feed([token])
    assert -exact.mean() < 2.6 and abs(np.mean(fast) - exact.mean()) < 0.01
    assert_playable(composer.continue_(ROOT / "data" / "primer.mid", 10, seed=0), 10)


def test_a_result_can_be_the_next_primer(novice):
    first = novice.continue_(CLEAN, 3, seed=0)
    second = novice.continue_(first, 3, seed=0, temperature=np.float32(0.9))
    assert rows(second.piece[: len(first.piece)]) == rows(first.piece)
    assert len(second.piece) > len(first.piece)


def test_writing_goes_through_a_link(novice, tmp_path):
    (tmp_path / "link.mid").symlink_to(tmp_path / "song.mid")
    result = novice.continue_(None, 1)
    result.write(tmp_path / "link.mid")
    assert (tmp_path / "song.mid").read_bytes() == result.data


def test_a_strike_just_before_the_cut_is_not_taken_for_new_music():
    checkpoint = untrained()
    checkpoint.weights["head.bias"][256:356] += np.linspace(100, 200, 100)  # it would rather wait
    options = {"primer_seconds": 2.002, "temperature": 0}
    assert_playable(Composer(checkpoint, engine="torch").continue_(CLEAN, 3, **options), 3)


def test_a_note_held_too_long_is_released_without_a_cluster():
    checkpoint = untrained()
    bias = checkpoint.weights["head.bias"]  # rather wait than strike, and strike than release
    bias[:128] += 100
    bias[256:356] += np.linspace(200, 300, 100)
    piece = Composer(checkpoint, engine="torch").continue_(None, 30, temperature=0).piece
    assert 9 <= (piece.release - piece.start).max() <= 10.01 and len(piece) < 12


@pytest.mark.parametrize("name", ["", "piano"])
def test_a_dropped_composer_is_freed_without_the_garbage_collector(name):
    """A forked child hangs if it is the one to collect an ONNX Runtime session."""
    composer = Composer(untrained(), engine="torch", name=name)
    composer.continue_(None, 0.1)
    runtimes = [weakref.ref(each.runtime) for each in (composer, composer.for_given())]
    gc.disable()
    try:
        del composer
        assert [runtime() for runtime in runtimes] == [None, None]
    finally:
        gc.enable()


def test_an_opened_gap_is_rewritten_at_the_times_that_are_asked_for(novice):
    (wanted,) = novice.infills(CLEAN, 8, 11, 1, seed=0)
    (result,) = novice.infills(Gap.open(CLEAN, 2, 4), 8, 11, 1, seed=0)
    assert result.is_new.any()
    assert rows(result.piece) == rows(wanted.piece)


@pytest.mark.parametrize(
    ("tokenizer", "temperature"), [("chorale", 1), ("remi", 1), ("performance", 0)]
)
def test_an_anchor_that_would_do_nothing_is_refused(tokenizer, temperature):
    composer = Composer(untrained(tokenizer=tokenizer), engine="torch")
    with pytest.raises(MusicTransformerError, match="the anchor does nothing"):
        composer.continue_(CLEAN, 0.5, temperature=temperature, anchor=0.4)
    assert composer.continue_(CLEAN, 0.5, temperature=temperature, anchor=0).is_new.any()
