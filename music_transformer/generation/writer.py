"""All that the composer asks of a model, whatever its scheme."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from music_transformer.config import Sampling
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Piece
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune


@dataclass(frozen=True)
class Request:
    """What every job is told."""

    count: int  # of variations
    seed: int
    sampling: Sampling
    progress: Callable[[float], object] | None = None  # is told the share done


class Written(NamedTuple):
    files: list[MidiFile]  # one for each variation
    given: Piece  # the user's notes that they all have
    join: float  # the second at which the new music begins


class Writer(ABC):
    """Plans a job, samples it, and puts the new notes into the user's file."""

    temperature: float  # the default
    has_instruments: bool  # and drums
    has_anchor: bool  # whether `Sampling.anchor` does anything

    @abstractmethod
    def blank_primer(self, seed: int) -> Primer:
        """The tempo and metre for music from nothing."""

    @abstractmethod
    def continue_(
        self, primer: Primer, seconds: float, instruments: Sequence[int], request: Request
    ) -> Written: ...

    @abstractmethod
    def accompany(self, tune: Tune, request: Request) -> Written: ...

    @abstractmethod
    def infill(self, gap: Gap, request: Request) -> Written: ...
