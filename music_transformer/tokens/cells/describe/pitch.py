"""Which pitch starts at a slot?"""

import numpy as np

from music_transformer.tokens.cells.board import NO_PITCH, NONE, Board, Record, notes_at
from music_transformer.tokens.cells.buckets import (
    clip,
    has_class,
    log_bucket,
    root_interval,
    semitone_neighbours,
)
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.describe.votes import vote_on_pitch
from music_transformer.tokens.cells.features import ALIKE, LATEST, SHAPE, TWIN
from music_transformer.tokens.cells.song import (
    LENGTH,
    LENGTH_TICKS,
    MAX_SLOTS,
    SLOT_TICK,
    SLOTS_PER_SIXTEENTH,
)

_USUAL_GAPS = (6, 12, 24, 48)  # ticks: a sixteenth to a half note


@compiled
def describe_pitch(board: Board, slot: int, question: Record) -> None:
    cursor = board.cursor[0]
    part, in_chord = board.parts[cursor.part], slot == cursor.last_slot
    last = board.notes[cursor.last_note].pitch if cursor.last_note != NONE else NONE
    lowest = last + 1 if in_chord else 0
    question.slot = slot
    question.notes_at_slot = min(notes_at(board.cells[cursor.bar, cursor.part], slot), 5)
    question.references = (
        _compare(board, ALIKE, slot, lowest, question.in_alike)
        + _compare(board, SHAPE, slot, lowest, question.in_shape) * 2
        + _compare(board, LATEST, slot, lowest, question.in_latest) * 4
        + _compare(board, TWIN, slot, lowest, question.in_twin) * 8
    )
    for pitch in range(lowest, 128):
        question.allowed[pitch] = True
        if last != NONE:
            question.interval[pitch] = 25 + clip(pitch - last, -24, 24) + 49 * in_chord
    vote_on_pitch(board, slot, question)
    _describe_habits(part, question.habit)
    _describe_recent(board, slot, question.recent)
    if part.is_pitched:
        _describe_harmony(board, slot, question)
        _describe_unisons(board, slot, question.others_soon)


@inner
def _compare(board: Board, reference: int, slot: int, lowest: int, values: np.ndarray) -> int:
    """Whether a reference has each pitch here, or else how far off it is. 1 if it has any."""
    cursor = board.cursor[0]
    bar = cursor.reference_bar[reference]
    if bar == NONE:
        return 0
    shift, at = cursor.reference_shift[reference], slot // SLOTS_PER_SIXTEENTH
    if reference == LATEST:  # it follows the chords
        shift = root_interval(board.bars[cursor.bar].chord[at], board.bars[bar].chord[at])
    shift *= board.parts[cursor.part].is_pitched

    cell, found = board.cells[bar, cursor.reference_part[reference]], 0
    for index in range(cell.edges[slot], cell.edges[slot + 1]):
        expected = board.notes[index].pitch + shift
        if lowest <= expected < 128:
            for pitch in range(lowest, 128 * (found == 0)):
                off = pitch - expected
                values[pitch] = (
                    15 if abs(off) == 12 else 16 + (off > 0) if abs(off) > 5 else 9 + off
                )
            found += 1
            values[expected] = min(found, 3)
    return min(found, 1)


@inner
def _describe_habits(part: Record, values: np.ndarray) -> None:
    """How much the part uses each pitch. For one that it never has: how far outside its range."""
    low, high = 128, -1
    for pitch in range(128):
        if part.pitch_uses[pitch]:
            low, high = min(low, pitch), pitch
    for pitch in range(128 * (part.notes > 0)):
        if part.pitch_uses[pitch]:
            values[pitch] = 8 + log_bucket(256 * part.pitch_uses[pitch] // part.notes, 7)
        else:
            values[pitch] = 1 + log_bucket(max(low - pitch, pitch - high), 6)


@inner
def _describe_recent(board: Board, slot: int, values: np.ndarray) -> None:
    """How long ago the part played each pitch, in this bar or the last, and if it still sounds."""
    cursor = board.cursor[0]
    for bar in range(max(cursor.bar - 1, 0), cursor.bar + 1):
        cell = board.cells[bar, cursor.part]
        bar_ticks = SLOT_TICK[board.bars[bar].slots]
        for index in range(cell.edges[0], cell.edges[MAX_SLOTS]):
            note = board.notes[index]
            gap = SLOT_TICK[slot] - SLOT_TICK[note.slot] + bar_ticks * (bar < cursor.bar)
            bucket = 5 if gap == bar_ticks else 6 + (gap > 24) + (gap > bar_ticks)
            for usual in range(4):
                if gap == _USUAL_GAPS[usual]:
                    bucket = 1 + usual
            is_held = board.parts[cursor.part].is_pitched and LENGTH_TICKS[note.touch[LENGTH]] > gap
            values[note.pitch] = bucket * 2 + is_held


@inner
def _describe_harmony(board: Board, slot: int, question: Record) -> None:
    """How each pitch class stands to the other parts, the chord and the key."""
    cursor = board.cursor[0]
    bar, cell = board.bars[cursor.bar], board.cells[cursor.bar, cursor.part]
    at = slot // SLOTS_PER_SIXTEENTH
    chord, lowest = bar.chord[at], bar.lowest[at]
    question.chord = chord + 1
    question.lowest_class = 0 if lowest == NO_PITCH else 1 + lowest % 12

    soon = lately = own_lately = then = 0
    for step in range(1, 5):
        soon |= cursor.others[at + step]
    for earlier in range(max(at - 7, 0), at + 1):
        lately |= cursor.others[earlier]
        own_lately |= cell.sounding[earlier]
    if cursor.reference_bar[ALIKE] != NONE:
        for part in range(1, len(board.parts)):
            then |= board.cells[cursor.reference_bar[ALIKE], part].sounding[at]

    for name in range(12):
        now = has_class(cursor.others[at], name) + has_class(cursor.others_twice[at], name)
        now = 3 if lowest != NO_PITCH and lowest % 12 == name else now
        clashes = has_class(semitone_neighbours(cursor.others[at]), name)
        clashes += has_class(semitone_neighbours(cursor.others_twice[at]), name)
        now = (now * 3 + clashes) * 2 + has_class(semitone_neighbours(cell.sounding[at]), name)
        now = now * 2 + has_class(lately, name)
        later = has_class(soon, name) * 2 + has_class(semitone_neighbours(soon), name)
        later = (later * 2 + has_class(own_lately, name)) * 2
        weight = min(int(cursor.key_profile[name] * 50 + 0.8), 9) * 2 + has_class(then, name)
        chord_degree = 0 if chord == NONE else 1 + chord // 12 * 12 + (name - chord) % 12
        key = cursor.key - 1
        key_degree = 0 if key == NONE else 1 + key // 12 * 12 + (name - key) % 12
        key_degree = key_degree * 2 + (bar.chord_bass[at] == name)

        for pitch in range(name, 128, 12):
            question.others_now[pitch] = now
            question.others_soon[pitch] = later * 2
            question.key_profile[pitch] = weight
            question.chord_degree[pitch] = chord_degree
            question.key_degree[pitch] = key_degree


@inner
def _describe_unisons(board: Board, slot: int, values: np.ndarray) -> None:
    """Mark the very pitches that other parts start here."""
    cursor = board.cursor[0]
    for part in range(1, len(board.parts)):
        cell = board.cells[cursor.bar, part]
        if part != cursor.part and board.parts[part].is_pitched:
            for index in range(cell.edges[slot], cell.edges[slot + 1]):
                values[board.notes[index].pitch] |= 1
