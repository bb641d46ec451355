"""From a piece to a song on the grid and back, and the bytes that a corpus stores of it."""

from collections.abc import Sequence

import numpy as np

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.parts import melody_part
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.tempo import STEADY
from music_transformer.theory.bars import find_bars
from music_transformer.tokens.base import Columns, Tokenizer
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import (
    BAR,
    CHORD_INSTRUMENT,
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    MAX_PARTS,
    NOMINAL,
    NOTE,
    PART,
    TIMING,
    VELOCITY,
    CellSong,
    touch_classes,
)

# In a packed song, rows with these in place of a part's number describe a part, or open a bar.
_PART_ROW, _BAR_ROW = 254, 255


def heard_parts(piece: Piece, most: int = MAX_PARTS, wanted: Sequence[int] = ()) -> np.ndarray:
    """The indices of the parts that the model hears: the `wanted` ones, and then the busiest."""
    claim = np.bincount(piece.part, minlength=len(piece.parts))
    claim[list(wanted)] += len(piece) + 1
    first = np.argsort(-claim, kind="stable")[:most]
    return np.sort(first[claim[first] > 0])


def to_song(piece: Piece, grid: Grid, chosen: Sequence[int] | np.ndarray) -> CellSong:
    """The `chosen` parts of a piece, as parts 1 and up, with the pedal applied and no chords."""
    parts = np.zeros(len(chosen) + 1, PART)
    parts["instrument"][CHORD_PART] = CHORD_INSTRUMENT
    parts["instrument"][1:] = [_instrument(piece.parts[index]) for index in chosen]
    parts["is_melody"][1:] = np.asarray(chosen) == melody_part(piece)

    numbers = np.zeros(len(piece.parts), np.int64)
    numbers[np.asarray(chosen, np.int64)] = np.arange(1, len(parts))
    heard = piece[numbers[piece.part] > 0]
    onset, end = grid.clock.quarters(heard.start), grid.clock.quarters(heard.release)

    notes = np.zeros(len(heard), NOTE)
    notes["part"], notes["pitch"] = numbers[heard.part], heard.pitch
    notes["bar"], notes["slot"] = grid.snap(onset, heard.part)
    notes["exact"][:, LENGTH] = end - onset
    notes["exact"][:, VELOCITY] = heard.velocity
    notes["exact"][:, TIMING] = onset - grid.quarters_at(notes["bar"], notes["slot"])
    notes["touch"][:, :3] = touch_classes(notes["exact"])
    return CellSong(notes, parts, grid.table()).with_notes(notes)


def _instrument(part: Part) -> int:
    return DRUM_KIT if part.is_drum else part.program


def to_piece(notes: np.ndarray, grid: Grid, parts: Sequence[Part]) -> Piece:
    """Notes of a song, in seconds and without its chords. `parts[0]` plays the song's part 1."""
    notes = notes[notes["part"] != CHORD_PART]
    onset = grid.quarters_at(notes["bar"], notes["slot"]) + notes["exact"][:, TIMING]
    order = np.lexsort((notes["pitch"], onset))
    notes, onset = notes[order], onset[order]
    start, end = grid.seconds(onset), grid.seconds(onset + notes["exact"][:, LENGTH])
    velocity = notes["exact"][:, VELOCITY]
    return Piece.of(notes["pitch"], start, end, velocity, part=notes["part"] - 1, parts=parts)


def song_of(piece: Piece) -> CellSong:
    """A piece on its own bar lines, from its first note's bar to its last one's."""
    bars = find_bars(piece)
    if bars is None:
        raise MusicTransformerError("played freely: it has no steady pulse to find bars in")
    song = to_song(piece, Grid.of(bars.extended(1)), heard_parts(piece))
    return song.between(int(song.notes["bar"][0]), int(song.notes["bar"][-1]) + 1)


class CellTokenizer(Tokenizer):
    """What a corpus needs of the scheme. A packed song keeps each touch's class, and no more."""

    columns = ("part", "slot", "pitch", "length", "velocity", "timing")

    def pack(self, piece: Piece) -> np.ndarray:
        """Bytes, (columns, rows): the parts, and then each bar followed by its notes."""
        song = song_of(piece)
        notes, parts, bars = song.notes, song.parts, song.bars
        part_rows = _rows(_PART_ROW, parts["instrument"], parts["is_melody"])
        bar_rows = _rows(_BAR_ROW, bars["slots"], bars["is_compound"], bars["tempo"])
        note_rows = _rows(notes["part"], notes["slot"], notes["pitch"], *notes["touch"].T[:3])
        firsts = notes["bar"].searchsorted(np.arange(len(bars)))
        return np.concatenate([part_rows, np.insert(note_rows, firsts, bar_rows, axis=1)], axis=1)

    def unpack(self, columns: Columns) -> CellSong:
        rows = np.array(columns)
        part_rows, bar_rows = rows[:, rows[0] == _PART_ROW], rows[:, rows[0] == _BAR_ROW]
        parts, bars = np.zeros(part_rows.shape[1], PART), np.zeros(bar_rows.shape[1], BAR)
        parts["instrument"], parts["is_melody"] = part_rows[1:3]
        bars["slots"], bars["is_compound"], bars["tempo"] = bar_rows[1:4]

        is_note = rows[0] < _PART_ROW
        note_rows = rows.compress(is_note, axis=1)
        notes = np.zeros(note_rows.shape[1], NOTE)
        notes["bar"] = np.cumsum(rows[0] == _BAR_ROW)[is_note] - 1
        notes["part"], notes["slot"], notes["pitch"] = note_rows[:3]
        for touch in (LENGTH, VELOCITY, TIMING):
            notes["touch"][:, touch] = note_rows[3 + touch]
            notes["exact"][:, touch] = NOMINAL[touch].take(note_rows[3 + touch])
        return CellSong(notes, parts, bars)

    def packed_notes(self, columns: Columns) -> Piece:
        """At 120 quarter notes a minute."""
        return steady_piece(self.unpack(columns))


def steady_piece(song: CellSong) -> Piece:
    """A song's notes at 120 quarter notes a minute, in parts that are in no file."""
    parts = [
        Part(f"Part {number}", instrument % DRUM_KIT, is_drum=instrument == DRUM_KIT)
        for number, instrument in enumerate(song.parts["instrument"][1:].tolist(), 1)
    ]
    return to_piece(song.notes, Grid(song.lines, song.bars["is_compound"], STEADY), parts)


def _rows(*columns: np.ndarray | int) -> np.ndarray:
    """Bytes, (6, rows), from the first few columns."""
    given = np.array(np.broadcast_arrays(*columns), np.uint8)
    return np.pad(given, ((0, len(CellTokenizer.columns) - len(given)), (0, 0)))
