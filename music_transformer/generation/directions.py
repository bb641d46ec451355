"""What a musician can ask of new music, beyond where it goes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from music_transformer.config import require
from music_transformer.theory.bars.metre import Metre, check_tempo
from music_transformer.theory.chord_symbols import read_key, read_progression

MOST_DENSITY = 4


@dataclass(frozen=True)
class Directions:
    """A writer says which of these it `follows`. None, or False, asks for nothing."""

    chords: str | None = None  # such as "Am F | C | G7/B"
    key: str | None = None  # such as "D minor"
    tempo: float | None = None  # of new music; or of a song, in place of what is found
    metre: str | None = None  # such as "3/4"; likewise
    novelty: float | None = None  # 0 keeps to the song's material, and 1 writes a new section
    density: float | None = None  # times the usual number of notes
    ending: bool = False
    loop: bool = False

    def __post_init__(self) -> None:
        require(not (self.ending and self.loop), "music can end or loop, but not both")
        checks: dict[str, Callable[[Any], object]] = {
            "chords": read_progression,
            "key": read_key,
            "tempo": check_tempo,
            "metre": Metre.parse,
        }
        for name, check in checks.items():
            if getattr(self, name) is not None:
                check(getattr(self, name))
        ranges = {"novelty": (0, 1), "density": (1 / MOST_DENSITY, MOST_DENSITY)}
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and math.isfinite(value)
            fits = value is None or (is_number and low <= value <= high)
            require(fits, f"the {name} must be from {low:g} to {high:g}, not {value!r}")

    def asked(self) -> list[str]:
        """The names of those that ask for something."""
        return [
            field.name for field in fields(self) if getattr(self, field.name) is not field.default
        ]
