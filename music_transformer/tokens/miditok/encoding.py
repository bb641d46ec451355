"""From a piece to tokens, through MidiTok, which is imported late because that is slow."""

import math
import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from music_transformer.config import require
from music_transformer.midi.bars import bars_until
from music_transformer.midi.piece import DRUMS, Piece, next_of_same
from music_transformer.tokens.miditok.events import (
    METRES,
    MOST_BEATS,
    RESOLUTIONS,
    STEPS,
    TEMPOS,
    TICKS,
    UNITS,
    VELOCITIES,
    Kind,
    events_of,
    instrument_index,
)

MOST_NOTES = 500_000
_MIDITOK_CLASSES = {"remi": "REMI", "tsd": "TSD", "midilike": "MIDILike"}
_MIDITOK_KINDS = {
    "Pitch": Kind.PITCH,
    "NoteOn": Kind.PITCH,
    "PitchDrum": Kind.DRUM,
    "DrumOn": Kind.DRUM,
    "NoteOff": Kind.OFF,
    "DrumOff": Kind.DRUM_OFF,
    "Velocity": Kind.VELOCITY,
    "Program": Kind.PROGRAM,
    "Tempo": Kind.TEMPO,
    "TimeSig": Kind.METRE,
    "Bar": Kind.BAR,
    "Duration": Kind.LENGTH,
    "TimeShift": Kind.SHIFT,
    "Position": Kind.POSITION,
}


def encode(scheme: str, piece: Piece, origin: float = 0.0) -> np.ndarray:
    """Tick 0 is the quarter note `origin`, which is a bar line."""
    tokenizer, our_ids = miditok_for(scheme)
    return our_ids[tokenizer.encode(score_of(piece, origin)).ids]


@cache
def miditok_for(scheme: str) -> tuple[Any, np.ndarray]:
    """MidiTok's tokenizer, set to lose nothing that we can hold, and our id for each of its."""
    miditok = _import_without_torch()
    config = miditok.TokenizerConfig(
        special_tokens=["PAD"],
        pitch_range=(0, 127),
        drums_pitch_range=(0, 127),
        beat_res=RESOLUTIONS,
        num_velocities=len(VELOCITIES),
        use_programs=True,
        use_tempos=True,
        num_tempos=len(TEMPOS),
        tempo_range=(TEMPOS[0], TEMPOS[-1]),
        log_tempos=True,
        use_time_signatures=True,
        time_signature_range={unit: list(range(1, MOST_BEATS + 1)) for unit in UNITS},
    )
    tokenizer = getattr(miditok, _MIDITOK_CLASSES[scheme])(config)

    events = events_of(scheme)
    id_of = {event: i for i, event in enumerate(zip(events.kind, events.value, strict=True))}
    our_ids = np.zeros(len(tokenizer), np.int64)
    for token, their_id in tokenizer.vocab.items():
        name, _, text = token.partition("_")
        if name in _MIDITOK_KINDS:
            kind = _MIDITOK_KINDS[name]
            our_ids[their_id] = id_of[kind, _parse_value(kind, text)]
    return tokenizer, our_ids


def _import_without_torch() -> ModuleType:
    """MidiTok leaves out its PyTorch data sets, which take a second, if they cannot be imported."""
    data_sets = "miditok.pytorch_data"
    if data_sets in sys.modules:
        return import_module("miditok")
    sys.modules[data_sets] = None  # type: ignore[assignment]
    try:
        return import_module("miditok")
    finally:
        sys.modules.pop(data_sets, None)


def _parse_value(kind: int, text: str) -> int:
    if kind in (Kind.LENGTH, Kind.SHIFT):
        beats, divisions, resolution = map(int, text.split("."))
        return beats * STEPS + divisions * STEPS // resolution
    if kind == Kind.METRE:
        beats, unit = map(int, text.split("/"))
        return METRES.index((beats, unit))
    if kind == Kind.TEMPO:
        return int(abs(TEMPOS - float(text)).argmin())
    return 0 if kind == Kind.BAR else int(text)


class MetreChanges(NamedTuple):
    tick: np.ndarray
    metre: np.ndarray  # an index of METRES

    def at(self, tick: np.ndarray | int) -> np.ndarray:
        """The index of the change that is in force."""
        return np.searchsorted(self.tick[1:], tick, side="right")


def metre_changes(piece: Piece, origin: float, stop: float) -> MetreChanges:
    """Between two quarter notes.

    MidiTok's bars are whole and ours have at most 12 beats. So a bar that is cut short gets a metre
    of its own, and a long one becomes several, which keeps the later bar lines where they are.
    """
    starts, beats, units = bars_until(piece, stop)
    last_end = starts[-1] + 4 * beats[-1] / units[-1]
    lines = np.rint(4 * (np.append(starts, last_end) - origin)).astype(int).tolist()  # sixteenths

    changes, current = {0: (4, 4)}, None
    for i, line in enumerate(lines[:-1]):
        if line < 0:
            continue
        for metre in _metres_of_bar(lines[i + 1] - line, int(beats[i]), int(units[i])):
            if metre != current:
                changes[line * TICKS // 4] = current = metre
            line += 16 * metre[0] // metre[1]
    indices = [METRES.index(metre) for metre in changes.values()]
    return MetreChanges(np.array(list(changes)), np.array(indices))


def _metres_of_bar(sixteenths: int, beats: int, unit: int) -> list[tuple[int, int]]:
    """Bars in our metres that fill one of this length, which is written as `beats`/`unit`."""
    if (beats, unit) in METRES and 16 * beats == sixteenths * unit:
        return [(beats, unit)]
    unit = 16 // math.gcd(sixteenths, 4)
    left, metres = sixteenths * unit // 16, []
    while left:
        beats = left if left <= MOST_BEATS else 8
        metres.append((beats, unit))
        left -= beats
    return metres


def score_of(piece: Piece, origin: float = 0.0) -> Any:
    """A symusic score from the quarter note `origin` on, with the pedal applied."""
    import symusic

    require(len(piece) <= MOST_NOTES, f"too long: over {MOST_NOTES:,} notes")
    stop = max(float(piece.tempo.quarters(piece.release.max(initial=0))), origin)
    changes = metre_changes(piece, origin, stop)
    notes = _quantized(piece, origin, changes)
    last_onset = notes.start.max(initial=0)

    score: Any = symusic.Score(TICKS)
    for tick, metre in zip(changes.tick.tolist(), changes.metre.tolist(), strict=True):
        if tick <= last_onset:
            score.time_signatures.append(symusic.TimeSignature(tick, *METRES[metre]))
    for tick, tempo in _tempo_changes(piece, origin, last_onset):
        score.tempos.append(symusic.Tempo(tick, tempo))
    for instrument in np.unique(notes.instrument).tolist():
        own = notes.instrument == instrument
        track: Any = symusic.Track("", max(instrument, 0), instrument == DRUMS)
        track.notes = symusic.Note.from_numpy(
            notes.start[own].astype(np.int32),
            notes.length[own].astype(np.int32),
            notes.pitch[own].astype(np.int8),
            notes.velocity[own].astype(np.int8),
        )
        score.tracks.append(track)
    return score


class _Notes(NamedTuple):
    instrument: np.ndarray
    start: np.ndarray  # in ticks
    length: np.ndarray
    pitch: np.ndarray
    velocity: np.ndarray


def _quantized(piece: Piece, origin: float, changes: MetreChanges) -> _Notes:
    """On the steps of the metre, with one note at a time on each key of an instrument."""
    units = np.array(METRES)[changes.metre, 1]
    step_ticks = 4 * TICKS // STEPS // units

    def to_ticks(seconds: np.ndarray) -> np.ndarray:
        exact = (piece.tempo.quarters(seconds) - origin) * TICKS
        change = changes.at(exact)
        steps = np.floor((exact - changes.tick[change]) / step_ticks[change] + 0.5).astype(int)
        return changes.tick[change] + steps * step_ticks[change]

    start = to_ticks(piece.start)
    end = np.maximum(to_ticks(piece.release), start + step_ticks[changes.at(start)])
    order = np.lexsort((end, piece.pitch, start, piece.instrument))
    piece, start, end = piece[order], start[order], end[order]
    key = instrument_index(piece.instrument) * 128 + piece.pitch
    length = np.minimum(end, next_of_same(key, start)).astype(int) - start
    columns = piece.instrument, start, length, piece.pitch, piece.velocity
    return _Notes(*(column[length > 0] for column in columns))


def _tempo_changes(piece: Piece, origin: float, last_tick: int) -> list[tuple[int, float]]:
    """Each tick at which the nearest of TEMPOS changes, and that tempo."""
    tempo = piece.tempo
    ticks = np.maximum(np.rint((tempo.tick / tempo.ticks_per_quarter - origin) * TICKS), 0)
    log_tempos = np.log(60 / (tempo.tick_length * tempo.ticks_per_quarter))
    nearest = np.rint(np.interp(log_tempos, np.log(TEMPOS), np.arange(len(TEMPOS)))).astype(int)
    heard = ticks <= last_tick
    last_on_each_tick = dict(zip(ticks[heard].tolist(), nearest[heard].tolist(), strict=True))

    changes, current = [], None
    for tick, index in last_on_each_tick.items():
        if index != current:
            changes.append((int(tick), float(TEMPOS[index])))
        current = index
    return changes
