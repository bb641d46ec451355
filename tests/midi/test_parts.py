import numpy as np
import pytest
from making import SAVED, midi_bytes, note, with_metas

from music_transformer import MusicTransformerError, Piece, read_midi
from music_transformer.midi.events import DEVICE_NAME, MAX_PAYLOADS, PORT, TRACK_NAME, MidiFile
from music_transformer.midi.parts import find_part, find_parts
from music_transformer.midi.piece import Part
from music_transformer.midi.playback import playback_events

GM_ON, GM2_ON, XG_ON = "7e7f0901f7", "7e7f0903f7", "43104c00007e00f7"


def on_track(track, *events):
    return [(*event, track) for event in events]


def line(keys, channel=0, track=0, step=250, length=200):
    notes = (note(key, i * step, i * step + length, channel) for i, key in enumerate(keys))
    return on_track(track, *(event for pair in notes for event in pair))


def summary(piece):
    counts = np.bincount(piece.part).tolist()
    return [(part.name, part.instrument, n) for part, n in zip(piece.parts, counts, strict=True)]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("gs_drums_ch11", [("Keys", 0, 64), ("Kit", -1, 96)]),
        ("two_ports", [("Flute", 73, 64), ("Bass", 33, 32), ("Strings", 48, 24)]),
        ("mpe", [("Lead", 0, 64)]),
        ("type0_band", [("Flute", 73, 64), ("Piano", 0, 24), ("Bass", 33, 32), ("Drums", -1, 96)]),
        ("one_channel_export", [("Lead", 0, 64), ("Bass", 0, 32), ("Drums", -1, 96)]),
        ("two_guitars", [("Lead", 29, 128), ("Rhythm", 29, 48), ("Kit", -1, 192)]),
        ("keyswitch", [("Violin", 0, 64)]),
    ],
)
def test_a_file_has_the_parts_that_its_author_sees(name, parts):
    assert summary(read_midi(SAVED / f"{name}.mid")) == parts


def test_a_part_stays_one_through_a_change_of_program():
    piece = read_midi(midi_bytes((0, 0xC0, 40, 0), (600, 0xC0, 45, 0), *line([60] * 4)))
    assert summary(piece) == [("Violin", 40, 4)] and piece.program.tolist() == [40, 40, 40, 45]


def test_tracks_on_one_channel_keep_their_own_programs():
    programs = (0, 0xC0, 73, 0, 1), (0, 0xC0, 33, 0, 2)
    piece = read_midi(midi_bytes(*programs, *line([72], track=1), *line([40], track=2)))
    assert summary(piece) == [("Flute", 73, 1), ("Bass", 33, 1)]


@pytest.mark.parametrize(("kind", "ports"), [(PORT, (b"\0", b"\1")), (DEVICE_NAME, (b"A", b"B"))])
def test_a_pedal_holds_only_its_own_port(kind, ports):
    pedal = on_track(1, (0, 0xB0, 64, 127), (900, 0xB0, 64, 0))
    data = midi_bytes(*pedal, *line([60], track=1), *line([64], track=2))
    piece = read_midi(with_metas(data, (0, 1, kind, ports[0]), (0, 2, kind, ports[1])))
    assert piece.release.round(3).tolist() == [0.9, 0.2]


@pytest.mark.parametrize(
    ("messages", "channel", "bank", "is_drum"),
    [
        ([XG_ON], 2, 127, True),
        ([XG_ON], 9, 0, True),
        ([XG_ON, "43104c08020702f7"], 2, 0, True),
        ([XG_ON, "43104c08090700f7"], 9, 0, False),
        ([GM2_ON], 10, 120, True),
        ([GM2_ON], 9, 121, False),
        (["411042124011150218f7"], 0, 0, True),
        (["41104212401015001bf7"], 9, 0, False),
        (["411042124011150218f7", GM_ON], 0, 0, False),
        (["4110421240007f0041f7"], 2, 127, False),
    ],
)
def test_each_standard_has_its_ways_to_say_drums(messages, channel, bank, is_drum):
    setup = (10, 0xB0 | channel, 0, bank), (10, 0xC0 | channel, 8, 0)
    data = midi_bytes(*setup, *note(38, 100, 200, channel))
    data = with_metas(data, *((tick, 0, None, each) for tick, each in enumerate(messages)))
    assert read_midi(data).is_drum.tolist() == [is_drum]


@pytest.mark.parametrize(("millisecond", "is_drum"), [(0, True), (5000, False)])
def test_xgs_drum_bank_marks_only_the_notes_after_it(millisecond, is_drum):
    data = midi_bytes((millisecond, 0xB0, 0, 127), *line([36, 38, 42]))
    assert read_midi(data).parts[0].is_drum == is_drum


@pytest.mark.parametrize(
    ("name", "keys", "is_drum"),
    [
        ("808 Kit", [36, 38, 42], True),
        ("Congas", [62, 63, 64], True),
        ("Steel Drums", [48, 52, 55], False),
        ("Percussion", [60, 62, 64, 65, 67, 69], False),
        ("Nikita", [36, 38, 42], False),
        ("Drum & Bass", [36, 38, 42], False),
    ],
)
def test_drums_on_another_channel_need_both_the_name_and_the_keys(name, keys, is_drum):
    data = with_metas(midi_bytes(*line(keys, track=1)), (0, 1, TRACK_NAME, name.encode()))
    assert read_midi(data).parts[0].is_drum == is_drum


def mpe_notes(channels, track=lambda channel: 0):
    events = []
    for i, channel in enumerate(channels):
        expression = (100 * i, 0xE0 | channel, 0, 64), (100 * i, 0xD0 | channel, 50, 0)
        events += on_track(
            track(channel), *expression, *note(60 + i, 100 * i, 100 * i + 90, channel)
        )
    return events


def declared(manager, members):
    return [(0, 0xB0 | manager, a, b) for a, b in ((101, 0), (100, 6), (6, members))]


def test_an_mpe_zone_takes_its_managers_program_and_pedal_even_if_it_is_not_declared():
    manager = (0, 0xC0, 4, 0), (0, 0xB0, 64, 127), (2000, 0xB0, 64, 0)
    piece = read_midi(midi_bytes(*manager, *mpe_notes(range(1, 12))))
    assert summary(piece) == [("Electric Piano", 4, 11)] and set(piece.release) == {2}


def test_a_zone_may_be_the_upper_one_or_be_split_over_tracks():
    upper = midi_bytes(*declared(15, 3), *mpe_notes([14, 13, 12, 3]))
    assert [(part.channel, part.is_drum) for part in read_midi(upper).parts] == [(3, 0), (15, 0)]
    split = midi_bytes(*declared(0, 15), *mpe_notes([1, 2, 9], track=lambda channel: channel))
    assert summary(read_midi(split)) == [("Piano", 0, 3)]


def test_the_sostenuto_pedal_holds_only_the_keys_that_were_down():
    piece = read_midi(SAVED / "sostenuto.mid")
    low = piece.pitch == 36
    assert piece.sustained().end[low] == [8]
    assert piece.sustained(sostenuto=False).end[low] == [0.25]
    assert (piece.release - piece.end)[~low & (piece.start > 0.2)].max() == 0


@pytest.mark.parametrize(
    "message",
    ["7f7f04040043f7", "411042124000054378f7", "411042124011164356f7", "43104c00000643f7"],
)
def test_a_system_message_transposes_all_but_the_drums(message):
    data = midi_bytes(*note(60, 0, 100), *note(36, 0, 100, channel=9))
    assert read_midi(with_metas(data, (0, 0, None, message))).pitch.tolist() == [36, 63]


def test_only_the_registered_parameter_for_coarse_tuning_transposes():
    assert read_midi(SAVED / "rpn_transposed.mid").pitch.min() == 65 + 6
    entries = (101, 0), (100, 2), (99, 1), (98, 2), (6, 70), (101, 0), (100, 0), (6, 12)
    data = midi_bytes(*((0, 0xB0, *entry) for entry in entries), *note(60, 0, 100))
    assert read_midi(data).pitch.tolist() == [60]


@pytest.mark.parametrize(("program", "switches"), [(40, (24,)), (0, ()), (33, ())])
def test_a_key_that_a_piano_has_is_a_switch_only_below_an_instrument_that_lacks_it(
    program, switches
):
    piece = read_midi(midi_bytes((0, 0xC0, program, 0), *note(24, 0, 50), *line([60, 62, 64])))
    assert piece.parts[0].keyswitches == switches and len(piece) == 4 - len(switches)


def test_names_are_readable_and_differ():
    names = [b"Fl\xfbte\x1b\n", "ピアノ".encode("cp932"), b"Track 3", b"gtr", b"Gtr"]
    data = midi_bytes(*(event for n in range(5) for event in line([60], n, n)))
    piece = read_midi(with_metas(data, *((0, n, TRACK_NAME, name) for n, name in enumerate(names))))
    assert [part.name for part in piece.parts] == ["Flûte", "ピアノ", "Piano", "gtr 1", "Gtr 2"]
    assert find_part(piece, "track 3") == 2


def test_a_part_is_found_by_number_name_or_instrument():
    band = read_midi(SAVED / "type0_band.mid")
    wanted = 2, " 2", "BASS", "Electric Bass (finger)", "grand", "drums"
    assert [find_part(band, each) for each in wanted] == [1, 1, 2, 2, 1, 3]
    assert find_parts(band, "drums, 1") == find_parts(band, [4, "Flute"]) == [0, 3]


@pytest.mark.parametrize("wanted", [0, 4, "", "tuba", "Overdriven Guitar"])
def test_a_part_that_is_absent_or_ambiguous_is_refused_with_the_list(wanted):
    with pytest.raises(MusicTransformerError, match=r"\(1 Lead, 2 Rhythm, 3 Kit\)"):
        find_part(read_midi(SAVED / "two_guitars.mid"), wanted)


def test_a_piece_without_a_file_has_parts_too():
    parts = Part("Bass", 33), Part("Kit", is_drum=True)
    piece = Piece.of([40, 36], [0, 0], [1, 1], part=[0, 1], parts=parts)
    assert piece.instrument.tolist() == [33, -1] and piece.is_band and not piece.pitched().is_band


def heard(file):
    """(is it channel 10, program, key) of each note, as plain synthesizers would play them."""
    notes = []
    for table in playback_events(file):
        programs = {}
        for status, a, b in table[["status", "a", "b"]].tolist():
            if status >> 4 == 0xC:
                programs[status & 0xF] = a
            elif status >> 4 == 0x9 and b:
                notes.append((status & 0xF == 9, programs[status & 0xF], a))
    return sorted(notes)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.mid")), ids=lambda path: path.stem)
def test_plain_synthesizers_are_given_each_note_as_it_was_read(path):
    piece = read_midi(path)
    wanted = sorted(zip(piece.is_drum, piece.program, piece.pitch, strict=True))
    assert heard(MidiFile.from_bytes(path.read_bytes())) == wanted


def test_a_second_kit_gets_a_second_synthesizer():
    data = midi_bytes(*note(36, 0, 100, 9), *note(38, 0, 100, 10))
    file = MidiFile.from_bytes(with_metas(data, (0, 0, None, "41104212401a150110f7")))
    assert len(playback_events(file)) == 2 and heard(file) == [(True, 0, 36), (True, 0, 38)]


def test_a_file_past_the_limit_on_meta_events_is_refused():
    body = b"\0\x90\x3c\x40" + b"\0\xff\x01\0" * (MAX_PAYLOADS + 1)
    with pytest.raises(MusicTransformerError, match="too large.* meta and system-exclusive"):
        read_midi(b"MThd\0\0\0\6\0\0\0\1\0\x60MTrk" + len(body).to_bytes(4) + body)
