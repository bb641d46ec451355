"""All that the composer asks of a model, whatever its scheme."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from music_transformer.config import Sampling, require
from music_transformer.generation.directions import Directions
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.reading import MAX_SECONDS
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.theory.bars import Bars


@dataclass(frozen=True)
class Request:
    """What every job is told."""

    count: int  # of variations
    seed: int
    sampling: Sampling
    progress: Callable[[float], object] | None = None  # is told the share done
    directions: Directions = Directions()


class Length(NamedTuple):
    """Of a continuation: one of the two."""

    seconds: float | None = None
    bars: int | None = None


def require_within_limit(seconds: float) -> None:
    """For a primer and its continuation together."""
    require(seconds <= MAX_SECONDS, f"too long: the limit is {MAX_SECONDS // 3600} hours in all")


class Written(NamedTuple):
    files: list[MidiFile]  # one for each variation
    given: Piece  # the user's notes that they all have
    join: float  # the second at which the new music begins
    loop: float | None = None  # the second at which a loop goes back to its start
    bars: Bars | None = None  # those that the music was written on


class Writer(ABC):
    """Plans a job, samples it, and puts the new notes into the user's file."""

    sampling: Sampling  # the defaults
    has_instruments: bool  # and drums
    has_anchor: bool  # whether `Sampling.anchor` does anything
    arranges: bool = False  # whether it adds parts to a song
    follows: frozenset[str] = frozenset()  # the names of the directions that it can be given

    @abstractmethod
    def blank_primer(self, request: Request) -> Primer:
        """The tempo and metre for music from nothing."""

    @abstractmethod
    def continue_(
        self, primer: Primer, length: Length, band: Sequence[Part], request: Request
    ) -> Written:
        """A `band` names the instruments that are to play, in place of the primer's."""

    @abstractmethod
    def accompany(self, tune: Tune, band: Sequence[Part], request: Request) -> Written:
        """With a piano, or with the `band`."""

    @abstractmethod
    def infill(self, gap: Gap, added: Sequence[Part], request: Request) -> Written:
        """The gap's parts written anew, with any `added` parts beside them."""
