"""What goes into an exchange, and what comes out. Times are seconds, on any one clock."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from music_transformer.config import require


@dataclass(frozen=True, slots=True)
class Event:
    time: float

    def __post_init__(self) -> None:
        is_time = isinstance(self.time, Real) and math.isfinite(self.time)
        require(is_time, f"a time must be a number of seconds, not {self.time!r}")


@dataclass(frozen=True, slots=True)
class Tick(Event):
    """Nothing has been played up to this time. It is how an exchange notices a pause."""


@dataclass(frozen=True, slots=True)
class Note(Event):
    """A key goes down; or with a velocity of 0, as in MIDI, it comes up."""

    pitch: int
    velocity: int

    def __post_init__(self) -> None:
        Event.__post_init__(self)
        _require_byte("pitch", self.pitch)
        _require_byte("velocity", self.velocity)


@dataclass(frozen=True, slots=True)
class Pedal(Event):
    """The sustain pedal moves. It is down from a value of 64."""

    value: int

    def __post_init__(self) -> None:
        Event.__post_init__(self)
        _require_byte("pedal's value", self.value)


def _require_byte(name: str, value: object) -> None:
    fits = isinstance(value, Integral) and 0 <= int(value) < 128
    require(fits, f"the {name} must be a whole number from 0 to 127, not {value!r}")
