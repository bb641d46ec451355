"""Beats found from the notes alone, for music that does not follow its file's tempo.

Three steps, each finer than the last: the beat's length, then its phase, then a smooth curve
through the notes themselves.
"""

from dataclasses import dataclass, replace

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.midi.tempo import TempoMap
from music_transformer.theory.bars import fitted
from music_transformer.theory.bars.accents import Features, chord_starts, weighted_sum
from music_transformer.theory.bars.beats import (
    beat_offset,
    best_grid,
    coherence,
    least_coherence,
    off_grid,
)
from music_transformer.theory.bars.metre import SAME_TEMPO, Metre
from music_transformer.theory.bars.periods import PERIODS, Expected, beat_periods, viterbi
from music_transformer.theory.bars.smoothing import smooth_beats

BINS = 48  # to a beat
PHASE_BLUR = 0.04  # beats
PHASE_CHANGE_COST = 0.02  # for a move by one bin from one beat to the next; it grows as the square
DRIFT = 0.003  # the share by which a beat's length usually differs from the last one's
TICKS_PER_QUARTER = 480


@dataclass(frozen=True)
class Pulse:
    """A clock found from notes, and the evidence for whether they really keep to it."""

    clock: TempoMap
    steadiness: Features

    @property
    def is_steady(self) -> bool:
        return bool(weighted_sum(self.steadiness, fitted.STEADY) > 0)


def find_pulse(
    piece: Piece, accents: Features, metre: Metre | None = None, tempo: float | None = None
) -> Pulse:
    """The likeliest pulse. A given `tempo` is followed as played if it is, and exactly if not."""
    quarters_per_beat = 1.5 if metre is not None and metre.is_compound else 1.0
    periods = PERIODS
    if tempo is not None:
        given_period = 60 / tempo * quarters_per_beat
        periods = given_period * np.exp(np.arange(-12, 13) / 100)
    expected = Expected(periods)
    if metre is not None:
        beats_per_bar = metre.quarters / quarters_per_beat
        repeat = beats_per_bar * np.ceil(3 / beats_per_bar)  # short bars repeat in groups
        expected = Expected(periods, (repeat,), (3,) if metre.is_compound else (2, 3))

    beats = track_beats(piece.start, accents, expected)
    steadiness = _steadiness(piece, beats)
    if tempo is not None:
        near = abs(np.median(np.diff(beats)) / given_period - 1) < SAME_TEMPO
        on_grid = steadiness["on the grid"] > least_coherence(len(chord_starts(piece)))
        if not (near and on_grid):
            beats = piece.start.min() + given_period * np.arange(2)
    beats = beats[: beats.searchsorted(piece.start.max()) + 2]  # without the spare ones
    return Pulse(clock_of(beats, quarters_per_beat), steadiness)


def track_beats(starts: np.ndarray, accents: Features, expected: Expected) -> np.ndarray:
    """The second of each beat, from before the first note to after the last."""
    beats = _beats_at_periods(*beat_periods(starts, accents, expected), last=starts.max())
    if (period := _constant_period(starts, np.median(np.diff(beats)))) is not None:
        beats = np.arange(beats[0], beats[-1] + period, period)
    else:
        strength = 0.3 + accents["gap after"] + accents["bass"] + accents["kick"] + accents["snare"]
        beats = _in_phase(beats, starts, strength)
    offset = beat_offset(positions_among(beats, starts), accents)
    beats = _shifted(beats, np.full(len(beats), offset))
    return _fitted_to_notes(beats, starts)


def positions_among(beats: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Seconds, counted in beats."""
    return np.interp(seconds, beats, np.arange(len(beats)))


def clock_of(beats: np.ndarray, quarters_per_beat: float = 1.0) -> TempoMap:
    """The tempo map that has these beats. Past the last, it keeps the prevailing pulse."""
    periods = np.pad(np.diff(beats), (0, 1), mode="edge")
    ticks_per_beat = TICKS_PER_QUARTER * quarters_per_beat
    ticks = np.arange(len(beats), dtype=float) * ticks_per_beat
    clock = TempoMap(ticks, beats, periods / ticks_per_beat, TICKS_PER_QUARTER)
    prevailing = clock.prevailing_quarter_length(int(ticks[-1])) / TICKS_PER_QUARTER
    return replace(clock, tick_length=np.append(clock.tick_length[:-1], prevailing))


def _steadiness(piece: Piece, beats: np.ndarray) -> Features:
    """Beats can be bent to fit any notes. A steady pulse fits them without much bending."""
    # The grid is judged on beats that are too stiff to follow single notes.
    stiff = smooth_beats(np.arange(len(beats)), beats, np.ones(len(beats)), 30.0, beats)
    onsets = positions_among(stiff, chord_starts(piece))
    on_grid = max(coherence(onsets).real[:-1].max(), 0)  # twelfths are too fine to be played
    log_periods = np.log(np.diff(beats))
    at_onsets = log_periods[onsets.astype(np.int64).clip(max=len(log_periods) - 1)]
    evidence = {
        "on the grid": on_grid,
        "could be chance": np.exp(-len(onsets) * on_grid**2 / 16),
        "bends": np.log(np.mean(np.abs(np.diff(log_periods))) + 0.002),
        "wanders": np.log(np.mean(np.abs(at_onsets - np.median(at_onsets))) + 0.01),
        "band": piece.is_band,
        "drums": piece.is_drum.any(),
        "constant": 1,
    }
    return {name: np.asarray(value, float) for name, value in evidence.items()}


def _beats_at_periods(seconds: np.ndarray, periods: np.ndarray, last: float) -> np.ndarray:
    """Beats of the right lengths, in any phase. Three spare ones lie at each end."""
    seconds = np.concatenate([[seconds[0] - 3 * periods[0]], seconds])
    seconds = np.append(seconds, max(last, seconds[-1]) + 4 * periods[-1])
    rates = 1 / np.pad(periods, 1, mode="edge")
    counted = np.append(0, np.cumsum(np.diff(seconds) * (rates[:-1] + rates[1:]) / 2))
    return np.interp(np.arange(int(counted[-1]) + 1), counted, seconds)


def _constant_period(starts: np.ndarray, about: float) -> float | None:
    """The exact period, if a single grid runs through the whole piece: a peak in its spectrum."""
    frame = 0.01  # seconds
    onsets = np.bincount(np.round((starts - starts.min()) / frame).astype(np.int64))
    size = 4 << max(len(onsets), 4096).bit_length()
    coherences = np.abs(np.fft.rfft(onsets.astype(np.float32), size)) / len(starts)
    steps_per_beat = np.fft.rfftfreq(size, frame) * about
    steps = np.round(steps_per_beat)
    near = np.isin(steps, (1, 2, 3, 4, 6)) & (np.abs(steps_per_beat - steps) < 0.02 * steps)
    peak = np.argmax(coherences * near)
    if coherences[peak] < 0.8:
        return None
    # A peak survives a ritardando, or a short passage at another tempo.
    period = about * steps[peak] / steps_per_beat[peak]
    _, late = best_grid(starts / period)
    positions = np.unique(starts.round(3)) / period - late
    passages = np.array_split(positions, max(len(positions) // 12, 1))
    return period if all(coherence(each).real.max() > 0.6 for each in passages) else None


def _in_phase(beats: np.ndarray, starts: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Move each beat so that the notes fall on it and on its subdivisions."""
    bins = np.round(positions_among(beats, starts) * BINS).astype(np.int64)
    onsets = np.sqrt(np.bincount(bins, strength, len(beats) * BINS)).reshape(-1, BINS)
    onsets /= onsets.sum() / np.count_nonzero(onsets.any(axis=1))

    phases = np.arange(BINS) / BINS
    apart = off_grid(phases[:, None] - phases)
    costs = PHASE_CHANGE_COST * np.square(apart * BINS)

    def peaks(heights: dict[float, float]) -> np.ndarray:
        """A beat's pattern at each phase, (bins, phases)."""
        bells = [
            height * np.exp(-np.square(off_grid(apart - place) / PHASE_BLUR) / 2)
            for place, height in heights.items()
        ]
        return np.sum(bells, axis=0)

    straight = onsets @ peaks({0: 1.0, 1 / 4: 0.5, 1 / 2: 0.75, 3 / 4: 0.5})
    swung = onsets @ peaks({0: 1.0, 1 / 3: 0.5, 2 / 3: 0.75})
    scores = max(straight, swung, key=lambda scores: scores.max(axis=1).sum())
    path = viterbi(scores, costs)
    return _shifted(beats, np.unwrap(path / BINS, period=1))


def _shifted(beats: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Each beat moved by so many beats. The result spans at least the same time."""
    last = len(beats) - 1
    moved = np.arange(len(beats)) + by
    before = moved[0] - np.arange(np.ceil(moved[0]), 0, -1)
    after = moved[-1] + np.arange(1, np.ceil(last - moved[-1]) + 1)
    return clock_of(beats).seconds(np.concatenate([before, moved, after]) * TICKS_PER_QUARTER)


def _fitted_to_notes(beats: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The smooth beats that put the notes nearest to their places on the grid.

    The more loosely the notes are played, the smoother the beats. Quantised notes are met exactly.
    """
    period = np.median(np.diff(beats))
    for _ in range(4):
        positions = positions_among(beats, starts)
        steps, _ = best_grid(positions)
        places = np.round(positions * steps) / steps
        misses = (positions - places) * period
        spread = 1.5 * np.median(np.abs(misses)) + 2e-4
        # Notes far from the grid, such as a triplet among sixteenths, have no say.
        weights = np.square(np.clip(1 - np.square(misses / max(4 * spread, 0.01)), 0, 1))
        stiffness = np.square(spread / (DRIFT * period))
        beats = smooth_beats(places, starts, weights, stiffness, beats)

    if np.ptp(places[weights > 0]) > 0:
        line = np.polyfit(places, starts, 1, w=np.sqrt(weights))
        misses = np.polyval(line, places) - starts
        if np.sqrt(np.average(np.square(misses), weights=weights)) < 1.3 * spread + 5e-4:
            return np.polyval(line, np.arange(len(beats)))  # one tempo explains it all
    return beats
