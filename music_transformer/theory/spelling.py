"""Key signatures, and the names of pitches in them.

A name is a place on the line of fifths: F is -1, C is 0, G is 1, and a sharp adds 7.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from music_transformer.theory.chords import QUALITIES
from music_transformer.theory.key import Key

_BY_FIFTHS = "FCGDAEB"
_FLATTEST_PLAIN, _SHARPEST_PLAIN = -6, 10  # G flat and A sharp


class Name(NamedTuple):
    step: str
    alter: int  # sharps, or minus the flats
    octave: int

    @classmethod
    def of(cls, pitch: int, place: int) -> Self:
        alter, step = divmod(place + 1, 7)
        return cls(_BY_FIFTHS[step], alter, (pitch - alter) // 12 - 1)

    def __str__(self) -> str:
        """Without the octave, such as "F#"."""
        return self.step + "#" * self.alter + "b" * -self.alter


def place_from(flattest: int, pitch: int) -> int:
    """The pitch's one name among the twelve that begin with `flattest`."""
    return flattest + (7 * pitch - flattest) % 12


@dataclass(frozen=True)
class Signature:
    fifths: int  # sharps, or minus the flats
    is_minor: bool = False

    @classmethod
    def of(cls, key: Key) -> Self:
        is_minor = key.mode == "minor"
        relative_major = key.tonic + 3 * is_minor
        return cls(place_from(-6 if is_minor else -5, relative_major), is_minor)

    def alter(self, step: str) -> int:
        """What the signature does to a step, such as "F"."""
        return (self.fifths + 6 - _BY_FIFTHS.index(step)) // 7

    def place(self, pitch: int) -> int:
        """A pitch's usual name: from E flat to G sharp in C major, and to D sharp in A minor."""
        return place_from(self.fifths - (2 if self.is_minor else 3), pitch)

    def root_place(self, root: int) -> int:
        """The name of a chord's root: from D flat to F sharp in C major. It is never C flat."""
        flattest = self.fifths - (3 if self.is_minor else 5)
        return place_from(min(max(flattest, _FLATTEST_PLAIN), _SHARPEST_PLAIN - 11), root)

    def bass_place(self, root: int, bass: int) -> int:
        """The name of the pitch `bass` semitones above a chord's root."""
        return place_from(self.root_place(root) - 6, root + bass)

    def chord_name(self, chord: int, bass: int = 0) -> str:
        """As `theory.chords.chord_name`, but C#m in A major, and not Dbm."""
        quality, root = divmod(chord, 12)
        name = f"{Name.of(root, self.root_place(root))}{QUALITIES[quality].suffix}"
        return f"{name}/{Name.of(root + bass, self.bass_place(root, bass))}" if bass else name
