import io
import wave

import numpy as np
import pytest
from making import CASES, CLEAN, band_bytes, midi_bytes, note

from music_transformer import MusicTransformerError, read_midi
from music_transformer.render.audio import read_soundfont, render
from music_transformer.render.plot import piano_roll


def heard(data, soundfont=None):
    with wave.open(io.BytesIO(render(data, soundfont))) as sound:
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
    with pytest.raises(MusicTransformerError, match="half.sf2"):
        render(CLEAN.read_bytes(), tmp_path / "half.sf2")
    with pytest.raises(MusicTransformerError, match="too long for audio"):
        render(midi_bytes(*note(60, 4_000_000, 4_000_100)))


def test_a_roll_tells_given_from_new_and_names_a_bands_instruments():
    piece = read_midi(CLEAN)
    figure = piano_roll(piece, piece.start >= 8)
    colours = figure.axes[0].collections[0].get_facecolors()
    assert np.array_equal(colours[:, 0] > 0.5, piece.start >= 8)
    assert np.corrcoef(colours[:, 3], piece.velocity)[0, 1] > 0.99
    legend = [text.get_text() for text in piano_roll(read_midi(band_bytes())).legends[0].texts]
    assert legend == ["New", "Drums", "Electric Bass (finger)", "Flute"]
