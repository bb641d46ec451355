import re

import numpy as np
import pytest
from making import ROOT, untrained

from music_transformer import Composer, MusicTransformerError, read_midi
from music_transformer.live import Note, Pedal, Tick
from music_transformer.live.exchange import HEAD_START
from music_transformer.live.transcriber import Transcriber
from music_transformer.midi.events import MidiFile
from music_transformer.tokens.performance import codec


def phrase(start, pitches=(60, 64, 67, 72, 71, 67), step=0.5):
    """Its last key comes up 2.9 s after `start`."""
    downs = [Note(start + step * i, pitch, 70) for i, pitch in enumerate(pitches)]
    return [event for n in downs for event in (n, Note(n.time + 0.8 * step, n.pitch, 0))]


def played(piece):
    """A piece's sounds as events, in the order of `codec.encode`."""
    columns = zip(piece.pitch, piece.start, piece.end, piece.velocity, strict=True)
    notes = [n for key, on, off, vel in columns for n in (Note(on, key, vel), Note(off, key, 0))]
    return sorted(notes, key=lambda note: codec.to_steps(note.time))


def left_sounding(notes):
    sounding = set()
    for note in notes:
        assert (note.pitch in sounding) != bool(note.velocity)
        sounding ^= {note.pitch}
    return sounding


def onsets(notes):
    return [note.time for note in notes if note.velocity]


@pytest.fixture
def exchange(novice):
    return novice.live(pause=1, seed=0)


def test_notes_one_at_a_time_give_the_tokens_of_the_whole_piece(novice):
    piece = novice.tokenizer.prepare(read_midi(ROOT / "data" / "primer.mid"))
    transcriber = Transcriber()
    tokens = [token for note in played(piece) for token in transcriber.tokens(note)]
    assert tokens == codec.encode(piece).tolist()


def test_a_pause_is_answered_at_once_and_for_as_long_as_the_phrase(exchange):
    assert not list(exchange.respond([*phrase(10), Tick(13.89)]))
    answer = list(exchange.respond([Tick(60)]))
    assert answer[0].time == pytest.approx(13.9 + HEAD_START) and HEAD_START < 0.1
    assert 2.9 <= answer[-1].time - answer[0].time <= 3.6
    assert answer == sorted(answer, key=lambda note: note.time) and not left_sounding(answer)
    assert not list(exchange.respond([Tick(600)]))


def test_each_note_comes_out_on_the_first_tick_that_is_not_before_it(exchange, novice):
    list(exchange.respond(phrase(0)))
    heard = [(n, time) for time in np.arange(3, 8, 0.007) for n in exchange.respond([Tick(time)])]
    assert all(0 <= time - note.time < 0.007 for note, time in heard)
    at_once = novice.live(pause=1, seed=0).respond([*phrase(0), Tick(8)])
    assert [note for note, _ in heard] == list(at_once)


def test_the_answer_stops_the_moment_the_player_plays(exchange):
    before = list(exchange.respond([*phrase(0), Tick(4), Tick(4.1), Pedal(4.2, 127)]))
    silencing = list(exchange.respond([Note(4.2, 50, 80)]))
    assert left_sounding(before) and not left_sounding(before + silencing)
    assert {(note.time, note.velocity) for note in silencing} == {(4.2, 0)}
    later = list(exchange.respond([Note(4.4, 50, 0), Tick(30)]))
    assert onsets(later)[0] == pytest.approx(5.4 + HEAD_START)


def test_a_held_key_is_no_pause_but_a_held_pedal_is(exchange):
    assert not list(exchange.respond([Pedal(0, 127), Note(0, 60, 70), Tick(5), Note(5, 60, 0)]))
    assert onsets(exchange.respond([Tick(20)]))[0] == pytest.approx(6 + HEAD_START)


def test_a_lost_note_off_delays_one_answer_only(exchange):
    assert onsets(exchange.respond([Note(0, 30, 70), Tick(20)]))[0] == pytest.approx(9 + HEAD_START)
    assert onsets(exchange.respond([*phrase(20), Tick(40)]))[0] == pytest.approx(23.9 + HEAD_START)


def test_the_model_hears_the_pedal_and_only_what_was_played_of_an_answer(novice, monkeypatch):
    fed, session = [], novice.session(seed=0)
    feed = session.feed
    monkeypatch.setattr(session, "feed", lambda ids: (fed.extend(ids), feed(ids)))
    monkeypatch.setattr(novice, "session", lambda *_: session)
    events = [
        Pedal(0, 127),
        *phrase(0, (60, 64)),
        Pedal(1.5, 0),
        *map(Tick, np.arange(2, 2.2, 0.01)),
    ]
    answer = list(novice.live(pause=1).respond([*events, *phrase(2.2, (40,))]))
    heard = codec.decode(np.array(fed))
    assert heard.pitch.tolist() == [60, 64, *(n.pitch for n in answer if n.velocity), 40]
    assert heard.end[:2].tolist() == [1.5, 1.5] and onsets(answer)


def test_the_file_has_a_track_for_each_side_and_no_note_or_pedal_left_down(exchange):
    assert exchange.composition() is None
    events = [Pedal(99, 100), *phrase(100), Tick(104.5), Note(105, 50, 33), Tick(105.25)]
    answer = list(exchange.respond(events))
    result = exchange.composition()
    player, model = result.piece[~result.is_new], result.piece[result.is_new]
    assert [part.name for part in result.piece.parts] == ["Player", "Answer"]
    assert set(player.track) == {0} and set(model.track) == {1}
    assert player.pitch.tolist() == [60, 64, 67, 72, 71, 67, 50]
    np.testing.assert_allclose(player.end, [0.4, 0.9, 1.4, 1.9, 2.4, 2.9, 5.25])
    np.testing.assert_allclose(model.start + 100, onsets(answer), atol=1e-3)
    ends = [note.time for note in answer if not note.velocity]
    np.testing.assert_allclose(np.sort(model.release) + 100, ends, atol=1e-3)
    assert result.to_pretty_midi().instruments[0].control_changes[-1].value == 0


def test_an_exchange_left_on_overnight_is_still_saved(exchange):
    list(exchange.respond([*phrase(0), *phrase(13 * 3600)]))
    events = MidiFile.from_bytes(exchange.composition().data).events
    assert np.count_nonzero(events["status"] == 0x90) == 12


@pytest.mark.parametrize("seed", range(4))
def test_any_events_leave_nothing_sounding(novice, seed):
    """Doubled note-ons, stray note-offs and times out of order among them."""
    random, exchange = np.random.default_rng(seed), novice.live(pause=0.1, seed=seed)
    times = random.choice([0, 0.003, 0.3, -0.01, 9], 80, p=[0.3, 0.3, 0.3, 0.05, 0.05]).cumsum()
    events = [
        [Note(time, key, 90), Note(time, key, 0), Note(time, key, 0), Pedal(time, 127 * (key % 2))][
            kind
        ]
        for time, key, kind in zip(
            times, *random.integers([[60], [0]], [[62], [4]], (2, 80)), strict=True
        )
    ]
    answers = [*exchange.respond(events), *exchange.stop()]
    assert onsets(answers) and not left_sounding(answers)
    assert exchange.composition().is_new.sum() == len(onsets(answers))


def test_the_bundled_piano_remembers_an_earlier_phrase():
    """Both players end on the same two notes, after a long phrase in keys a tritone apart."""
    composer, shares = Composer.load("piano"), []
    tune = np.tile([60, 64, 67, 72, 71, 67, 65, 62, 69, 65, 64, 60], 3)
    for semitones in (0, 6):
        pitches = []
        for seed in range(4):
            exchange = composer.live(pause=0.5, seed=seed, anchor=0)
            list(exchange.respond([*phrase(0, tune + semitones, 0.2), Tick(8)]))
            answer = exchange.respond([*phrase(8, (65, 71), 0.2), Tick(20)])
            pitches += [note.pitch for note in answer if note.velocity and note.time > 8]
        shares.append(np.isin(np.mod(pitches, 12), [0, 2, 4, 7, 9]).mean())
    assert shares[0] > shares[1] + 0.2


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "live.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert set(read_midi("out.mid").track) == {0, 1}


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda novice: novice.live(pause=0), "pause"),
        (lambda novice: novice.live(pause=float("nan")), "pause"),
        (lambda novice: novice.live(seed=-1), "seed"),
        (lambda novice: list(novice.live().respond([(0, 60, 80)])), "not a Note"),
        (lambda _: Note(0, 128, 80), "pitch"),
        (lambda _: Note(0, 60, 0.5), "velocity"),
        (lambda _: Tick(float("inf")), "time"),
        (lambda _: Composer(untrained(tokenizer="chorale")).live(), "cannot answer live"),
    ],
)
def test_bad_input_is_refused(novice, attempt, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        attempt(novice)
