"""What comes next, by a vote of earlier notes or cells. The more alike, the more each counts.

A vote's feature is an option's share of it, and how alike the best voter was. The voters' weights
are in points, of which ten multiply a vote by e.
"""

import numpy as np

from music_transformer.tokens.cells.board import NONE, Board, Record, notes_at, size_of
from music_transformer.tokens.cells.buckets import clip, log_bucket
from music_transformer.tokens.cells.compiling import inner
from music_transformer.tokens.cells.features import END_OF_CELL, SHARES
from music_transformer.tokens.cells.history import LEAD_UP
from music_transformer.tokens.cells.song import (
    MAX_SLOTS,
    SLOT_TICK,
    SLOTS_PER_SIXTEENTH,
)

_MOST_POINTS = 255
_WEIGHT = np.exp(np.arange(_MOST_POINTS + 1) / 10).astype(np.float32)
_SHARE_BOUNDS = np.array([0, 0.002, 0.008, 0.03, 0.08, 0.18, 0.35, 0.55, 0.75, 0.9])
_NEAREST_SLOT = abs(np.arange(SLOT_TICK[-1])[:, None] - SLOT_TICK[:-1]).argmin(axis=1)  # by tick
_BY_PITCHES, _BY_INTERVALS, _BY_CHORD = range(3)  # the ballots
_BY_RHYTHM = _BY_INTERVALS
_WOULD_REPEAT = 5


@inner
def vote_on_position(board: Board, question: Record) -> None:
    """Each note of the history votes for the gap that it had before it."""
    cursor, history = board.cursor[0], board.history[0]
    is_first, slots = cursor.last_slot == NONE, board.bars[cursor.bar].slots
    for at in range(LEAD_UP, history.length):
        if is_first:
            slot = history.slot[at]
            if not history.opens_cell[at] or slot >= slots:
                continue
        else:
            tick = cursor.last_tick + history.gap[at]
            slot = _NEAREST_SLOT[tick] if tick < SLOT_TICK[slots] else END_OF_CELL
        pitches, gaps = history.same_pitches[at], history.same_gaps[at]
        own = at >= history.first_own
        same_slot = history.slot[at - 1] == history.slot[history.length - 1]
        _cast(board, _BY_PITCHES, slot, 2 * pitches + gaps + 10 * same_slot + 10 * own)
        points = 2 * gaps + history.same_intervals[at] + 20 * same_slot + 15 * own
        _cast(board, _BY_RHYTHM, slot, points)
    _count(board, _BY_PITCHES, 100, question.after_same_pitches)
    _count(board, _BY_RHYTHM, 120, question.after_same_rhythm)

    # Each candidate votes for where it goes on from here.
    ours = board.cells[cursor.bar, cursor.part]
    for index in range(cursor.repeats):
        candidate = board.candidates[index]
        theirs = board.cells[candidate.bar, cursor.part]
        if size_of(theirs) == 0:
            continue
        following = theirs.edges[cursor.last_slot + 1]
        if not is_first and notes_at(theirs, cursor.last_slot) > notes_at(ours, cursor.last_slot):
            following -= 1
        slot = board.notes[following].slot if following < theirs.edges[MAX_SLOTS] else END_OF_CELL
        _cast(board, _BY_RHYTHM, slot, _points(candidate.shape))
        if not candidate.differs:
            left = size_of(theirs) - size_of(ours)
            question.still_same[slot] = 1 + log_bucket(left - 1, 3) if left else _WOULD_REPEAT
    _count(board, _BY_RHYTHM, 200, question.in_all_cells)


@inner
def vote_on_pitch(board: Board, slot: int, question: Record) -> None:
    """Each note of the history votes for its pitch, and for its interval."""
    cursor, history = board.cursor[0], board.history[0]
    in_chord, is_pitched = slot == cursor.last_slot, board.parts[cursor.part].is_pitched
    last = history.pitch[history.length - 1]
    lowest, gap = (last + 1) * in_chord, SLOT_TICK[slot] - cursor.last_tick
    chord = board.bars[cursor.bar].chord[slot // SLOTS_PER_SIXTEENTH]
    for at in range(LEAD_UP, history.length):
        if (history.gap[at] == 0) != in_chord:
            continue
        pitch, pitches, own = history.pitch[at], history.same_pitches[at], at >= history.first_own
        same_slot, same_chord = history.slot[at] == slot, history.chord[at] == chord
        timing = history.same_gaps[at] // 2 + 10 * (history.gap[at] == gap) + 10 * same_slot
        if pitch >= lowest:
            _cast(board, _BY_PITCHES, pitch, 3 * pitches + timing + 10 * same_chord + 10 * own)
            if own:
                points = 40 * same_chord if is_pitched else 30 * same_slot
                _cast(board, _BY_CHORD, pitch, points + pitches + 8 * same_slot)
        moved = last + history.interval[at]
        if is_pitched and 0 <= moved < 128:
            _cast(board, _BY_INTERVALS, moved, 3 * history.same_intervals[at] + timing + 10 * own)
    _count(board, _BY_PITCHES, 130, question.after_same_pitches)
    _count(board, _BY_INTERVALS, 120, question.after_same_intervals)
    _count(board, _BY_CHORD, 95, question.under_same_chord)
    _vote_of_cells(board, slot, question.in_all_cells, question.still_same)


@inner
def vote_on_chord(board: Board, slot: int, question: Record) -> None:
    """Each earlier chord votes for itself."""
    history = board.history[0]
    for at in range(LEAD_UP, history.length):
        points = 2 * history.same_pitches[at] + history.same_gaps[at] // 2
        _cast(board, _BY_PITCHES, history.pitch[at], points + 15 * (history.slot[at] == slot))
    _count(board, _BY_PITCHES, 80, question.after_same_pitches)
    _vote_of_cells(board, slot, question.in_all_cells, question.still_same)


@inner
def _vote_of_cells(board: Board, slot: int, values: np.ndarray, still_same: np.ndarray) -> None:
    """Each candidate votes for its next pitch at a slot.

    New notes never make a known cell, so `still_same` says how soon they would have to differ.
    """
    cursor = board.cursor[0]
    ours = board.cells[cursor.bar, cursor.part]
    last = board.notes[cursor.last_note].pitch if slot == cursor.last_slot else NONE
    for index in range(cursor.repeats):
        candidate = board.candidates[index]
        theirs = board.cells[candidate.bar, cursor.part]
        for at in range(theirs.edges[slot], theirs.edges[slot + 1]):
            pitch = board.notes[at].pitch
            if pitch > last:
                _cast(board, _BY_PITCHES, pitch, _points(candidate.exact))
                if not candidate.differs and at == theirs.edges[0] + size_of(ours):
                    still_same[pitch] = 1 + log_bucket(theirs.edges[MAX_SLOTS] - at - 1, 3)
                break
    _count(board, _BY_PITCHES, 200, values)


@inner
def _points(score: float) -> int:
    """For a candidate's score."""
    return clip(int(130 + 5 * score), 0, _MOST_POINTS)


@inner
def _cast(board: Board, ballot: int, option: int, points: int) -> None:
    board.history[0].votes[ballot, option] += _WEIGHT[points]


@inner
def _count(board: Board, ballot: int, convincing: int, values: np.ndarray) -> None:
    """Turn a ballot into each option's feature, and empty it.

    The votes are sure if together they have `convincing` points, and doubtful 30 below that.
    """
    votes, total = board.history[0].votes[ballot], 0.0
    for option in range(len(values)):
        total += votes[option]
    sureness = (total > _WEIGHT[convincing - 30]) + (total > _WEIGHT[convincing])
    for option in range(len(values) * (total > 0)):
        share = 0
        while share < len(_SHARE_BOUNDS) and votes[option] > _SHARE_BOUNDS[share] * total:
            share += 1
        values[option], votes[option] = 1 + sureness * SHARES + share, 0
