import io
from collections import Counter

import mido
import numpy as np
import pytest
from making import SAVED, midi_bytes, note, rows, with_metas

from music_transformer import MusicTransformerError, Piece, read_midi
from music_transformer.midi.events import PORT, TEMPO
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Part
from music_transformer.midi.reading import open_midi
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.midi.writing import add_notes

FILES = pytest.mark.parametrize("path", sorted(SAVED.glob("*.mid")), ids=lambda path: path.stem)
GM_ON, GS_RESET = "7e7f0901f7", "4110421240007f0041f7"


def events(data):
    """As mido reads them."""
    return Counter(
        (number, tick, *message.bytes())
        for number, track in enumerate(mido.MidiFile(file=io.BytesIO(data)).tracks)
        for tick, message in zip(np.cumsum([m.time for m in track]), track, strict=True)
        if message.type != "end_of_track"
    )


def state_at_last_note(data):
    """What a synthesizer has been told since its last reset, when the last note starts."""
    state = at_note = {}
    for message in mido.MidiFile(file=io.BytesIO(data)):
        if message.type == "note_on" and message.velocity:
            at_note = dict(state)
        elif message.type == "sysex" and message.hex("").lower()[2:] in (GM_ON, GS_RESET):
            state = {"reset": message.hex("").lower()[2:]}
        elif message.type == "sysex":
            state[message.data[:-2]] = message.data[-2:]
        elif message.type == "program_change":
            state[message.channel, "program"] = message.program
        elif message.is_cc(121):
            state = {key: value for key, value in state.items() if key[1] not in (1, 11, 64, 67)}
        elif message.is_cc():
            state[message.channel, message.control] = message.value
    return at_note


def a_note_each(parts, start):
    count = len(parts)
    times = np.full(count, start)
    return Piece.of(60 + np.arange(count), times, times + 0.5, part=range(count), parts=parts)


def gone_on(source, wait=1.0, seconds=None):
    primer = Primer.open(source, seconds)
    new = a_note_each(primer.piece.parts, primer.join + wait)
    return primer.with_notes(new, primer.join + wait + 1).to_bytes()


def labelled(piece):
    names = [piece.parts[index].name for index in piece.part]
    return sorted(zip(names, piece.instrument, piece.pitch, strict=True))


@FILES
def test_every_part_can_go_on_and_no_event_is_lost(path):
    song, out = read_midi(path), gone_on(path)
    assert not events(path.read_bytes()) - events(out)
    result = read_midi(out)
    assert result.parts == song.parts and rows(result[: len(song)]) == rows(song)
    assert labelled(result[len(song) :]) == labelled(a_note_each(song.parts, 0))


@FILES
def test_new_parts_get_named_tracks_and_leave_the_old_ones_as_they_were(path):
    file, song = open_midi(path)
    new = a_note_each([Part("Cello é", 42), Part("Beat", is_drum=True), Part("Silent")], 1)[:2]
    out = add_notes(file, new).to_bytes()
    assert not events(path.read_bytes()) - events(out)
    result = read_midi(out)
    is_new = result.track >= file.track_count
    assert labelled(result[is_new]) == labelled(new) and labelled(result[~is_new]) == labelled(song)
    assert len(mido.MidiFile(file=io.BytesIO(out)).tracks) == file.track_count + 2


def test_with_no_channel_free_a_new_part_gets_another_port_and_the_channel_of_its_like():
    programs = [(0, 0xC0 | channel, 10 + channel, 0) for channel in range(16)]
    notes = [event for channel in range(16) for event in note(60, 0, 100, channel)]
    file, _ = open_midi(midi_bytes(*programs, *notes))
    result = read_midi(add_notes(file, a_note_each([Part("More", 15)], 1)).to_bytes())
    part = result.parts[result.part[-1]]
    assert (part.name, part.port, part.channel, part.program) == ("More", 1, 5, 15)


def test_a_new_part_joins_the_port_that_the_song_is_on():
    file, _ = open_midi(with_metas(midi_bytes(*note(60, 0, 100)), (0, 0, PORT, b"\3")))
    result = read_midi(add_notes(file, a_note_each([Part("More")], 1)).to_bytes())
    assert [(part.port, part.channel) for part in result.parts] == [(3, 0), (3, 1)]


def test_a_new_part_is_not_spoilt_by_a_late_setup_of_all_channels():
    setup = [(50, status | n, a, 0) for n in range(16) for status, a in ((0xC0, 5), (0xB0, 7))]
    file, _ = open_midi(with_metas(midi_bytes(*setup, *note(60, 99, 200)), (20, 0, None, GM_ON)))
    state = state_at_last_note(add_notes(file, a_note_each([Part("Cello", 42)], 1)).to_bytes())
    assert (state[1, "program"], state[1, 7]) == (42, 100)


def test_a_new_note_waits_for_an_old_one_on_its_key():
    file, song = open_midi(midi_bytes(*note(60, 0, 1200), *note(60, 1400, 2000)))
    result = read_midi(add_notes(file, a_note_each(song.parts, 1)).to_bytes())
    assert [row[1:3] for row in rows(result)] == [(0, 1.2), (1.2, 1.399), (1.4, 2)]


def test_a_closing_all_notes_off_does_not_swallow_a_new_note():
    result = read_midi(gone_on(midi_bytes(*note(72, 0, 1000), (1010, 0xB0, 123, 0)), wait=0))
    assert rows(result)[0] == (60, 1.01, 1.5, 80)


def test_new_music_goes_on_at_the_tempo_before_a_closing_ritardando():
    primer = Primer.open(SAVED / "ritardando_band.mid")
    for tempo in (primer.piece.tempo, read_midi(gone_on(SAVED / "ritardando_band.mid")).tempo):
        assert np.diff(tempo.quarters([primer.join, primer.join + 8])) == pytest.approx(16)


@pytest.mark.parametrize(
    ("tempos", "wanted"),
    [
        ({20: 90}, 90),
        ({30: 150}, 150),
        ({16: 90, 29: 80, 30: 70, 31: 50, 33: 20}, 90),
        ({beat: (90, 100, 110)[beat % 3] for beat in range(30)} | {30: 60}, 100),
    ],
)
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_new_tempo_stands_and_only_a_slowing_close_is_undone(tempos, wanted, is_cut):
    notes = [event for beat in range(32) for event in note(72, 500 * beat, 500 * beat + 500)]
    metas = [(500 * beat, 0, TEMPO, round(6e7 / bpm).to_bytes(3)) for beat, bpm in tempos.items()]
    song = read_midi(data := with_metas(midi_bytes(*notes), *metas))
    result = read_midi(gone_on(data, seconds=song.duration - 0.1 if is_cut else None))
    np.testing.assert_allclose(rows(result[:32]), rows(song), atol=2e-3)
    minute = result.tempo.quarters([song.duration, song.duration + 60])
    assert np.diff(minute) == pytest.approx(wanted, abs=0.1)


def test_the_master_volume_and_the_soft_pedal_are_put_back():
    assert state_at_last_note(gone_on(SAVED / "closes_silent.mid"))[0x7F, 0x7F, 4, 1] == (127, 127)
    assert state_at_last_note(gone_on(SAVED / "soft_pedal.mid"))[0, 67] == 0


def test_a_gs_fade_is_undone_to_the_songs_own_level_with_a_right_checksum():
    fade = (0, 0, None, "411042124000046458f7"), (1100, 0, None, "41104212400004003cf7")
    state = state_at_last_note(gone_on(with_metas(midi_bytes(*note(72, 0, 1000)), *fade)))
    assert state[0x41, 0x10, 0x42, 0x12, 0x40, 0, 4] == (0x64, 0x58)


@pytest.mark.parametrize("reset", [GM_ON, GS_RESET])
@pytest.mark.parametrize(("tick", "track"), [(900, 0), (1000, 2), (1500, 0), (1500, 2)])
def test_after_a_closing_reset_the_synthesizer_is_set_up_again(reset, tick, track):
    controls = [(10, 0xBA, *each, 1) for each in ((7, 80), (10, 20), (101, 0), (100, 0), (6, 12))]
    notes = [(*event, 1) for event in note(38, 100, 1000, 10)]
    data = midi_bytes(*controls, (10, 0xCA, 16, 0, 1), *notes)
    data = with_metas(data, (0, 0, None, GS_RESET), (5, 0, None, "41104212401a150110f7"))
    out = gone_on(with_metas(data, (tick, track, None, reset)))
    assert state_at_last_note(out) == state_at_last_note(data)
    assert read_midi(out).is_drum.all()


def test_modulation_is_reset_unless_the_part_usually_has_it():
    notes = [event for n in range(4) for event in note(72, 250 * n, 250 * n + 250)]
    assert state_at_last_note(gone_on(midi_bytes((700, 0xB0, 1, 90), *notes)))[0, 1] == 0
    dynamics = midi_bytes((0, 0xB0, 1, 90), *notes, (1200, 0xB0, 121, 0))
    assert state_at_last_note(gone_on(dynamics))[0, 1] == 90


def test_an_accompaniment_keeps_every_track_and_hears_the_melody_as_it_sounds():
    tune = Tune.open(SAVED / "type0_band.mid", 1)
    out = tune.accompanied(Piece.of([48], [0], [1])).to_bytes()
    assert not events((SAVED / "type0_band.mid").read_bytes()) - events(out)
    assert set(tune.melody.program) == {73} and len(read_midi(out)) == len(tune.song) + 1
    transposed = Tune.open(SAVED / "rpn_transposed.mid")
    result = read_midi(transposed.accompanied(Piece.of([48], [0], [1])).to_bytes())
    assert transposed.melody.pitch.min() == 71 and result.pitch.min() == 48
    with pytest.raises(MusicTransformerError, match="is drums"):
        Tune.open(SAVED / "type0_band.mid", "drums")


def test_a_rewrite_keeps_keyswitches_and_writes_none():
    gap = Gap.open(SAVED / "keyswitch.mid", 2, 10)
    out = gap.filled(Piece.of([12, 70], [3, 4], [4, 5]), 1).to_bytes()
    keys = Counter(event[3] for event in events(out).elements() if event[2] == 0x90)
    assert (keys[12], keys[13], keys[36]) == (4, 4, 1)


@pytest.mark.parametrize("name", ["one_channel_export", "type0_band", "two_ports"])
def test_a_gap_that_is_limited_to_a_part_touches_no_other(name):
    gap = Gap.open(SAVED / f"{name}.mid", 4, 8, track="bass")
    bass = gap.piece.parts[gap.parts[0]]
    result = read_midi(gap.with_notes(a_note_each([bass], 5)).to_bytes())
    assert gap.is_replaced.sum() == 8
    assert labelled(result) == sorted([*labelled(gap.kept()), ("Bass", bass.program, 60)])


def test_a_gap_leaves_the_pedal_of_a_channel_where_another_part_plays_on():
    hands = [(*e, hand) for hand in (1, 2) for e in note(30 + 20 * hand, 1000, 2000)]
    data = midi_bytes(*hands, (1100, 0xB0, 64, 127, 1), (2500, 0xB0, 64, 0, 1))
    gap = Gap.open(data, 0.5, 3, track=1)
    result = read_midi(gap.with_notes(a_note_each(gap.piece.parts[:1], 1)).to_bytes())
    assert result.release[result.pitch == 70] == [2.5]


def test_a_model_without_instruments_leaves_drums_on_any_channel_alone():
    gap = Gap.open(SAVED / "one_channel_export.mid", 4, 8)
    result = read_midi(gap.filled(Piece.of([30, 70], [5, 5], [6, 6]), 1).to_bytes())
    assert rows(result[result.is_drum]) == rows(gap.piece[gap.piece.is_drum])
    new = result.pitched()[(result.pitched().start >= 4) & (result.pitched().start < 8)]
    assert labelled(new) == [("Bass", 0, 30), ("Lead", 0, 70)]


def test_two_parts_with_one_program_both_go_on_by_register():
    primer = Primer.open(SAVED / "two_guitars.mid")
    new = Piece.of([45, 72], [33, 33], [34, 34], parts=[Part("Guitar", 29)])
    result = read_midi(primer.continued(new, 34, None).to_bytes())
    assert labelled(result[-2:]) == [("Lead", 29, 72), ("Rhythm", 29, 45)]
