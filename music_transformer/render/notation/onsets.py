"""Where a staff's notes are written to start.

Each beat gets one subdivision, the simplest that explains its notes. So a triplet appears only
where the playing is clearly nearer to one, and never shares a beat with sixteenths.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.render.notation.beats import (
    EIGHTH,
    QUARTER,
    SEXTUPLET,
    SIXTEENTH,
    THIRTY_SECOND,
    TRIPLET,
    Layout,
)
from music_transformer.render.notation.steady import steady_choices, sums_by

_STEPS = np.array([QUARTER, EIGHTH, SIXTEENTH, TRIPLET, THIRTY_SECOND, SEXTUPLET])
# Their rarity in nats: in a straight passage, and in one that moves in threes.
_RARITIES = np.array([[-0.7, 0, 0.7, 5, 6, 8], [-0.5, 1.5, 3, 0, 7, 4]])
_NEW_PASSAGE = 4.0  # nats
_MERGER = 4.0  # nats, for writing two notes that follow each other as one chord

EXACT = 0.15  # ticks from a subdivision that count as on it
_AROUND, _MOSTLY = 8, 0.7  # onsets on either side, and a share of them
_EXACT_JITTER, _PLAYED_JITTERS = 0.3, (1.2, 2.2)  # ticks
_KEEPS_TIME = 0.3  # see `_mean_phase`
_CHORD_GAP, _CHORD_SPREAD = 0.04, 0.14  # seconds, between neighbours (twice if held), and in all
_LONGEST_GRACE = 2.2  # ticks
_LONGEST_PLAYED_GRACE = 0.09  # seconds


@dataclass(frozen=True)
class Subdivisions:
    steps: np.ndarray  # in ticks, for each beat
    layout: Layout

    @classmethod
    def of(cls, onsets: np.ndarray, ends: np.ndarray, layout: Layout) -> Self:
        """For rising `onsets`, and those `ends` that are to be kept. Both are in ticks."""
        ticks = np.append(onsets, ends)
        beat = layout.beat_of(ticks)
        within = (ticks - layout.beats[beat])[:, None]
        nearest = _STEPS * np.rint(within / _STEPS)  # (ticks, steps)
        jitters = np.append(_jitters(onsets), np.full(len(ends), _EXACT_JITTER))
        rows = (within - nearest) ** 2 / (2 * jitters[:, None] ** 2)
        written = (layout.beats[beat, None] + nearest)[: len(onsets)]
        merges = written[1:] == written[:-1]
        # Either note's beat can set them apart.
        rows[: len(onsets) - 1] += _MERGER * merges * (np.diff(beat[: len(onsets)]) > 0)[:, None]
        rows[1 : len(onsets)] += _MERGER * merges

        lengths = np.diff(layout.beats)
        costs = sums_by(beat, rows, len(lengths))  # (beats, steps)
        costs[np.ix_(lengths != QUARTER, np.isin(_STEPS, (TRIPLET, QUARTER)))] = np.inf
        costs[lengths % EIGHTH != 0, _STEPS == SEXTUPLET] = np.inf
        played = np.unique(beat)
        passage = steady_choices((costs[played, None] + _RARITIES).min(axis=2), _NEW_PASSAGE)
        steps = np.full(len(lengths), EIGHTH)
        steps[played] = _STEPS[(costs[played] + _RARITIES[passage]).argmin(axis=1)]
        return cls(steps, layout)

    def nearest(self, ticks: np.ndarray) -> np.ndarray:
        beat = self.layout.beat_of(ticks)
        step, beat_start = self.steps[beat], self.layout.beats[beat]
        snapped = beat_start + step * np.rint((ticks - beat_start) / step).astype(int)
        return np.minimum(snapped, self.layout.beats[beat + 1])


def distance_to(ticks: np.ndarray, *steps: int) -> np.ndarray:
    """To the nearest multiple of any of the steps."""
    return np.min([abs(ticks - step * np.rint(ticks / step)) for step in steps], axis=0)


def is_exact(ticks: np.ndarray) -> np.ndarray:
    return distance_to(ticks, THIRTY_SECOND, SEXTUPLET) < EXACT


def is_quantised(onsets: np.ndarray) -> np.ndarray:
    """Which onsets are exact, and not by chance: so are most of those around them."""
    _, firsts, chord = np.unique(onsets.round(1), return_index=True, return_inverse=True)
    exact = is_exact(onsets[firsts])
    before, index = np.append(0, exact.cumsum()), np.arange(len(exact))
    first, stop = (index - _AROUND).clip(min=0), (index + _AROUND + 1).clip(max=len(exact))
    return (exact & (before[stop] - before[first] >= _MOSTLY * (stop - first)))[chord]


def _jitters(onsets: np.ndarray) -> np.ndarray:
    """How far each onset may be from where it is meant. The looser the playing, the further."""
    is_played = ~is_quantised(onsets)
    if not is_played.any():
        return np.full(len(onsets), _EXACT_JITTER)
    played = onsets[is_played]
    jitter = np.clip(2 * np.median(distance_to(played, SIXTEENTH, TRIPLET)), *_PLAYED_JITTERS)
    if not _keeps_time(played):  # then a note among long ones may move further than one in a run
        gaps = np.diff(onsets, prepend=-np.inf, append=np.inf)
        jitter = (np.minimum(gaps[:-1], gaps[1:]) / 3).clip(jitter, EIGHTH)
    return np.where(is_played, jitter, _EXACT_JITTER)


def _keeps_time(onsets: np.ndarray) -> bool:
    """Beats are fitted to the notes that fall on them, so only those in between can tell."""
    between = onsets[distance_to(onsets, QUARTER) > THIRTY_SECOND]
    steps = SIXTEENTH, TRIPLET
    return not len(between) or max(_mean_phase(between, step).real for step in steps) > _KEEPS_TIME


def _mean_phase(ticks: np.ndarray, step: int) -> complex:
    """Its size says how well the times keep to a step, and its angle how late they are."""
    return complex(np.exp(2j * np.pi * ticks / step).mean())


def grace_notes(notes: Piece, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Which notes are very short, and run straight into another. The last one never is."""
    following = start.searchsorted(start + EXACT).clip(max=len(start) - 1)
    leads_on = start[following] > start + EXACT
    touches = abs(start[following] - end) < EXACT
    is_written = touches & (end - start < _LONGEST_GRACE) & (distance_to(start, 1) < EXACT)

    seconds = notes.end - notes.start
    is_crushed = notes.start[following] - notes.start < _LONGEST_PLAYED_GRACE
    is_neighbour = np.isin(abs(notes.pitch[following] - notes.pitch), (1, 2))
    is_short = (seconds < 1.5 * _LONGEST_PLAYED_GRACE) & (2 * seconds < seconds[following])
    is_alone = np.diff(notes.start, prepend=-np.inf) > 1.5 * _LONGEST_PLAYED_GRACE
    is_played = is_crushed & is_neighbour & is_short & is_alone & ~is_quantised(start)
    return leads_on & (is_written | is_played)


def chord_times(notes: Piece, start: np.ndarray) -> np.ndarray:
    """`start`, with one time for all notes of a spread chord, and less a player's steady lag."""
    is_fixed = is_quantised(start)
    is_apart = (np.diff(start) > 2 * EXACT) & is_fixed[1:] & is_fixed[:-1]
    gaps = np.diff(notes.start)
    is_rolled = (gaps < 2 * _CHORD_GAP) & (notes.end[:-1] - notes.start[1:] > 2 * gaps)
    opens = np.append(True, is_apart | (gaps > _CHORD_GAP) & ~is_rolled)
    opened = 0.0
    for index, second in enumerate(notes.start.tolist()):
        if opens[index] or second - opened > _CHORD_SPREAD:
            opens[index], opened = True, second
    chord = opens.cumsum() - 1
    times = np.bincount(chord, start) / np.bincount(chord)
    if is_fixed.mean() < 0.1 and abs(phase := _mean_phase(times, SIXTEENTH)) > _KEEPS_TIME:
        times -= np.angle(phase) / (2 * np.pi) * SIXTEENTH
    return times[chord].clip(min=0)
