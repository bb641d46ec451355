"""The board: the cells that are known so far. Every feature is read from it.

Training and sampling both put notes on it one at a time, so no feature can see an answer.
"""

from typing import Any, NamedTuple

import numpy as np

from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.features import CHOICES, TOUCH_OPTIONS
from music_transformer.tokens.cells.song import (
    BASS,
    CHORD_PART,
    LENGTH,
    LENGTH_TICKS,
    MAX_PARTS,
    MAX_SIXTEENTHS,
    MAX_SLOTS,
    NOTE,
    SLOTS_PER_SIXTEENTH,
    TICKS_PER_SIXTEENTH,
    CellSong,
)

type Record = Any  # one row of a structured array, whose fields Numba gives as attributes

UNKNOWN, SILENT = -1, 0  # as a cell's content
NONE, NO_PITCH = -1, 128
FURTHEST_REPEAT = 1024  # bars, either way, within which a cell can be repeated
_HASH_FACTOR = 1_000_003

# Pitch classes are sets of 12 bits, one set for each sixteenth of a bar.
CELL = np.dtype(
    [
        ("notes_hash", "i8"),
        ("rhythm_hash", "i8"),
        ("edges", "i4", MAX_SLOTS + 1),  # the notes at slot s are notes[edges[s] : edges[s + 1]]
        ("sounding", "i2", MAX_SIXTEENTHS),
    ],
    align=True,
)
PART_STATE = np.dtype(
    [
        ("instrument", "i4"),
        ("is_pitched", "?"),
        ("rank", "i4"),  # among the parts that are being written
        ("role", "i4"),
        ("notes", "i4"),
        ("cells", "i4"),  # that have notes
        ("pitch_total", "i8"),
        ("pitch_uses", "i4", 128),
        ("slot_uses", "i4", MAX_SLOTS),
        ("touch_uses", "i4", (4, TOUCH_OPTIONS)),
    ],
    align=True,
)
BAR_STATE = np.dtype(
    [
        ("slots", "i4"),
        ("is_compound", "?"),
        ("tempo", "i4"),
        ("novelty", "i4"),
        ("ending", "i4"),
        ("class_uses", "f4", 12),
        ("chord", "i2", MAX_SIXTEENTHS),
        ("chord_bass", "i2", MAX_SIXTEENTHS),  # a pitch class
        ("lowest", "i2", MAX_SIXTEENTHS),
    ],
    align=True,
)
# How another bar compares with the cursor's. The last two are indexed by content instead.
COMPARISON = np.dtype(
    [
        ("score", "f4"),
        ("run", "i4"),
        ("same_rhythm", "i4"),
        ("same", "i4", 3),  # other parts: in the bar before, this one and the next
        ("different", "i4", 3),
        ("best_bar", "i4"),
        ("uses", "i4"),
    ]
)
# A known cell, and how well it has foretold the cursor's: note for note, and when transposed.
CANDIDATE = np.dtype(
    [
        ("part", "i4"),
        ("bar", "i4"),
        ("exact", "f4"),
        ("shape", "f4"),
        ("shift", "i4"),
        ("differs", "?"),  # it does not begin with the notes that the cursor's cell has so far
    ],
    align=True,
)
HISTORY_NOTES = 1536
_OF_EACH_NOTE = "pitch", "interval", "gap", "slot", "chord", "opens_cell"
_OF_EACH_LEAD_UP = "same_pitches", "same_intervals", "same_gaps"
HISTORY = np.dtype(
    [
        ("length", "i4"),
        ("first_own", "i4"),  # the notes before it are other parts'
        ("last_tick", "i4"),
        ("before_cell", "i4"),  # the length without the cursor's cell; 0 until it is gathered
        ("tick_before_cell", "i4"),
        ("votes", "f4", (3, 128)),
        *((name, "i2", HISTORY_NOTES) for name in _OF_EACH_NOTE + _OF_EACH_LEAD_UP),
    ],
    align=True,
)
LOOKAHEAD = 8  # sixteenths of the next bar
CURSOR = np.dtype(
    [
        ("notes", "i4"),  # on the board
        ("written_parts", "i4"),
        ("key", "i4"),
        ("chords_are_heard", "?"),
        ("part", "i4"),
        ("bar", "i4"),
        ("previous_part", "i4"),
        ("previous_bar", "i4"),
        ("previous_choice", "i4"),
        # The part's last note, as an index, and its tick from this bar's start.
        ("last_note", "i4"),
        ("last_tick", "i4"),
        ("last_gap", "i4"),
        ("last_slot", "i4"),  # NONE until this cell has a note
        ("latest_bar", "i4"),
        # What the other parts play.
        ("others", "i2", MAX_SIXTEENTHS + LOOKAHEAD),
        ("others_twice", "i2", MAX_SIXTEENTHS + LOOKAHEAD),
        ("other_onsets", "i2", MAX_SLOTS),
        ("kick", "u1", MAX_SLOTS),
        ("bass_onset", "u1", MAX_SLOTS),
        ("key_profile", "f4", 12),
        # Of `Board.candidates`: the cells to repeat come first, and then other parts' cells.
        ("repeats", "i4"),
        ("candidates", "i4"),
        ("different_cells", "i4"),
        ("reference_part", "i4", 4),
        ("reference_bar", "i4", 4),
        ("reference_shift", "i4", 4),
        ("reference_score", "f4", 4),
    ],
    align=True,
)


class Board(NamedTuple):
    """`content` is equal for two cells of a part that have the same onsets and pitches."""

    notes: np.ndarray
    cells: np.ndarray  # (bars, parts)
    content: np.ndarray  # (bars, parts)
    density: np.ndarray  # (bars, parts): the class that a task asks for
    parts: np.ndarray
    bars: np.ndarray
    comparisons: np.ndarray
    candidates: np.ndarray
    history: np.ndarray  # one record
    cursor: np.ndarray  # one record

    def copy(self, more_notes: int = 0) -> "Board":
        """An independent board, with room for so many more notes."""
        notes = np.concatenate([self.notes, np.zeros(more_notes, NOTE)])
        return type(self)(notes, *(array.copy() for array in self[1:]))


def blank_board(notes: int, bars: int, parts: int) -> Board:
    """With room for so many."""
    return Board(
        notes=np.zeros(notes, NOTE),
        cells=np.zeros((bars, parts), CELL),
        content=np.full((bars, parts), UNKNOWN, np.int32),
        density=np.zeros((bars, parts), np.int32),
        parts=np.zeros(parts, PART_STATE),
        bars=np.zeros(bars, BAR_STATE),
        comparisons=np.zeros(bars + 1, COMPARISON),
        candidates=np.zeros(CHOICES + MAX_PARTS, CANDIDATE),
        history=np.zeros(1, HISTORY),
        cursor=np.zeros(1, CURSOR),
    )


def new_board(song: CellSong, known: np.ndarray, order: np.ndarray) -> Board:
    """A board with the `known` cells, (bars, parts), on which the parts in `order` are written."""
    board = blank_board(len(song.notes), *known.shape)
    parts, bars, cursor = board.parts, board.bars, board.cursor
    parts["instrument"] = song.parts["instrument"]
    parts["is_pitched"] = song.parts["instrument"] < FIRST_UNPITCHED_PROGRAM
    parts["rank"][order] = np.arange(len(order))
    for name in ("slots", "is_compound", "tempo"):
        bars[name] = song.bars[name]
    bars["chord"], bars["chord_bass"], bars["lowest"] = NONE, NONE, NO_PITCH

    cursor["written_parts"] = len(order)
    cursor["previous_part"] = cursor["previous_bar"] = NONE
    _load(board, song.notes, np.append(0, song.counts().cumsum()), np.ascontiguousarray(known))
    return board


def notes_of(board: Board, bar: int, part: int) -> np.ndarray:
    edges = board.cells["edges"][bar, part]
    return board.notes[edges[0] : edges[-1]]


@compiled
def _load(board: Board, notes: np.ndarray, bounds: np.ndarray, known: np.ndarray) -> None:
    bars, parts = known.shape
    for bar in range(bars):
        for part in range(parts):
            if known[bar, part]:
                for index in range(bounds[bar * parts + part], bounds[bar * parts + part + 1]):
                    put_note(board, bar, part, notes[index])
                mark_known(board, bar, part)


@inner
def size_of(cell: Record) -> int:
    """The number of its notes."""
    return cell.edges[MAX_SLOTS] - cell.edges[0]


@inner
def notes_at(cell: Record, slot: int) -> int:
    return cell.edges[slot + 1] - cell.edges[slot]


@inner
def put_note(board: Board, bar: int, part: int, note: Record) -> None:
    """Add a copy of a note to a cell, after its others."""
    cursor, cell, player = board.cursor[0], board.cells[bar, part], board.parts[part]
    index = cursor.notes
    board.notes[index] = note
    board.notes[index].bar = bar
    cursor.notes += 1

    if size_of(cell) == 0:
        player.cells += 1
        for slot in range(MAX_SLOTS + 1):
            cell.edges[slot] = index
    if notes_at(cell, note.slot) == 0:
        cell.rhythm_hash = cell.rhythm_hash * _HASH_FACTOR + note.slot + 1
        player.slot_uses[note.slot] += 1
    cell.notes_hash = cell.notes_hash * _HASH_FACTOR + note.slot * 128 + note.pitch + 1
    for slot in range(note.slot + 1, MAX_SLOTS + 1):
        cell.edges[slot] = index + 1

    player.notes += 1
    player.pitch_total += note.pitch
    player.pitch_uses[note.pitch] += 1
    for touch in range(4):
        player.touch_uses[touch, note.touch[touch]] += 1
    if part == CHORD_PART:
        _set_chord(board.bars[bar], note)
    elif player.is_pitched:
        _sound(board, bar, part, note)


@inner
def _set_chord(bar: Record, note: Record) -> None:
    for sixteenth in range(note.slot // SLOTS_PER_SIXTEENTH, MAX_SIXTEENTHS):
        bar.chord[sixteenth] = note.pitch
        bar.chord_bass[sixteenth] = (note.pitch + note.touch[BASS]) % 12


@inner
def _sound(board: Board, bar: int, part: int, note: Record) -> None:
    """Mark the sixteenths that a note sounds in, which may reach into later bars."""
    sixteenths = max((LENGTH_TICKS[note.touch[LENGTH]] + 2) // TICKS_PER_SIXTEENTH, 1)
    board.bars[bar].class_uses[note.pitch % 12] += min(sixteenths, 8) + 1
    at = note.slot // SLOTS_PER_SIXTEENTH
    for _ in range(sixteenths):
        if at * SLOTS_PER_SIXTEENTH >= board.bars[bar].slots:
            bar, at = bar + 1, 0
            if bar == len(board.bars):
                return
        board.cells[bar, part].sounding[at] |= 1 << note.pitch % 12
        board.bars[bar].lowest[at] = min(board.bars[bar].lowest[at], note.pitch)
        at += 1


@inner
def mark_known(board: Board, bar: int, part: int) -> None:
    """Give a finished cell the content of a known one with the same notes, or else a new one."""
    cell = board.cells[bar, part]
    if size_of(cell) == 0:
        board.content[bar, part] = SILENT
        return
    for distance in range(1, min(FURTHEST_REPEAT, len(board.bars)) + 1):
        for other in (bar - distance, bar + distance):
            is_played = 0 <= other < len(board.bars) and board.content[other, part] > SILENT
            if is_played and board.cells[other, part].notes_hash == cell.notes_hash:
                board.content[bar, part] = board.content[other, part]
                return
    board.content[bar, part] = bar + 1
