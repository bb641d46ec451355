"""A task: which cells of a song are known, which are to be written, and what is asked of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from music_transformer.theory.key import Key
from music_transformer.tokens.cells.board import Board, new_board
from music_transformer.tokens.cells.features import DENSITY_CLASSES
from music_transformer.tokens.cells.song import LENGTH, SLOTS_PER_QUARTER, CellSong
from music_transformer.tokens.cells.walk import Transcript, walk

_MORE_THAN_A_LINE = 1.5  # notes that sound at once, on average


@dataclass(frozen=True)
class Controls:
    """Labels that ask for something. Each is one for all or an array, and 0 asks for nothing."""

    key: Key | None = None
    role: np.ndarray | int = 0  # of each part
    novelty: np.ndarray | int = 0  # of each bar: 1 has no new cells, and 5 nothing else
    ending: np.ndarray | int = 0  # of each bar: 1 is the last, 2 the one before it
    density: np.ndarray | int = 0  # of each cell, (bars, parts): see `density_class`
    # The chords were recognised without the written parts, so those may well depart from them.
    chords_are_heard: bool = False


def density_class(notes: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """For so many notes in a bar of so many slots: two classes to each doubling."""
    in_four_quarters = np.maximum(notes * 4 * SLOTS_PER_QUARTER / slots, 1)
    return (1.5 + 2 * np.log2(in_four_quarters)).astype(np.int32).clip(1, DENSITY_CLASSES)


@dataclass(frozen=True)
class CellTask:
    """The `written` parts take steps from the bar `first` until `stop`.

    All other parts are fixed: they are known throughout, and the model hears them through its
    features alone. Of the written parts it knows what came before, and with `sees_ahead` what
    comes after.
    """

    song: CellSong
    written: np.ndarray  # (parts,)
    first: int
    stop: int
    sees_ahead: bool = False
    controls: Controls = Controls()

    @cached_property
    def order(self) -> np.ndarray:
        """The written parts, as they take turns in a bar."""
        order = self.song.writing_order()
        return order[self.written[order]]

    def board(self) -> Board:
        """As it stands before the first step."""
        bar = np.arange(len(self.song.bars))[:, None]
        known = ~self.written | (bar < self.first) | (self.sees_ahead & (bar >= self.stop))
        board, controls = new_board(self.song, known, self.order), self.controls
        if controls.key is not None:
            board.cursor["key"] = 1 + controls.key.tonic + 12 * (controls.key.mode == "minor")
        board.cursor["chords_are_heard"] = controls.chords_are_heard
        board.parts["role"] = controls.role
        board.bars["novelty"], board.bars["ending"] = controls.novelty, controls.ending
        board.density[:] = controls.density
        return board

    def cells(self, first: int, stop: int) -> np.ndarray:
        """The written cells of these bars in order, as `walk` takes them."""
        order, bounds = self.order, np.append(0, self.song.counts().cumsum())
        bar, part = np.repeat(np.arange(first, stop), len(order)), np.tile(order, stop - first)
        index = bar * len(self.song.parts) + part
        return np.stack([bar, part, bounds[index], bounds[index + 1]], axis=1)

    def transcribe(self, transcript: Transcript, limit: int) -> None:
        """Add the steps that write the song's own notes, until there are `limit` in all."""
        walk(self.board(), self.song.notes, self.cells(self.first, self.stop), transcript, limit)


def sets_harmony(song: CellSong, fixed: np.ndarray, first: int, stop: int) -> bool:
    """Whether the `fixed` parts have more than a single line in these bars, to hear chords in."""
    notes = song.between(first, stop).pitched_notes()
    notes = notes[fixed[notes["part"]]]
    quarters = song.bars["slots"][first + np.unique(notes["bar"])].sum() / SLOTS_PER_QUARTER
    return bool(notes["exact"][:, LENGTH].sum() > _MORE_THAN_A_LINE * quarters)


def whole_song(song: CellSong) -> CellTask:
    """Every cell of a song, chords included, with nothing asked."""
    return CellTask(song.with_chords(), np.ones(len(song.parts), bool), 0, len(song.bars))
