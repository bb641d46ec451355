"""A cell's first question: rest, write new notes, or repeat which known cell?"""

import math

from music_transformer.tokens.cells.board import NONE, SILENT, UNKNOWN, Board, Record, size_of
from music_transformer.tokens.cells.buckets import (
    CHORD_CLASSES,
    clip,
    count_classes,
    log_bucket,
    semitone_neighbours,
)
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.features import DENSITY_CLASSES, FIRST_REPEAT, NEW, REST
from music_transformer.tokens.cells.references import AFTER, BEFORE, NOW
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    SLOTS_PER_QUARTER,
    SLOTS_PER_SIXTEENTH,
)


@compiled
def describe_choice(board: Board, question: Record) -> None:
    cursor = board.cursor[0]
    bar, part = cursor.bar, cursor.part
    question.different_cells = log_bucket(cursor.different_cells, 7)
    question.allowed[REST] = question.allowed[NEW] = True
    last_content = board.content[bar - 1, part] if bar else UNKNOWN

    for index in range(cursor.repeats):
        option, other = FIRST_REPEAT + index, board.candidates[index].bar
        found, content = board.comparisons[other], board.content[other, part]
        question.allowed[option] = True
        question.distance[option] = _distance_bucket(bar - other)

        history = found.run * 2 + found.same_rhythm
        question.own_past[option] = history * 4 + (last_content == SILENT) * 2 + (content == SILENT)
        question.others_before[option] = _agreement(found, BEFORE)
        question.others_now[option] = _agreement(found, NOW)
        question.others_after[option] = _agreement(found, AFTER)

        chords = _match(board, bar, other, CHORD_PART)
        if chords == 2 and board.bars[bar].chord[0] == board.bars[other].chord[0]:
            chords = 3
        chords = chords * 3 + _match(board, bar - 1, other - 1, CHORD_PART)
        question.chords[option] = chords * 3 + _match(board, bar + 1, other + 1, part)
        question.chord_fit[option] = _chord_fit(board, other)
        question.clashes[option] = _clashes(board, other)
        question.size[option] = _size_bucket(board, other)

        kind = board.comparisons[content]
        uses = log_bucket(kind.uses, 5)
        question.uses[option] = uses * 4 + (kind.best_bar == other) * 2 + (content == last_content)


@inner
def _distance_bucket(back: int) -> int:
    """Near bars each have their own. Far ones go by whether they lie whole phrases away."""
    phrases = (back % 2 == 0) + (back % 4 == 0) + (back % 8 == 0)
    if back > 0:
        return back if back <= 32 else 33 + phrases
    return 36 - back if back >= -16 else 53 + phrases


@inner
def _agreement(found: Record, when: int) -> int:
    return min(found.same[when], 5) * 6 + min(found.different[when], 5)


@inner
def _match(board: Board, bar: int, other: int, part: int) -> int:
    """0 if either cell is not known, 1 if the two are the same, and 2 if they differ."""
    if min(bar, other) < 0 or max(bar, other) >= len(board.bars):
        return 0
    ours, theirs = board.content[bar, part], board.content[other, part]
    return 0 if min(ours, theirs) == UNKNOWN else 1 + (ours != theirs)


@inner
def _chord_fit(board: Board, other: int) -> int:
    """The share of a cell's sound that lies in this bar's chords, against that in its own."""
    cursor = board.cursor[0]
    cell, here, there = board.cells[other, cursor.part], board.bars[cursor.bar], board.bars[other]
    if cursor.part == CHORD_PART:
        return _fit_with_others(board, other)
    if here.chord[0] == NONE:
        return 0
    sounding = fits_here = fits_there = 0
    for at in range(0, here.slots // SLOTS_PER_SIXTEENTH):
        sounding += count_classes(cell.sounding[at])
        fits_here += count_classes(cell.sounding[at] & CHORD_CLASSES[here.chord[at]])
        if there.chord[at] != NONE:
            fits_there += count_classes(cell.sounding[at] & CHORD_CLASSES[there.chord[at]])
    if sounding == 0:
        return 0
    change = (
        1 + (8 * (fits_here - fits_there) > sounding) - (8 * (fits_there - fits_here) > sounding)
    )
    return (1 + 8 * fits_here // sounding) * 3 + change


@inner
def _fit_with_others(board: Board, other: int) -> int:
    """For a bar of chords: the share of the sound here that lies in them, in each half bar."""
    cursor, there = board.cursor[0], board.bars[other]
    sixteenths, value = there.slots // SLOTS_PER_SIXTEENTH, 0
    for half in range(2 * (there.chord[0] != NONE)):
        sounding = fitting = 0
        for at in range(half * sixteenths // 2, (half + 1) * sixteenths // 2):
            sounding += count_classes(cursor.others[at])
            fitting += count_classes(cursor.others[at] & CHORD_CLASSES[there.chord[at]])
        value = value * 5 + (1 + max(5 * fitting // (sounding + 1) - 1, 0) if sounding else 0)
    return value


@inner
def _clashes(board: Board, other: int) -> int:
    """In how many sixteenths a cell would clash with the others here, and does in its own bar."""
    cursor = board.cursor[0]
    cell, here, there = board.cells[other, cursor.part], 0, 0
    for at in range(board.bars[other].slots // SLOTS_PER_SIXTEENTH):
        if cell.sounding[at]:
            near, home = semitone_neighbours(cell.sounding[at]), 0
            for part in range(1, len(board.parts)):
                if board.content[cursor.bar, part] != UNKNOWN:
                    home |= board.cells[other, part].sounding[at]
            here += near & cursor.others[at] != 0
            there += near & home != 0
    return log_bucket(here, 5) * 4 + log_bucket((there + 1) // 2, 3)


@inner
def _size_bucket(board: Board, other: int) -> int:
    """A cell's number of notes, and how that stands to the density that is asked for."""
    cursor = board.cursor[0]
    notes, asked = size_of(board.cells[other, cursor.part]), board.density[cursor.bar, cursor.part]
    excess = 0
    if asked and notes:
        in_four_quarters = notes * 4 * SLOTS_PER_QUARTER / board.bars[other].slots
        density = clip(int(1.5 + 2 * math.log2(in_four_quarters)), 1, DENSITY_CLASSES)
        excess = 3 + clip(density - asked, -2, 2)
    return log_bucket(notes, 7) * 6 + excess
