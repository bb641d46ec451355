"""How notes lie on a grid of beats: how closely, and where in the grid the beat falls.

A position is a time counted in beats, whichever clock counts them.
"""

import numpy as np

from music_transformer.theory.bars import fitted
from music_transformer.theory.bars.accents import Features, weighted_sum

SUBDIVISIONS = np.array([1, 2, 3, 4, 6, 8, 12])  # of a beat
PHASES = 24  # places in a beat that the subdivisions have between them
SAME_BEAT = 1 / 16  # of a beat: players may lag or push by this much and still be on it


def coherence(positions: np.ndarray) -> np.ndarray:
    """For each subdivision, the mean of the positions as points on a circle of one step.

    Its length is 1 if all notes are whole steps apart, and near 0 if they take no notice of the
    grid. Its angle is how late they are.
    """
    angles = np.outer(2 * np.pi * SUBDIVISIONS, positions % 1).astype(np.float32)
    return np.cos(angles).mean(axis=1) + 1j * np.sin(angles).mean(axis=1)


def least_coherence(onsets: int) -> float:
    """The coherence that shows a grid. A few notes reach more by chance than many do."""
    return float(np.clip(2.5 / np.sqrt(onsets), 0.3, 0.75))


def best_grid(positions: np.ndarray) -> tuple[int, float]:
    """The subdivision that the notes keep to best, and by how many beats they are late on it."""
    means = coherence(positions)
    best = np.argmax(np.abs(means) - 0.01 * SUBDIVISIONS)  # the coarser of two equal grids
    steps = int(SUBDIVISIONS[best])
    late = np.angle(means[best]) / (2 * np.pi)
    # Notes between the steps pull the mean aside. The median leaves quantised music exact.
    late += np.median(off_grid(positions * steps - late))
    return steps, float(late / steps)


def off_grid(positions: np.ndarray) -> np.ndarray:
    """The signed distance to the nearest whole number."""
    return positions - np.round(positions)


def phase_features(positions: np.ndarray, accents: Features) -> Features:
    """For each of the PHASES, the share of each kind of accent that falls on it."""
    phase = np.round(positions * PHASES).astype(np.int64) % PHASES
    phases = np.arange(PHASES)
    apart = np.abs(off_grid((phases[:, None] - phases) / PHASES)) * PHASES
    nearness = np.select([apart < 0.5, apart < 1.5], [1.0, 0.7])
    features = {}
    for name, accent in accents.items():
        features[name] = nearness @ np.bincount(phase, accent, PHASES) / (accent.sum() + 1)
    # Swung and dotted notes come late in a beat, and seldom as early in it.
    features["swung note"] = np.roll(features["note"] + features["other drum"], -PHASES * 2 // 3)
    features["dotted note"] = np.roll(features["note"] + features["other drum"], -PHASES * 3 // 4)
    return features


def beat_offset(positions: np.ndarray, accents: Features, head_start: float = 0.0) -> float:
    """The position of the beat nearest to 0. `head_start` favours 0 itself, in log odds."""
    steps, late = best_grid(positions)
    scores = weighted_sum(phase_features(positions - late, accents), fitted.BEAT)
    candidates = off_grid(late + np.arange(steps) / steps)
    scores = scores[:: PHASES // steps] + head_start * (np.abs(candidates) < SAME_BEAT)
    return float(candidates[scores.argmax()])
