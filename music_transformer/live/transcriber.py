"""Performance events for notes that arrive one at a time.

For the same notes they are those of `codec.encode`, which needs a whole piece at once.
"""

import numpy as np

from music_transformer.live.events import Note
from music_transformer.tokens.performance import codec
from music_transformer.tokens.performance.codec import LONGEST_SHIFT, OFF, SHIFT, VELOCITY

_REST_BETWEEN_TURNS = 20  # steps
# A model that hears a longer chord or silence concludes that the piece is over.
_LONGEST_WAIT = 200  # steps after an onset


class Transcriber:
    """Its clock, in steps, skips the pauses between turns and the end of any long wait."""

    def __init__(self) -> None:
        self.clock = 0
        self.sounding: dict[int, int] = {}  # the step of each key's onset, oldest first
        self._level = -1
        self._last_onset = 0
        self._skipped = 0  # steps by which the notes' clock is ahead of this one

    def begin_turn(self, time: float) -> None:
        """Whatever the pause was, a note at this time comes after a short rest."""
        self._last_onset = self.clock
        rest = _REST_BETWEEN_TURNS if self.clock else 0
        self._skipped = int(codec.to_steps(time)) - self.clock - rest

    def tokens(self, note: Note) -> list[int]:
        """For a note's sound beginning, or ending. Nothing, if that changes nothing."""
        step = int(codec.to_steps(note.time)) - self._skipped
        step = min(step, self._last_onset + _LONGEST_WAIT)
        if not note.velocity:
            return self._release(note.pitch, step)

        tokens = self._release(note.pitch, step) + self._shifts(step)
        level = int(codec.to_level(np.array(note.velocity)))
        if level != self._level:
            tokens.append(VELOCITY + level)
        if step == self._last_onset + _LONGEST_WAIT:
            self._skipped = int(codec.to_steps(note.time)) - step
        self._level = level
        self._last_onset = self.sounding[note.pitch] = self.clock
        return [*tokens, note.pitch]

    def release_all(self) -> list[int]:
        """End every sound where the clock stands."""
        return [token for key in list(self.sounding) for token in self._release(key, self.clock)]

    def _release(self, key: int, step: int) -> list[int]:
        if key not in self.sounding:
            return []
        onset = self.sounding.pop(key)
        return [*self._shifts(max(step, onset + 1)), OFF + key]  # a note lasts a step at least

    def _shifts(self, step: int) -> list[int]:
        shifts = []
        while self.clock < step:
            length = min(step - self.clock, LONGEST_SHIFT)
            shifts.append(SHIFT + length - 1)
            self.clock += length
        return shifts
