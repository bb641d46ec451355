"""What every model of cells keeps to, however little it has learnt."""

import numpy as np
import pytest
from making import command, midi_bytes, note, rows, untrained, with_metas
from songs import BASS, DRUMS, KEYS, TUNE, played, pop_bytes, pop_notes, song_bytes

from music_transformer import MusicTransformerError, read_midi
from music_transformer.composer import model_for
from music_transformer.midi.events import KEY_SIGNATURE, MidiFile
from music_transformer.theory.bars import find_bars

SONG = pop_bytes(8)  # a bar lasts two seconds


def new_notes(result):
    return result.piece[result.is_new]


def events_of(data, but_track=None):
    events = MidiFile.from_bytes(data).events
    events = events[(events["status"] != 0xFF) & (events["track"] != but_track)]
    return sorted(events[["tick", "track", "status", "a", "b"]].tolist())


def test_each_part_goes_on_in_its_own_track_with_the_songs_exact_values(beginner):
    result = beginner.continue_(SONG, bars=2, seed=0)
    new = new_notes(result)
    assert [part.track for part in result.piece.parts] == [1, 2, 3, 4]
    assert set(events_of(SONG)) < set(events_of(result.data))
    assert new.start.min() >= 16 and new.end.max() <= 20 + 1e-6
    assert set(new.velocity) == {90}
    assert np.allclose(new.start * 48, np.rint(new.start * 48))


def test_a_primer_may_stop_inside_a_bar(beginner):
    result = beginner.continue_(SONG, 2, primer_seconds=9, seed=1)
    assert rows(result.piece[~result.is_new]) == [
        (pitch, start, min(end, 11), velocity)
        for pitch, start, end, velocity in rows(read_midi(SONG).before(9))
    ]
    assert 9 <= new_notes(result).start.min() < 10 and new_notes(result).end.max() <= 11


def test_rewriting_one_part_changes_no_other_event(beginner):
    results = beginner.arrangements(SONG, 3, bars=(3, 4), track="Bass", seed=0)
    original = read_midi(SONG)
    track = original.parts[BASS].track
    for result in results:
        assert events_of(result.data, track) == events_of(SONG, track)
        for span in ((0, 4), (8, 16)):
            assert rows(played(result.piece, "Bass", *span)) == rows(
                played(original, "Bass", *span)
            )
    basses = [
        rows(played(piece, "Bass", 4, 8)) for piece in (original, *(r.piece for r in results))
    ]
    assert all(basses) and len({tuple(bass) for bass in basses}) == 4


def test_empty_bars_of_a_part_are_filled(beginner):
    notes = [note for note in pop_notes(8) if note[0] != TUNE or not 8 <= note[1] < 16]
    result = beginner.infill_bars(song_bytes(notes), 3, 4, track="Tune", seed=0)
    assert len(new_notes(result)) == len(played(result.piece, "Tune", 4, 8)) > 0


def test_added_parts_get_named_tracks_and_end_with_the_song(beginner):
    song = pop_bytes(3, [KEYS], first_bar=1)
    result = beginner.add(song, ["bass", "drums", "melody"], seed=0)
    parts = {part.name: part.instrument for part in result.piece.parts}
    assert parts == {"Keys": 0, "Drums": -1, "Bass": 33, "Melody": 73}
    assert set(events_of(song)) < set(events_of(result.data))
    assert new_notes(result).start.min() >= 2 - 0.07 and result.piece.duration <= 8


@pytest.mark.parametrize("seed", range(3))
def test_an_ending_holds_the_tonic_chord_through_its_last_bar(beginner, seed):
    piece = beginner.continue_(
        pop_bytes(8, moved=2), bars=2, ending=True, seed=seed
    ).piece.pitched()
    last = piece[piece.end > 18.01]
    assert last.pitch.min() % 12 == 2 and set(last.pitch % 12) <= {2, 6, 9}
    assert np.allclose(last.start, 18) and np.allclose(last.end, 20)
    assert all(np.count_nonzero(last.part == line) <= 1 for line in (BASS, TUNE))


def test_an_ending_from_nothing_closes_in_the_key_of_its_chords(beginner):
    options = {"instruments": ["piano"], "tempo": 120, "chords": "Em | Am | B7 | Em | C"}
    piece = beginner.continue_(None, bars=2, ending=True, seed=0, **options).piece
    assert piece[piece.start > 1.9].pitch.min() % 12 == 4


def test_a_loop_has_no_silence_at_either_end(beginner):
    song = with_metas(pop_bytes(4, first_bar=2), (480 * 80, 0, 0x06, b"a marker, long after"))
    result = beginner.continue_(song, bars=2, loop=True, seed=0)
    assert rows(result.piece[~result.is_new]) == rows(read_midi(pop_bytes(4)))
    assert result.loop == 12 and MidiFile.from_bytes(result.data).events["tick"].max() == 24 * 480


def test_a_loops_instruments_are_still_chosen_after_its_reset(beginner):
    file = MidiFile.from_bytes(pop_bytes(4, first_bar=2))
    file.events["tick"][file.events["status"] & 0xF0 == 0xC0] = 100
    song = with_metas(file.to_bytes(), (0, 4, None, "7E7F0901F7"))
    events = MidiFile.from_bytes(beginner.continue_(song, bars=1, loop=True, seed=0).data).events
    programs, reset = (events["tick"][events["status"] == status] for status in (0xC0, 0xF0))
    assert programs.min() > reset.max()


def test_a_loops_last_bar_leaves_room_for_the_pickup(beginner):
    song = song_bytes([(TUNE, 3, 1, 67), *pop_notes(4, first_bar=1)])
    result = beginner.continue_(song, bars=2, loop=True, seed=0)
    assert result.piece.start[0] == 0 and result.loop == pytest.approx(12)
    assert find_bars(result.piece).starts[:3].tolist() == [0, 1, 5]


def test_music_from_nothing_has_the_tempo_metre_and_key_that_were_asked_for(beginner):
    options = {"tempo": 90, "metre": "3/4", "key": "D minor", "instruments": ["cello"]}
    result = beginner.continue_(None, bars=2, seed=0, **options)
    assert result.piece.metres == ((0, 3, 4),) and 2 < result.piece.duration <= 4 + 1e-5
    assert MidiFile.from_bytes(result.data).metas(KEY_SIGNATURE) == [(0, b"\xff\x01")]


def test_a_last_chord_lies_under_the_tune_and_gets_a_bar_of_its_own(beginner):
    result = beginner.accompany(pop_bytes(4, [TUNE]), instruments=["bass"], ending=True, seed=0)
    assert 0 < played(result.piece, "Bass", 5.9).pitch.min() < 58
    piece = beginner.continue_(SONG, primer_seconds=8.9, bars=1, ending=True, seed=0).piece
    assert piece.start.max() == 10 and piece.duration == pytest.approx(12)


def test_a_cut_primer_keeps_the_bar_lines_of_its_song(beginner):
    notes = [(part, start + 1, *rest) for part, start, *rest in pop_notes(24)]
    song = song_bytes(notes, metre=(1, 4))
    whole = find_bars(read_midi(song)).seconds
    for options in ({"primer_bars": 2}, {"primer_seconds": 3}):
        result = beginner.continue_(song, bars=2, seed=0, **options)
        assert result.bars.seconds[:5] == pytest.approx(whole[:5])


def test_a_model_that_knows_no_bars_counts_the_same_ones(novice):
    slow = [
        (part, 1.5 * start, 1.5 * length, *rest) for part, start, length, *rest in pop_notes(24)
    ]
    song = song_bytes([note for note in slow if note[0] != DRUMS], metre=(1, 4))
    lines = find_bars(read_midi(song)).seconds
    result = novice.continue_(song, primer_bars=4, bars=2, seed=0)
    assert result.join == pytest.approx(lines[4])
    assert lines[5] < new_notes(result).start.max() < lines[6]


def test_named_instruments_find_the_songs_own_or_are_named_apart(beginner):
    result = beginner.continue_(SONG, bars=2, instruments=["piano", "slap bass 1"], seed=0)
    names = {result.piece.parts[part].name for part in new_notes(result).part}
    assert names == {"Keys", "Slap Bass 1"}
    result = beginner.add(pop_bytes(2), ["bass", "bass"], seed=0)
    assert {part.name for part in result.piece.parts} >= {"Bass", "Bass 2", "Bass 3"}


def test_added_parts_wait_for_the_downbeat_after_a_pickup(beginner):
    song = song_bytes([(TUNE, 3, 1, 67), *pop_notes(2, [TUNE], first_bar=1)])
    bass = played(beginner.add(song, ["bass"], chords="Eb | Ab", seed=0).piece, "Bass")
    assert bass.start[0] >= 2 - 0.07 and bass.pitch[0] % 12 == 3


def test_a_span_just_after_a_downbeat_does_not_double_it(beginner):
    result = beginner.infill(SONG, 4.05, 6, track="Bass", seed=0)
    assert new_notes(result).start.min() >= 4.125


def test_a_song_goes_on_in_the_key_that_is_asked_for(beginner):
    new = new_notes(beginner.continue_(SONG, bars=2, key="F#", seed=0)).pitched()
    assert len(new) and set(new.pitch % 12) <= {6, 8, 10, 11, 1, 3, 5}


def test_a_new_bass_opens_each_chord_on_its_root(beginner):
    result = beginner.add(pop_bytes(4, [KEYS]), ["bass"], seed=0)
    bars = [played(result.piece, "Bass", 2 * bar - 0.03, 2 * bar + 1.97) for bar in range(4)]
    assert any(map(len, bars))
    assert all(
        bar.pitch[0] % 12 == root for bar, root in zip(bars, (0, 9, 5, 7), strict=True) if len(bar)
    )


def test_a_seed_repeats_its_result(beginner):
    one, same, other = (beginner.continue_(SONG, bars=1, seed=seed).data for seed in (1, 1, 2))
    assert one == same != other


def test_music_with_bars_goes_to_band_and_free_playing_to_piano():
    starts = np.random.default_rng(0).gamma(2, 120, 200).cumsum().astype(int)
    free = read_midi(midi_bytes(*(e for s in starts for e in note(60 + s % 12, s, s + 90))))
    assert model_for(read_midi(pop_bytes(8, [KEYS]))) == "band"
    assert [model_for(free), model_for(free, ["ending", "bars"]), model_for(None)] == ["piano"] * 3
    assert [model_for(free, ["chords"]), model_for(None, ["bars"])] == ["band"] * 2


def test_a_model_that_cannot_do_a_task_says_which_can(novice):
    for job in (lambda: novice.add(SONG, ["bass"]), lambda: novice.continue_(SONG, chords="C")):
        with pytest.raises(MusicTransformerError, match="band can"):
            job()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--infill-bars 7-9", "outside the song, which has bars 1-8"),
        ("--infill-bars 4-3", "reversed"),
        ("--infill-bars 1-2 --track Oboe", "1 Bass, 2 Keys, 3 Tune, 4 Drums"),
        ("--add kazoo", "no General MIDI instrument is called 'kazoo'"),
        ("--add drums", "has drums there already"),
        ("--primer-bars 9", "it has bars 1-8"),
        ("--chords H7", "cannot read the chord 'H7'"),
        ("--key X", "cannot read the key"),
        ("--metre 4", "write it like 3/4"),
        ("--novelty 2", "from 0 to 1"),
        ("--ending --loop", "not both"),
        ("--add bass --loop", "--loop is for continuing"),
        ("--add bass --bars 4", "--bars is for continuing"),
        ("--track Bass", "--infill-bars"),
    ],
)
def test_a_bad_request_gets_one_line_and_no_file(options, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "song.mid").write_bytes(SONG)
    assert command("generate", "--primer", "song.mid", *options.split()) == 1
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert not list(tmp_path.glob("outputs/*"))


def test_the_command_combines_its_tasks(tmp_path, capsys):
    untrained(tokenizer="cells", layers=1).save(tmp_path / "model")
    (tmp_path / "song.mid").write_bytes(pop_bytes(4, [DRUMS, KEYS]))
    options = "--infill-bars 2-3 --track Keys --add bass --chords Dm --density 0.5 --engine torch"
    paths = "--primer", tmp_path / "song.mid", "--checkpoint", tmp_path / "model"
    assert command("generate", *paths, "--out", tmp_path / "out.mid", *options.split()) == 0
    assert "rewritten and with bass added in bars 2-3" in capsys.readouterr().out
    bass = played(read_midi(tmp_path / "out.mid"), "Bass")
    assert bass.start.min() >= 2 - 0.07 and bass.end.max() <= 6
