"""A part's notes as they are played: repeats unrolled, tremolos, grace notes and ties."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from music_transformer.config import require
from music_transformer.midi.musicxml.score import QUARTER, ROUNDING, Bar, Note, Part

MAX_EVENTS = 500_000
MAX_QUARTERS = 200_000
_GRACE = QUARTER // 12
_LONGEST_TIE_GAP = 2 * QUARTER  # the notes of a broken chord are tied across the ones between
_MOST_OPEN_TIES = 16  # on one pitch: the oldest is forgotten
_SAME_MUSIC = 0.8  # of a tablature's notes are also on the staff that it doubles


def check_size(parts: list[Part], bars: list[Bar], order: list[int]) -> None:
    """Refuses a score that would fill the memory, before any of it is played."""
    ticks = sum(bars[index].length for index in order)
    require(ticks <= MAX_QUARTERS * QUARTER, f"too long: over {MAX_QUARTERS:,} quarter notes")
    times_played = Counter(order)
    events = len(parts) * len(order) / 4  # an empty measure costs little
    for part in parts:
        for index, measure in enumerate(part.measures):
            marks = sum(map(len, measure.marks.values()))
            events += times_played[index] * (marks + sum(map(_stroke_count, measure.notes)))
            longest = max((note.end for note in measure.notes), default=0)
            require(longest <= MAX_QUARTERS * QUARTER, "too long: a note lasts for hours")
    require(events <= MAX_EVENTS, f"too long: with its repeats, it has over {MAX_EVENTS:,} notes")


def drop_grace_notes(parts: list[Part]) -> None:
    for part in parts:
        for measure in part.measures:
            measure.notes = [note for note in measure.notes if not note.is_grace]


def drop_doubling_tablature(parts: list[Part]) -> None:
    """Tablature that repeats a staff of its own part, or of the part above, is not played again."""
    for index, part in enumerate(parts):
        if not part.tablature_staves:
            continue
        above = parts[max(index - 1, 0)]
        notated = {
            onset
            for each in (above, part)
            for staff, onset in _onsets(each)
            if staff not in each.tablature_staves
        }
        matches = defaultdict(list)
        for staff, onset in _onsets(part):
            matches[staff].append(onset in notated)
        doubling = {
            staff
            for staff, found in matches.items()
            if staff in part.tablature_staves and sum(found) >= _SAME_MUSIC * len(found)
        }
        for measure in part.measures:
            measure.notes = [note for note in measure.notes if note.staff not in doubling]


def _onsets(part: Part) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each note's staff, and what it shares with its double, which may be an octave away."""
    for index, measure in enumerate(part.measures):
        for note in measure.notes:
            yield note.staff, (index, note.start, note.pitch % 12, note.program)


def played_notes(part: Part, order: list[int], starts: list[int]) -> list[Note]:
    """In order of start, with ticks that count from the start of the piece."""
    voices: defaultdict[str, list[Note]] = defaultdict(list)
    for index, start in zip(order, starts, strict=False):
        if index < len(part.measures):
            for note in part.measures[index].notes:
                moved = replace(note, start=start + note.start, end=start + note.end)
                voices[note.voice].append(moved)
    for voice in voices.values():
        _place_grace_notes(voice)
    notes = [stroke for voice in voices.values() for note in voice for stroke in _strokes(note)]
    notes.sort(key=lambda note: note.start)
    return _join_ties(notes)


def _stroke_count(note: Note) -> int:
    if note.tremolo is None:
        return 1
    return max(round((note.end - note.start) / note.tremolo[0] + 0.25), 1)


def _strokes(note: Note) -> list[Note]:
    if note.tremolo is None:
        return [note]
    period, length = note.tremolo
    starts = [note.start + period * count for count in range(_stroke_count(note))]
    untied = replace(note, starts_tie=False, stops_tie=False)
    return [replace(untied, start=round(start), end=round(start + length)) for start in starts]


def _place_grace_notes(voice: list[Note]) -> None:
    """Grace notes come just before their beat, and take their time from the note before.

    At the very start there is no time before the beat, so there they delay the main note.
    """
    groups = [list(group) for _, group in groupby(voice, lambda note: (note.start, note.is_grace))]
    for index, graces in enumerate(groups):
        if not graces[0].is_grace:
            continue
        beat = graces[0].start
        count = 1 + sum(not note.in_chord for note in graces[1:])
        before = groups[index - 1] if index and groups[index - 1][0].start < beat else []
        if beat:
            room = beat - before[0].start if before else beat
            step = max(min(_GRACE, room // (2 * count)), 1)
            first = max(beat - count * step, 0)
            for note in before:
                if note.start < first < note.end <= beat and not note.starts_tie:
                    note.end = first
        else:
            following = groups[index + 1] if index + 1 < len(groups) else []
            main = [note for note in following if note.start == 0]
            room = min((note.end for note in main), default=QUARTER)
            step = max(min(_GRACE, room // (2 * count)), 1)
            first = 0
            for note in main:
                note.start = count * step

        start = first - step
        for note in graces:
            if note is graces[0] or not note.in_chord:
                start += step
            note.start, note.end = start, start + step


def _join_ties(notes: list[Note]) -> list[Note]:
    joined = []
    held: defaultdict[int, dict[str, Note]] = defaultdict(dict)  # open ties, by pitch and voice
    for note in notes:
        open_ties = held[note.pitch]
        voice = _tied_voice(note, open_ties)
        if voice is None:
            sounding = note
            joined.append(note)
        else:
            sounding = open_ties.pop(voice)
            sounding.end = max(sounding.end, note.end)
        open_ties.pop(note.voice, None)
        if note.starts_tie:
            open_ties[note.voice] = sounding
        if len(open_ties) > _MOST_OPEN_TIES:
            del open_ties[next(iter(open_ties))]
    return joined


def _tied_voice(note: Note, open_ties: dict[str, Note]) -> str | None:
    """The voice whose open tie leads to this note. Some files leave out a tie's end."""
    if not note.stops_tie:
        own = open_ties.get(note.voice)
        return note.voice if own and abs(note.start - own.end) < ROUNDING else None
    gaps = {voice: note.start - tied.end for voice, tied in open_ties.items()}
    reachable = [voice for voice, gap in gaps.items() if -ROUNDING < gap <= _LONGEST_TIE_GAP]
    return min(
        reachable, key=lambda voice: (gaps[voice] > ROUNDING, voice != note.voice), default=None
    )
