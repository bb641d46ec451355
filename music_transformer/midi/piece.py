"""A piece: notes in seconds, as NumPy columns, and the parts that play them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.events import CHANNELS, DRUM_CHANNEL
from music_transformer.midi.tempo import STEADY, TempoMap

DRUMS = -1  # as an instrument
_TIMES = ("start", "end", "release", "release_without_sostenuto")
_COLUMNS = ("pitch", "start", "end", "velocity", "release", "program", "channel", "track", "part")


@dataclass(frozen=True)
class Part:
    """One player: a track's notes on one port and channel, or in one MPE zone.

    `program` is the General MIDI program that most of its notes have. A part with no `track` is in
    no file yet, as `Part("Bass", 33)`: it gets a track and a channel when its notes are written.
    An MPE zone's `channel` is its manager channel.
    """

    name: str
    program: int = 0
    is_drum: bool = False
    track: int | None = None
    port: int = 0
    channel: int | None = None
    track_name: str = ""  # as the file has it, if the track has no other part of its kind
    keyswitches: tuple[int, ...] = ()  # keys that choose an articulation, and are not notes

    @property
    def instrument(self) -> int:
        """The program, or DRUMS."""
        return DRUMS if self.is_drum else self.program

    @property
    def address(self) -> int:
        """The port and channel of a part that is in a file, as one number."""
        assert self.channel is not None
        return self.port * CHANNELS + self.channel


@cache
def numbered_parts(count: int, drums: int | None = None) -> tuple[Part, ...]:
    """Piano parts that are in no file. The one with the index `drums` is a drum kit."""
    return tuple(Part(f"Part {index + 1}", is_drum=index == drums) for index in range(count))


@dataclass(frozen=True, eq=False)
class Piece:
    """One row a note, in order of start.

    `pitch` is the one that sounds, which is not the key if the file transposes its channel.
    `end` is when the key comes up, and `release` when the sound stops, which a pedal can delay.
    `part` indexes `parts`. Selecting rows leaves `parts` as it is, so a part may have no notes.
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
    part: np.ndarray
    parts: tuple[Part, ...]
    tempo: TempoMap = STEADY
    metres: tuple[tuple[float, int, int], ...] = ()
    release_without_sostenuto: np.ndarray | None = None  # if that pedal is used
    is_score: bool = False  # whether it comes from MusicXML, whose bar lines are certain

    @classmethod
    def of(
        cls,
        pitch: ArrayLike,
        start: ArrayLike,
        end: ArrayLike,
        velocity: ArrayLike = 80,
        channel: ArrayLike | None = None,
        *,
        part: ArrayLike = 0,
        parts: Sequence[Part] | None = None,
    ) -> Self:
        """Notes with no pedal, in the order given.

        `part` indexes `parts`, which are pianos unless they are given. `channel` is a shorthand
        for both: a part for each MIDI channel, with the drums on 9.
        """
        pitch = np.asarray(pitch, np.int64)
        end = np.asarray(end, float)
        if channel is not None:
            part, parts = channel, None
        if parts is None:
            drums = None if channel is None else DRUM_CHANNEL
            parts = numbered_parts(int(np.asarray(part).max(initial=0)) + 1, drums)
        return cls(
            pitch=pitch,
            start=np.asarray(start, float),
            end=end,
            velocity=np.full(len(pitch), velocity, np.int64),
            release=end,
            **_played_by(part, parts, len(pitch)),
        )

    def with_parts(self, part: ArrayLike, parts: Sequence[Part]) -> Self:
        """The same notes, played by other parts: `part` indexes `parts`."""
        return replace(self, **_played_by(part, parts, len(self)))

    def __len__(self) -> int:
        return len(self.pitch)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _COLUMNS}
        if self.release_without_sostenuto is not None:
            columns["release_without_sostenuto"] = self.release_without_sostenuto[rows]
        return replace(self, **columns)

    @property
    def is_drum(self) -> np.ndarray:
        return np.array([part.is_drum for part in self.parts], bool)[self.part]

    @property
    def instrument(self) -> np.ndarray:
        """Each note's program, or DRUMS."""
        return np.where(self.is_drum, DRUMS, self.program)

    @property
    def is_band(self) -> bool:
        """Whether it has drums, or several instruments."""
        return bool(self.is_drum.any() or (self.program != self.program[:1]).any())

    @property
    def duration(self) -> float:
        """Seconds until the last key comes up."""
        return float(self.end.max(initial=0))

    def is_in(self, other: "Piece") -> np.ndarray:
        """For each note, whether `other` has one with the same onset, channel and pitch."""
        return np.isin(_note_keys(self), _note_keys(other))

    def before(self, second: float) -> Self:
        """The notes and metres that start before a time."""
        metres = tuple(metre for metre in self.metres if metre[0] < second or not metre[0])
        return replace(self[self.start < second], metres=metres)

    def pitched(self) -> Self:
        """Without the drums."""
        return self[~self.is_drum]

    def sustained(self, sostenuto: bool = True) -> Self:
        """With the pedals applied: every note lasts for as long as it sounds.

        The paper's performance events apply the sustain pedal alone, without the `sostenuto`.
        """
        release = self.release
        if not sostenuto and self.release_without_sostenuto is not None:
            release = self.release_without_sostenuto
        return replace(self, end=release, release=release, release_without_sostenuto=None)

    def transposed(self, semitones: int) -> Self:
        """Drums stay as they are, and notes that leave MIDI's range are dropped."""
        moved = replace(self, pitch=self.pitch + semitones * ~self.is_drum)
        inside = (moved.pitch >= 0) & (moved.pitch < 128)
        return moved if inside.all() else moved[inside]

    def retimed(self, scale: float = 1.0, shift: float = 0.0) -> Self:
        """Notes at `time * scale + shift`. The tempo map and the metres do not move."""
        times = {name: getattr(self, name) for name in _TIMES}
        moved = {name: time * scale + shift for name, time in times.items() if time is not None}
        return replace(self, **moved)

    def at_tempo(self, seconds_per_quarter: float) -> Self:
        """Notes whose times count quarter notes, played at a steady tempo."""
        tick_length = np.array([seconds_per_quarter / STEADY.ticks_per_quarter])
        tempo = replace(STEADY, tick_length=tick_length)
        return replace(self.retimed(seconds_per_quarter), tempo=tempo)


def _note_keys(notes: Piece) -> np.ndarray:
    """One integer for each note, from its onset (to 10 microseconds), channel and pitch."""
    onset = np.rint(notes.start * 1e5).astype(np.int64)
    return (onset * 16 + notes.channel) * 128 + notes.pitch


def _played_by(part: ArrayLike, parts: Sequence[Part], notes: int) -> dict[str, Any]:
    """The fields of a piece that follow from its parts."""
    index = np.full(notes, part, np.int64)
    program, channel, track = _part_columns(tuple(parts)).take(index, axis=1)
    columns = {"program": program, "channel": channel, "track": track, "part": index}
    return columns | {"parts": tuple(parts)}


@lru_cache(maxsize=64)  # training makes a piece for every excerpt
def _part_columns(parts: tuple[Part, ...]) -> np.ndarray:
    """The program, channel and track of each part, (3, parts).

    A part that is in no file stands on track 0, and on the drums' channel or that of its index.
    """
    rows = []
    for index, part in enumerate(parts):
        channel = part.channel
        if channel is None and part.is_drum:
            channel = DRUM_CHANNEL
        elif channel is None:
            channel = index
        rows.append((part.program, channel, part.track or 0))
    return np.array(rows, np.int64).reshape(-1, 3).T


def next_of_same(group: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For rows in order of time, the time of the next row in the same group, or infinity."""
    if group.max(initial=0) < 2**16:
        group = group.astype(np.uint16)  # 16 bits get NumPy's radix sort
    order = np.argsort(group, kind="stable")
    following = np.full(len(time), np.inf)
    following[order[:-1]] = time[order[1:]]
    following[order[:-1][np.diff(group[order]) != 0]] = np.inf
    return following


def chroma(piece: Piece, edges: np.ndarray) -> np.ndarray:
    """The seconds for which each pitch class sounds between each two `edges`, (frames, 12)."""
    sounded = np.zeros((len(edges), 12))
    for pitch_class in range(12):
        rows = piece.pitch % 12 == pitch_class
        since_starts = _seconds_since(piece.start[rows], edges)
        sounded[:, pitch_class] = since_starts - _seconds_since(piece.release[rows], edges)
    return np.diff(sounded, axis=0).round(6)


def _seconds_since(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """At each edge, the sum of the seconds since each of the `times` that have passed."""
    times = np.sort(times)
    passed = times.searchsorted(edges)
    return passed * edges - np.append(0, times.cumsum())[passed]
