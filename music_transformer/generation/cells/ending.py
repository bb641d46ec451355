"""The last bar of an ending: the tonic chord, struck on the downbeat and held."""

import numpy as np

from music_transformer.theory.chords import ROOTS, TONES
from music_transformer.tokens.cells.board import Board
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    TIMING,
    CellSong,
)

_PITCHES = np.arange(128)


def closing_pitches(chord: int, board: Board, bar: int, written: np.ndarray) -> np.ndarray:
    """The pitches that may join the last chord. The first new one is its root, and the lowest."""
    notes, counts = board.notes[: board.cursor["notes"][0]], written & board.parts["is_pitched"]
    struck = notes["pitch"][(notes["bar"] == bar) & counts[notes["part"]]]
    if not len(struck):
        return ROOTS[chord] == _PITCHES % 12
    return TONES[chord, _PITCHES % 12] & (struck.min() <= _PITCHES)


def held_to_the_end(notes: np.ndarray, song: CellSong, last_bar: int) -> np.ndarray:
    """New notes, with those of the last bar lasting through it, and earlier ones making way."""
    notes, lines = notes.copy(), song.lines
    start = song.onsets(notes) + notes["exact"][:, TIMING]
    is_held = (song.parts["instrument"][notes["part"]] != DRUM_KIT) & (notes["part"] != CHORD_PART)
    until_last = np.minimum(notes["exact"][:, LENGTH], lines[last_bar] - start)
    length = np.where(notes["bar"] == last_bar, lines[last_bar + 1] - start, until_last)
    notes["exact"][is_held, LENGTH] = length[is_held]
    return notes
