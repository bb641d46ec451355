import io
import struct
import sys
import wave

import numpy as np
import pytest
from making import CASES, CLEAN, midi_bytes, note

from music_transformer import Composition, MusicTransformerError, read_midi
from music_transformer.render import audio
from music_transformer.render.audio import read_soundfont, render


def heard(data):
    return samples_of(render(data))


def samples_of(wav):
    with wave.open(io.BytesIO(wav)) as sound:
        assert (sound.getsampwidth(), sound.getnchannels()) == (2, 2)
        return np.frombuffer(sound.readframes(-1), "<i2")[::2] / 2**15, sound.getframerate()


def test_a_note_is_in_tune_at_a_normal_level_and_has_a_tail():
    samples, rate = heard(midi_bytes(*note(69, 0, 1000)))
    assert abs(np.fft.rfft(samples[:rate])).argmax() == pytest.approx(440, abs=2)
    assert 0.6 < abs(samples).max() < 0.9 and len(samples) == pytest.approx(3 * rate, rel=0.01)
    assert abs(samples[-100:]).max() < 1e-3


def test_the_pedal_holds_a_note():
    pedal = (0, 0xB0, 64, 127), (2000, 0xB0, 64, 0)
    (held, rate), (dry, _) = (heard(midi_bytes(*p, *note(48, 0, 100))) for p in (pedal, ()))
    assert held[rate : rate * 2].std() > 10 * dry[rate : rate * 2].std()


@pytest.mark.parametrize("name", ["tempo_changes", "smpte_25fps", "type0"])
def test_a_file_sounds_the_same_however_it_is_saved(name):
    file = CASES / "same" / f"{name}.mid"
    one, other = (heard(path.read_bytes())[0] for path in (CLEAN, file))
    assert len(one) == len(other) and (one - other).std() < 0.05 * one.std()


def test_a_soundfont_that_is_cut_short_and_a_long_song_are_refused(tmp_path):
    (tmp_path / "half.sf2").write_bytes(read_soundfont(None)[:5000])
    with pytest.raises(MusicTransformerError, match="half.sf2: damaged SoundFont"):
        read_soundfont(tmp_path / "half.sf2")
    (tmp_path / "empty.sf2").write_bytes(b"RIFF\4\0\0\0sfbk")
    with pytest.raises(MusicTransformerError, match="empty.sf2: .+"):
        render(CLEAN.read_bytes(), tmp_path / "empty.sf2")
    with pytest.raises(MusicTransformerError, match="too long for audio"):
        render(midi_bytes(*note(60, 4_000_000, 4_000_100)))


def test_a_gs_drum_part_sounds_as_drums():
    rhythm_on_11 = bytes.fromhex("f0 0a 41 10 42 12 40 1a 15 02 0f f7")
    hit = "00 9{0} 26 64 60 8{0} 26 00 00 ff 2f 00"
    on_11 = of_tracks(b"\0" + rhythm_on_11 + bytes.fromhex(hit.format("a")))
    assert np.array_equal(heard(on_11)[0], heard(of_tracks(bytes.fromhex(hit.format("9"))))[0])


def test_the_sounds_of_two_ports_are_added():
    def kit(port, key):
        return bytes([0, 0xFF, 0x21, 1, port, 0, 0x99, key, 100, 96, 0x89, key, 0, 0, 0xFF, 47, 0])

    kick, snare = heard(of_tracks(kit(0, 36)))[0], heard(of_tracks(kit(0, 38)))[0]
    both = heard(of_tracks(kit(0, 36), kit(1, 38)))[0]
    weights, *_ = np.linalg.lstsq(np.column_stack([kick, snare]), both)
    assert weights.min() > 0.2


def of_tracks(*tracks):
    header = struct.pack(">4sIHHH", b"MThd", 6, 1, len(tracks), 96)
    return header + b"".join(struct.pack(">4sI", b"MTrk", len(track)) + track for track in tracks)


def in_short_sections(monkeypatch):
    monkeypatch.setattr(audio, "_SECTION_MS", 4000)
    monkeypatch.setattr(audio, "_LEAD_IN_MS", 3200)


def test_a_song_that_is_rendered_in_sections_has_no_seams(monkeypatch):
    whole, _ = heard(CLEAN.read_bytes())
    in_short_sections(monkeypatch)
    joined, _ = heard(CLEAN.read_bytes())
    assert len(joined) == len(whole) and (joined - whole).std() < 0.05 * whole.std()


@pytest.mark.parametrize(
    "holding",
    [note(69, 0, 11_000), [(0, 0xB0, 64, 127), *note(69, 0, 100), (11_000, 0xB0, 64, 0)]],
    ids=["key", "pedal"],
)
def test_a_held_note_sounds_through_every_section(monkeypatch, holding):
    in_short_sections(monkeypatch)
    organ = (0, 0xC0, 19, 0)
    samples, rate = heard(midi_bytes(organ, *holding))
    assert samples[9 * rate : 10 * rate].std() > 0.5 * samples[rate : 2 * rate].std()


@pytest.mark.parametrize("ms", [400, 2400])
def test_a_loop_sounds_as_its_music_does_when_it_is_played_again_and_again(ms):
    def laps(count):
        # The synthesizer starts notes on blocks of 64 frames, so these keep clear of their edges.
        notes = [(69, 2, 102), (48, ms - 202, ms - 2)]
        starts = range(0, count * ms, ms)
        return midi_bytes(
            *(e for at in starts for k, a, b in notes for e in note(k, at + a, at + b))
        )

    looped = Composition(laps(1), 0, 0, "band", read_midi(laps(1)), loop=ms / 1000)
    loop, rate = samples_of(looped.audio())
    assert len(loop) == ms * rate // 1000
    eighth_lap = heard(laps(9))[0][7 * len(loop) : 8 * len(loop)]
    difference = loop / loop.std() - eighth_lap / eighth_lap.std()
    assert difference.std() < 0.05 and abs(difference[:200]).max() < 0.1
    assert abs(loop[0] - loop[-1]) <= 1.5 * abs(np.diff(loop[-500:])).max()


def test_a_loop_that_ends_in_a_rest_keeps_its_length():
    samples, rate = samples_of(render(midi_bytes(*note(60, 0, 100)), loop=16 / 3))
    assert len(samples) == 16 * rate // 3


def test_a_missing_renderer_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "midirenderer", None)
    with pytest.raises(MusicTransformerError, match="pip install midirenderer"):
        render(CLEAN.read_bytes())


def test_the_sound_is_the_same_on_any_number_of_cores(monkeypatch):
    in_short_sections(monkeypatch)
    sounds = set()
    for cores in (1, 3):
        monkeypatch.setattr(audio, "usable_cores", lambda cores=cores: cores)
        sounds.add(render(CLEAN.read_bytes()))
    assert len(sounds) == 1
