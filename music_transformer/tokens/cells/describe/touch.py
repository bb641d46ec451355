"""How is a note played: how long, how loud and how early or late? And which bass has a chord?"""

import numpy as np

from music_transformer.tokens.cells.board import NO_PITCH, NONE, Board, Record, notes_at
from music_transformer.tokens.cells.buckets import (
    CHORD_CLASSES,
    clip,
    has_class,
    log_bucket,
    semitone_neighbours,
)
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.features import ALIKE, LATEST, SHAPE, TWIN
from music_transformer.tokens.cells.song import (
    BASS,
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    LENGTH_TICKS,
    MAX_SLOTS,
    SLOT_TICK,
    SLOTS_PER_SIXTEENTH,
    TICKS_PER_SIXTEENTH,
    TIMING,
    TOUCH_CLASSES,
    VELOCITY,
)


@compiled
def asked_touches(board: Board) -> tuple[int, int]:
    """The first and the stop of the touches that the cursor's part has. Drums have no length."""
    part = board.cursor[0].part
    if part == CHORD_PART:
        return BASS, BASS + 1
    return (VELOCITY if board.parts[part].instrument == DRUM_KIT else LENGTH), TIMING + 1


@compiled
def describe_touch(board: Board, note: Record, touch: int, question: Record) -> None:
    """For a note whose slot, pitch and earlier touches are settled."""
    cursor = board.cursor[0]
    part, options = board.parts[cursor.part], TOUCH_CLASSES[touch]
    question.touch, question.slot, question.pitch = touch, note.slot, note.pitch
    question.in_chord = note.slot == cursor.last_slot
    if LENGTH < touch < BASS and part.instrument != DRUM_KIT:
        question.length = 1 + note.touch[LENGTH]
    question.references = (
        _compare(board, ALIKE, note, touch, question.in_alike)
        + _compare(board, SHAPE, note, touch, question.in_shape) * 2
        + _compare(board, LATEST, note, touch, question.in_latest) * 4
        + _compare(board, TWIN, note, touch, question.in_twin) * 8
    )
    _differences(_last_on_key(board, note, touch), touch, question.last_on_key)

    for option in range(options):
        question.allowed[option] = True
        if cursor.last_note != NONE:
            change = clip(option - board.notes[cursor.last_note].touch[touch], -8, 8)
            question.last_note[option] = 9 + change + 17 * question.in_chord
        uses = part.touch_uses[touch, option]
        if part.notes:
            question.habit[option] = 2 + log_bucket(64 * uses // part.notes, 6) if uses else 1
    if touch == LENGTH:
        _describe_ends(board, note, question.context)
    elif touch == TIMING:
        _differences(_others_timing(board, note), touch, question.context)
    elif touch == BASS:
        lowest = board.bars[cursor.bar].lowest[note.slot // SLOTS_PER_SIXTEENTH]
        for option in range(options):
            is_lowest = lowest != NO_PITCH and (lowest - note.pitch) % 12 == option
            is_chord_tone = has_class(CHORD_CLASSES[note.pitch], note.pitch + option)
            question.context[option] = is_lowest * 2 + is_chord_tone


@inner
def _differences(theirs: int, touch: int, values: np.ndarray) -> None:
    for option in range(TOUCH_CLASSES[touch] * (theirs != NONE)):
        values[option] = 7 + clip(option - theirs, -6, 6)


@inner
def _compare(board: Board, reference: int, note: Record, touch: int, values: np.ndarray) -> int:
    """Against a reference's note at this slot that is nearest in pitch. 1 if it has any."""
    cursor = board.cursor[0]
    if cursor.reference_bar[reference] == NONE:
        return 0
    cell = board.cells[cursor.reference_bar[reference], cursor.reference_part[reference]]
    shift = cursor.reference_shift[reference] * board.parts[cursor.part].is_pitched
    theirs, nearest = NONE, 1000
    for index in range(cell.edges[note.slot], cell.edges[note.slot + 1]):
        distance = abs(board.notes[index].pitch + shift - note.pitch)
        if distance < nearest:
            theirs, nearest = board.notes[index].touch[touch], distance
    _differences(theirs, touch, values)
    return theirs != NONE


@inner
def _last_on_key(board: Board, note: Record, touch: int) -> int:
    """The touch that the part last gave this pitch, in this bar or the latest that it played."""
    cursor, theirs = board.cursor[0], NONE
    for bar in (cursor.latest_bar, cursor.bar):
        if bar != NONE:
            cell = board.cells[bar, cursor.part]
            for index in range(cell.edges[0], cell.edges[MAX_SLOTS]):
                if board.notes[index].pitch == note.pitch:
                    theirs = board.notes[index].touch[touch]
    return theirs


@inner
def _others_timing(board: Board, note: Record) -> int:
    """That of another part's note at this slot."""
    cursor = board.cursor[0]
    for part in range(1, len(board.parts)):
        cell = board.cells[cursor.bar, part]
        if part != cursor.part and notes_at(cell, note.slot):
            return board.notes[cell.edges[note.slot]].touch[TIMING]
    return NONE


@inner
def _describe_ends(board: Board, note: Record, values: np.ndarray) -> None:
    """Whether each length ends before, with or after the chord, a clash and the next note."""
    cursor = board.cursor[0]
    bar, first = board.bars[cursor.bar], note.slot // SLOTS_PER_SIXTEENTH
    sixteenths = bar.slots // SLOTS_PER_SIXTEENTH
    chord_end = first + 1
    while chord_end < sixteenths and bar.chord[chord_end] == bar.chord[first]:
        chord_end += 1
    clash = NONE
    for at in range(len(cursor.others) - 1, first, -1):
        if has_class(semitone_neighbours(cursor.others[at] & ~cursor.others[first]), note.pitch):
            clash = at
    next_slot = NONE
    if cursor.reference_bar[SHAPE] != NONE:
        cell = board.cells[cursor.reference_bar[SHAPE], cursor.part]
        following = cell.edges[note.slot + 1]
        next_slot = board.notes[following].slot if following < cell.edges[MAX_SLOTS] else bar.slots

    for option in range(len(LENGTH_TICKS)):
        end = SLOT_TICK[note.slot] + LENGTH_TICKS[option]
        by_chord = _side(end, chord_end * TICKS_PER_SIXTEENTH)
        by_clash = 0 if clash == NONE else _side(end, clash * TICKS_PER_SIXTEENTH)
        by_next = 0 if next_slot == NONE else 1 + _side(end, SLOT_TICK[next_slot])
        values[option] = (by_chord * 3 + by_clash) * 4 + by_next


@inner
def _side(tick: int, line: int) -> int:
    """0 before a line, 1 on it or just short of it, and 2 after it."""
    return (tick >= line - 2) + (tick > line + 1)
