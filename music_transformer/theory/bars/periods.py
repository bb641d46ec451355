"""The length of the beat from moment to moment, by how the rhythm repeats itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.theory.bars import fitted
from music_transformer.theory.bars.accents import Features, weighted_sum

FRAME = 0.02  # seconds
WINDOW, HOP = 600, 100  # frames
FFT_SIZE = 1024
BLUR = 0.02  # seconds by which a player may miss a beat
PERIODS = np.exp(np.arange(np.log(0.27), np.log(1.3), 0.01))  # seconds: 46 to 222 a minute
TEMPO_CHANGE_COST = 70.0  # log odds, for a change by a factor of e
WINDOWS_AT_ONCE = 256  # bounds the memory


@dataclass(frozen=True, eq=False)
class Expected:
    """What is known of a pulse before looking."""

    periods: np.ndarray
    beats_per_bar: tuple[float, ...] = (3, 4)
    divisions: tuple[int, ...] = (2, 3)  # of a beat


def beat_periods(
    starts: np.ndarray, accents: Features, expected: Expected
) -> tuple[np.ndarray, np.ndarray]:
    """Seconds that are a hop apart, from the first note on, and the beat's length around each."""
    windows = rhythm_windows(starts, accents)
    scores = []
    for first in range(0, len(windows["all"]), WINDOWS_AT_ONCE):
        some = {name: rows[first : first + WINDOWS_AT_ONCE] for name, rows in windows.items()}
        scores.append(period_scores(some, expected))
    log_periods = np.log(expected.periods)
    costs = TEMPO_CHANGE_COST * np.abs(log_periods[:, None] - log_periods)
    path = viterbi(np.concatenate(scores), costs)
    return starts.min() + HOP * FRAME * np.arange(len(path)), expected.periods[path]


def rhythm_windows(starts: np.ndarray, accents: Features) -> Features:
    """The onsets of several layers of the music, each as (windows, frames)."""
    layers = {
        "all": accents["note"] + accents["kick"] + accents["snare"] + accents["other drum"] / 2,
        "long": accents["gap after"] + accents["ringing"],
        "low": np.square(accents["bass"]) + accents["kick"],
        "snare": accents["snare"],
    }
    position = (starts - starts.min()) / FRAME + WINDOW // 2
    frame = position.astype(np.int64)
    frames = frame.max() + WINDOW // 2 + 1
    windows = {}
    for name, strength in layers.items():
        # An onset is shared between two frames, which keeps its time exact.
        later = strength * (position - frame)
        onsets = np.bincount(frame, strength - later, frames)
        onsets += np.bincount(frame + 1, later, frames)
        windows[name] = sliding_window_view(np.log1p(onsets).astype(np.float32), WINDOW)[::HOP]
    return windows


def period_scores(windows: Features, expected: Expected) -> np.ndarray:
    """Log odds for each period in each window. A window with few notes has little to say."""
    say = np.tanh(windows["all"] @ np.hanning(WINDOW) / 6)
    return say[:, None] * weighted_sum(period_features(windows, expected), fitted.PERIOD)


def period_features(windows: Features, expected: Expected) -> Features:
    """Evidence for each period in each window, (windows, periods)."""
    levels: dict[str, Sequence[float]] = {
        "quarter beat": [1 / (2 * division) for division in expected.divisions],
        "half beat": [1 / division for division in expected.divisions],
        "beat": [1],
        "two beats": [2],
        "bar": expected.beats_per_bar,
    }
    features = {}
    for layer, rows in windows.items():
        likeness = _autocorrelation(rows)
        for level, multiples in levels.items():
            options = [_at_lags(likeness, expected.periods * multiple) for multiple in multiples]
            features[f"{layer} at {level}"] = np.max(options, axis=0)
    slowness = np.broadcast_to(np.log2(expected.periods / 0.5), features["all at beat"].shape)
    return features | {"slow": slowness, "extreme": np.square(slowness)}


def viterbi(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The best state for each step, from `scores` (steps, states) and `costs` (to, from)."""
    states = np.arange(len(costs))
    came_from = np.zeros(scores.shape, np.int16)
    total = scores[0]
    for step in range(1, len(scores)):
        candidates = total - costs
        came_from[step] = best = candidates.argmax(axis=1)
        total = candidates[states, best] + scores[step]
    path = [total.argmax()]
    for origins in came_from[:0:-1]:
        path.append(origins[path[-1]])
    return np.array(path[::-1], np.int64)


def _autocorrelation(windows: np.ndarray) -> np.ndarray:
    """How like itself each window is at each lag, (windows, lags): 1 at lag 0, and 0 in silence."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    spectrum = np.fft.rfft(centred * np.hanning(WINDOW).astype(np.float32), FFT_SIZE)
    blur = np.exp(-np.square(2 * np.pi * BLUR * np.fft.rfftfreq(FFT_SIZE, FRAME)))
    power = (np.square(spectrum.real) + np.square(spectrum.imag)) * blur.astype(np.float32)
    likeness = np.fft.irfft(power)[:, : FFT_SIZE // 2]
    return likeness / (likeness[:, :1] + 0.01)


def _at_lags(likeness: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    lag = np.minimum(seconds / FRAME, likeness.shape[1] - 2)
    whole = lag.astype(np.int64)
    rest = (lag - whole).astype(np.float32)
    return likeness[:, whole] * (1 - rest) + likeness[:, whole + 1] * rest
