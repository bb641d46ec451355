import numpy as np
import pytest
from making import CASES, CLEAN, GIVEN, ROOT, band_bytes, midi_bytes, note, rows, untrained

from music_transformer import Composer, MusicTransformerError, Piece, read_midi
from music_transformer.config import DataConfig
from music_transformer.datasets.examples import make_example
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import melody_part
from music_transformer.tokens.performance.given import Given, GivenNotes

LINE = [64, 64, 65, 67, 67, 65, 64, 62, 60, 60, 62, 64, 64, 62, 62, 62] * 2
TUNE = midi_bytes(
    *(e for i, p in enumerate(LINE) for e in note(p + 12, 900 + 500 * i, 1380 + 500 * i))
)


@pytest.fixture(scope="module")
def helper():
    return Composer(untrained(tokenizer=GIVEN), engine="torch")


def events_of(data, keep=lambda events: slice(None)):
    events = MidiFile.from_bytes(data).events
    events = events[events["status"] != 0xFF]
    return sorted(events[keep(events)][["track", "tick", "status", "a", "b"]].tolist())


def test_the_melody_keeps_every_event_and_gets_a_new_piano_track(helper):
    result = helper.accompany(TUNE, seed=0)
    new = result.piece[result.is_new]
    assert events_of(result.data, lambda events: events["track"] == 0) == events_of(TUNE)
    assert set(zip(new.track, new.channel, new.program, strict=True)) == {(1, 1, 0)}
    assert 0.88 <= new.start[0] < 2 and 15 < new.duration <= 17.9
    assert result.to_pretty_midi().instruments[1].name == "Accompaniment"


def test_a_file_of_several_tracks_needs_one_chosen_and_the_others_stay(helper):
    with pytest.raises(MusicTransformerError, match=r"--track \(1 Bass, 2 Flute, 3 Drums\)"):
        helper.accompany(band_bytes(2))
    first, again = (helper.accompany(band_bytes(2), track=name, seed=0) for name in (2, "FLUTE"))
    assert first.data == again.data
    assert set(first.piece[~first.is_new].instrument) == {-1, 33, 73}


@pytest.mark.parametrize("name", ["valid/pedal.mid", "same/tempo_changes.mid", "same/tpq_24.mid"])
@pytest.mark.parametrize("span", [(0, 2), (3.3, 6.1)])
def test_a_rewritten_span_changes_nothing_outside_it(helper, name, span):
    song, data = read_midi(CASES / name), (CASES / name).read_bytes()
    first, stop = np.ceil(song.tempo.ticks(span) - 1e-4)
    results = helper.infills(CASES / name, *span, 2, seed=0)
    assert results[0].data != results[1].data

    def others(events):
        return (events["status"] >= 0xA0) & ((events["tick"] < first) | (events["tick"] >= stop))

    for result in results:
        new, kept = result.piece[result.is_new], result.piece[~result.is_new]
        outside = song[(song.start < span[0]) | (song.start >= span[1] - 1e-9)]
        assert rows(kept) == rows(outside) and events_of(result.data, others) == events_of(
            data, others
        )
        assert np.array_equal(
            kept.release[kept.start >= span[1]], song.release[song.start >= span[1]]
        )
        assert len(new) and span[0] <= new.start[0] and new.release.max() <= span[1]


def test_a_rewritten_span_has_both_hands_and_no_bend(helper):
    hands = [
        (*e, track)
        for i in range(8)
        for track in (0, 1)
        for e in note(40 + 40 * track, 1000 * i, 1000 * i + 900, track)
    ]
    bends = (1500, 0xE1, 0, 100, 1), (3000, 0xE1, 0, 127, 1)
    result = helper.infill(midi_bytes(*hands, *bends), 2, 6, seed=0)
    new = result.piece[result.is_new]
    assert set(new.track) == {0, 1} and np.array_equal(new.track, new.pitch > 60)
    moves = events_of(result.data, lambda events: events["status"] == 0xE1)
    assert [move[1::3] for move in moves] == [
        (1500, 100),
        (round(new.start[0] * 1000), 64),
        (5999, 127),
    ]


def test_the_decoder_sees_given_notes_by_its_clock_and_only_those_near(helper):
    ids = helper.tokenizer.encode(read_midi(CLEAN))[:60]  # under three seconds
    melody = read_midi(TUNE)

    def losses(changed):
        pitch = melody.pitch + 12 * (np.arange(len(melody)) == changed)  # which leaves the key
        given = Given.melody(Piece.of(pitch, melody.start, melody.end))
        return token_losses(
            helper.model, excerpt(helper.config, ids, 0, helper.tokenizer.state(given))
        )

    assert np.array_equal(losses(None), losses(20)) and losses(None)[0] != losses(7)[0]
    assert losses(None)[0] == losses(9)[0] and losses(None)[-1] != losses(9)[-1]


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_sampling_sees_what_training_sees(engine):
    composer = Composer(untrained(tokenizer=GIVEN), engine=engine)
    ids, given = composer.tokenizer.encode(read_midi(CLEAN))[:90], Given.melody(read_midi(TUNE))
    whole = token_losses(
        composer.model, excerpt(composer.config, ids, 0, composer.tokenizer.state(given))
    )
    session, steps = composer.session(), []
    session._state = composer.tokenizer.state(given)
    session.feed(ids[:70])
    for token in ids[70:]:
        steps.append(-session.log_probs()[token])
        session.feed([token])
    np.testing.assert_allclose(steps, whole[70:], atol=1e-4 if engine == "torch" else 0.15)


def test_examples_leave_the_melody_to_the_encoder(helper):
    song, random = read_midi(band_bytes()), np.random.default_rng(0)
    assert melody_part(song) == 1 and melody_part(read_midi(TUNE)) is None
    columns, kinds = list(helper.tokenizer.pack(song)), set()
    for _ in range(40):
        ids, state = make_example(helper.tokenizer, columns, random, DataConfig(transpose=0))
        roles = set(GivenNotes(*state.given.notes).role.tolist()) - {0}
        kinds.add((*roles, bool(ids[ids < 128].max() >= 70)))
    assert {(1, False), (2, True)} <= kinds and (1, True) not in kinds  # 1 is a melody, 2 a gap


def test_the_bundled_piano_hands_given_notes_over_to_partner():
    composer = Composer.load("piano", engine="torch")
    assert composer.accompany(midi_bytes(*note(72, 0, 500))).model == "partner"
    assert composer.infill(ROOT / "data" / "primer.mid", 6, 7).model == "partner"


def test_nothing_inside_a_gap_shows_in_what_is_given():
    random = np.random.default_rng(0)
    start, pitch = random.uniform(0.1, 0.4, 200).cumsum(), random.integers(40, 90, 200)
    whole = Piece.of(pitch, start, start + 0.3)
    views = [
        Given.beyond(piece, np.array([20.0])).view(np.arange(1000, 2000, 7))
        for piece in (whole, whole[start >= 20])
    ]
    assert all(map(np.array_equal, views[0], views[1]))
