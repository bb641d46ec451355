"""Which tokens may come next.

A note's tokens come in order, drums and pitches are not mixed, time never goes back or past the
bar's end, and only a sounding key is released.
"""

from functools import cache

import numpy as np

from music_transformer.midi.piece import DRUMS
from music_transformer.tokens.miditok.ensemble import Passage
from music_transformer.tokens.miditok.events import KINDS, Events, Kind


def _next_kinds(events: Events) -> dict[int, list[int]]:
    is_remi = events.has(Kind.BAR)
    time = [Kind.BAR, Kind.POSITION] if is_remi else [Kind.SHIFT]
    between_notes = [Kind.PROGRAM, *time, Kind.END]
    return {
        Kind.START: [Kind.BAR] if is_remi else [Kind.METRE],
        Kind.BAR: [Kind.METRE],
        Kind.METRE: time if is_remi else [Kind.TEMPO, *between_notes],
        Kind.POSITION: [Kind.TEMPO, Kind.PROGRAM],
        Kind.SHIFT: [Kind.SHIFT, Kind.METRE, Kind.TEMPO, Kind.PROGRAM],
        Kind.TEMPO: between_notes,
        Kind.PROGRAM: [Kind.PITCH, Kind.DRUM, Kind.OFF, Kind.DRUM_OFF],
        Kind.PITCH: [Kind.VELOCITY],
        Kind.DRUM: [Kind.VELOCITY],
        Kind.VELOCITY: [Kind.LENGTH] if events.has(Kind.LENGTH) else between_notes,
        Kind.LENGTH: between_notes,
        Kind.OFF: between_notes,
        Kind.DRUM_OFF: between_notes,
        Kind.END: between_notes,
    }


@cache
def is_between_notes(events: Events, last_kind: int) -> bool:
    """Whether the next token chooses an instrument or a time."""
    return last_kind == Kind.METRE or Kind.PROGRAM in _next_kinds(events)[last_kind]


@cache
def _after_kind(events: Events) -> np.ndarray:
    """(the last token's kind, whether the instrument is the drums, the next token)"""
    next_kinds = _next_kinds(events)
    follows = np.array([np.isin(events.kind, next_kinds[kind]) for kind in KINDS])
    when_pitched = follows & ~np.isin(events.kind, (Kind.DRUM, Kind.DRUM_OFF))
    when_drums = follows & ~np.isin(events.kind, (Kind.PITCH, Kind.OFF))
    return np.stack([when_pitched, when_drums], axis=1)


def allowed_tokens(events: Events, passage: Passage, held: np.ndarray) -> np.ndarray:
    """(tokens, vocabulary)"""
    timeline = passage.timeline
    allowed = _after_kind(events)[timeline.kind, (timeline.instrument == DRUMS).astype(int)]
    if events.has(Kind.POSITION):
        positions = events[Kind.POSITION]
        lands = events.value[positions] * timeline.step_ticks[:, None]
        in_bar = lands < timeline.bar_ticks[:, None]
        allowed[:, positions] &= (lands >= passage.place[:, None]) & in_bar
    if events.has(Kind.OFF):
        allowed[:, events[Kind.OFF]] &= held
        allowed[:, events[Kind.DRUM_OFF]] &= held
    return allowed
