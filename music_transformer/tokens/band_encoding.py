"""From a piece to band events, through MidiTok, which is imported late because that is slow."""

import math
import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from music_transformer.config import require
from music_transformer.midi.bars import bars_until
from music_transformer.midi.piece import DRUMS, Piece, next_of_same
from music_transformer.tokens import band_events as band
from music_transformer.tokens.band_events import METRES, STEPS, TEMPOS, TICKS, Kind

MOST_NOTES = 500_000
_CLASSES = {"remi": "REMI", "tsd": "TSD", "midilike": "MIDILike"}
_KINDS = {
    **{"Pitch": Kind.PITCH, "NoteOn": Kind.PITCH, "PitchDrum": Kind.DRUM, "DrumOn": Kind.DRUM},
    **{"NoteOff": Kind.OFF, "DrumOff": Kind.DRUM_OFF, "Velocity": Kind.VELOCITY},
    **{"Program": Kind.PROGRAM, "Tempo": Kind.TEMPO, "TimeSig": Kind.METRE, "Bar": Kind.BAR},
    **{"Duration": Kind.LENGTH, "TimeShift": Kind.SHIFT, "Position": Kind.POSITION},
}


def _value(kind: int, text: str) -> int:
    if kind in (Kind.LENGTH, Kind.SHIFT):
        beats, parts, resolution = map(int, text.split("."))
        return beats * STEPS + parts * STEPS // resolution
    if kind == Kind.METRE:
        beats, unit = map(int, text.split("/"))
        return METRES.index((beats, unit))
    if kind == Kind.TEMPO:
        return int(abs(TEMPOS - float(text)).argmin())
    return 0 if kind == Kind.BAR else int(text)


def _without_torch() -> ModuleType:
    """MidiTok leaves out its PyTorch data sets, which take a second, if they cannot be imported."""
    if (name := "miditok.pytorch_data") in sys.modules:
        return import_module("miditok")
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        return import_module("miditok")
    finally:
        sys.modules.pop(name, None)


@cache
def miditok_for(scheme: str) -> tuple[Any, np.ndarray]:
    """MidiTok's tokenizer, set to lose nothing that we can hold, and our id for each of its."""
    miditok = _without_torch()
    config = miditok.TokenizerConfig(
        special_tokens=["PAD"],
        pitch_range=(0, 127),
        drums_pitch_range=(0, 127),
        beat_res=band.RESOLUTIONS,
        num_velocities=len(band.VELOCITIES),
        use_programs=True,
        use_tempos=True,
        num_tempos=len(TEMPOS),
        tempo_range=(TEMPOS[0], TEMPOS[-1]),
        log_tempos=True,
        use_time_signatures=True,
        time_signature_range={unit: list(range(1, band.MOST_BEATS + 1)) for unit in band.UNITS},
    )
    tokenizer, events = getattr(miditok, _CLASSES[scheme])(config), band.events_of(scheme)
    ours = {pair: i for i, pair in enumerate(zip(events.kind, events.value, strict=True))}
    table = np.zeros(len(tokenizer), np.int64)
    for token, i in tokenizer.vocab.items():
        name, _, text = token.partition("_")
        if name in _KINDS:
            table[i] = ours[_KINDS[name], _value(_KINDS[name], text)]
    return tokenizer, table


def metres_of(piece: Piece, origin: float, stop: float) -> tuple[np.ndarray, np.ndarray]:
    """The tick of each change of metre between two quarter notes, and its index in METRES.

    MidiTok's bars are whole and ours have at most 12 beats. So a bar that is cut short gets a metre
    of its own, and a long one becomes several, which keeps the later bar lines where they are.
    """
    starts, beats, units = bars_until(piece, stop)
    lines = np.rint(4 * (np.append(starts, starts[-1] + 4 * beats[-1] / units[-1]) - origin))
    changes, current = {0: (4, 4)}, None
    bars = lines.astype(int).tolist(), np.diff(lines).astype(int).tolist(), beats, units
    for at, sixteenths, *written in zip(*bars, strict=False):
        fits = tuple(written) in METRES and 16 * written[0] == sixteenths * written[1]
        unit = int(written[1]) if fits else 16 // math.gcd(sixteenths, 4)
        left = sixteenths * unit // 16 if at >= 0 else 0
        while left:
            metre = (left if left <= band.MOST_BEATS else 8, unit)
            if metre != current:
                changes[at * TICKS // 4] = current = metre
            at, left = at + 16 * metre[0] // unit, left - metre[0]
    return np.array(list(changes)), np.array(list(map(METRES.index, changes.values())))


def _notes(piece: Piece, origin: float, changes: np.ndarray, unit: np.ndarray) -> list[np.ndarray]:
    """Instrument, start, length, pitch and velocity: on the grid, one note at a time on a key."""

    def on_grid(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tick = (piece.tempo.quarters(seconds) - origin) * TICKS
        i = np.searchsorted(changes[1:], tick, side="right")
        step = 4 * TICKS // STEPS // unit[i]
        return changes[i] + np.floor((tick - changes[i]) / step + 0.5).astype(int) * step, step

    (start, _), (end, _) = on_grid(piece.start), on_grid(piece.release)
    step = 4 * TICKS // STEPS // unit[np.searchsorted(changes[1:], start, side="right")]
    end, instrument = np.maximum(end, start + step), piece.instrument
    order = np.lexsort((end, piece.pitch, start, instrument))
    instrument, start, end, pitch, velocity = (
        column[order] for column in (instrument, start, end, piece.pitch, piece.velocity)
    )
    end = np.minimum(end, next_of_same((instrument + 1) * 128 + pitch, start)).astype(int)
    return [column[end > start] for column in (instrument, start, end - start, pitch, velocity)]


def score_of(piece: Piece, origin: float = 0.0) -> Any:
    """A symusic score from the quarter note `origin` on, with the pedal applied."""
    from symusic import Note, Score, Tempo, TimeSignature, Track

    require(len(piece) <= MOST_NOTES, f"too long: over {MOST_NOTES:,} notes")
    stop = max(float(piece.tempo.quarters(piece.release.max(initial=0))), origin)
    score: Any = Score(TICKS)
    changes, metres = metres_of(piece, origin, stop)
    beats, unit = np.array(METRES)[metres].T
    instrument, *columns = _notes(piece, origin, changes, unit)
    tempo, last = piece.tempo, columns[0].max(initial=0)
    for metre in np.array([changes, beats, unit]).T[changes <= last].tolist():
        score.time_signatures.append(TimeSignature(*metre))
    for number in np.unique(instrument).tolist():
        track: Any = Track("", max(number, 0), number == DRUMS)
        kinds = np.int32, np.int32, np.int8, np.int8
        own = (c[instrument == number].astype(t) for c, t in zip(columns, kinds, strict=True))
        track.notes = Note.from_numpy(*own)
        score.tracks.append(track)

    ticks = np.maximum(np.rint((tempo.tick / tempo.ticks_per_quarter - origin) * TICKS), 0)
    speeds = np.log(60 / (tempo.tick_length * tempo.ticks_per_quarter))
    levels = np.rint(np.interp(speeds, np.log(TEMPOS), np.arange(len(TEMPOS)))).astype(int)
    before = None
    for tick, level in dict(zip(ticks[ticks <= last].tolist(), levels, strict=False)).items():
        if level != before:
            score.tempos.append(Tempo(int(tick), float(TEMPOS[before := level])))
    return score


def encode(scheme: str, piece: Piece, origin: float = 0.0) -> np.ndarray:
    tokenizer, ours = miditok_for(scheme)
    return ours[tokenizer.encode(score_of(piece, origin)).ids]
