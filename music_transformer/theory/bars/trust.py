"""Whether notes bear out what their file says: its tempo, its beats and its bar lines."""

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import periods
from music_transformer.theory.bars.accents import Features, chord_starts
from music_transformer.theory.bars.beats import coherence, least_coherence
from music_transformer.theory.bars.downbeats import (
    ON_THE_BEAT,
    BeatNotes,
    best_downbeats,
    downbeat_scores,
)

DEFAULT_PERIOD = 0.5  # seconds: the quarter note of a file whose tempo nobody set
FEW_ONSETS = 24  # too few to contradict a file

# How much evidence, in log odds, it takes to contradict a file.
BEAT_HEAD_START = 4.0
TEMPO_HEAD_START = 3.0  # for each window
DOWNBEAT_HEAD_START = 15.0  # and more for each bar that would move


def lies_on_grid(piece: Piece) -> bool:
    """Whether the notes fall on the file's beats and their subdivisions."""
    means = coherence(piece.tempo.quarters(piece.start))
    as_written, with_offset = means.real.max(), np.abs(means).max()
    return bool(as_written >= max(_coherence_needed(piece), with_offset / 2))


def keeps_to_tempo_map(piece: Piece, accents: Features) -> bool:
    """Whether the notes are a whole number of the map's steps apart, whatever their offset."""
    onsets = piece.tempo.quarters(chord_starts(piece))
    if len(onsets) < FEW_ONSETS:  # with a free choice of offset, a few notes fit by chance
        return lies_on_grid(piece)
    if np.abs(coherence(piece.tempo.quarters(piece.start))).max() < _coherence_needed(piece):
        return False
    if np.ptp(piece.tempo.tick_length) > 0:
        return True
    if _slides_off_grid(onsets):
        return False
    return not (_has_default_tempo(piece) and _repeats_at_another_tempo(piece, accents))


def contradicts_bar_lines(notes: BeatNotes, bar_lines: np.ndarray) -> bool:
    """Whether other beats are by far the likelier downbeats, in much of the piece."""
    scores = downbeat_scores(notes)
    first_note = notes.start.min()
    found = best_downbeats(scores, first_note)[1:-1]
    stated = bar_lines[bar_lines.searchsorted(found, side="right") - 1]
    moved = found != stated
    gain = scores[found[moved]].sum() - scores[stated[moved]].sum()
    begins_on_bar_line = np.abs(bar_lines - first_note).min() < ON_THE_BEAT
    needed = DOWNBEAT_HEAD_START + (2.0 if begins_on_bar_line else 1.0) * moved.sum()
    return bool(gain > needed and moved.mean() > 0.2)


def _has_default_tempo(piece: Piece) -> bool:
    return np.allclose(piece.tempo.tick_length * piece.tempo.ticks_per_quarter, DEFAULT_PERIOD)


def _coherence_needed(piece: Piece) -> float:
    """Free playing is saved at the default tempo, and can fall in with it for a while."""
    needed = least_coherence(len(chord_starts(piece)))
    may_be_free = _has_default_tempo(piece) and not piece.is_band
    return max(needed, 0.7) if may_be_free else needed


def _slides_off_grid(onsets: np.ndarray) -> bool:
    """Music at nearly the file's tempo fits a grid in each stretch, but not the same one in all."""
    stretches = np.array([coherence(stretch) for stretch in np.array_split(onsets, 4)])
    each = np.abs(stretches).mean(axis=0)
    finest = np.flatnonzero(each > 0.85 * each.max())[-1]
    return bool(np.abs(stretches[:, finest].mean()) < 0.6 * each[finest])


def _repeats_at_another_tempo(piece: Piece, accents: Features) -> bool:
    """Sixteenths at 90 are triplets at 120, so only the repeats in the rhythm give them away."""
    windows = periods.rhythm_windows(piece.start, accents)
    every = 1 + len(windows["all"]) // 12
    some = {name: rows[every // 2 :: every] for name, rows in windows.items()}
    scores = periods.period_scores(some, periods.Expected(periods.PERIODS)).mean(axis=0)
    octaves = np.log2(periods.PERIODS / DEFAULT_PERIOD)
    agrees = np.abs(octaves - np.round(octaves)) < 0.015
    return bool(scores.max() > scores[agrees].max() + TEMPO_HEAD_START)
