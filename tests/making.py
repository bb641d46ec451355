"""Small models and MIDI files for tests."""

import json
from pathlib import Path

import numpy as np
import torch

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.main import run
from music_transformer.config import Config
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.networks import new_network

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
CLEAN = CASES / "clean.mid"
SAVED = ROOT / "tests" / "midi" / "saved"  # as DAWs and keyboards save them
EXPECTED = json.loads((CASES / "expected.json").read_bytes())
READABLE = [name for name, case in EXPECTED.items() if "refuse" not in case]
GIVEN = {"echo": True, "given": True}
TOLD = {"echo": True, "attributes": True}
SMALL = {"layers": 2, "width": 32, "heads": 2, "feed_forward": 32, "window": 16}
QUICK = [f"model.{key}={value}" for key, value in SMALL.items()] + ["training.steps=2"]


def small_config(tokenizer="performance", training=None, data=None, **model):
    """`tokenizer` is a name, or the whole group."""
    return Config.from_dict(
        {
            "model": SMALL | model,
            "tokenizer": {"name": tokenizer} if isinstance(tokenizer, str) else tokenizer,
            "data": data or {},
            "training": {"segment": 32, "batch_size": 2, "precision": "fp32"} | (training or {}),
        }
    )


def shaken(module, by=0.1):
    """No weight stays zero, so that every path shows in the output."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += by * torch.randn_like(parameter)
    return module.eval()


def small_model(config):
    torch.manual_seed(0)
    return shaken(new_network(config))


def untrained(**settings):
    config = small_config(**settings)
    return Checkpoint.of(small_model(config), config)


def midi_bytes(*events):
    """From (millisecond, status, a, b), or the same with a track after."""
    tick, status, a, b, track = np.array([(*event, 0)[:5] for event in events]).T
    blank = MidiFile.blank()
    return blank.with_events(blank.events, make_events(tick, track, status, a, b)).to_bytes()


def with_metas(data, *metas):
    """A file with (tick, track, type, payload) added. The type None is system exclusive, in hex."""
    file = MidiFile.from_bytes(data)
    for tick, track, kind, payload in metas:
        if kind is None:
            file = file.with_sysex(tick, track, bytes.fromhex(payload))
        else:
            file = file.with_meta(tick, track, kind, payload)
    return file.to_bytes()


def note(pitch, start, end, channel=0):
    return (start, 0x90 | channel, pitch, 80), (end, 0x80 | channel, pitch, 64)


def rows(piece):
    columns = piece.pitch, piece.start.round(4), piece.end.round(4), piece.velocity
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def tune_bytes(seed, notes=200, moved=0, step=250):
    pitches = np.random.default_rng(seed).integers(50, 80, 200)[:notes] + moved
    return midi_bytes(
        *(e for i, p in enumerate(pitches) for e in note(p, i * step, (i + 1) * step))
    )


def band_bytes(bars=8):
    """Drums, a bass and a flute on a track each, in 3/4 at 100 quarter notes a minute."""
    blank, events = MidiFile.blank(100, (3, 4)), [(0, 0xC3, 33, 0, 2), (0, 0xC5, 73, 0, 3)]
    for beat in range(3 * bars):
        parts = (
            (9, 36 + 2 * (beat % 3 > 0), 0, 120),
            (3, 40 + beat % 5, 0, 480),
            (5, 70 + beat % 7, 160, 320),
        )
        for track, (channel, pitch, late, length) in enumerate(parts, 1):
            start = 480 * beat + late
            events += [(*event, track) for event in note(pitch, start, start + length, channel)]
    tick, status, a, b, track = np.array(events).T
    return blank.with_added(make_events(tick, track, status, a, b)).to_bytes()


def groove_bytes(seed, bars=12):
    """Drums, a bass riff of two bars and a random tune."""
    random, eighths = np.random.default_rng(seed), np.arange(8 * bars)
    parts = {
        9: np.resize([36, 42, 38, 42], len(eighths)),
        1: np.resize(random.integers(33, 48, 16), len(eighths)),
        2: random.integers(60, 84, len(eighths)),
    }
    events = [(0, 0xC1, 33, 0), (0, 0xC2, 73, 0)]
    for channel, pitches in parts.items():
        for pitch, eighth in zip(pitches, eighths, strict=True):
            events += note(pitch, 250 * eighth, 250 * eighth + 125, channel)
    return midi_bytes(*events)


def free_bytes(seed, programs=(0,)):
    """Played with no pulse, by one instrument or by several in turn."""
    random = np.random.default_rng(seed)
    starts = random.gamma(2, 120, 200).cumsum().astype(int)
    events = [(0, 0xC0 | channel, program, 0) for channel, program in enumerate(programs)]
    for index, start in enumerate(starts):
        end = start + random.integers(100, 1000)
        events += note(random.integers(40, 90), start, end, index % len(programs))
    return midi_bytes(*events)


# A clarinet in B flat: a repeated bar under a chord symbol, then a note tied over the bar line.
SCORE = """<?xml version="1.0" encoding="UTF-8"?>
<score-partwise version="3.1"><part-list><score-part id="P1"><part-name>Clarinet</part-name>
<score-instrument id="I"><instrument-name>Clarinet</instrument-name></score-instrument>
<midi-instrument id="I"><midi-program>72</midi-program></midi-instrument>
</score-part></part-list><part id="P1">
<measure number="1"><attributes><divisions>1</divisions><time><beats>2</beats>
<beat-type>4</beat-type></time><transpose><diatonic>-1</diatonic><chromatic>-2</chromatic>
</transpose></attributes><harmony><root><root-step>C</root-step></root><kind>major</kind></harmony>
<note><pitch><step>D</step><octave>4</octave></pitch><duration>2</duration></note>
<barline location="right"><repeat direction="backward"/></barline></measure>
<measure number="2"><note><pitch><step>E</step><octave>4</octave></pitch><duration>2</duration>
<tie type="start"/></note></measure>
<measure number="3"><note><pitch><step>E</step><octave>4</octave></pitch><duration>2</duration>
<tie type="stop"/></note></measure></part></score-partwise>"""


def command(name, *arguments):
    try:
        return run(name, [str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
