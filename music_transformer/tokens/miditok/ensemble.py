"""Following one stream of tokens: the time, and what each instrument has played and still holds."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from music_transformer.tokens.miditok.events import (
    INSTRUMENTS,
    TICKS,
    Events,
    Kind,
    instrument_index,
    is_onset,
    is_release,
)
from music_transformer.tokens.miditok.timeline import BEGINNING, Timeline, latest, timeline_of

OLDEST = 32 * TICKS  # anything older is as good as never
_NEVER = -2 * OLDEST
_NOTE_KINDS = Kind.PITCH, Kind.DRUM, Kind.VELOCITY, Kind.LENGTH, Kind.OFF, Kind.DRUM_OFF


class Passage(NamedTuple):
    """Some tokens, and how things stand after each: arrays of (tokens,)."""

    ids: np.ndarray
    timeline: Timeline
    place: np.ndarray  # ticks since the bar began
    instrument: np.ndarray  # an index of INSTRUMENTS
    pitch: np.ndarray  # the instrument's last
    interval: np.ndarray  # by which this token moved it


class Recency(NamedTuple):
    """What had been played by each token of a passage."""

    token_age: np.ndarray  # (tokens, vocabulary), in ticks; for a note's tokens, on this instrument
    pitch_age: np.ndarray  # (tokens, 128), on any instrument
    held: np.ndarray  # (tokens, 128), by this instrument; only MIDI-Like holds keys


class Ensemble:
    """It is also the snapshot that generation sees. Tables by instrument follow INSTRUMENTS."""

    def __init__(self, events: Events) -> None:
        self.events = events
        self.timeline = BEGINNING  # after the last token
        self.tokens = 0  # how many have been read
        self.last_pitch = np.full(len(INSTRUMENTS), 60)
        self.last_onset = np.full(len(INSTRUMENTS), _NEVER)  # a tick
        self.latest_onset = _NEVER  # of any instrument
        self.held = np.zeros((len(INSTRUMENTS), 128), np.int16)  # onsets less releases
        # The tick at which each token was last seen: with each instrument, and with any.
        self.seen = np.full((len(INSTRUMENTS), len(events)), _NEVER, np.int32)
        self.seen_with_any = np.full(len(events), _NEVER, np.int32)
        self._is_of_note = np.isin(events.kind, _NOTE_KINDS)

    @property
    def clock(self) -> int:
        """In ticks."""
        return self.timeline.clock

    @property
    def kind(self) -> int:
        """Of the last token."""
        return self.timeline.kind

    @property
    def instrument(self) -> int:
        """The one whose turn it is, as an index of INSTRUMENTS."""
        return int(instrument_index(self.timeline.instrument))

    def copy(self) -> Self:
        twin = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(twin, name, value.copy())
        return twin

    def skip(self, ids: np.ndarray) -> Passage:
        passage = self._advance(ids)
        clock = passage.timeline.clock.astype(np.int32)
        np.maximum.at(self.seen, (passage.instrument, ids), clock)
        np.maximum.at(self.seen_with_any, ids, clock)
        if self.events.has(Kind.OFF):
            key, change = self._key_changes(ids)
            np.add.at(self.held, (passage.instrument, key), change)
        return passage

    def read(self, ids: np.ndarray) -> tuple[Passage, Recency]:
        passage = self._advance(ids)
        clock = passage.timeline.clock.astype(np.int32)
        seen = _running(np.maximum, self.seen_with_any, ids, clock)
        pitch_age = np.minimum(clock[:, None] - seen[:, self.events[Kind.PITCH]], OLDEST)
        held = np.zeros((len(ids), 128), bool)
        for instrument in set(passage.instrument.tolist()):
            (own,) = (passage.instrument == instrument).nonzero()
            seen_here = _running(np.maximum, self.seen[instrument], ids[own], clock[own])
            seen[own] = np.where(self._is_of_note, seen_here, seen[own])
            if self.events.has(Kind.OFF):
                key, change = self._key_changes(ids[own])
                held[own] = _running(np.add, self.held[instrument], key, change) > 0
        return passage, Recency(clock[:, None] - seen, pitch_age, held)

    def _advance(self, ids: np.ndarray) -> Passage:
        timeline = timeline_of(self.events, ids, self.timeline)
        self.timeline = timeline.last
        self.tokens += len(ids)

        instrument = instrument_index(timeline.instrument)
        value, onset = self.events.value[ids], is_onset(timeline.kind)
        pitch, interval = np.empty_like(ids), np.empty_like(ids)
        for index in set(instrument.tolist()):
            own, before = instrument == index, self.last_pitch[index]
            line = latest(onset[own], value[own], before)
            pitch[own] = line
            interval[own] = line - np.concatenate([[before], line[:-1]])
            self.last_pitch[index] = line[-1]
        (played,) = (timeline.kind == Kind.VELOCITY).nonzero()  # which follows every onset
        if len(played):
            self.last_onset[instrument[played]] = timeline.clock[played]
            self.latest_onset = int(timeline.clock[played[-1]])
        return Passage(ids, timeline, timeline.place, instrument, pitch, interval)

    def _key_changes(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each token's key, and 1 if it goes down or -1 if it comes up. Other tokens have zeros."""
        kind = self.events.kind[ids]
        change = is_onset(kind).astype(np.int16) - is_release(kind)
        return self.events.value[ids] * (change != 0), change


def _running(combine: np.ufunc, table: np.ndarray, at: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A copy of `table` after each of several changes to one entry. It is left as the last."""
    no_change = 0 if combine is np.add else _NEVER
    tables = np.full((len(at), len(table)), no_change, table.dtype)
    tables[np.arange(len(at)), at] = new
    combine(tables[0], table, out=tables[0])
    if len(at) > 1:
        combine.accumulate(tables, out=tables)
    table[:] = tables[-1]
    return tables
