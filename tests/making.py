"""Small models and MIDI files for tests."""

import json
from pathlib import Path

import numpy as np
import torch

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Config
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import make_tokenizer

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
CLEAN = CASES / "clean.mid"
EXPECTED = json.loads((CASES / "expected.json").read_bytes())
READABLE = [name for name, case in EXPECTED.items() if "refuse" not in case]
SMALL = {"layers": 2, "width": 32, "heads": 2, "feed_forward": 32, "window": 16}


def small_config(tokenizer="performance", training=None, data=None, **model):
    return Config.from_dict(
        {
            "model": SMALL | model,
            "tokenizer": {"name": tokenizer},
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
    return shaken(MusicTransformer(config.model, make_tokenizer(config.tokenizer).layout))


def untrained(**settings):
    config = small_config(**settings)
    return Checkpoint.of(small_model(config), config)


def midi_bytes(*events):
    """From (millisecond, status, a, b), or the same with a track after."""
    tick, status, a, b, track = np.array([(*event, 0)[:5] for event in events]).T
    blank = MidiFile.blank()
    return blank.with_events(blank.events, make_events(tick, track, status, a, b)).to_bytes()


def note(pitch, start, end, channel=0):
    return (start, 0x90 | channel, pitch, 80), (end, 0x80 | channel, pitch, 64)


def rows(piece):
    columns = piece.pitch, piece.start.round(4), piece.end.round(4), piece.velocity
    return sorted(zip(*(column.tolist() for column in columns), strict=True))
