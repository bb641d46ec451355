"""Writing performance events after a primer, so that any model gives playable music."""

from dataclasses import replace

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.tokens import performance_events as events
from music_transformer.tokens.base import State, Take
from music_transformer.tokens.beat import Beat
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
_ROUNDING = 2  # steps from a line that are always near it
_TRACE = 1e-9  # of its probability stays with a shift, in case the limits rule out the rest


class PerformanceTake(Take):
    # With a beat: the share of its length by which a shift may change, and the steps over which a
    # chord may not be spread. A model that hears itself spread one goes back to playing freely.
    pull, spread = 0.4, 5

    def __init__(
        self, primer: Piece, join: float, seconds: float, beat: Beat | None = None
    ) -> None:
        self.join, self.seconds, self.beat = join, seconds, beat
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
        self.free_from = np.full(128, float(join))
        np.maximum.at(self.free_from, primer.pitch, primer.end)
        self.free_at = self.begin + np.ceil((self.free_from - join) * STEPS_PER_SECOND - 1e-6)
        if beat is not None:
            lines, bounds = beat.lines(join, self.length + 2 * events.LONGEST_SHIFT)
            self.lines, self.bounds = self.begin + lines, self.begin + bounds

    def steer(self, logits: np.ndarray, state: State) -> np.ndarray:
        """A shift that would land near a line gives its probability to the one that lands on it.

        The others stay, since releases fall between lines. From there, any line is near.
        """
        if self.beat is None:
            return logits
        assert isinstance(state, NoteState)
        steered, shifts = logits.copy(), STEPS[events.SHIFTS]
        for row, clock in zip(steered[:, events.SHIFTS], state.clock.tolist(), strict=True):
            nearest = self.lines[self.bounds.searchsorted(clock + shifts)] - clock
            moves = (nearest >= max(self.begin - clock, 1)) & (nearest <= events.LONGEST_SHIFT)
            weights = np.exp(row - row.max(), dtype=float)
            trace = _TRACE * weights + np.finfo(float).tiny
            if self.lines[self.bounds.searchsorted(clock)] == clock:
                moves &= abs(nearest - shifts) <= np.maximum(self.pull * shifts, _ROUNDING)
                weights[: self.spread] = 0
            moved = np.bincount(np.where(moves, nearest, shifts) - 1, weights, len(shifts))
            row[:] = row.max() + np.log(moved + trace)
        return steered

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
        start, end = new.start, new.end
        if self.beat is not None:
            start = np.maximum(self.beat.snapped(start), self.free_from[new.pitch])
            end = self.beat.snapped(end)
            end = np.where(end > start + 1e-6, end, start + new.end - new.start)
        end = np.minimum(end, self.join + self.length / STEPS_PER_SECOND)
        new = replace(new, start=start, end=end, release=end)
        order = start.argsort(kind="stable")
        return new[order[(end > start)[order]]]
