import io
from collections import Counter
from dataclasses import replace

import numpy as np
import pretty_midi
import pytest
from making import CASES, CLEAN, READABLE, midi_bytes, note, rows

from music_transformer import MusicTransformerError, Piece, read_midi
from music_transformer.midi.events import END_OF_TRACK, META, TEMPO, MidiFile, make_events
from music_transformer.midi.splice import Primer


def _continued(source, seconds=None):
    primer = Primer.open(source, seconds)
    new = Piece.of([61, 63], [0.25, 1.0], [0.75, 1.5], 90).retimed(shift=primer.join)
    return primer, new, primer.continued(new, primer.join + 2).to_bytes()


def _events(data):
    file = MidiFile.from_bytes(data)
    return Counter(
        (tick, track, status, a, b, file.payloads[payload] if status >= 0xF0 else None)
        for tick, track, payload, status, a, b in file.events.tolist()
        if (status, a) != (META, END_OF_TRACK)
    )


@pytest.mark.parametrize("name", sorted(set(READABLE) - {"valid/drums_only.mid"}))
def test_every_event_is_kept_and_the_new_notes_come_as_written(name):
    data = (CASES / name).read_bytes()
    primer, new, out = _continued(data)
    assert not _events(data) - _events(out)
    piece = read_midi(out)
    assert rows(piece[piece.start < primer.join]) == rows(primer.piece)
    added = piece[piece.start >= primer.join].sustained()
    np.testing.assert_allclose(rows(added), rows(new), atol=0.011)
    assert set(added.program) <= set(primer.piece.pitched().program)
    assert set(added.channel) <= set(primer.piece.pitched().channel)


def test_an_independent_reader_finds_the_new_notes_on_the_primers_instrument():
    data = midi_bytes((0, 0xC3, 24, 0), *note(60, 0, 500, channel=3))
    (guitar,) = pretty_midi.PrettyMIDI(io.BytesIO(_continued(data)[2])).instruments
    assert guitar.program == 24
    assert [(n.pitch, round(n.start, 3)) for n in guitar.notes] == [(60, 0), (61, 0.75), (63, 1.5)]


def test_notes_held_at_a_cut_ring_on_and_later_ones_go():
    piece, whole = read_midi(_continued(CLEAN, 2.6)[2]), read_midi(CLEAN)
    assert (whole.end[whole.start < 2.6] > 3).any()
    assert rows(piece[piece.start < 2.6]) == rows(whole[whole.start < 2.6])
    assert piece.pitch[piece.start >= 2.6].tolist() == [61, 63]


def test_a_held_note_keeps_its_length_though_a_later_tempo_is_cut():
    file = MidiFile.from_bytes(midi_bytes(*note(60, 0, 4000), *note(62, 5000, 5100)))
    faster = make_events(1500, 0, META, TEMPO, 0)
    faster["payload"] = len(file.payloads)
    file = replace(file.with_events(file.events, faster), payloads=(*file.payloads, b"\1\x86\xa0"))
    assert read_midi(_continued(file.to_bytes(), 1)[2]).end[0] == pytest.approx(2)


def test_a_hung_note_does_not_put_off_the_join():
    data = midi_bytes((0, 0x90, 48, 80), *note(60, 500, 1000), (60_000, 0xB0, 10, 64))
    primer, _, out = _continued(data)
    assert primer.join == read_midi(out).end[0] == 4.5


def test_a_closing_change_of_program_does_not_reach_the_new_notes():
    data = midi_bytes((0, 0xC0, 40, 0), *note(60, 0, 1000), (1500, 0xC0, 0, 0))
    assert read_midi(_continued(data)[2]).program.tolist() == [40, 40, 40]


def test_voices_go_to_parts_of_their_own_or_else_share_their_unisons():
    voices = Piece.of([67, 67], [1, 1.25], [2, 1.5], part=[0, 1])
    duet = Primer.open(midi_bytes(*note(72, 0, 1000, channel=2), *note(60, 0, 1000, channel=5)))
    assert read_midi(duet.continued(voices, 2, 2).to_bytes()).channel[2:].tolist() == [2, 5]
    solo = Primer.open(midi_bytes(*note(72, 0, 1000)))
    merged = read_midi(solo.continued(voices, 2, 2).to_bytes())[1:]
    assert rows(merged) == [(67, 1, 1.25, 80), (67, 1.25, 2, 80)]


def test_a_held_note_stops_with_the_new_music():
    assert read_midi(_continued(CASES / "valid" / "long_note.mid", 1)[2]).duration == 3


def test_a_note_that_was_never_released_gets_a_release():
    out = _continued(CASES / "valid" / "note_never_released.mid")[2]
    notes = pretty_midi.PrettyMIDI(io.BytesIO(out)).instruments[0].notes
    assert [round(n.end, 3) for n in notes if n.pitch == 96] == [16]


def test_a_bend_a_fade_and_a_late_pedal_do_not_reach_the_new_notes():
    ending = (900, 0xE0, 0, 100), (950, 0xB0, 7, 30), (1300, 0xB0, 7, 0), (1600, 0xB0, 64, 127)
    out = _continued(midi_bytes((0, 0xB0, 7, 90), *note(60, 0, 1000), *ending))[2]
    events = MidiFile.from_bytes(out).events
    controls, bends = (events[events["status"] == status] for status in (0xB0, 0xE0))
    volume = dict(controls[controls["a"] == 7][["tick", "b"]].tolist())
    assert volume == {0: 90, 950: 30, 1000: 90, 1300: 90}
    assert bends[["tick", "a", "b"]].tolist()[-1] == (1000, 0, 64)
    assert rows(read_midi(out).sustained()) == rows(read_midi(out))


@pytest.mark.parametrize(
    ("name", "seconds", "cause"),
    [
        ("leading_silence", 10, "no notes in its first 10 seconds"),
        ("pedal", -1, "cannot be cut"),
        ("pedal", float("nan"), "cannot be cut"),
    ],
)
def test_a_primer_with_nothing_to_go_on_from_is_refused(name, seconds, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        Primer.open(CASES / "valid" / f"{name}.mid", seconds)
