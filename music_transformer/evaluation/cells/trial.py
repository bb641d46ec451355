"""A real song, and what a composer makes of its file, as songs on the grid."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from music_transformer.composition import Composition
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import Bars, find_bars
from music_transformer.tokens.cells.codec import to_song
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import CellSong

PRIMER_BARS, NEW_BARS = 32, 8

Compose = Callable[..., list[Composition]]


@dataclass(frozen=True)
class Methods:
    """A composer's `variations` and `arrangements`, and the sampling settings for both."""

    variations: Compose
    arrangements: Compose
    sampling: Mapping[str, Any]


@dataclass(frozen=True)
class Trial:
    """Tasks work on the 8 bars after the song's first 32, from the bar `first` until `stop`.

    `song` has all of the piece's parts, as parts 1 and up.
    """

    file: MidiFile
    piece: Piece
    bars: Bars
    song: CellSong
    seed: int
    methods: Methods

    @classmethod
    def of(cls, file: MidiFile, piece: Piece, seed: int, methods: Methods) -> Self | None:
        """None for a song that has no bars, that is too short, or that rests in the task's bars."""
        bars = find_bars(piece)
        if bars is None or len(Grid.of(bars)) != len(bars):  # the grid splits very long bars
            return None
        trial = cls(file, piece, bars, on_grid(piece, bars), seed, methods)
        notes = trial.song.counts().sum(axis=1)
        is_long_enough = trial.stop + NEW_BARS // 2 <= len(bars)
        return trial if is_long_enough and notes[trial.first - 1 : trial.stop].all() else None

    @property
    def opening(self) -> int:
        """The first bar with a note."""
        return int(self.song.notes["bar"][0])

    @property
    def first(self) -> int:
        return self.opening + PRIMER_BARS

    @property
    def stop(self) -> int:
        return self.first + NEW_BARS

    def second_before(self, bar: int) -> float:
        """Just before a bar line, so that a downbeat that is played early comes after it."""
        return float(self.bars.seconds[bar]) - 0.05

    def continued(self, **directions: Any) -> CellSong:
        options = {"primer_bars": self.first, "bars": NEW_BARS, **directions}
        return self._result(self.methods.variations, self.file, options)

    def arranged(self, file: MidiFile, **options: Any) -> CellSong:
        return self._result(self.methods.arrangements, file, options)

    def without(
        self, parts: Iterable[int], start: float = 0, stop: float | None = None
    ) -> MidiFile:
        """The file, less the notes of some of the song's parts that start between two seconds."""
        indices = tuple(int(part) - 1 for part in parts)
        gap = Gap(self.file, self.piece, start, stop or self.piece.duration + 1, indices)
        return gap.with_notes(self.piece[:0])

    def _result(self, compose: Compose, file: MidiFile, options: Mapping[str, Any]) -> CellSong:
        [result] = compose(file.to_bytes(), 1, seed=self.seed, **self.methods.sampling, **options)
        assert result.bars is not None
        return on_grid(result.piece, result.bars.extended(max(self.stop - len(result.bars), 0)))


def on_grid(piece: Piece, bars: Bars) -> CellSong:
    return to_song(piece, Grid.of(bars.extended(1)), np.arange(len(piece.parts)))
