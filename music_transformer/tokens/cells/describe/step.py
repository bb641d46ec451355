"""What the decoder is told at each step."""

from music_transformer.tokens.cells.board import (
    NONE,
    SILENT,
    UNKNOWN,
    Board,
    Record,
    notes_at,
)
from music_transformer.tokens.cells.buckets import clip, has_class, log_bucket
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.features import ALIKE, SHAPE, TWIN
from music_transformer.tokens.cells.song import (
    CHORD_INSTRUMENT,
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    MAX_SIXTEENTHS,
    MAX_SLOTS,
    SLOTS_PER_SIXTEENTH,
    VELOCITY,
)

_NOTE_STEP, _NEW_CELL, _NEW_BAR = range(3)


@compiled
def describe_step(board: Board, step: Record) -> None:
    """Fill in a step that is all zeros."""
    _describe_part(board, step)
    _describe_bar(board, step)
    _describe_history(board, step)
    _describe_last_note(board, step)
    _describe_references(board, step)
    _describe_harmony(board, step)


@inner
def _describe_part(board: Board, step: Record) -> None:
    cursor = board.cursor[0]
    part = board.parts[cursor.part]
    step.instrument = part.instrument
    step.family = part.instrument // 8 + (part.instrument == CHORD_INSTRUMENT)
    step.rank = part.rank
    step.parts_left = min(cursor.written_parts - 1 - part.rank, 11)
    step.register = 1 + part.pitch_total // part.notes // 8 if part.notes else 0
    step.fixed_parts = log_bucket(len(board.parts) - cursor.written_parts, 4)
    step.role = part.role
    step.density = board.density[cursor.bar, cursor.part]


@inner
def _describe_bar(board: Board, step: Record) -> None:
    cursor = board.cursor[0]
    bar = board.bars[cursor.bar]
    step.bar_of_four, step.bar_of_sixteen = cursor.bar % 4, cursor.bar % 16
    step.bars_so_far = log_bucket(cursor.bar, 7)
    step.bar_length = bar.slots // SLOTS_PER_SIXTEENTH * 2 + bar.is_compound
    step.tempo, step.novelty, step.ending, step.key = bar.tempo, bar.novelty, bar.ending, cursor.key
    step.chords_are_heard = cursor.chords_are_heard


@inner
def _describe_history(board: Board, step: Record) -> None:
    """How long ago things last changed, which is what marks the ends of phrases and sections."""
    cursor, content = board.cursor[0], board.content
    bar, part = cursor.bar, cursor.part
    step.since_played = 8 if cursor.latest_bar == NONE else log_bucket(bar - cursor.latest_bar, 7)

    for back in range(1, min(bar, 32) + 1):
        step.since_line_up_changed = back
        changes = 0
        for each in range(len(board.parts) * (back < bar)):
            changes += (content[bar - back, each] > SILENT) != (
                content[bar - back - 1, each] > SILENT
            )
        if changes > len(board.parts) // 6:
            break
    for back in range(1, min(bar, 17) + 1):
        step.since_new = back
        if content[bar - back, part] == bar - back + 1:
            break
    for back in range(1, min(bar, 9) + 1):
        if content[bar - back, part] != content[bar - 1, part]:
            break
        step.times_in_a_row = back
    for ahead in range(1, min(len(content) - 1 - bar, 17) + 1):
        if content[bar + ahead, part] != UNKNOWN:
            step.until_known = ahead
            break


@inner
def _describe_last_note(board: Board, step: Record) -> None:
    cursor = board.cursor[0]
    if cursor.last_slot == NONE:
        step.step_kind = _NEW_CELL if cursor.previous_bar == cursor.bar else _NEW_BAR
        step.last_choice = cursor.previous_choice
    if cursor.last_note != NONE:
        note = board.notes[cursor.last_note]
        step.last_slot, step.last_pitch = cursor.last_slot + 1, note.pitch + 1
        step.last_length = 0 if step.instrument == DRUM_KIT else note.touch[LENGTH] + 1
        step.last_velocity = note.touch[VELOCITY] + 1


@inner
def _describe_references(board: Board, step: Record) -> None:
    cursor = board.cursor[0]
    if cursor.repeats and cursor.last_slot == NONE:
        best = board.candidates[0]
        is_rest = board.content[best.bar, cursor.part] == SILENT
        step.best_candidate = 2 + clip(int(best.exact), 0, 14) * 2 + is_rest
    step.alike_score = _score_bucket(cursor, ALIKE)
    step.shape_score = _score_bucket(cursor, SHAPE)
    step.twin_score = _score_bucket(cursor, TWIN)

    # The note that the most alike cell has next.
    if cursor.reference_bar[ALIKE] != NONE:
        cell = board.cells[cursor.reference_bar[ALIKE], cursor.part]
        for index in range(cell.edges[max(cursor.last_slot, 0)], cell.edges[MAX_SLOTS]):
            note = board.notes[index]
            if note.slot > cursor.last_slot or note.pitch > board.notes[cursor.last_note].pitch:
                step.expected_slot, step.expected_pitch = note.slot + 1, note.pitch + 1
                break


@inner
def _score_bucket(cursor: Record, reference: int) -> int:
    if cursor.reference_bar[reference] == NONE:
        return 0
    return 1 + clip(int(cursor.reference_score[reference]) + 1, 0, 15)


@inner
def _describe_harmony(board: Board, step: Record) -> None:
    cursor = board.cursor[0]
    bar = board.bars[cursor.bar]
    sixteenths = bar.slots // SLOTS_PER_SIXTEENTH
    now = max(cursor.last_slot, 0) // SLOTS_PER_SIXTEENTH
    step.chord = bar.chord[now] + 1
    if bar.chord[MAX_SIXTEENTHS - 1] != bar.chord[now]:
        step.next_chord = bar.chord[MAX_SIXTEENTHS - 1] + 1
    elif cursor.bar + 1 < len(board.bars):
        step.next_chord = board.bars[cursor.bar + 1].chord[0] + 1

    for name in range(12):
        step.key_profile[name] = 4 * cursor.key_profile[name]
        for at in range(sixteenths):
            step.others_harmony[at // 4 * 12 + name] += has_class(cursor.others[at], name) / 4
        for at in range(sixteenths, sixteenths + 4):
            step.next_bar_harmony[name] += has_class(cursor.others[at], name) / 4
    for slot in range(bar.slots):
        onsets = min(cursor.other_onsets[slot], 3) + cursor.kick[slot]
        step.others_rhythm[slot // SLOTS_PER_SIXTEENTH] += onsets / 4

    # A repeat takes one step, so its notes are shown at the start of the next cell.
    if cursor.last_slot == NONE and cursor.previous_part > CHORD_PART:
        cell = board.cells[cursor.previous_bar, cursor.previous_part]
        for at in range(MAX_SIXTEENTHS):
            for name in range(12):
                step.last_cell_harmony[at // 4 * 12 + name] += (
                    has_class(cell.sounding[at], name) / 4
                )
        for slot in range(MAX_SLOTS):
            if notes_at(cell, slot):
                step.last_cell_rhythm[slot // SLOTS_PER_SIXTEENTH] = 1
