"""Limits that make the music of any model playable, however little it has learnt.

Times are in steps of 10 ms.
"""

from dataclasses import dataclass

import numpy as np

from music_transformer.generation.task import Constraint, Span
from music_transformer.tokens.performance.codec import (
    LONGEST_SHIFT,
    OFF,
    OFFS,
    ONS,
    SHIFT,
    VELOCITIES,
    VELOCITY,
)
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

FIRST_NOTE_WITHIN = 100
LONGEST_NOTE = 1000
LONGEST_WAIT = 400  # from one onset to the next, while something sounds
LONGEST_SILENT_WAIT = 200  # the same, once nothing does
TOKENS_A_STEP = 4  # virtuoso playing needs half of this
TOKEN_MARGIN = 200  # for chords
MOST_KEYS = 64  # sounding at once


def default_constraints(
    span: Span, prompt_tokens: int, free_at: np.ndarray
) -> list[Constraint[KeyboardSnapshot]]:
    """Those of every task. `free_at` is the step from which the primer leaves each key free."""
    return [
        LimitRests(span),
        WaitForJoin(span),
        ReleaseLongNotes(span),
        AvoidHeldKeys(free_at),
        LimitDensity(span, prompt_tokens, free_at),
    ]


@dataclass
class LimitRests(Constraint[KeyboardSnapshot]):
    """No shift passes the time by which the next note has to begin."""

    span: Span

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        last_onset = int(now.onsets.max())
        if last_onset < self.span.begin:
            deadline = self.span.first_onset_by(FIRST_NOTE_WITHIN)
        else:
            deadline = last_onset + (LONGEST_WAIT if now.sounding.any() else LONGEST_SILENT_WAIT)
        longest_shift = max(deadline - now.clock, 0)
        allowed[SHIFT + longest_shift : VELOCITY] = False


@dataclass
class WaitForJoin(Constraint[KeyboardSnapshot]):
    """Until the span begins, there are only shifts that go straight to it, or past it."""

    span: Span

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        if now.clock < self.span.begin:
            shortest_shift = min(self.span.begin - now.clock, LONGEST_SHIFT)
            allowed[: SHIFT + shortest_shift - 1] = False
            allowed[VELOCITIES] = False


@dataclass
class ReleaseLongNotes(Constraint[KeyboardSnapshot]):
    """A note that one more shift could make too long is released before anything else happens.

    With only the shifts ruled out, a model would rather press every key than release that one.
    """

    span: Span

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        if now.clock < self.span.begin:
            return
        overdue = allowed[OFFS] & (now.onsets <= now.clock + LONGEST_SHIFT - LONGEST_NOTE)
        if overdue.any():
            allowed[:] = False
            allowed[OFFS] = overdue


class AvoidHeldKeys(Constraint[KeyboardSnapshot]):
    """See `HeldKeys`."""

    def __init__(self, free_at: np.ndarray) -> None:
        self.free_at = free_at
        self.all_free_at = float(free_at.max())

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        if now.clock < self.all_free_at:
            allowed[ONS] &= self.free_at <= now.clock


@dataclass
class LimitDensity(Constraint[KeyboardSnapshot]):
    """No note begins while too many keys are down, or while the tokens are far ahead of time."""

    span: Span
    prompt_tokens: int
    free_at: np.ndarray

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        budget = TOKEN_MARGIN + TOKENS_A_STEP * (now.clock - self.span.begin)
        keys_down = np.count_nonzero(now.sounding | (self.free_at > now.clock))
        is_crowded = now.tokens - self.prompt_tokens > budget or keys_down >= MOST_KEYS
        if is_crowded and allowed[OFF:VELOCITY].any():  # a release or a shift can come instead
            allowed[ONS] = False
            allowed[VELOCITIES] = False
