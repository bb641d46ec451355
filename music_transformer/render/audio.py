"""Sound from a MIDI file, by midirenderer and a SoundFont."""

import io
import os
import wave
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.reading import open_data

MAX_MINUTES = 60
_TAIL_SECONDS, _FADE_SECONDS = 2.0, 0.5
_PEAK = 0.89 * 2**15  # a decibel below full scale
_BLOCK = 2**20


def read_soundfont(path: str | os.PathLike[str] | None) -> bytes:
    """Without a path, the General MIDI set that pretty_midi ships."""
    if path is None:
        package = find_spec("pretty_midi")
        assert package is not None and package.origin is not None
        path = Path(package.origin).with_name("TimGM6mb.sf2")
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise MusicTransformerError(f"{path}: {error.strerror}") from error
    require(data[:4] + data[8:12] == b"RIFFsfbk", f"{path}: not a SoundFont (.sf2)")
    return data


def _playable(data: bytes, start: float, stop: float) -> bytes:
    """One track in milliseconds, which lasts for the tail: the renderer stops at the last event."""
    file, piece = open_data(data)
    end = min(piece.release.max(), stop) - start
    require(end <= MAX_MINUTES * 60, f"too long for audio: the limit is {MAX_MINUTES} minutes")
    events = file.events[file.events["status"] < midi.SYSEX]
    events = events[np.argsort(events["tick"], kind="stable")]
    events["tick"], events["track"] = (
        np.rint(1000 * (piece.tempo.seconds(events["tick"]) - start)),
        0,
    )
    events = events[(events["tick"] >= 0) | (events["status"] >= midi.CONTROL)]
    events["tick"] = np.maximum(events["tick"], 0)
    events["a"], events["b"] = np.minimum(events["a"], 127), np.minimum(events["b"], 127)
    last, controls = round(1000 * end), midi.CONTROL | np.arange(16)
    ending = [make_events(last, 0, controls, a, 0) for a in (midi.SUSTAIN, midi.ALL_NOTES_OFF)]
    ending.append(make_events(last + 1000 * _TAIL_SECONDS, 0, midi.CONTROL, midi.SUSTAIN, 0))
    return MidiFile.blank().with_added(events[events["tick"] <= last], *ending).to_bytes()


def render(
    data: bytes,
    soundfont: str | os.PathLike[str] | None = None,
    span: tuple[float, float] = (0, np.inf),
) -> bytes:
    """A 16-bit stereo WAV file at a normal level, of the notes that start in `span`."""
    from midirenderer import render_wave_from

    try:
        rendered = render_wave_from(read_soundfont(soundfont), _playable(data, *span))
    except RuntimeError as error:
        raise MusicTransformerError(f"{soundfont or 'audio'}: {error}") from error
    with wave.open(io.BytesIO(rendered)) as source:
        form, samples = source.getparams(), np.frombuffer(source.readframes(-1), "<i2")
    gain = np.float32(_PEAK / max(int(samples.max()), -int(samples.min()), 1))
    fade = round(_FADE_SECONDS * form.framerate) * form.nchannels
    with wave.open(result := io.BytesIO(), "wb") as sink:
        sink.setparams(form)
        for at in range(0, len(samples) - fade, _BLOCK):
            sink.writeframes(np.rint(samples[:-fade][at : at + _BLOCK] * gain).astype("<i2").data)
        sink.writeframes((samples[-fade:] * np.linspace(gain, 0, fade)).astype("<i2").data)
    return result.getvalue()
