"""Composing with models of MidiTok's schemes."""

from dataclasses import replace

import numpy as np
import pretty_midi
import pytest
from making import CASES, ROOT, SCORE, band_bytes, rows, untrained

from music_transformer import BandTokenizer, Composer, MusicTransformerError, read_midi
from music_transformer.generation import plans
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.gap import Gap
from music_transformer.midi.instruments import GENERAL_MIDI, instrument_named
from music_transformer.tokens.miditok.bpe import learn_merges
from music_transformer.tokens.miditok.events import SCHEMES, Kind

BAND, QUARTER = band_bytes(), 0.6


def novice(scheme, merged=False):
    single = BandTokenizer(scheme)
    merges = learn_merges(single.events, [single.encode(read_midi(BAND))], 30) if merged else ""
    return Composer(untrained(tokenizer={"name": scheme, "merges": merges}), engine="torch")


def assert_plays_on(result, bars):
    new = result.piece[result.is_new]
    steps = new.start / QUARTER * 24
    assert np.allclose(steps, steps.round()) and len(result.piece.tempo.tick) == 1
    assert result.join <= new.start[0] + 1e-9 <= result.join + 2.1 * QUARTER
    assert np.diff(new.start).max() <= 4.1 * QUARTER
    assert (bars - 2) * 3 * QUARTER < new.start[-1] and new.duration <= bars * 3 * QUARTER + 1e-6
    return new


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("cut", [None, 7.31])
def test_even_an_untrained_model_keeps_to_the_grid_the_parts_and_the_bars(scheme, merged, cut):
    primer = read_midi(BAND)
    for result in novice(scheme, merged).variations(BAND, 2, bars=5, primer_seconds=cut, seed=0):
        new = assert_plays_on(result, 13 if cut is None else 9)
        assert rows(result.piece[~result.is_new]) == rows(primer.before(result.join))
        parts = set(zip(new.track, new.channel, new.instrument, strict=True))
        assert len(parts) >= 2 and parts <= {(1, 9, -1), (2, 3, 33), (3, 5, 73)}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("favourite", [Kind.PROGRAM, Kind.SHIFT, Kind.BAR, Kind.OFF, Kind.PITCH])
def test_a_model_stuck_on_one_kind_of_token_still_plays_and_ends(scheme, favourite):
    composer = novice(scheme, merged=True)
    first = composer.tokenizer.events.kind[composer.tokenizer.first]
    composer.checkpoint.weights["head.bias"][first == favourite] += 100
    new = (result := composer.continue_(BAND, 0.5, temperature=0)).piece[result.is_new]
    assert 0 < len(new) < 200


@pytest.mark.parametrize("scheme", SCHEMES)
def test_chosen_instruments_all_play_and_newcomers_get_their_own_track(scheme):
    result = novice(scheme).continue_(BAND, bars=8, instruments=["Cello", "flute", "harp"], seed=1)
    new = assert_plays_on(result, 16)
    assert set(zip(new.track, new.channel, new.program, strict=True)) == {
        (4, 0, 42),
        (5, 1, 46),
        (3, 5, 73),
    }
    assert {i.program for i in result.to_pretty_midi().instruments} == {0, 33, 42, 46, 73}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_session_follows_the_grammar_and_music_from_nothing_has_the_models_metre(scheme):
    composer = novice(scheme)
    ids = composer.session(seed=0).sample(300)
    assert np.isfinite(composer.log_probs(ids)[range(300), ids]).all()
    events = composer.tokenizer.events
    composer = novice(scheme)
    composer.checkpoint.weights["head.bias"][events[Kind.METRE].start + 29] += 100
    assert composer.continue_(None, 3, seed=0).piece.metres == ((0, 6, 8),)


def test_a_stored_remi_model_goes_on_drums_alone_and_rewrites():
    composer = Composer.load(ROOT / "tests" / "released" / "format2" / "remi", engine="torch")
    result = composer.continue_(BAND, bars=4, seed=0)
    assert set(assert_plays_on(result, 12).instrument) <= {-1, 33, 73}
    alone = composer.continue_(CASES / "valid" / "drums_only.mid", 4, seed=0)
    assert alone.is_new.any() and alone.piece.is_drum.all()
    rewritten = composer.infill(result, 3.6, 7.2, seed=0)
    outside = [p[(p.start < 3.599) | (p.start > 7.199)] for p in (result.piece, rewritten.piece)]
    assert rows(outside[0]) == rows(outside[1]) and len(rewritten.piece) > len(outside[1])


def test_a_rewritten_span_follows_a_change_of_metre_and_of_program():
    file = MidiFile.from_bytes(BAND)
    changes = make_events([4 * 1440, 5 * 1440], [0, 3], [0xFF, 0xC5], [0x58, 56], 0)
    changes["payload"] = len(file.payloads)
    data = replace(
        file.with_added(changes), payloads=(*file.payloads, bytes([5, 3, 24, 8]))
    ).to_bytes()
    composer, gap = novice("remi"), Gap.open(data, 7.2, 12)
    task = plans.continuation(composer.tokenizer, gap.before, 7.2, 4.8, gap.instruments)
    names = [composer.tokenizer.names[i] for i in composer.session(0).write(task, 1)[0]]
    assert {name for name in names if "metre" in name} == {"metre: 5/8"}
    new = (result := composer.infill(data, 7.2, 12, seed=0)).piece[result.is_new]
    assert {-1, 33} <= set(new.instrument) and set(new.part) <= {0, 1, 2}
    assert set(new.program[(new.part == 1) & (new.start >= 9)]) <= {56}


def test_a_pickup_in_musicxml_starts_the_bars_after_it(tmp_path):
    short = SCORE.replace("<duration>2", "<duration>1", 1).replace(
        '<repeat direction="backward"/>', ""
    )
    (score := tmp_path / "a.xml").write_text(short)
    assert read_midi(score).metres == ((0, 2, 4), (0.5, 2, 4))


def test_instruments_go_by_whole_or_partial_names():
    names = "ACOUSTIC grand-piano", "electric bass (pick)", "nylon guitar", "Drums", " violin"
    assert list(map(instrument_named, names)) == [0, 34, 24, -1, 40]
    with pytest.raises(MusicTransformerError, match="is called 'flutte': try flute"):
        instrument_named("flutte")


def test_the_names_of_the_programs_are_those_that_pretty_midi_has():
    assert list(GENERAL_MIDI) == pretty_midi.INSTRUMENT_MAP


def test_musicxml_is_read_as_it_sounds_and_serves_as_a_primer(tmp_path):
    (score := tmp_path / "é.musicxml").write_text(SCORE)
    piece = read_midi(score)
    assert [row[:3] for row in rows(piece)] == [(60, 0, 1), (60, 1, 2), (62, 2, 4)]
    assert set(novice("remi").continue_(score, bars=2, seed=0).piece.program) == {71}
