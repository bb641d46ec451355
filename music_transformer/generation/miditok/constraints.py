"""Limits that keep any model to the primer's tempo, metre and instruments, and keep it playing.

Times are in ticks. Arrays by instrument follow `INSTRUMENTS`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from music_transformer.generation.task import Constraint, Span
from music_transformer.midi.piece import DRUMS, Piece
from music_transformer.tokens.miditok.encoding import MetreChanges
from music_transformer.tokens.miditok.ensemble import Ensemble
from music_transformer.tokens.miditok.events import INSTRUMENTS, TICKS, Kind, instrument_index
from music_transformer.tokens.miditok.grammar import is_between_notes

FIRST_NOTE_WITHIN = 2 * TICKS
LONGEST_WAIT = 4 * TICKS
LONGEST_NOTE = 16 * TICKS
ENTRIES_WITHIN = 8 * TICKS
TOKENS_A_TICK = 3
TOKEN_MARGIN = 200  # for chords
MOST_INSTRUMENTS = 8  # where the model chooses them
MOST_KEYS = 8  # that one instrument presses at once
_RANGE_KNOWN_FROM = 32  # notes
_BEYOND_RANGE = 5  # semitones
_NOBODY = np.zeros(len(INSTRUMENTS), bool)


@dataclass
class KeepTempoAndMetre(Constraint[Ensemble]):
    """The tempo stays, and each bar of REMI states the metre that the song has there."""

    changes: MetreChanges

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        events, metres = now.events, now.events[Kind.METRE]
        allowed[events[Kind.TEMPO]] = False
        if now.kind == Kind.BAR:
            allowed[metres] &= (
                events.value[metres] == self.changes.metre[self.changes.at(now.clock)]
            )
        else:
            allowed[metres] = False


@dataclass
class InstrumentConstraint(Constraint[Ensemble]):
    """A rule on who may begin a note. An instrument that holds a key can always release it."""

    span: Span

    @abstractmethod
    def may_play(self, now: Ensemble) -> np.ndarray | None:
        """For each instrument, or None if all may."""

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        has_instrument = now.kind == Kind.PROGRAM
        if not (has_instrument or is_between_notes(now.events, now.kind)):
            return
        may_play = self.may_play(now)
        if may_play is None:
            return
        if has_instrument:
            allowed[now.events.onsets] &= may_play[now.instrument]
        elif now.events.has(Kind.OFF) and now.clock >= self.span.begin:
            allowed[now.events[Kind.PROGRAM]] &= may_play | now.held.any(axis=1)
        else:
            allowed[now.events[Kind.PROGRAM]] &= may_play

    def has_entered(self, now: Ensemble) -> np.ndarray:
        return now.last_onset >= self.span.begin


class WaitForJoin(InstrumentConstraint):
    def may_play(self, now: Ensemble) -> np.ndarray | None:
        return _NOBODY if now.clock < self.span.begin else None


class OnlyInstruments(InstrumentConstraint):
    """Those that are chosen; or if none is, the first MOST_INSTRUMENTS to come in."""

    def __init__(self, span: Span, chosen: Sequence[int]) -> None:
        super().__init__(span)
        self.is_chosen = np.isin(INSTRUMENTS, chosen) if chosen else None

    def may_play(self, now: Ensemble) -> np.ndarray | None:
        if self.is_chosen is not None:
            return self.is_chosen
        entered = self.has_entered(now)
        return entered if np.count_nonzero(entered) >= MOST_INSTRUMENTS else None


@dataclass
class ForceEntries(InstrumentConstraint):
    """If too few instruments have come in after a while, each new moment opens with another."""

    needed: int

    def may_play(self, now: Ensemble) -> np.ndarray | None:
        if now.clock < self.span.first_onset_by(ENTRIES_WITHIN) or now.latest_onset == now.clock:
            return None
        entered = self.has_entered(now)
        return ~entered if np.count_nonzero(entered) < self.needed else None


@dataclass
class LimitDensity(InstrumentConstraint):
    """While the tokens are far ahead of time, each moment gets one note only."""

    prompt_tokens: int

    def may_play(self, now: Ensemble) -> np.ndarray | None:
        budget = TOKEN_MARGIN + TOKENS_A_TICK * (now.clock - self.span.begin)
        is_spent = now.tokens - self.prompt_tokens >= budget
        return _NOBODY if is_spent and now.latest_onset == now.clock else None


def key_ranges(primer: Piece) -> np.ndarray:
    """The keys that each instrument may play, (instruments, 128 pitches and then 128 drums)."""
    ranges = np.zeros((len(INSTRUMENTS), 256), bool)
    ranges[INSTRUMENTS != DRUMS, 21:109] = True  # a piano's
    ranges[INSTRUMENTS == DRUMS, 128 + 35 : 128 + 82] = True  # General MIDI's kit
    instruments = primer.instrument
    for instrument in np.unique(instruments):
        played = primer.pitch[instruments == instrument]
        if len(played) < _RANGE_KNOWN_FROM:
            continue
        keys = ranges[instrument_index(instrument)]
        keys[:] = False
        if instrument == DRUMS:
            keys[128 + played] = True
        else:
            lowest, highest = played.min() - _BEYOND_RANGE, played.max() + _BEYOND_RANGE
            keys[max(lowest, 0) : min(highest, 127) + 1] = True
    return ranges


@dataclass
class OnlyFreeKeysInRange(Constraint[Ensemble]):
    """An instrument keeps to its `key_ranges`, and presses no key that it still holds."""

    ranges: np.ndarray

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        if now.kind == Kind.PROGRAM:
            is_free = now.held[now.instrument] <= 0
            in_range = self.ranges[now.instrument]
            allowed[now.events.onsets] &= in_range & np.concatenate([is_free, is_free])


@dataclass
class AscendingOrder(InstrumentConstraint):
    """As in the training data, the notes of one moment go up by instrument, and then by key."""

    ranges: np.ndarray

    def _pressed(self, now: Ensemble) -> np.ndarray:
        """The keys on which the instrument whose turn it is has begun a note at this tick."""
        return np.flatnonzero(now.seen[now.instrument, now.events.onsets] == now.clock)

    def may_play(self, now: Ensemble) -> np.ndarray | None:
        if now.latest_onset != now.clock:
            return None
        pressed = self._pressed(now)
        higher_keys = self.ranges[now.instrument, pressed.max(initial=-1) + 1 :]
        may_play = np.arange(len(INSTRUMENTS)) > now.instrument
        may_play[now.instrument] = len(pressed) < MOST_KEYS and higher_keys.any()
        return may_play

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        super().apply(allowed, now)
        if now.kind == Kind.PROGRAM and now.latest_onset == now.clock:
            allowed[now.events.onsets][: self._pressed(now).max(initial=-1) + 1] = False


def _overdue(now: Ensemble) -> np.ndarray:
    """The instruments that have held a key for too long. Only MIDI-Like holds keys."""
    if not now.events.has(Kind.OFF):
        return _NOBODY
    instrument, key = np.divmod(np.flatnonzero(now.held > 0), 128)
    onset_token = now.events.onsets.start + key + 128 * (INSTRUMENTS[instrument] == DRUMS)
    age = now.clock - now.seen[instrument, onset_token]
    overdue = _NOBODY.copy()
    overdue[instrument[age >= LONGEST_NOTE]] = True
    return overdue


@dataclass
class KeepTime(Constraint[Ensemble]):
    """Time moves on, to the join at least, and no further than to when a note has to begin.

    It stands still while a note that is too long waits for its release. If nothing else is left, it
    moves by as little as it can, so this constraint comes last.
    """

    span: Span

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        programs = now.events[Kind.PROGRAM]
        if now.kind == Kind.PROGRAM:
            if _overdue(now)[now.instrument]:
                allowed[now.events.onsets] = False
        elif is_between_notes(now.events, now.kind):
            deadline = self._next_onset_by(now)
            if now.clock >= self.span.begin and (overdue := _overdue(now)).any():
                allowed[programs] &= overdue
                deadline = now.clock if allowed[programs].any() else deadline
            self._limit_moves(allowed, now, deadline)

    def _next_onset_by(self, now: Ensemble) -> int:
        if now.latest_onset < self.span.begin:
            return self.span.first_onset_by(FIRST_NOTE_WITHIN)
        return now.latest_onset + LONGEST_WAIT

    def _limit_moves(self, allowed: np.ndarray, now: Ensemble, deadline: int) -> None:
        events, timeline = now.events, now.timeline
        has_bars = events.has(Kind.BAR)
        moves, bar = events[Kind.POSITION if has_bars else Kind.SHIFT], events[Kind.BAR]
        origin = now.clock - timeline.place if has_bars else now.clock
        lands = origin + events.value[moves] * timeline.step_ticks
        # After a bar's metre, its first position is still to come.
        earliest = now.clock if now.kind == Kind.METRE else now.clock + 1
        goes_on = allowed[moves] & (lands >= max(earliest, self.span.begin))
        bar_may_come = allowed[bar].copy()

        allowed[moves] = goes_on & (lands <= deadline)
        allowed[bar] &= origin + timeline.bar_ticks <= deadline
        if allowed.any():
            return
        if goes_on.any():
            allowed[moves.start + goes_on.argmax()] = True
        elif has_bars:
            allowed[bar] = bar_may_come
        else:  # the join is further off than the longest shift
            allowed[moves.stop - 1] = True


@dataclass
class OnMergedTokens(Constraint[Ensemble]):
    """Constraints on single events, for a vocabulary with BPE. A token goes by its first event."""

    constraints: Sequence[Constraint[Ensemble]]
    first_events: np.ndarray

    def apply(self, allowed: np.ndarray, now: Ensemble) -> None:
        # The merged tokens lie between the other events and the last two, the start and the end.
        single = np.concatenate([allowed[: len(now.events) - 2], allowed[-2:]])
        for constraint in self.constraints:
            constraint.apply(single, now)
        allowed[:] = single[self.first_events]
