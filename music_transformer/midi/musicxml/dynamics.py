"""Each note's velocity, from the part's dynamics, hairpins and accents."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from music_transformer.midi.musicxml.score import Bar, Mark, Part

_MEZZO_FORTE, _SFORZANDO, _ACCENT = 80, 105, 12


def set_velocities(part: Part, bars: list[Bar]) -> None:
    """In written order, so that a repeat goes back to the dynamics of its first bar."""
    starts = [0, *accumulate(bar.length for bar in bars[: len(part.measures)])]

    def marks(kind: str) -> list[Mark]:
        found = [
            (start + tick, value)
            for start, measure in zip(starts, part.measures, strict=False)
            for tick, value in measure.marks.get(kind, ())
        ]
        return sorted(found, key=lambda mark: mark[0])

    ticks, levels = _curve(marks("dynamic"), marks("hairpin"))
    sforzandos = {tick for tick, _ in marks("sforzando")}
    accents = set(marks("accent"))
    for start, measure in zip(starts, part.measures, strict=False):
        for note in measure.notes:
            if note.velocity is not None:
                continue
            tick = start + note.start
            velocity = _level_at(tick, ticks, levels)
            if tick in sforzandos:
                velocity = max(velocity + _ACCENT, _SFORZANDO)
            elif (tick, note.voice) in accents:
                velocity += _ACCENT
            note.velocity = min(round(velocity), 127)


def _curve(dynamics: list[Mark], hairpins: list[Mark]) -> tuple[list[int], list[int]]:
    """The corners of the loudness over time.

    A level holds until the next one. If the last hairpin between the two points toward the next
    level, the change is spread from that hairpin's start.
    """
    openings = [(tick, direction) for tick, direction in hairpins if direction]
    opening_ticks = [tick for tick, _ in openings]
    ticks, levels = [0], [_MEZZO_FORTE]
    for (since, level), (tick, new_level) in pairwise([(0, _MEZZO_FORTE), *dynamics]):
        change_from = tick
        if before := bisect_left(opening_ticks, tick):
            opening, direction = openings[before - 1]
            if opening >= since and direction * (new_level - level) > 0:
                change_from = opening
        ticks += [max(change_from, 0), max(tick, 0)]
        levels += [level, new_level]
    return ticks, levels


def _level_at(tick: int, ticks: list[int], levels: list[int]) -> float:
    after = bisect_right(ticks, tick)
    if after == len(ticks):
        return levels[-1]
    share = (tick - ticks[after - 1]) / (ticks[after] - ticks[after - 1])
    return levels[after - 1] + share * (levels[after] - levels[after - 1])
