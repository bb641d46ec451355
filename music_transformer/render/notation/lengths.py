"""Where a staff's notes are written to end.

Players lift early, overlap their notes and let them ring. None of that is a rest, a tie or a
second voice. Only lengths that came from a score are kept as they are.
"""

import numpy as np

from music_transformer.render.notation.beats import EIGHTH, QUARTER, TRIPLET
from music_transformer.render.notation.onsets import (
    EXACT,
    Subdivisions,
    distance_to,
    is_exact,
    is_quantised,
)

_MOST, _FEW = 0.8, 0.15  # shares of a staff's notes
_USUAL_GATE = 0.9  # the share of its written length that a note is played for
_ALIKE = 1.7  # a chord's notes end together unless one is this many times as long
# What an end costs, beside the logarithm of how much it changes the length.
_BEFORE_A_REST, _OFF_THE_BEAT, _TIE = 0.2, 0.2, 0.15


def are_written(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Which ends seem to come from a score, and are kept.

    There, nearly all notes end just where another starts, or on an eighth, and few ring on.
    """
    is_fixed = is_quantised(start)
    if not is_fixed.any():
        return is_fixed
    touches = start.searchsorted(end - EXACT) < start.searchsorted(end + EXACT)
    is_plain = touches | (distance_to(end, EIGHTH) < EXACT)
    rings = _rings(start.round(), end - 1)
    is_score = is_plain[is_fixed].mean() >= _MOST and rings[is_fixed].mean() < _FEW
    return is_score & is_fixed & is_exact(end)


def tidy_ends(
    start: np.ndarray, end: np.ndarray, release: np.ndarray, grid: Subdivisions
) -> np.ndarray:
    """From written starts, which rise, and the times at which keys came up and sound stopped."""
    beats = grid.layout.beats
    onsets = np.append(np.unique(start), beats[-1])
    following = onsets[onsets.searchsorted(start, "right")]
    beat_end = beats[grid.layout.beat_of(start) + 1]

    end = _shared_in_chords(start, np.maximum(end, start + 1))
    is_held = end - following > np.maximum(0.6 * QUARTER, 0.5 * (following - start))
    rings = _rings(start, np.where(is_held, end - EIGHTH, following))
    is_held &= ~(rings & (following - start <= QUARTER))
    # A broken chord's first note is no voice of its own.
    passes = onsets.searchsorted(end - EIGHTH) - onsets.searchsorted(following)
    is_held &= (following - start > EIGHTH) | (passes > 2)
    limit = np.where(is_held, beats[-1], following)

    meant = np.maximum(start + (end - start) / _USUAL_GATE, np.minimum(release, following))
    meant = np.minimum(np.maximum(meant, beat_end), limit)
    for chosen in (is_held, ~is_held):
        meant[chosen] = _longest_in_chords(start[chosen], meant[chosen])
    return _plainest_ends(start, meant, limit, onsets, grid)


def _longest_in_chords(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    _, firsts, chord = np.unique(start, return_index=True, return_inverse=True)
    return np.maximum.reduceat(end, firsts)[chord]


def _shared_in_chords(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    longest = _longest_in_chords(start, end)
    return np.where(_ALIKE * (end - start) > longest - start, longest, end)


def _rings(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Which notes are among three or more that start in turn, and then sound together."""
    onsets, firsts = np.unique(start, return_index=True)
    longest = np.maximum(np.maximum.reduceat(end, firsts), onsets + 1)
    sounding = np.arange(1, len(onsets) + 1) - np.sort(longest).searchsorted(onsets, "right")
    crowded = onsets[sounding >= 3]
    return crowded.searchsorted(start) < crowded.searchsorted(end)


def _plainest_ends(
    start: np.ndarray, meant: np.ndarray, limit: np.ndarray, onsets: np.ndarray, grid: Subdivisions
) -> np.ndarray:
    """The best of the onsets, beats and eighths on either side of each end that is `meant`."""
    layout = grid.layout
    eighths = np.append(layout.beats[:-1] + EIGHTH, layout.beats[:-1] + QUARTER)
    eighths = np.unique(np.minimum(eighths, np.tile(layout.beats[1:], 2)))
    eighths = eighths[grid.steps[layout.beat_of(eighths)] != TRIPLET]
    columns = []
    for ticks in (onsets, layout.beats, eighths):
        after = ticks.searchsorted(meant)
        columns += [ticks.take(after - 1, mode="clip"), ticks.take(after, mode="clip")]
    ends = np.array(columns)  # (candidates, notes)

    costs = abs(np.log((ends - start).clip(min=1) / (meant - start)))
    is_onset, is_beat = np.isin(ends, onsets[:-1]), np.isin(ends, layout.beats)
    costs += ~is_onset * (_BEFORE_A_REST + _OFF_THE_BEAT * ~is_beat)
    leaves_beat = layout.beat_of(ends - 1) > layout.beat_of(start)
    costs += _TIE * (leaves_beat & ~np.isin(start, layout.beats))
    costs += _TIE * (layout.measure_of(ends - 1) > layout.measure_of(start))
    costs[(ends <= start) | (ends > limit)] = np.inf
    return ends[costs.argmin(axis=0), np.arange(len(start))]
