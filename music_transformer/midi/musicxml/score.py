"""A score as it is written. Times are in ticks from the start of their measure."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

QUARTER = 960  # ticks
ROUNDING = QUARTER // 32  # how far the rounded lengths of tuplets can put a time off

type Metre = tuple[int, int]
type Mark = tuple[int, Any]  # a tick and a value


@dataclass(slots=True)
class Note:
    start: int
    end: int
    pitch: int  # as it sounds, or a General MIDI drum's key
    program: int  # or DRUMS
    staff: int
    voice: str
    velocity: int | None = None  # None until the dynamics set it, unless the note has its own
    in_chord: bool = False  # it starts with the note before it
    is_grace: bool = False
    starts_tie: bool = False
    stops_tie: bool = False
    tremolo: tuple[float, float] | None = None  # ticks from stroke to stroke, and a stroke's length


@dataclass
class Measure:
    """One part's share of a bar.

    `marks` has a list for each kind of mark: tempo, key, chord, sustain, sostenuto, soft, dynamic,
    sforzando, accent and hairpin, and the signs that `bars` collects.
    """

    length: int = 0
    metre: Metre | None = None
    notes: list[Note] = field(default_factory=list)
    marks: defaultdict[str, list[Mark]] = field(default_factory=lambda: defaultdict(list))

    def mark(self, kind: str, tick: int, value: Any = True) -> None:
        self.marks[kind].append((tick, value))


@dataclass
class Part:
    name: str
    controllers: dict[int, int]  # the mixer's volume and pan
    measures: list[Measure] = field(default_factory=list)
    tablature_staves: set[int] = field(default_factory=set)


@dataclass
class Bar:
    """What all parts share. `signs` holds the value of each repeat sign and jump, by its name."""

    length: int
    metre: Metre | None
    signs: dict[str, Any] = field(default_factory=dict)


def metre_length(metre: Metre) -> int:
    beats, unit = metre
    return round(4 * QUARTER * beats / unit)
