"""From tokens to a piece."""

from dataclasses import replace

import numpy as np

from music_transformer.midi.events import DRUM_CHANNEL
from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import DRUMS, Part, Piece, next_of_same
from music_transformer.midi.tempo import TempoMap
from music_transformer.tokens.miditok.events import (
    METRES,
    TEMPOS,
    TICKS,
    Events,
    Kind,
    instrument_index,
    is_onset,
    is_release,
)
from music_transformer.tokens.miditok.timeline import Timeline, timeline_of

_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]


def decode(events: Events, ids: np.ndarray) -> Piece:
    """Notes that are never released stop with the last token, and unfinished ones are lost."""
    timeline, value = timeline_of(events, ids), events.value[ids]
    find_notes = _notes_with_lengths if events.has(Kind.LENGTH) else _notes_with_releases
    onset, end = find_notes(timeline, value)

    is_tempo = timeline.kind == Kind.TEMPO
    tempo = TempoMap.from_tempos(timeline.clock[is_tempo], TEMPOS[value[is_tempo]], TICKS)
    program = np.maximum(timeline.instrument[onset], 0)
    instrument = np.where(timeline.kind[onset] == Kind.DRUM, DRUMS, program)
    instruments, part = np.unique(instrument, return_inverse=True)
    notes = Piece.of(
        pitch=value[onset],
        start=tempo.seconds(timeline.clock[onset]),
        end=tempo.seconds(end),
        velocity=value[onset + 1],
        part=part,
        parts=_parts(instruments.tolist()),
    )
    return replace(notes, tempo=tempo, metres=_metres(timeline, tempo))


def _kind_after(timeline: Timeline, tokens: int) -> np.ndarray:
    return np.append(timeline.kind, [Kind.END] * tokens)[tokens:]


def _notes_with_lengths(timeline: Timeline, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each note's first token, and the tick at which the note ends."""
    begins = is_onset(timeline.kind) & (_kind_after(timeline, 1) == Kind.VELOCITY)
    onset = np.flatnonzero(begins & (_kind_after(timeline, 2) == Kind.LENGTH))
    return onset, timeline.clock[onset] + value[onset + 2] * timeline.step_ticks[onset]


def _notes_with_releases(timeline: Timeline, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for MIDI-Like, where a note lasts until the next event on its key."""
    begins = is_onset(timeline.kind) & (_kind_after(timeline, 1) == Kind.VELOCITY)
    on_or_off = np.flatnonzero(begins | is_release(timeline.kind))
    key = instrument_index(timeline.instrument[on_or_off]) * 128 + value[on_or_off]
    next_event = next_of_same(key, timeline.clock[on_or_off])
    end = np.minimum(next_event[begins[on_or_off]], timeline.clock.max(initial=0))
    onset = np.flatnonzero(begins)
    return onset, np.maximum(end, timeline.clock[onset] + timeline.step_ticks[onset])


def _parts(instruments: list[int]) -> list[Part]:
    """One for each instrument. They come in order, so any drums are first."""
    parts = [Part("Drums", is_drum=True)] if DRUMS in instruments else []
    for i, program in enumerate(instruments[len(parts) :]):
        channel = _PITCHED_CHANNELS[i % len(_PITCHED_CHANNELS)]
        parts.append(Part(instrument_name(program), program, channel=channel))
    return parts


def _metres(timeline: Timeline, tempo: TempoMap) -> tuple[tuple[float, int, int], ...]:
    """The first metre, and each change. REMI states the metre again in every bar."""
    stated = np.flatnonzero(timeline.kind == Kind.METRE)
    changes = stated[np.diff(timeline.metre[stated], prepend=-1) != 0]
    seconds = tempo.seconds(timeline.clock[changes]).tolist()
    metres = timeline.metre[changes].tolist()
    return tuple((second, *METRES[metre]) for second, metre in zip(seconds, metres, strict=True))
