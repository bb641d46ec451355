"""The note state of band events, and their grammar."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from music_transformer.config import Layout
from music_transformer.midi.piece import DRUMS
from music_transformer.tokens import band_events as band
from music_transformer.tokens.band_events import (
    CLOCK,
    ID,
    INSTRUMENT,
    INSTRUMENTS,
    KINDS,
    TICKS,
    Events,
    Kind,
)
from music_transformer.tokens.base import Arrays, State
from music_transformer.tokens.echo import KEPT, LIKENESSES, echoes, ragged

_SPANS = 32, 16
_LEAP, _PLACES, _OLDEST = 24, 192, 32 * TICKS
_AGE = (3 * np.log2(1 + np.arange(_OLDEST + 1) / 8)).astype(np.int16)
_AGE[-1] += 1  # never, or as good as
_AGES = int(_AGE[-1]) + 1
_NEVER = -2 * _OLDEST
_NOTE_KINDS = Kind.PITCH, Kind.DRUM, Kind.VELOCITY, Kind.LENGTH, Kind.OFF, Kind.DRUM_OFF
_ECHO, _RECENCY, _INTERVAL, _CLASS, _MOVE, _BUCKETS = np.cumsum(
    [1, 4 * len(KINDS), _AGES * len(KINDS), 2 * _LEAP + 1, _AGES, 4 * band.STEPS + 1]
).tolist()
_KEYS = np.arange(128)
_INTERVALS = (_INTERVAL + _LEAP + (_KEYS - _KEYS[:, None]).clip(-_LEAP, _LEAP)).astype(np.int16)
_CLASSES, _CLASS_OF_KEY = _CLASS + _AGE, _KEYS % 12


def layout_of(events: Events) -> Layout:
    return Layout(len(events), int(_label_starts(events)[-1]), _BUCKETS)


@cache
def _label_starts(events: Events) -> np.ndarray:
    return np.cumsum([0, _PLACES, band.STEPS, INSTRUMENTS, 128, *[2 * LIKENESSES, len(events)] * 2])


@cache
def _may_follow(events: Events) -> np.ndarray:
    """(the last token's kind, whether the instrument is the drums, the next token)"""
    remi, lengths = events.has(Kind.BAR), events.has(Kind.LENGTH)
    times = [Kind.BAR, Kind.POSITION] if remi else [Kind.SHIFT]
    onward = [Kind.PROGRAM, *times, Kind.END]
    rules = {
        Kind.START: [Kind.BAR] if remi else [Kind.METRE],
        Kind.BAR: [Kind.METRE],
        Kind.METRE: times if remi else [Kind.TEMPO, *onward],
        Kind.POSITION: [Kind.TEMPO, Kind.PROGRAM],
        Kind.SHIFT: [Kind.SHIFT, Kind.METRE, Kind.TEMPO, Kind.PROGRAM],
        Kind.PROGRAM: [Kind.PITCH, Kind.DRUM, Kind.OFF, Kind.DRUM_OFF],
        **dict.fromkeys([Kind.PITCH, Kind.DRUM], [Kind.VELOCITY]),
        Kind.VELOCITY: [Kind.LENGTH] if lengths else onward,
        **dict.fromkeys([Kind.TEMPO, Kind.LENGTH, Kind.OFF, Kind.DRUM_OFF, Kind.END], onward),
    }
    table = np.stack([[np.isin(events.kind, rules[kind])] * 2 for kind in KINDS])
    table[:, 0] &= ~np.isin(events.kind, (Kind.DRUM, Kind.DRUM_OFF))
    table[:, 1] &= ~np.isin(events.kind, (Kind.PITCH, Kind.OFF))
    return table


class _ByToken(NamedTuple):
    of_note: np.ndarray  # whether its recency is that within one instrument
    recency: np.ndarray  # its kind's first bucket
    vote: np.ndarray

    @classmethod
    @cache
    def of(cls, events: Events) -> Self:
        kind = events.kind.astype(np.int16)
        return cls(np.isin(kind, _NOTE_KINDS), _RECENCY + kind * _AGES, _ECHO + 4 * kind)


def _accumulated(
    ufunc: np.ufunc, before: np.ndarray, at: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """A table after each of several changes to one entry. `before` ends as the last of them."""
    tables = np.full((len(at), len(before)), 0 if ufunc is np.add else _NEVER, before.dtype)
    tables[np.arange(len(at)), at] = new
    ufunc(tables[0], before, out=tables[0])
    if len(at) > 1:
        ufunc.accumulate(tables, out=tables)
    before[:] = tables[-1]
    return tables


class BandState(State):
    """The grammar: a note's tokens come in order, drums and pitches are not mixed, time never goes
    back or past the bar's end, and only a sounding key is released.
    """

    def __init__(self, events: Events, echo: bool) -> None:
        self.events, self.echo, self.tables = events, echo, _ByToken.of(events)
        self.moment = events.origin[None]  # the last column of the walk
        self.count = np.zeros(1, np.int64)
        # The tick at which each token was last seen: with each instrument, and then with any.
        self.seen = np.full((1, INSTRUMENTS + 1, len(events)), _NEVER, np.int32)
        self.held = np.zeros((1, INSTRUMENTS, 128), np.int16)
        self.pitch = np.full((1, INSTRUMENTS), 60)  # each instrument's last
        self.past = ragged([np.zeros((5, 1), np.int16)])

    def forget(self) -> None:
        self.past = ragged(past[:, -1:] for past in self.past)

    def skip(self, ids: np.ndarray) -> None:
        for row in range(len(ids) if ids.size else 0):
            walk, _, _ = self._advance(row, ids[row])
            for table in (walk[INSTRUMENT] + 1, np.full(ids.shape[1], INSTRUMENTS)):
                np.maximum.at(self.seen[row], (table, ids[row]), walk[CLOCK].astype(np.int32))
            key, change = self._keys(ids[row])
            np.add.at(self.held[row], (walk[INSTRUMENT], key), change)

    def read(self, ids: np.ndarray) -> Arrays:
        rows = [self._read(row, tokens) for row, tokens in enumerate(ids)]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def _keys(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each token's key, and whether it goes down or up. Only MIDI-Like has to keep count."""
        kind = self.events.kind[ids]
        up = (kind == Kind.OFF) | (kind == Kind.DRUM_OFF)
        change = ((kind <= Kind.DRUM).astype(np.int16) - up) * self.events.has(Kind.OFF)
        return self.events.value[ids] * (change != 0), change

    def _advance(self, row: int, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The walk, the instrument's pitch after each token, and what the echoes search."""
        events = self.events
        walk = events.walk(ids, self.moment[row])
        self.moment[row], self.count[row] = walk[:, -1], self.count[row] + len(ids)
        kind, value, instrument = events.kind[ids], events.value[ids], walk[INSTRUMENT]
        pitch, leap = np.empty_like(ids), np.empty_like(ids)
        for number in set(instrument.tolist()):
            own, last = instrument == number, self.pitch[row, number]
            line = band.latest(kind[own] <= Kind.DRUM, value[own], last)
            pitch[own], leap[own] = line, line - np.concatenate([[last], line[:-1]])
            self.pitch[row, number] = line[-1]
        # A token is told by its instrument and place too. In the second, a riff may be transposed.
        place = band.place_of(walk)
        setting = instrument * 9973 + place * 389
        shape = np.where(kind == Kind.PITCH, leap + 2000, ids * (kind != Kind.VELOCITY))
        new = [(setting + ids) % 32749, (setting + shape) % 32749, ids, leap, place]
        past = np.concatenate([self.past[row], np.array(new, np.int16)], axis=1)
        self.past[row] = past[:, -KEPT:]
        return walk, pitch, past

    def _read(self, row: int, ids: np.ndarray) -> Arrays:
        events, (walk, pitch, past) = self.events, self._advance(row, ids)
        clock, instrument, place = walk[CLOCK], walk[INSTRUMENT], band.place_of(walk)
        ticks, tables = clock.astype(np.int32), self.tables
        seen = _accumulated(np.maximum, self.seen[row, -1], ids, ticks)
        struck = np.minimum(ticks[:, None] - seen[:, events[Kind.PITCH]], _OLDEST)
        held = np.zeros((len(ids), 128), bool)
        for number in set(instrument.tolist()):
            own = (instrument == number).nonzero()[0]
            mine = _accumulated(np.maximum, self.seen[row, number + 1], ids[own], ticks[own])
            seen[own] = np.where(tables.of_note, mine, seen[own])
            if events.has(Kind.OFF):
                held[own] = _accumulated(np.add, self.held[row, number], *self._keys(ids[own])) > 0

        steps = place // (step := band.step_of(walk))
        buckets = np.zeros((len(ids), 3, len(events)), np.int16)
        buckets[:, 0] = tables.recency + _AGE.take(ticks[:, None] - seen, mode="clip")
        by_class = struck[:, :120].reshape(-1, 10, 12).min(axis=1)
        buckets[:, 1, events[Kind.PITCH]] = _INTERVALS.take(pitch, axis=0)
        buckets[:, 2, events[Kind.PITCH]] = _CLASSES.take(by_class.take(_CLASS_OF_KEY, axis=1))
        allowed = _may_follow(events)[events.kind[walk[ID]], (instrument == DRUMS).astype(int)]
        if events.has(Kind.BAR):
            move = events.value[events[Kind.POSITION]] - steps[:, None]
            inside = move * step[:, None] < (band.bar_of(walk) - place)[:, None]
            allowed[:, events[Kind.POSITION]] &= (move >= 0) & inside
            buckets[:, 1, events[Kind.POSITION]] = _MOVE + np.minimum(abs(move), 4 * band.STEPS)
        else:  # where in the beat a shift would land
            lands = (steps[:, None] + events.value[events[Kind.SHIFT]]) % (4 * band.STEPS)
            buckets[:, 1, events[Kind.SHIFT]] = _MOVE + lands
        for kind in (Kind.OFF, Kind.DRUM_OFF) if events.has(Kind.OFF) else ():
            allowed[:, events[kind]] &= held

        labels = [np.minimum(place // 4, _PLACES - 1), steps % band.STEPS, instrument + 1, pitch]
        if self.echo:
            votes = tables.vote[None].repeat(len(ids), axis=0)
            for which, (likeness, token) in enumerate(self._echoes(past, pitch)):
                votes[np.arange(len(ids)), token] += 1 << which
                labels += [likeness, token]
            buckets = np.concatenate([buckets, votes[:, None]], axis=1)
        return {
            "labels": np.array(labels).T + _label_starts(events)[: len(labels)],
            "keys": struck < TICKS,
            "buckets": buckets,
            "allowed": allowed,
        }

    def _echoes(self, past: np.ndarray, pitch: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each echo: twice its likeness, plus 1 if it is at this place; and its next token."""
        ids, leap, place = past[2:]
        found: list[tuple[np.ndarray, np.ndarray]] = []
        for symbols, span in zip(past[:2], _SPANS, strict=True):
            echo, likeness = echoes(symbols, len(pitch), span)
            token = ids[echo + 1]
            if found:
                moved = (pitch + leap[echo + 1]) % 128
                token = np.where(self.events.kind[token] == Kind.PITCH, moved, token)
            found.append((2 * likeness + (place[echo] == place[-len(pitch) :]), token))
        return found
