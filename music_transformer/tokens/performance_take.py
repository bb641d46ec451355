"""Writing performance events after a primer, so that any model gives playable music."""

from dataclasses import replace

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.tokens import performance_events as events
from music_transformer.tokens.base import State, Take
from music_transformer.tokens.note_state import NoteState
from music_transformer.tokens.performance_events import ONS, STEPS, STEPS_PER_SECOND, VELOCITIES

# Limits, in steps of 10 ms.
FIRST_NOTE_WITHIN = 100
LONGEST_NOTE = 1000
LONGEST_WAIT = 400  # from one strike to the next, while something sounds
LONGEST_SILENT_WAIT = 200  # the same, once nothing does
# Tokens for each step, and a margin for chords. Virtuoso playing needs half of this.
TOKEN_RATE, TOKEN_MARGIN = 4, 200
MOST_KEYS = 64  # sounding at once
# A model that hears a long last chord concludes that the piece is over, so it hears a short one.
_LAST_CHORD_SECONDS = 1.0


class PerformanceTake(Take):
    def __init__(self, primer: Piece, join: float, seconds: float) -> None:
        self.join, self.seconds = join, seconds
        last_strike = primer.start.max(initial=0)
        heard_join = min(join, last_strike + _LAST_CHORD_SECONDS)
        # After the primer's last strike, so that the clock tells old notes from new.
        self.begin = int(max(events.to_steps(heard_join), events.to_steps(last_strike) + 1))
        self.length = max(int(events.to_steps(seconds)), 1)

        rings = primer.release > join + 1e-9
        end = np.where(rings, heard_join + 1, np.minimum(primer.release, heard_join))
        ids = events.encode(replace(primer, end=end))
        happened = np.flatnonzero((np.cumsum(STEPS[ids]) <= self.begin) & (ids < events.SHIFT))
        self.prompt = ids[: happened.max(initial=-1) + 1]

        # A key that the primer still holds cannot be struck, whatever the model makes of it.
        self.free_at = np.full(128, self.begin)
        held = np.ceil((primer.end - join) * STEPS_PER_SECOND - 1e-6).astype(np.int64)
        np.maximum.at(self.free_at, primer.pitch, self.begin + held)

    def restrict(self, allowed: np.ndarray, state: State) -> np.ndarray:
        assert isinstance(state, NoteState)
        narrowed = allowed.copy()
        columns = state.clock.tolist(), state.count.tolist(), state.struck(), state.sounding()
        for row, clock, count, struck, sounding in zip(narrowed, *columns, strict=True):
            room = self._deadline(struck, sounding) - clock
            row[events.SHIFT + max(room, 0) : events.VELOCITY] = False
            if clock < self.begin:  # nothing may happen before the join
                shortest = min(self.begin - clock, events.LONGEST_SHIFT)
                row[: events.SHIFT + shortest - 1] = row[VELOCITIES] = False
                continue
            overdue = row[events.OFFS] & (struck <= clock + events.LONGEST_SHIFT - LONGEST_NOTE)
            if overdue.any():  # with only time held back, a model would rather strike every key
                row[:] = False
                row[events.OFFS] = overdue
                continue
            free = (self.free_at <= clock) & ~sounding
            row[ONS] &= free
            spent = count - len(self.prompt) - TOKEN_RATE * (clock - self.begin)
            crowded = spent > TOKEN_MARGIN or np.count_nonzero(free) <= 128 - MOST_KEYS
            if crowded and row[events.OFF : events.VELOCITY].any():
                row[ONS] = row[VELOCITIES] = False
        return narrowed

    def _deadline(self, struck: np.ndarray, sounding: np.ndarray) -> int:
        """The step by which a key has to be struck."""
        last = int(struck.max())
        if last < self.begin:
            return self.begin + min(FIRST_NOTE_WITHIN, self.length // 2)
        return last + (LONGEST_WAIT if sounding.any() else LONGEST_SILENT_WAIT)

    def progress(self, state: State) -> np.ndarray:
        assert isinstance(state, NoteState)
        return (state.clock - self.begin) / self.length

    def notes(self, ids: np.ndarray) -> Piece:
        given = int((self.prompt < events.OFF).sum())
        new = events.decode(np.concatenate([self.prompt, ids]))[given:]
        new = new.retimed(shift=self.join - self.begin / STEPS_PER_SECOND)
        end = np.minimum(new.end, self.join + self.length / STEPS_PER_SECOND)
        return replace(new, end=end, release=end)
