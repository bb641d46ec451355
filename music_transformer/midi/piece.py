"""A piece: notes in seconds, as NumPy columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.events import DRUM_CHANNEL
from music_transformer.midi.tempo import STEADY, TempoMap

DRUMS = -1  # as an instrument
_COLUMNS = ("pitch", "start", "end", "velocity", "release", "program", "channel", "track")


@dataclass(frozen=True, eq=False)
class Piece:
    """One row a note, in order of start.

    `end` is when the key comes up, and `release` when the sound stops, which the pedal can delay.
    `metres` holds (second, numerator, denominator) for each time signature.
    """

    pitch: np.ndarray
    start: np.ndarray
    end: np.ndarray
    velocity: np.ndarray
    release: np.ndarray
    program: np.ndarray
    channel: np.ndarray
    track: np.ndarray
    tempo: TempoMap = STEADY
    metres: tuple[tuple[float, int, int], ...] = ()
    track_names: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pitch: ArrayLike,
        start: ArrayLike,
        end: ArrayLike,
        velocity: ArrayLike = 80,
        channel: ArrayLike = 0,
    ) -> Self:
        """Piano notes with no pedal, in the order given."""
        keys = np.asarray(pitch, np.int64)
        on, off = np.asarray(start, float), np.asarray(end, float)
        zero = np.zeros_like(keys)
        loudness, part = np.asarray(velocity, np.int64), np.asarray(channel, np.int64)
        return cls(keys, on, off, zero + loudness, off, zero, zero + part, zero)

    def __len__(self) -> int:
        return len(self.pitch)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, **columns)

    @property
    def is_drum(self) -> np.ndarray:
        return self.channel == DRUM_CHANNEL

    @property
    def instrument(self) -> np.ndarray:
        """Each note's program, or DRUMS."""
        return np.where(self.is_drum, DRUMS, self.program)

    @property
    def is_band(self) -> bool:
        """Whether it has drums, or several instruments."""
        return bool(self.is_drum.any() or (self.program != self.program[:1]).any())

    @property
    def part(self) -> np.ndarray:
        return self.track * 16 + self.channel

    @property
    def duration(self) -> float:
        """Seconds until the last key comes up."""
        return float(self.end.max(initial=0))

    def before(self, second: float) -> Self:
        """The notes and metres that start before a time."""
        metres = tuple(metre for metre in self.metres if metre[0] < second or not metre[0])
        return replace(self[self.start < second], metres=metres)

    def pitched(self) -> Self:
        """Without the drums."""
        return self[~self.is_drum]

    def sustained(self) -> Self:
        """With the pedal applied: every note lasts for as long as it sounds."""
        return replace(self, end=self.release)

    def transposed(self, semitones: int) -> Self:
        """Drums stay as they are, and notes that leave MIDI's range are dropped."""
        moved = replace(self, pitch=self.pitch + semitones * ~self.is_drum)
        inside = (moved.pitch >= 0) & (moved.pitch < 128)
        return moved if inside.all() else moved[inside]

    def retimed(self, scale: float = 1.0, shift: float = 0.0) -> Self:
        """Notes at `time * scale + shift`. The tempo map and the metres do not move."""
        start, end, release = (t * scale + shift for t in (self.start, self.end, self.release))
        return replace(self, start=start, end=end, release=release)

    def at_tempo(self, seconds_per_quarter: float) -> Self:
        """Notes whose times count quarter notes, played at a steady tempo."""
        tick_length = np.array([seconds_per_quarter / STEADY.ticks_per_quarter])
        tempo = replace(STEADY, tick_length=tick_length)
        return replace(self.retimed(seconds_per_quarter), tempo=tempo)


def next_of_same(group: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For rows in order of time, the time of the next row in the same group, or infinity."""
    order = np.argsort(group.astype(np.uint16), kind="stable")  # 16 bits get NumPy's radix sort
    following = np.full(len(time), np.inf)
    same = np.diff(group[order]) == 0
    following[order[:-1][same]] = time[order[1:][same]]
    return following


def chroma(piece: Piece, edges: np.ndarray) -> np.ndarray:
    """The seconds for which each pitch class sounds between each two `edges`, (frames, 12)."""
    sounded = np.zeros((len(edges), 12))
    for name in range(12):
        for times, sign in ((piece.start, 1), (piece.release, -1)):
            own = np.sort(times[piece.pitch % 12 == name])
            passed = own.searchsorted(edges)
            sounded[:, name] += sign * (passed * edges - np.append(0, own.cumsum())[passed])
    return np.diff(sounded, axis=0).round(6)
