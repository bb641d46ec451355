"""One voice in one bar, as note values and rests that show the beat."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from music_transformer.render.notation.beats import (
    EIGHTH,
    QUARTER,
    THIRTY_SECOND,
    TRIPLET,
    WHOLE,
    Measure,
)
from music_transformer.render.notation.voices import Chord

# Each value that one note can have, longest first: its ticks, name and dots.
VALUES = {
    144: ("whole", 1), 96: ("whole", 0), 72: ("half", 1), 48: ("half", 0), 36: ("quarter", 1),
    24: ("quarter", 0), 18: ("eighth", 1), 12: ("eighth", 0), 9: ("16th", 1), 6: ("16th", 0),
    3: ("32nd", 0),
}  # fmt: skip
_IN_TUPLETS = (32, 16, 12, 8, 4)


class Tuplet(NamedTuple):
    """Three notes in the time of two, or six in that of four."""

    start: int
    end: int
    notes: int


@dataclass(frozen=True)
class Symbol:
    """A written note or, without a chord, a rest."""

    start: int
    end: int
    chord: Chord | None
    beat: int  # the tick at which its beat starts
    tuplet: Tuplet | None

    @property
    def written(self) -> int:
        """Its value, as a key of VALUES."""
        return (self.end - self.start) * 3 // 2 if self.tuplet else self.end - self.start


def symbols_of(chords: list[Chord], measure: Measure) -> list[Symbol]:
    """`chords` are those that sound in the bar. Rests fill what they leave."""
    spans: list[tuple[int, int, Chord | None]] = []
    position = measure.start
    for chord in chords:
        start, end = max(chord.start, measure.start), min(chord.end, measure.stop)
        spans += [(position, start, None), (start, end, chord)]
        position = end
    spans.append((position, measure.stop, None))

    tuplets = _tuplets({start for start, _, _ in spans}, measure)
    edges = sorted({edge for tuplet in tuplets for edge in (tuplet.start, tuplet.end)})
    symbols: list[Symbol] = []
    for start, end, owner in spans:
        for first, last in pairwise([start, *(edge for edge in edges if start < edge < end), end]):
            tuplet = next((each for each in tuplets if each.start <= first < each.end), None)
            symbols += _split(first, last, owner, tuplet, measure)
    return symbols


def _tuplets(ticks: set[int], measure: Measure) -> list[Tuplet]:
    """For the ticks at which a voice's notes and rests begin."""
    off_the_grid = defaultdict(list)
    for tick in sorted(ticks):
        if tick % THIRTY_SECOND:
            off_the_grid[measure.beat_start(tick)].append(tick)
    tuplets: list[Tuplet] = []
    for beat, own in off_the_grid.items():
        eighths = sorted({tick - (tick - beat) % EIGHTH for tick in own})
        has_middle = beat + EIGHTH in ticks
        if measure.beat != QUARTER or beat < measure.start or beat + QUARTER > measure.stop:
            tuplets += [Tuplet(start, start + EIGHTH, 3) for start in eighths]
        elif has_middle and len(eighths) == 1:
            tuplets.append(Tuplet(eighths[0], eighths[0] + EIGHTH, 3))
        elif has_middle or any((tick - beat) % TRIPLET for tick in own):
            tuplets.append(Tuplet(beat, beat + QUARTER, 6))
        elif _closes_quarter_triplet(beat, ticks, measure):
            tuplets[-1] = Tuplet(beat - QUARTER, beat + QUARTER, 3)
        else:
            tuplets.append(Tuplet(beat, beat + QUARTER, 3))
    return tuplets


def _closes_quarter_triplet(beat: int, ticks: set[int], measure: Measure) -> bool:
    """Whether this beat and the one before are three equal notes or rests."""
    start = beat - QUARTER
    inside = {tick - start for tick in ticks if start < tick < beat + QUARTER}
    is_aligned = start >= measure.start and (start - measure.downbeat) % (2 * QUARTER) == 0
    return is_aligned and inside == {16, 32}


def _split(
    start: int, end: int, chord: Chord | None, tuplet: Tuplet | None, measure: Measure
) -> Iterator[Symbol]:
    """The longest values that read well, in turn."""
    while start < end:
        place, left = start - measure.downbeat, end - start
        if tuplet:
            fitting = (ticks for ticks in _IN_TUPLETS if ticks <= left)
        elif chord:
            fitting = (ticks for ticks in VALUES if _is_clear_note(place, ticks, left, measure))
        else:
            fitting = (ticks for ticks in VALUES if _is_clear_rest(place, ticks, left, measure))
        length = next(fitting)
        yield Symbol(start, start + length, chord, measure.beat_start(start), tuplet)
        start += length


def _is_clear_note(place: int, length: int, left: int, measure: Measure) -> bool:
    """Whether this value, so many ticks into its bar, fits what is `left` and shows the beat."""
    if length > left:
        return False
    beat, within_beat = measure.beat, place % measure.beat
    if within_beat + length <= beat:
        return True
    if within_beat == 0 and length % beat == 0:
        return True
    if beat != QUARTER or length < left and (place + length) % beat:
        return False
    bar = measure.stop - measure.downbeat
    crosses_middle = bar % (WHOLE // 2) == 0 and bar >= WHOLE and place < bar // 2 < place + length
    return (
        within_beat in (0, EIGHTH) and length in (QUARTER, QUARTER + EIGHTH) and not crosses_middle
    )


def _is_clear_rest(place: int, length: int, left: int, measure: Measure) -> bool:
    """A rest starts at a multiple of its own length, and only a dotted beat gets a dotted one."""
    if length > left:
        return False
    beat, is_dotted = measure.beat, bool(VALUES[length][1])
    if length >= beat:
        return is_dotted == (beat != QUARTER) and length % beat == 0 and place % length == 0
    return not is_dotted and place % beat % length == 0 and place % beat + length <= beat
