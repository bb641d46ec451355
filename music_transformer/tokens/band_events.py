"""The events of REMI, TSD and MIDI-Like: their ids, and where each falls in time.

MidiTok writes the tokens, but their ids are fixed here, so that no release of it can change what a
checkpoint means. A tick is a 96th of a quarter note, and a step a 24th of the metre's beat.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from music_transformer.midi.events import DRUM_CHANNEL
from music_transformer.midi.piece import DRUMS, Piece, next_of_same
from music_transformer.midi.tempo import TempoMap

TICKS, STEPS = 96, 24
# Lengths by beats: a finer grid for the shorter.
RESOLUTIONS = {(0, 1): STEPS, (1, 4): 12, (4, 8): 4, (8, 16): 2, (16, 64): 1}
LENGTHS = [
    n for (a, b), to in RESOLUTIONS.items() for n in range(a * STEPS, b * STEPS, STEPS // to)
]
LENGTHS = [*LENGTHS[1:], 64 * STEPS]
MOST_BEATS, UNITS = 12, (2, 4, 8, 16)
METRES = [(beats, unit) for unit in UNITS for beats in range(1, MOST_BEATS + 1)]
TEMPOS = np.geomspace(30, 480, 97)  # 24 to a doubling, and 120 among them
VELOCITIES = np.linspace(0, 127, 33, dtype=int)[1:]
INSTRUMENTS = 129  # rows of a table by instrument, where DRUMS, as -1, is the last


class Kind:
    """Plain numbers, since NumPy takes ten times as long to compare an array with an enum."""

    PITCH, DRUM, VELOCITY, PROGRAM, TEMPO, METRE, LENGTH = range(7)
    BAR, POSITION, SHIFT, OFF, DRUM_OFF, START, END = range(7, 14)


KINDS = {kind: name for name, kind in vars(Kind).items() if name.isupper()}
_VALUES = {
    **dict.fromkeys([Kind.PITCH, Kind.DRUM, Kind.OFF, Kind.DRUM_OFF], range(128)),
    **dict.fromkeys([Kind.BAR, Kind.START, Kind.END], range(1)),
    Kind.VELOCITY: VELOCITIES.tolist(),
    Kind.PROGRAM: range(DRUMS, 128),
    Kind.TEMPO: range(len(TEMPOS)),
    Kind.METRE: range(len(METRES)),
    Kind.LENGTH: LENGTHS,
    Kind.SHIFT: LENGTHS,
    Kind.POSITION: range(MOST_BEATS * STEPS),
}
_ABSENT = {
    "remi": (Kind.SHIFT, Kind.OFF, Kind.DRUM_OFF),
    "tsd": (Kind.BAR, Kind.POSITION, Kind.OFF, Kind.DRUM_OFF),
    "midilike": (Kind.BAR, Kind.POSITION, Kind.LENGTH),
}
SCHEMES = tuple(_ABSENT)
_STEP = np.array([4 * TICKS // STEPS // unit for _, unit in METRES])
_BAR = _STEP * [beats * STEPS for beats, _ in METRES]

# Rows of a walk. METRE is an index of METRES, and ANCHOR the tick of a bar line.
ID, CLOCK, ANCHOR, METRE, INSTRUMENT, BARS = range(6)


@dataclass(frozen=True, eq=False)
class Events:
    """A scheme's vocabulary: the kind and the value of each id. `events[kind]` slices its ids."""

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
    def origin(self) -> np.ndarray:
        """The column of a walk that stands before any token."""
        return np.array([len(self) - 2, 0, 0, METRES.index((4, 4)), DRUMS, 0])

    def walk(self, ids: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The moment after each token, (6, tokens), given the column `before` them."""
        kind, value = self.kind[ids], self.value[ids]
        metre = latest(kind == Kind.METRE, value, before[METRE])
        earlier = np.concatenate([before[METRE, None], metre[:-1]])
        is_bar = kind == Kind.BAR
        bars = before[BARS] + is_bar.cumsum()
        if self.has(Kind.BAR):
            anchor = before[ANCHOR] + (is_bar * (bars > 1) * _BAR[earlier]).cumsum()
            placed = is_bar | (kind == Kind.POSITION)
            clock = latest(placed, anchor + value * _STEP[metre], before[CLOCK])
        else:
            clock = before[CLOCK] + ((kind == Kind.SHIFT) * value * _STEP[metre]).cumsum()
            anchor = latest(kind == Kind.METRE, clock, before[ANCHOR])
        instrument = latest(kind == Kind.PROGRAM, value, before[INSTRUMENT])
        return np.array([ids, clock, anchor, metre, instrument, bars])

    def decode(self, ids: np.ndarray) -> Piece:
        """Notes that are never released stop with the last token, and unfinished ones are lost."""
        _, clock, _, metre, instrument, _ = self.walk(ids, self.origin)
        kind, value = (np.append(a[ids], [Kind.END, Kind.END]) for a in (self.kind, self.value))
        whole = (kind[:-2] <= Kind.DRUM) & (kind[1:-1] == Kind.VELOCITY)
        if self.has(Kind.LENGTH):
            rows = np.flatnonzero(whole & (kind[2:] == Kind.LENGTH))
            end = clock[rows] + value[rows + 2] * _STEP[metre[rows]]
        else:
            rows = np.flatnonzero(whole | np.isin(kind[:-2], (Kind.OFF, Kind.DRUM_OFF)))
            key = (instrument[rows] + 1) * 128 + value[rows]
            end = np.minimum(next_of_same(key, clock[rows]), clock.max(initial=0))[whole[rows]]
            rows = rows[whole[rows]]
            end = np.maximum(end, clock[rows] + _STEP[metre[rows]])
        changes = np.flatnonzero(kind == Kind.TEMPO)
        tempo = TempoMap.from_tempos(clock[changes], TEMPOS[value[changes]], TICKS)
        turns = np.flatnonzero((kind[:-2] == Kind.METRE) & (np.diff(metre, prepend=-1) != 0))
        turns = np.union1d(turns, np.flatnonzero(kind == Kind.METRE)[:1])
        drum = kind[rows] == Kind.DRUM
        seat = np.unique(instrument[rows][~drum]).searchsorted(instrument[rows]) % 15
        channel = np.where(drum, DRUM_CHANNEL, seat + (seat >= DRUM_CHANNEL))
        times = tempo.seconds(clock[rows]), tempo.seconds(end)
        return replace(
            Piece.of(value[rows], *times, value[rows + 1], channel),
            program=np.maximum(instrument[rows], 0),
            tempo=tempo,
            metres=tuple((float(tempo.seconds(clock[i])), *METRES[int(metre[i])]) for i in turns),
        )


def latest(when: np.ndarray, values: np.ndarray, before: np.ndarray | int) -> np.ndarray:
    """At each place, the value where `when` last held."""
    return np.concatenate([[before], values[when]])[when.cumsum()]


def step_of(walk: np.ndarray) -> np.ndarray:
    return _STEP[walk[METRE]]


def bar_of(walk: np.ndarray) -> np.ndarray:
    """The bar's length in ticks."""
    return _BAR[walk[METRE]]


def place_of(walk: np.ndarray) -> np.ndarray:
    """Ticks since the bar line."""
    return (walk[CLOCK] - walk[ANCHOR]) % bar_of(walk)


@cache
def events_of(scheme: str) -> Events:
    values = [() if kind in _ABSENT[scheme] else _VALUES[kind] for kind in KINDS]
    bounds = np.cumsum([0, *map(len, values)]).tolist()
    kinds = np.repeat(np.arange(len(KINDS)), np.diff(bounds))
    flat = np.array([value for each in values for value in each])
    return Events(kinds, flat, tuple(map(slice, bounds, bounds[1:])))
