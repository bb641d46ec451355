"""Finding the known cells that the cursor's cell could repeat, or is likely to resemble."""

from music_transformer.tokens.cells.board import (
    FURTHEST_REPEAT,
    NONE,
    SILENT,
    UNKNOWN,
    Board,
    Record,
    notes_at,
    size_of,
)
from music_transformer.tokens.cells.buckets import root_interval
from music_transformer.tokens.cells.compiling import inner
from music_transformer.tokens.cells.features import (
    ALIKE,
    CHOICES,
    FIRST_REPEAT,
    LATEST,
    SHAPE,
    TWIN,
)
from music_transformer.tokens.cells.song import CHORD_PART, MAX_SIXTEENTHS, MAX_SLOTS

BEFORE, NOW, AFTER = range(3)
LONGEST_RUN = 8
_MOST_REPEATS = CHOICES - FIRST_REPEAT
_FIRST_OF_ITS_KIND = 100.0  # so that every different cell is offered before any is offered twice
_HIT, _MISS = 1.5, -1.5


@inner
def find_candidates(board: Board) -> None:
    """List the part's best cells to repeat, rests among them, and then other parts in this bar."""
    cursor = board.cursor[0]
    bar, part = cursor.bar, cursor.part
    first, stop = max(bar - FURTHEST_REPEAT, 0), min(bar + FURTHEST_REPEAT + 1, len(board.bars))
    for other in range(first, stop):
        if _can_repeat(board, other):
            board.comparisons[board.content[other, part]].uses = 0

    cursor.different_cells = 0
    for other in range(first, stop):
        if _can_repeat(board, other):
            score = _compare(board, other)
            kind = board.comparisons[board.content[other, part]]
            if kind.uses == 0 or score >= board.comparisons[kind.best_bar].score:
                kind.best_bar = other
            cursor.different_cells += kind.uses == 0
            kind.uses += 1

    cursor.repeats = 0
    for other in range(stop - 1, first - 1, -1):
        if _can_repeat(board, other):
            _offer(board, other)
    for index in range(cursor.repeats):
        _start_tracking(board, board.candidates[index])

    cursor.candidates = cursor.repeats
    for other in range(1, len(board.parts)):
        is_same_kind = board.parts[other].is_pitched == board.parts[part].is_pitched
        if part != CHORD_PART and is_same_kind and board.content[bar, other] > SILENT:
            _add_twin(board, other)


@inner
def _can_repeat(board: Board, other: int) -> bool:
    cursor = board.cursor[0]
    is_known = board.content[other, cursor.part] != UNKNOWN
    return is_known and board.bars[other].slots == board.bars[cursor.bar].slots


@inner
def _compare(board: Board, other: int) -> float:
    """Fill in how the music around another bar compares with that around the cursor."""
    cursor, found, content = board.cursor[0], board.comparisons[other], board.content
    bar, part = cursor.bar, cursor.part

    run, most = 0, min(LONGEST_RUN, min(bar, other))
    while run < most and content[bar - run - 1, part] == content[other - run - 1, part] != UNKNOWN:
        run += 1
    has_played = most > 0 and content[bar - 1, part] > SILENT
    rhythm = board.cells[bar - 1, part].rhythm_hash
    found.run = run
    found.same_rhythm = has_played and rhythm == board.cells[other - 1, part].rhythm_hash
    score = min(run, 3) * (1.0 if has_played else 0.3) + found.same_rhythm

    for when in range(3):
        here, there = bar + when - NOW, other + when - NOW
        same = different = 0
        if min(here, there) >= 0 and max(here, there) < len(content):
            for each in range(len(board.parts)):
                ours, theirs = content[here, each], content[there, each]
                counts = min(ours, theirs) != UNKNOWN and max(ours, theirs) > SILENT
                same += counts and ours == theirs
                different += counts and ours != theirs
            has_same_chords = content[here, CHORD_PART] == content[there, CHORD_PART] > SILENT
            score += has_same_chords * (2.0 if when == NOW else 0.7)
        found.same[when], found.different[when] = same, different
        score += (3 if when == NOW else 2) * same / (same + different + 0.5)

    distance = abs(bar - other)
    score += 0.5 * (distance % 2 == 0) + 0.4 * (distance % 4 == 0) + 0.2 * (distance % 8 == 0)
    found.score = score + 0.8 * (distance == 1) - 0.01 * min(distance, 100)
    return found.score


@inner
def _offer(board: Board, other: int) -> None:
    """Insert a bar into the candidates, which are kept from the best down."""
    cursor, candidates = board.cursor[0], board.candidates
    is_best = board.comparisons[board.content[other, cursor.part]].best_bar == other
    priority = board.comparisons[other].score + _FIRST_OF_ITS_KIND * is_best
    place = cursor.repeats
    while place > 0 and candidates[place - 1].exact < priority:
        candidates[place] = candidates[place - 1]
        place -= 1
    candidates[place].bar, candidates[place].exact = other, priority
    cursor.repeats = min(cursor.repeats + 1, _MOST_REPEATS)


@inner
def _start_tracking(board: Board, candidate: Record) -> None:
    cursor = board.cursor[0]
    candidate.part = cursor.part
    candidate.exact = board.comparisons[candidate.bar].score
    candidate.shape = candidate.exact / 2
    candidate.shift, candidate.differs = 0, False
    if board.parts[cursor.part].is_pitched:
        here, there = board.bars[cursor.bar], board.bars[candidate.bar]
        candidate.shift = root_interval(here.chord[0], there.chord[0])
    elif cursor.part == CHORD_PART and min(cursor.bar, candidate.bar) > 0:
        here, there = board.bars[cursor.bar - 1], board.bars[candidate.bar - 1]
        last = MAX_SIXTEENTHS - 1
        candidate.shift = root_interval(here.chord[last], there.chord[last])


@inner
def _add_twin(board: Board, other: int) -> None:
    """Another part's cell, scored by how closely the two parts moved when ours last played."""
    cursor = board.cursor[0]
    twin = board.candidates[cursor.candidates]
    cursor.candidates += 1
    twin.part, twin.bar, twin.exact, twin.shape, twin.shift = other, cursor.bar, 0, 0, 0
    if cursor.latest_bar == NONE:
        return
    ours, theirs = (
        board.cells[cursor.latest_bar, cursor.part],
        board.cells[cursor.latest_bar, other],
    )
    both = either = parallel = 0
    for slot in range(MAX_SLOTS):
        either += notes_at(ours, slot) + notes_at(theirs, slot) > 0
        if notes_at(ours, slot) and notes_at(theirs, slot):
            shift = board.notes[ours.edges[slot]].pitch - board.notes[theirs.edges[slot]].pitch
            both += 1
            parallel += shift == twin.shift
            twin.shift = shift
    twin.shape = (3 * both + 4 * parallel) / (either + 0.5)


@inner
def track(board: Board, note: Record) -> None:
    """Score each candidate by whether it foretold the note that the cursor's cell gets next."""
    cursor = board.cursor[0]
    ours = board.cells[cursor.bar, cursor.part]
    rank = notes_at(ours, note.slot)
    for index in range(cursor.candidates):
        candidate = board.candidates[index]
        cell = board.cells[candidate.bar, candidate.part]
        has_note = has_shifted = is_next = False
        for theirs in range(cell.edges[note.slot], cell.edges[note.slot + 1]):
            pitch = board.notes[theirs].pitch
            has_note |= pitch == note.pitch
            is_next |= pitch == note.pitch and theirs == cell.edges[0] + size_of(ours)
            has_shifted |= _interval(cursor.part, note.pitch, pitch) == candidate.shift
        skipped = min(max(cell.edges[note.slot] - cell.edges[cursor.last_slot + 1], 0), 3)

        candidate.differs |= not is_next
        candidate.exact += (_HIT if has_note else _MISS) - 0.5 * skipped
        if has_shifted:
            candidate.shape += _HIT - 0.7 * skipped
        elif notes_at(cell, note.slot) > rank:
            pitch = board.notes[cell.edges[note.slot] + rank].pitch
            candidate.shift = _interval(cursor.part, note.pitch, pitch)
            candidate.shape += 0.3 - 0.7 * skipped
        else:
            candidate.shape -= 2


@inner
def _interval(part: int, pitch: int, other: int) -> int:
    return root_interval(pitch, other) if part == CHORD_PART else pitch - other


@inner
def choose_references(board: Board) -> None:
    """Of the candidates as they stand now, the four that the heads compare their options with."""
    cursor = board.cursor[0]
    for reference in range(4):
        cursor.reference_bar[reference] = NONE
    cursor.reference_part[LATEST], cursor.reference_bar[LATEST] = cursor.part, cursor.latest_bar
    for index in range(cursor.candidates):
        candidate = board.candidates[index]
        if size_of(board.cells[candidate.bar, candidate.part]) == 0:
            continue
        is_own = index < cursor.repeats
        for reference in (ALIKE, SHAPE, TWIN):
            if is_own == (reference == TWIN):
                continue
            score = candidate.exact if reference == ALIKE else candidate.shape
            if cursor.reference_bar[reference] == NONE or score > cursor.reference_score[reference]:
                cursor.reference_part[reference] = candidate.part
                cursor.reference_bar[reference] = candidate.bar
                cursor.reference_shift[reference] = 0 if reference == ALIKE else candidate.shift
                cursor.reference_score[reference] = score
