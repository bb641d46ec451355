"""midirenderer in a process of its own. It holds the GIL, so threads would have to take turns."""

import io
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np

from music_transformer.config import require
from music_transformer.midi.events import MidiFile

RATE, CHANNELS, FRAME_BYTES = 48_000, 2, 4  # midirenderer's 16-bit stereo

_PROGRAM = """
import sys
from midirenderer import render_wave_from
with open(sys.argv[1], "rb") as font:
    sys.stdout.buffer.write(render_wave_from(font.read(), sys.stdin.buffer.read()))
"""


def synthesize(soundfont: Path, events: np.ndarray) -> np.ndarray:
    """(frames, channels), up to the last event. A tick is a millisecond."""
    song = MidiFile.blank().with_added(events).to_bytes()
    line = [sys.executable, "-P", "-c", _PROGRAM, str(soundfont)]
    done = subprocess.run(line, input=song, capture_output=True)
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    problem = last_line.partition(": ")[2] or "the synthesizer stopped"
    require(done.returncode == 0, f"{soundfont}: {problem}")
    with wave.open(io.BytesIO(done.stdout)) as sound:
        assert (sound.getframerate(), sound.getsampwidth()) == (RATE, 2)
        return np.frombuffer(sound.readframes(-1), "<i2").reshape(-1, CHANNELS)
