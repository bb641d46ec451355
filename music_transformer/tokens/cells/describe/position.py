"""Where does the next note start, or does the cell end?"""

import numpy as np

from music_transformer.tokens.cells.board import NONE, Board, Record, notes_at
from music_transformer.tokens.cells.buckets import clip, log_bucket
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.describe.votes import vote_on_position
from music_transformer.tokens.cells.features import ALIKE, END_OF_CELL, LATEST, SHAPE, TWIN
from music_transformer.tokens.cells.history import match_history
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    LENGTH_TICKS,
    SLOT_TICK,
    SLOTS_PER_QUARTER,
    SLOTS_PER_SIXTEENTH,
)


@compiled
def describe_position(board: Board, question: Record) -> None:
    cursor = board.cursor[0]
    bar, part = board.bars[cursor.bar], board.parts[cursor.part]
    cell, first = board.cells[cursor.bar, cursor.part], max(cursor.last_slot, 0)
    question.notes_at_last_slot = min(notes_at(cell, first), 7)
    _allow(board, question)
    _compare(board, ALIKE, question.in_alike)
    _compare(board, SHAPE, question.in_shape)
    _compare(board, LATEST, question.in_latest)
    _compare(board, TWIN, question.in_twin)
    match_history(board)  # for the pitch too, which is asked next
    vote_on_position(board, question)

    for slot in range(first, bar.slots):
        if cursor.last_slot != NONE:
            question.gap[slot] = 1 + min(slot - cursor.last_slot, 48)
        is_even = cursor.last_note != NONE and SLOT_TICK[slot] - cursor.last_tick == cursor.last_gap
        question.legato[slot] = _after_last_note(board, SLOT_TICK[slot]) * 2 + is_even

        at = slot // SLOTS_PER_SIXTEENTH
        changes = at > 0 and slot % SLOTS_PER_SIXTEENTH == 0 and bar.chord[at] != bar.chord[at - 1]
        onsets = min(cursor.other_onsets[slot], 3) * 4 + cursor.kick[slot] * 2
        question.others[slot] = (onsets + cursor.bass_onset[slot]) * 2 + changes

        habit = log_bucket(64 * part.slot_uses[slot] // (part.cells + 1), 6)
        habit += part.slot_uses[slot] > 0
        for back in (SLOTS_PER_QUARTER, 2 * SLOTS_PER_QUARTER):
            habit = habit * 2 + (slot >= back and notes_at(cell, slot - back) > 0)
        question.habit[slot] = habit

    question.gap[END_OF_CELL] = 50 + (bar.slots - first) // SLOTS_PER_SIXTEENTH
    question.legato[END_OF_CELL] = 40 + _after_last_note(board, SLOT_TICK[bar.slots])


@inner
def _allow(board: Board, question: Record) -> None:
    """Notes go from the first to the last and upwards. Chords open a bar, and change on beats."""
    cursor = board.cursor[0]
    bar, is_first = board.bars[cursor.bar], cursor.last_slot == NONE
    question.allowed[END_OF_CELL] = not is_first
    if cursor.part != CHORD_PART:
        is_top = not is_first and board.notes[cursor.last_note].pitch == 127
        for slot in range(max(cursor.last_slot, 0) + is_top, bar.slots):
            question.allowed[slot] = True
    elif is_first:
        question.allowed[0] = True
    else:
        beat = SLOTS_PER_QUARTER * (3 if bar.is_compound else 2) // 2
        for slot in range(cursor.last_slot + 1, bar.slots):
            question.allowed[slot] = slot % beat == 0


@inner
def _after_last_note(board: Board, tick: int) -> int:
    """How a tick lies to the end of the part's last note, from 1 to 19; or 0 if it has no end."""
    cursor = board.cursor[0]
    is_unheld = cursor.part == CHORD_PART or board.parts[cursor.part].instrument == DRUM_KIT
    if cursor.last_note == NONE or is_unheld:
        return 0
    rest = tick - cursor.last_tick - LENGTH_TICKS[board.notes[cursor.last_note].touch[LENGTH]]
    if abs(rest) > 6:  # from there on, by doublings
        rest = (4 + log_bucket(abs(rest) // 2 + 1, 5)) * (1 if rest > 0 else -1)
    return 10 + clip(rest, -9, 9)


@inner
def _compare(board: Board, reference: int, values: np.ndarray) -> None:
    """Whether a reference has a note at each slot, and how many of its onsets that would skip."""
    cursor = board.cursor[0]
    if cursor.reference_bar[reference] == NONE:
        return
    theirs = board.cells[cursor.reference_bar[reference], cursor.reference_part[reference]]
    skipped = 0
    if cursor.last_slot != NONE:
        ours = board.cells[cursor.bar, cursor.part]
        missing = notes_at(theirs, cursor.last_slot) - notes_at(ours, cursor.last_slot)
        values[cursor.last_slot] = 8 + clip(missing, -1, 1)
        skipped += missing > 0
    for slot in range(cursor.last_slot + 1, board.bars[cursor.bar].slots):
        has_onset = notes_at(theirs, slot) > 0
        values[slot] = 1 + has_onset * 3 + min(skipped, 2)
        skipped += has_onset
    values[END_OF_CELL] = 10 + min(skipped, 2)
