"""Where each token falls: its time, its metre and its instrument."""

from typing import Any, NamedTuple

import numpy as np

from music_transformer.midi.piece import DRUMS
from music_transformer.tokens.miditok.events import METRES, STEPS, TICKS, Events, Kind

_STEP_TICKS = np.array([4 * TICKS // STEPS // unit for _, unit in METRES])
_BAR_TICKS = _STEP_TICKS * [beats * STEPS for beats, _ in METRES]


class Timeline(NamedTuple):
    """How things stand after each token, in arrays; or after one token, in plain numbers."""

    kind: Any  # of the token
    clock: Any  # in ticks
    bar_line: Any  # the tick of one that is in step with the present metre
    bars: Any  # how many bar tokens there have been
    metre: Any  # an index of METRES
    instrument: Any

    @property
    def last(self) -> "Timeline":
        return Timeline(*(column.item(-1) for column in self))

    @property
    def step_ticks(self) -> Any:
        return _STEP_TICKS[self.metre]

    @property
    def bar_ticks(self) -> Any:
        return _BAR_TICKS[self.metre]

    @property
    def place(self) -> Any:
        """Ticks since the bar began."""
        return (self.clock - self.bar_line) % self.bar_ticks


BEGINNING = Timeline(Kind.START, 0, 0, 0, METRES.index((4, 4)), DRUMS)


def timeline_of(events: Events, ids: np.ndarray, before: Timeline = BEGINNING) -> Timeline:
    kind, value = events.kind[ids], events.value[ids]
    is_metre, is_bar = kind == Kind.METRE, kind == Kind.BAR
    metre = latest(is_metre, value, before.metre)
    instrument = latest(kind == Kind.PROGRAM, value, before.instrument)
    bars = before.bars + is_bar.cumsum()
    ticks = value * _STEP_TICKS[metre]  # of a position or a shift
    if events.has(Kind.BAR):
        # Each bar token but the first moves on by the length of the bar that it ends.
        ending_metre = np.concatenate([[before.metre], metre[:-1]])
        bar_line = before.bar_line + (is_bar * (bars > 1) * _BAR_TICKS[ending_metre]).cumsum()
        clock = latest(is_bar | (kind == Kind.POSITION), bar_line + ticks, before.clock)
    else:
        clock = before.clock + ((kind == Kind.SHIFT) * ticks).cumsum()
        bar_line = latest(is_metre, clock, before.bar_line)
    return Timeline(kind, clock, bar_line, bars, metre, instrument)


def latest(when: np.ndarray, values: np.ndarray, before: int) -> np.ndarray:
    """At each place, the value where `when` last held, or else `before`."""
    return np.concatenate([[before], values[when]])[when.cumsum()]
