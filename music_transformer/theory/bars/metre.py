"""Metres, and the checks on a metre or a tempo that a user gives."""

import re
from numbers import Real
from typing import NamedTuple, Self

from music_transformer.config import require

SLOWEST, FASTEST = 20, 400  # quarter notes a minute
SAME_TEMPO = 0.03  # a given tempo is taken to mean one that is played within this share of it
MOST_BEATS = 32
DENOMINATORS = (1, 2, 4, 8, 16)


class Metre(NamedTuple):
    numerator: int
    denominator: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a text such as "3/4"."""
        match = isinstance(text, str) and re.fullmatch(r"\s*(\d{1,2})\s*/\s*(\d{1,2})\s*", text)
        metre = cls(int(match[1]), int(match[2])) if match else cls(0, 0)
        require(
            1 <= metre.numerator <= MOST_BEATS and metre.denominator in DENOMINATORS,
            f"metre cannot be {text!r}: write it like 3/4 or 6/8, "
            f"with 1 to {MOST_BEATS} over 1, 2, 4, 8 or 16",
        )
        return metre

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"

    @property
    def quarters(self) -> float:
        """A bar's length."""
        return 4 * self.numerator / self.denominator

    @property
    def is_compound(self) -> bool:
        """Whether its beat is a dotted note, as in 6/8."""
        return self.numerator % 3 == 0 and self.denominator >= 8

    @property
    def beat(self) -> float:
        """A beat's length in quarter notes. A half note is counted as two beats."""
        return 12 / self.denominator if self.is_compound else min(4 / self.denominator, 1.0)


def check_tempo(tempo: float) -> None:
    require(
        isinstance(tempo, Real) and SLOWEST <= tempo <= FASTEST,
        f"tempo cannot be {tempo!r}: give {SLOWEST} to {FASTEST} quarter notes a minute",
    )
