"""The history: notes near the cursor in one row, and how alike the lead-up to each is to ours.

References compare whole cells, slot by slot. This finds a phrase wherever in a bar it lay, in any
key, and in another part too. `describe/votes.py` then asks what came next.
"""

import numpy as np

from music_transformer.tokens.cells.board import (
    HISTORY_NOTES,
    Board,
    size_of,
)
from music_transformer.tokens.cells.compiling import inner
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    MAX_SLOTS,
    SLOT_TICK,
    SLOTS_PER_SIXTEENTH,
)

# How much each note of a lead-up counts, from the last one back.
_NOTE_WEIGHTS = np.array([8, 6, 5, 4, 3, 2, 2, 1], np.int16)
LEAD_UP = len(_NOTE_WEIGHTS)
_OWN_BEFORE, _OWN_AFTER, _OF_OTHERS, _OF_ONE_OTHER = 640, 128, 384, 96  # notes, at most
_OWN_BARS, _OTHERS_BARS = 128, 16
_LONGEST_GAP = 192  # ticks


@inner
def match_history(board: Board) -> None:
    """Bring the history up to the cursor, and compare each note's lead-up with its last notes."""
    cursor, history = board.cursor[0], board.history[0]
    if history.before_cell == 0:
        _gather(board)
    history.length, history.last_tick = history.before_cell, history.tick_before_cell
    _append_cell(board, cursor.bar, cursor.part, HISTORY_NOTES)
    _match(history.pitch, history.length, history.same_pitches)
    _match(history.interval, history.length, history.same_intervals)
    _match(history.gap, history.length, history.same_gaps)


@inner
def _gather(board: Board) -> None:
    """Other parts up to this bar, our part after it, and last our part before it."""
    cursor, history = board.cursor[0], board.history[0]
    bar, part = cursor.bar, cursor.part
    history.length = LEAD_UP  # blank notes, so that every note has a lead-up
    is_pitched = board.parts[part].is_pitched
    for other in range(len(board.parts) - 1, CHORD_PART, -1):
        if other != part and is_pitched and board.parts[other].is_pitched:
            room = min(_OF_ONE_OTHER, _OF_OTHERS - history.length)
            _append_bars_before(board, other, bar + 1, _OTHERS_BARS, room)

    history.first_own, history.last_tick = history.length, -_LONGEST_GAP
    for later in range(bar + 1, min(bar + _OWN_BARS, len(board.bars))):
        _append_cell(board, later, part, history.first_own + _OWN_AFTER)
    _append_bars_before(board, part, bar, _OWN_BARS, _OWN_BEFORE)
    history.before_cell, history.tick_before_cell = history.length, history.last_tick


@inner
def _append_bars_before(board: Board, part: int, stop: int, most_bars: int, room: int) -> None:
    """As many of a part's bars before `stop` as fit in `room` notes."""
    first = stop
    while first > max(stop - most_bars, 0) and size_of(board.cells[first - 1, part]) <= room:
        first -= 1
        room -= size_of(board.cells[first, part])
    board.history[0].last_tick = -_LONGEST_GAP
    for bar in range(first, stop):
        _append_cell(board, bar, part, HISTORY_NOTES)


@inner
def _append_cell(board: Board, bar: int, part: int, most: int) -> None:
    """Until the history has `most` notes. Then `last_tick` counts from the next bar's start."""
    history, cell, state = board.history[0], board.cells[bar, part], board.bars[bar]
    for index in range(cell.edges[0], cell.edges[MAX_SLOTS]):
        at, note = history.length, board.notes[index]
        if at >= most:
            break
        history.pitch[at], history.slot[at] = note.pitch, note.slot
        history.interval[at] = note.pitch - history.pitch[at - 1]
        history.gap[at] = min(SLOT_TICK[note.slot] - history.last_tick, _LONGEST_GAP)
        history.chord[at] = state.chord[note.slot // SLOTS_PER_SIXTEENTH]
        history.opens_cell[at] = index == cell.edges[0]
        history.length, history.last_tick = at + 1, SLOT_TICK[note.slot]
    history.last_tick -= SLOT_TICK[state.slots]


@inner
def _match(values: np.ndarray, length: int, likeness: np.ndarray) -> None:
    """For each note, the weight of those before it that equal the ones before the end."""
    found = likeness[LEAD_UP:length]
    for at in range(len(found)):
        found[at] = 0
    for back in range(1, LEAD_UP + 1):
        ours, weight = values[length - back], _NOTE_WEIGHTS[back - 1]
        theirs = values[LEAD_UP - back : length - back]
        for at in range(len(found)):
            found[at] += weight * (theirs[at] == ours)
