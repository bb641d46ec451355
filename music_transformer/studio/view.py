"""A version of a song, as the page draws and plays it. Times are in seconds."""

import json
from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.channels import BEND_RANGE, NO_BEND
from music_transformer.midi.parts import melody_part
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import Reading, read_source
from music_transformer.render.colours import instrument_colour
from music_transformer.render.ruler import timed_chords
from music_transformer.theory.bars import Bars, find_bars
from music_transformer.theory.facts import describe

_USUAL_BEND_RANGE = 2  # semitones


@lru_cache(16)
def view(data: bytes, metre: str | None, tempo: float | None) -> bytes:
    """As JSON: the facts of `inspect`, with each part's notes and controllers."""
    reading = read_source(data)
    piece = reading.piece()
    bars, melody = find_bars(piece, metre, tempo), melody_part(piece)
    facts = describe(piece, bars)
    for index, (part, key) in enumerate(zip(piece.parts, _keys(piece), strict=True)):
        facts["parts"][index] |= {
            "key": key,
            "colour": instrument_colour(part.instrument),
            "columns": _columns(piece[piece.part == index]),
            "controls": _controls(reading, part.address),
        }
    facts |= {
        "lines": [] if bars is None else bars.seconds.round(4).tolist(),
        "changes": [] if bars is None else _changes(piece, bars),
        "melody": None if melody is None else melody + 1,
    }
    return json.dumps(facts, separators=(",", ":")).encode()


def _changes(piece: Piece, bars: Bars) -> list[tuple[float, str]]:
    """The second and the name of each chord that is not the one before."""
    return [next(same) for _, same in groupby(timed_chords(piece, bars), lambda chord: chord[1])]


def _keys(piece: Piece) -> list[str]:
    """What tells a part in every version. Its number and name can change when one is added."""
    seen: Counter[str] = Counter()
    keys = []
    for part in piece.parts:
        key = f"{part.track}/{part.address}/{part.instrument}"
        seen[key] += 1
        keys.append(f"{key}/{seen[key]}")
    return keys


def _columns(notes: Piece) -> dict[str, list[Any]]:
    return {
        "start": notes.start.round(4).tolist(),
        "end": notes.end.round(4).tolist(),
        "release": notes.release.round(4).tolist(),
        "pitch": notes.pitch.tolist(),
        "velocity": notes.velocity.tolist(),
        "program": notes.program.tolist(),
    }


def _controls(reading: Reading, address: int) -> dict[str, Any]:
    """A channel's level (0 to 1), pan (-1 to 1) and bend (cents), each as steps in time."""
    channels = reading.channels

    def ticks_of(*settings: int) -> np.ndarray:
        changes = [channels.timeline(setting).since(address, 0).tick for setting in settings]
        return np.unique(np.concatenate([[0], *changes]))

    def steps(ticks: np.ndarray, values: np.ndarray) -> dict[str, list[float]]:
        is_change = np.diff(values, prepend=np.inf) != 0
        seconds = reading.tempo.seconds(ticks[is_change])
        return {"time": seconds.round(4).tolist(), "value": values[is_change].round(4).tolist()}

    at_level = ticks_of(midi.VOLUME, midi.EXPRESSION)
    volume = channels.value_at(midi.VOLUME, address, at_level) / 127
    expression = channels.value_at(midi.EXPRESSION, address, at_level) / 127
    at_pan, at_bend = ticks_of(midi.PAN), ticks_of(midi.BEND)
    pan = channels.value_at(midi.PAN, address, at_pan) / 64 - 1
    bend = channels.value_at(midi.BEND, address, at_bend) / NO_BEND - 1
    semitones = channels.parameter(BEND_RANGE).value_at(address, at_bend, _USUAL_BEND_RANGE)
    return {
        "level": steps(at_level, (volume * expression) ** 2),  # General MIDI's curve
        "pan": steps(at_pan, pan),
        "bend": steps(at_bend, 100 * bend * semitones),
    }
