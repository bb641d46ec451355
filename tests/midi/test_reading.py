import contextlib
import io

import numpy as np
import pretty_midi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import CASES, CLEAN, EXPECTED, READABLE, midi_bytes, note, rows

from music_transformer import MusicTransformerError, PerformanceTokenizer, read_midi
from music_transformer.midi.events import MAX_BYTES, MidiFile
from music_transformer.midi.reading import MAX_SECONDS


@pytest.mark.parametrize("name", READABLE)
def test_a_file_gives_its_notes_however_it_was_saved(name):
    piece, case = read_midi(CASES / name), EXPECTED[name]
    views = {"notes": piece.pitched(), "drums": piece[piece.is_drum]}
    views["sustained"] = piece.pitched().sustained()
    for key, view in views.items():
        wanted = case.get(key, case["notes"] if key == "sustained" else [])
        np.testing.assert_allclose(rows(view), sorted(wanted), atol=1e-3)
    if "metres" in case:
        assert [list(metre) for metre in piece.metres] == case["metres"]


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - set(READABLE)))
def test_a_bad_file_is_refused_with_its_name_and_cause(name):
    with pytest.raises(MusicTransformerError) as refusal:
        read_midi(CASES / name)
    assert str(refusal.value).startswith(f"{CASES / name}: {EXPECTED[name]['refuse']}")


@pytest.mark.parametrize("name", READABLE)
def test_writing_keeps_the_notes(name):
    data = (CASES / name).read_bytes()
    assert rows(read_midi(MidiFile.from_bytes(data).to_bytes())) == rows(read_midi(data))


def test_pretty_midi_objects_are_read():
    assert rows(read_midi(pretty_midi.PrettyMIDI(str(CLEAN)))) == rows(read_midi(CLEAN))


def test_programs_are_those_that_pretty_midi_reads():
    path = CASES / "valid" / "band.mid"
    parts = pretty_midi.PrettyMIDI(io.BytesIO(path.read_bytes())).instruments
    wanted = sorted((i.program, i.is_drum, n.pitch) for i in parts for n in i.notes)
    piece = read_midi(path)
    assert sorted(zip(piece.program, piece.is_drum, piece.pitch, strict=True)) == wanted


def test_the_pedal_holds_only_its_own_channel():
    pedal = (0, 0xB0, 64, 127, 1), (900, 0xB0, 64, 0, 1)
    piece = read_midi(midi_bytes(*note(60, 0, 100), *note(64, 0, 100, channel=1), *pedal))
    assert piece.sustained().end.round(3).tolist() == [0.9, 0.1]


def test_a_pedal_changed_within_one_tick_ends_down():
    pedal = [(t, 0xB0, 64, value) for t, value in ((0, 127), (500, 0), (500, 127), (1000, 0))]
    piece = read_midi(midi_bytes(*note(60, 0, 500), *note(62, 500, 600), *pedal))
    assert piece.sustained().end.round(3).tolist() == [0.5, 1.0]


def test_a_file_past_the_size_limit_is_refused():
    with pytest.raises(MusicTransformerError, match="too large"):
        read_midi(CLEAN.read_bytes() + bytes(MAX_BYTES))


def _is_a_sound_piece_or_refused(data):
    with contextlib.suppress(MusicTransformerError):
        piece = read_midi(data)
        assert len(piece) and (np.diff(piece.start) >= 0).all()
        assert ((piece.start <= piece.end) & (piece.end <= piece.release)).all()
        assert piece.release.max() <= MAX_SECONDS and piece.pitch.max() < 128
        assert PerformanceTokenizer().encode(piece).max(initial=0) < 388


@given(st.binary(max_size=200))
@settings(max_examples=300)
def test_any_track_gives_a_piece_or_an_error(body):
    header = b"MThd\0\0\0\6\0\0\0\1\0\x60MTrk" + (len(body) + 4).to_bytes(4)
    _is_a_sound_piece_or_refused(header + b"\0\x90\x3c\x40" + body)
    _is_a_sound_piece_or_refused(body)


@given(
    st.sampled_from(READABLE),
    st.lists(st.tuples(st.integers(0, 900), st.integers(0, 255)), max_size=6),
    st.integers(0, 3000),
)
@settings(max_examples=500)
def test_any_damage_gives_a_piece_or_an_error(name, changes, length):
    data = bytearray((CASES / name).read_bytes())
    for at, value in changes:
        data[at % len(data)] = value
    _is_a_sound_piece_or_refused(bytes(data[:length]))
