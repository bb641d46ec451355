"""Songs whose beats and bar lines are known, and ways to make them harder to find."""

import csv
import random
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import read_midi
from music_transformer.midi.tempo import STEADY
from music_transformer.theory.bars import written_bars
from music_transformer.theory.bars.beats import coherence


@dataclass(frozen=True)
class Song:
    """A piece, with the seconds of its true beats and downbeats."""

    piece: Piece
    beats: np.ndarray
    downbeats: np.ndarray

    def without_click(self, drift: float, jitter: float, rng: np.random.Generator) -> Self:
        """As if played into a file that says 120 and 4/4.

        The tempo wanders with a standard deviation of `drift`, as a share of itself, and each note
        misses its time by one of `jitter` seconds.
        """
        piece = self.piece
        knots = np.arange(-8, max(piece.release.max(), self.beats[-1]) + 16, 8.0)
        seconds = np.arange(knots[0], knots[-1], 0.25)
        slowness = np.interp(seconds, knots, 1 + drift * rng.normal(size=len(knots)))
        played = np.cumsum(slowness) * 0.25 + knots[0] + rng.uniform(1, 2)
        misses = jitter * rng.normal(size=len(piece))
        start, end, release = (
            np.interp(times, seconds, played) + misses
            for times in (piece.start, piece.end, piece.release)
        )
        piece = replace(piece, start=start, end=end, release=release, tempo=STEADY, metres=())
        return replace(
            self,
            piece=piece[np.argsort(start, kind="stable")],
            beats=np.interp(self.beats, seconds, played),
            downbeats=np.interp(self.downbeats, seconds, played),
        )

    def without_drums(self) -> Self:
        pitched = self.piece.pitched()
        return replace(self, piece=pitched) if len(pitched) else self

    def melody(self) -> Self:
        """Only the highest of the busier parts that play one note at a time, if there is one."""
        piece = self.without_drums().piece
        parts = [piece[piece.part == part] for part in np.unique(piece.part)]
        lines = [p for p in parts if len(p) > 150 and np.mean(np.diff(p.start) < 0.03) < 0.1]
        return replace(self, piece=max(lines, key=lambda p: p.pitch.mean(), default=piece))

    def opening(self, seconds: float) -> Self:
        return replace(self, piece=self.piece.before(self.piece.start[0] + seconds))


def add_folders(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--lakh", type=Path, required=True, help="a folder of Lakh's files")
    add("--pop909", type=Path, required=True, help="the folder that holds 001/001.mid")
    add("--annotations", type=Path, help="the folder that holds 001/beat_midi.txt, if another")
    add("--maestro", type=Path, required=True, help="the folder that holds MAESTRO's csv")


def pop909_songs(folder: Path, annotations: Path | None, numbers: Iterable[int]) -> Iterator[Song]:
    for number in numbers:
        name = f"{number:03}"
        seconds, _, downbeat = np.loadtxt((annotations or folder) / name / "beat_midi.txt").T
        yield Song(read_midi(folder / name / f"{name}.mid"), seconds, seconds[downbeat > 0])


def shuffled_pieces(folder: Path) -> Iterator[Piece]:
    paths = sorted(folder.rglob("*.mid"))
    random.Random(0).shuffle(paths)
    return map(read_midi, paths)


def as_written(pieces: Iterable[Piece]) -> Iterator[Song]:
    """The pieces in 3/4 or 4/4 whose notes lie on their file's beats, with the file's bar lines.

    Some of these bar lines are wrong by a beat or two, so no method can agree with them all.
    """
    for piece in pieces:
        bars = written_bars(piece)
        fit = coherence(piece.tempo.quarters(piece.start)).real
        plain = np.isin(bars.metres[:, 0], (3, 4)) & (bars.metres[:, 1] == 4)
        if fit[0] > 0.05 and fit.max() > 0.6 and plain.mean() > 0.9 and not (bars.starts % 1).any():
            ticks = np.arange(bars.starts[-1] + 2) * piece.tempo.ticks_per_quarter
            yield Song(piece, piece.tempo.seconds(ticks), bars.seconds)


def maestro_pieces(folder: Path, split: str, every: int = 1) -> Iterator[Piece]:
    with next(folder.glob("*.csv")).open(encoding="utf-8") as table:
        names = [row["midi_filename"] for row in csv.DictReader(table) if row["split"] == split]
    return (read_midi(folder / name) for name in names[::every])
