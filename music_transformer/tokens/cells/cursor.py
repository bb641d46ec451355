"""Writing one cell: open it, add its notes, and close it."""

from music_transformer.tokens.cells.board import (
    FURTHEST_REPEAT,
    LOOKAHEAD,
    NONE,
    SILENT,
    Board,
    Record,
    mark_known,
    notes_at,
    put_note,
)
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.features import FIRST_REPEAT, NEW, REST
from music_transformer.tokens.cells.references import choose_references, find_candidates, track
from music_transformer.tokens.cells.song import (
    BASS_FAMILY,
    DRUM_KIT,
    MAX_SIXTEENTHS,
    MAX_SLOTS,
    SLOT_TICK,
    SLOTS_PER_SIXTEENTH,
)

_KEY_BARS, _KEY_DECAY = 12, 0.8
_KICKS = 35, 36


@compiled
def open_cell(board: Board, bar: int, part: int) -> None:
    cursor = board.cursor[0]
    cursor.bar, cursor.part = bar, part
    board.history[0].before_cell = 0
    _find_last_note(board)
    _hear_others(board)
    _weigh_key(board)
    find_candidates(board)
    choose_references(board)


@inner
def _find_last_note(board: Board) -> None:
    cursor = board.cursor[0]
    cursor.latest_bar = cursor.last_note = cursor.last_slot = cursor.last_gap = NONE
    ticks_back = 0
    for bar in range(cursor.bar - 1, max(cursor.bar - FURTHEST_REPEAT, 0) - 1, -1):
        ticks_back += SLOT_TICK[board.bars[bar].slots]
        if board.content[bar, cursor.part] > SILENT:
            cursor.latest_bar = bar
            cursor.last_note = board.cells[bar, cursor.part].edges[MAX_SLOTS] - 1
            cursor.last_tick = SLOT_TICK[board.notes[cursor.last_note].slot] - ticks_back
            return


@inner
def _hear_others(board: Board) -> None:
    """Gather what the other parts hold and play, in this bar and at the start of the next."""
    cursor = board.cursor[0]
    sixteenths = board.bars[cursor.bar].slots // SLOTS_PER_SIXTEENTH
    has_next = cursor.bar + 1 < len(board.bars)
    for at in range(MAX_SIXTEENTHS + LOOKAHEAD):
        cursor.others[at] = cursor.others_twice[at] = 0
    for slot in range(MAX_SLOTS):
        cursor.other_onsets[slot] = 0
        cursor.kick[slot] = cursor.bass_onset[slot] = False

    for part in range(1, len(board.parts)):
        if part == cursor.part:
            continue
        cell, instrument = board.cells[cursor.bar, part], board.parts[part].instrument
        for at in range(sixteenths + LOOKAHEAD * has_next):
            if at < sixteenths:
                classes = cell.sounding[at]
            else:
                classes = board.cells[cursor.bar + 1, part].sounding[at - sixteenths]
            cursor.others_twice[at] |= cursor.others[at] & classes
            cursor.others[at] |= classes
        for index in range(cell.edges[0], cell.edges[MAX_SLOTS]):
            note = board.notes[index]
            if instrument == DRUM_KIT:
                cursor.kick[note.slot] |= _KICKS[0] <= note.pitch <= _KICKS[1]
            elif index == cell.edges[note.slot]:
                cursor.other_onsets[note.slot] += 1
                cursor.bass_onset[note.slot] |= instrument // 8 == BASS_FAMILY


@inner
def _weigh_key(board: Board) -> None:
    """Each pitch class's share of the known notes nearby. Nearer bars count for more."""
    cursor, total = board.cursor[0], 1e-6
    for name in range(12):
        cursor.key_profile[name] = 0
    for bar in range(max(cursor.bar - _KEY_BARS, 0), min(cursor.bar + 4, len(board.bars))):
        weight = _KEY_DECAY ** float(abs(bar - cursor.bar))
        for name in range(12):
            cursor.key_profile[name] += weight * board.bars[bar].class_uses[name]
            total += weight * board.bars[bar].class_uses[name]
    for name in range(12):
        cursor.key_profile[name] /= total


@compiled
def add_note(board: Board, note: Record) -> None:
    """The next note of a cell of new notes."""
    cursor = board.cursor[0]
    track(board, note)
    if cursor.last_note != NONE and not notes_at(board.cells[cursor.bar, cursor.part], note.slot):
        cursor.last_gap = SLOT_TICK[note.slot] - cursor.last_tick
    cursor.last_note = cursor.notes
    cursor.last_slot, cursor.last_tick = note.slot, SLOT_TICK[note.slot]
    put_note(board, cursor.bar, cursor.part, note)
    choose_references(board)


@compiled
def close_cell(board: Board, notes: Record) -> None:
    """Finish the cell. For a repeat, `notes` are all of its notes; otherwise there are none."""
    cursor = board.cursor[0]
    for index in range(len(notes)):
        put_note(board, cursor.bar, cursor.part, notes[index])
    mark_known(board, cursor.bar, cursor.part)

    # For a repeat, the next step is told how far off the nearest such cell is.
    content = board.content[cursor.bar, cursor.part]
    choice = REST if content == SILENT else NEW
    if len(notes):
        distance = 1
        while distance < min(cursor.bar + 1, 20):
            if board.content[cursor.bar - distance, cursor.part] == content:
                break
            distance += 1
        choice = FIRST_REPEAT + distance - 1
    cursor.previous_part, cursor.previous_bar = cursor.part, cursor.bar
    cursor.previous_choice = choice
