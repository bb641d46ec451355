"""Which chord starts at a slot?"""

import numpy as np

from music_transformer.theory.chords import CHORDS
from music_transformer.tokens.cells.board import NO_PITCH, NONE, Board, Record, notes_at
from music_transformer.tokens.cells.buckets import (
    CHORD_CLASSES,
    IS_MINOR,
    clip,
    count_classes,
    has_class,
    log_bucket,
)
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.describe.votes import vote_on_chord
from music_transformer.tokens.cells.features import ALIKE, LATEST, SHAPE
from music_transformer.tokens.cells.song import CHORD_PART, SLOTS_PER_SIXTEENTH


@compiled
def describe_chord(board: Board, slot: int, question: Record) -> None:
    cursor, part = board.cursor[0], board.parts[CHORD_PART]
    bar, at = board.bars[cursor.bar], slot // SLOTS_PER_SIXTEENTH
    last = board.notes[cursor.last_note].pitch if cursor.last_note != NONE else NONE
    following = board.bars[cursor.bar + 1].chord[0] if cursor.bar + 1 < len(board.bars) else NONE
    key, lowest = cursor.key - 1, bar.lowest[at]
    question.slot = slot
    question.references = (
        _compare(board, ALIKE, slot, question.in_alike)
        + _compare(board, SHAPE, slot, question.in_shape) * 2
        + _compare(board, LATEST, slot, question.in_latest) * 4
    )
    vote_on_chord(board, slot, question)

    for chord in range(CHORDS):
        classes = CHORD_CLASSES[chord]
        question.allowed[chord] = slot == 0 or chord != last
        if last != NONE:
            motion = (chord - last) % 12 * 4 + IS_MINOR[last] * 2 + IS_MINOR[chord]
            question.motion[chord] = 1 if chord == last else 2 + motion
        if following != NONE:
            question.next_motion[chord] = 1 + (following - chord) % 12
        if key != NONE:
            degree = (chord - key) % 12 * 4 + key // 12 * 2 + IS_MINOR[chord]
            question.key_degree[chord] = 1 + degree
        if lowest != NO_PITCH:
            question.lowest_degree[chord] = 1 + (lowest - chord) % 12

        rarest = 1.0
        for name in range(12):
            if has_class(classes, name):
                rarest = min(rarest, cursor.key_profile[name])
        question.key_profile[chord] = clip(int(rarest * 80 + 0.8), 0, 11)
        question.fit_of_beat[chord] = _fit(cursor, classes, at, at + 4)
        question.fit_of_half_bar[chord] = _fit(cursor, classes, at, at + 8)
        uses = log_bucket(128 * part.pitch_uses[chord] // (part.notes + 1), 7)
        question.habit[chord] = uses * 2 + (part.pitch_uses[chord] > 0)


@inner
def _fit(cursor: Record, classes: int, first: int, stop: int) -> int:
    """The share of the known parts' sound that lies in a chord, and whether they play all of it."""
    sounding = fitting = heard = 0
    for at in range(first, stop):
        for others in (cursor.others[at], cursor.others_twice[at]):
            sounding += count_classes(others)
            fitting += count_classes(others & classes)
            heard |= others
    if sounding == 0:
        return 0
    return 1 + 9 * fitting // sounding * 2 + (heard & classes == classes)


@inner
def _compare(board: Board, reference: int, slot: int, values: np.ndarray) -> int:
    """Mark a reference's chord here, and those on the same root. 1 if it changes here too."""
    cursor = board.cursor[0]
    bar = cursor.reference_bar[reference]
    if bar == NONE:
        return 0
    theirs = board.bars[bar].chord[slot // SLOTS_PER_SIXTEENTH]
    if theirs == NONE:
        return 0
    root = (theirs + cursor.reference_shift[reference] * (reference == SHAPE)) % 12
    for chord in range(CHORDS):
        values[chord] = 1 + (chord % 12 == root)
    values[theirs // 12 * 12 + root] = 3
    return min(notes_at(board.cells[bar, CHORD_PART], slot), 1)
