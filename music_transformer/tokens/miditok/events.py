"""The vocabularies of REMI, TSD and MIDI-Like.

MidiTok writes the tokens, but their ids are fixed here, so that no release of it can change what a
checkpoint means. A tick is a 96th of a quarter note, and a step a 24th of the metre's beat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from music_transformer.midi.piece import DRUMS

TICKS = 96  # to a quarter note
STEPS = 24  # to a beat

# For lengths from one number of beats to another, the divisions of a beat: finer for the shorter.
RESOLUTIONS = {(0, 1): STEPS, (1, 4): 12, (4, 8): 4, (8, 16): 2, (16, 64): 1}
LENGTHS = [  # in steps
    steps + STEPS // divisions
    for (shortest, longest), divisions in RESOLUTIONS.items()
    for steps in range(shortest * STEPS, longest * STEPS, STEPS // divisions)
]
MOST_BEATS = 12
UNITS = 2, 4, 8, 16
METRES = [(beats, unit) for unit in UNITS for beats in range(1, MOST_BEATS + 1)]
TEMPOS = np.geomspace(30, 480, 97)  # 24 to a doubling, and 120 among them
VELOCITIES = np.linspace(0, 127, 33, dtype=int)[1:]
# In the order of their tokens, which every table by instrument has too: see `instrument_index`.
INSTRUMENTS = np.arange(DRUMS, 128)


class Kind:
    """Plain numbers, since NumPy takes ten times as long to compare an array with an enum."""

    PITCH, DRUM, VELOCITY, PROGRAM, TEMPO, METRE, LENGTH = range(7)
    BAR, POSITION, SHIFT, OFF, DRUM_OFF, START, END = range(7, 14)


KINDS = {kind: name for name, kind in vars(Kind).items() if name.isupper()}

_VALUES: dict[int, Sequence[int]] = {
    Kind.PITCH: range(128),
    Kind.DRUM: range(128),
    Kind.VELOCITY: VELOCITIES.tolist(),
    Kind.PROGRAM: INSTRUMENTS.tolist(),
    Kind.TEMPO: range(len(TEMPOS)),  # an index of TEMPOS
    Kind.METRE: range(len(METRES)),  # and of METRES
    Kind.LENGTH: LENGTHS,
    Kind.BAR: [0],
    Kind.POSITION: range(MOST_BEATS * STEPS),
    Kind.SHIFT: LENGTHS,
    Kind.OFF: range(128),
    Kind.DRUM_OFF: range(128),
    Kind.START: [0],
    Kind.END: [0],
}
_ABSENT_KINDS = {
    "remi": (Kind.SHIFT, Kind.OFF, Kind.DRUM_OFF),
    "tsd": (Kind.BAR, Kind.POSITION, Kind.OFF, Kind.DRUM_OFF),
    "midilike": (Kind.BAR, Kind.POSITION, Kind.LENGTH),
}
SCHEMES = tuple(_ABSENT_KINDS)


def instrument_index(instrument: np.ndarray) -> np.ndarray:
    """The place in INSTRUMENTS: 0 for the drums, and then the programs."""
    return instrument - DRUMS


def is_onset(kind: np.ndarray) -> np.ndarray:
    return kind <= Kind.DRUM


def is_release(kind: np.ndarray) -> np.ndarray:
    return (kind == Kind.OFF) | (kind == Kind.DRUM_OFF)


@dataclass(frozen=True, eq=False)
class Events:
    """A scheme's vocabulary: the kind and the value of each id. `events[kind]` slices its ids."""

    scheme: str
    kind: np.ndarray
    value: np.ndarray
    slices: tuple[slice, ...]

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, kind: int) -> slice:
        return self.slices[kind]

    def has(self, kind: int) -> bool:
        return self.slices[kind].stop > self.slices[kind].start

    @property
    def onsets(self) -> slice:
        """The ids of the 128 pitches and then the 128 drums."""
        return slice(self[Kind.PITCH].start, self[Kind.DRUM].stop)

    def names(self) -> list[str]:
        return list(map(_name, self.kind.tolist(), self.value.tolist()))


def _name(kind: int, value: int) -> str:
    word = KINDS[kind].lower().replace("_", " ")
    if kind in (Kind.BAR, Kind.START, Kind.END):
        return word
    if kind == Kind.METRE:
        beats, unit = METRES[value]
        return f"{word}: {beats}/{unit}"
    return f"{word}: {round(TEMPOS[value]) if kind == Kind.TEMPO else value}"


@cache
def events_of(scheme: str) -> Events:
    kinds: list[int] = []
    values: list[int] = []
    slices = []
    for kind in KINDS:
        own = [] if kind in _ABSENT_KINDS[scheme] else _VALUES[kind]
        slices.append(slice(len(values), len(values) + len(own)))
        kinds += [kind] * len(own)
        values += own
    return Events(scheme, np.array(kinds), np.array(values), tuple(slices))
