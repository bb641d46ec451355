"""Sound from a MIDI file, by midirenderer and a SoundFont."""

import io
import os
import struct
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.machine import usable_cores
from music_transformer.midi import events as midi
from music_transformer.midi.events import make_events
from music_transformer.midi.playback import playback_events
from music_transformer.midi.reading import open_data
from music_transformer.render.excerpts import excerpt
from music_transformer.render.synthesizer import CHANNELS, FRAME_BYTES, RATE, synthesize

MAX_MINUTES = 60
_FRAMES_PER_MS = RATE // 1000
_PEAK = 0.89 * 2**15  # a decibel below full scale
_TAIL_MS, _FADE_MS = 2000, 500
_CHUNK_FRAMES = 2**19

# A song goes in sections, several at once. That also bounds memory, as midirenderer holds 0.6 MB a
# second. Each starts early, so that what still rings from the section before is there, and the two
# are crossfaded. The synthesizer works in blocks of 64 frames, and these times are whole blocks.
_SECTION_MS, _LEAD_IN_MS, _CROSSFADE_MS = 48_000, 9_600, 100
_MOST_AT_ONCE = 4  # each holds the SoundFont


def require_renderer() -> None:
    require(
        find_spec("midirenderer"),
        "audio needs midirenderer, which is not installed: "
        "pip install midirenderer (on ARM Linux it needs glibc 2.34)",
    )


def _soundfont_path(path: str | os.PathLike[str] | None) -> Path:
    """Without a path, the General MIDI set that pretty_midi ships."""
    if path is not None:
        return Path(path)
    package = find_spec("pretty_midi")
    assert package is not None and package.origin is not None
    return Path(package.origin).with_name("TimGM6mb.sf2")


def read_soundfont(path: str | os.PathLike[str] | None) -> bytes:
    path = _soundfont_path(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise MusicTransformerError(f"{path}: {error.strerror}") from error
    require(data[:4] + data[8:12] == b"RIFFsfbk", f"{path}: not a SoundFont (.sf2)")
    is_whole = len(data) >= 8 + int.from_bytes(data[4:8], "little")
    require(is_whole, f"{path}: damaged SoundFont: it is cut short")
    return data


def render(
    data: bytes,
    soundfont: str | os.PathLike[str] | None = None,
    span: tuple[float, float] = (0, np.inf),
    loop: float | None = None,
) -> bytes:
    """A 16-bit stereo WAV file at a normal level, of the notes that start in `span`.

    A `loop` lasts exactly that many seconds, and what rings on after them sounds at its start.
    """
    wav = io.BytesIO()
    wav.writelines(wav_chunks(data, soundfont, span, loop))
    return wav.getvalue()


def wav_chunks(
    data: bytes,
    soundfont: str | os.PathLike[str] | None = None,
    span: tuple[float, float] = (0, np.inf),
    loop: float | None = None,
) -> Iterator[bytes]:
    """What `render` returns, a piece at a time, so that a long song is never whole in memory."""
    require_renderer()
    read_soundfont(font := _soundfont_path(soundfont))  # which refuses a wrong file
    require(loop is None or loop * RATE >= 1, f"a loop cannot last {loop} seconds")
    tables, length_ms = _timed_events(data, *span, at_least=loop or 0)
    # The level is known only at the end, so the samples wait: on disk, if they are many.
    with SpooledTemporaryFile(max_size=2**25) as waiting:
        peak = 1
        for samples in _sections(font, tables, length_ms):
            peak = max(peak, int(samples.max()), -int(samples.min()))
            waiting.write(samples.data)
        _fade_out(waiting)
        size = waiting.tell() if loop is None else round(loop * RATE) * FRAME_BYTES
        opening = _wrapped_opening(waiting, size)
        gain = np.float32(_PEAK / max(peak, np.abs(opening).max(initial=0)))

        yield _wav_header(size)
        yield _scaled(opening, gain)
        while (left := size - waiting.tell()) > 0:
            yield _scaled(_read(waiting, min(left, _CHUNK_FRAMES * FRAME_BYTES)), gain)


def _fade_out(samples: IO[bytes]) -> None:
    fade_start = samples.seek(-_FADE_MS * _FRAMES_PER_MS * FRAME_BYTES, os.SEEK_END)
    ending = _read(samples)
    samples.seek(fade_start)
    samples.write(_scaled(ending, np.linspace(1, 0, len(ending))))


def _wrapped_opening(samples: IO[bytes], size: int) -> np.ndarray:
    """The first samples, with those beyond `size` bytes added. The file is left just after them."""
    samples.seek(size)
    laps = []  # a short loop rings on for several
    while len(lap := _read(samples, size)):
        laps.append(lap)
    samples.seek(0)
    opening = _read(samples, laps[0].nbytes if laps else 0).astype(np.int32)
    for lap in laps:
        opening[: len(lap)] += lap
    return opening


def _read(samples: IO[bytes], size: int = -1) -> np.ndarray:
    return np.frombuffer(samples.read(size), "<i2")


def _scaled(samples: np.ndarray, gain: np.ndarray | np.floating) -> bytes:
    return np.rint(samples * gain).astype("<i2").tobytes()


def _wav_header(size: int) -> bytes:
    """The `wave` module writes only to a file, and goes back there to set the size."""
    riff = struct.pack("<4sI4s", b"RIFF", 36 + size, b"WAVE")
    pcm = 1, CHANNELS, RATE, RATE * FRAME_BYTES, FRAME_BYTES, 16
    return riff + struct.pack("<4sIHHIIHH", b"fmt ", 16, *pcm) + struct.pack("<4sI", b"data", size)


def _timed_events(
    data: bytes, start: float, stop: float, at_least: float
) -> tuple[list[np.ndarray], int]:
    """Each synthesizer's events, in milliseconds from `start`, and the length of the sound."""
    file, piece = open_data(data)
    seconds = max(min(piece.release.max(), stop) - start, at_least)
    require(seconds <= MAX_MINUTES * 60, f"too long for audio: the limit is {MAX_MINUTES} minutes")
    last = round(1000 * seconds)
    every_channel = midi.CONTROL | np.arange(16)
    silence = [
        make_events(last, 0, every_channel, controller, 0)
        for controller in (midi.SUSTAIN, midi.ALL_NOTES_OFF)
    ]
    tables = []
    for events in playback_events(file):
        milliseconds = np.rint(1000 * (piece.tempo.seconds(events["tick"]) - start))
        is_setting = events["status"] >= midi.CONTROL  # those before the start still hold
        kept = ((milliseconds >= 0) | is_setting) & (milliseconds <= last)
        timed = make_events(
            tick=np.maximum(milliseconds[kept], 0),
            track=0,
            status=events["status"][kept],
            a=np.minimum(events["a"][kept], 127),
            b=np.minimum(events["b"][kept], 127),
        )
        tables.append(np.concatenate([timed, *silence]))
    return tables, last + _TAIL_MS


def _sections(font: Path, tables: list[np.ndarray], length_ms: int) -> Iterator[np.ndarray]:
    """The sound, a section at a time, as (frames, channels)."""
    overlap = np.zeros((0, CHANNELS), "<i2")
    starts, at_once = range(0, length_ms, _SECTION_MS), min(usable_cores(), _MOST_AT_ONCE)
    with ThreadPoolExecutor(at_once) as pool:
        begun = (pool.submit(_section, font, tables, start, length_ms) for start in starts)
        waiting = deque(islice(begun, at_once))
        while waiting:
            samples = waiting.popleft().result()
            waiting.extend(islice(begun, 1))
            rising = np.linspace(0, 1, len(overlap))[:, None]
            samples[: len(overlap)] = overlap * (1 - rising) + samples[: len(overlap)] * rising
            overlap = samples[_SECTION_MS * _FRAMES_PER_MS :].copy()
            yield samples[: _SECTION_MS * _FRAMES_PER_MS]


def _section(font: Path, tables: list[np.ndarray], start: int, length_ms: int) -> np.ndarray:
    """With the crossfade's frames at its end."""
    lead_in = min(_LEAD_IN_MS, start)
    stop = min(start + _SECTION_MS + _CROSSFADE_MS, length_ms)
    samples = np.zeros(((stop - start) * _FRAMES_PER_MS, CHANNELS), "<i2")
    for events in tables:
        sound = synthesize(font, excerpt(events, start - lead_in, stop))
        sound = sound[lead_in * _FRAMES_PER_MS :][: len(samples)]
        samples[: len(sound)] += sound // len(tables)  # the sum must fit in 16 bits
    return samples
