"""Telling made bars from the real ones, by how each stand to the bars before them."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from music_transformer.datasets.cells.labels import repeats
from music_transformer.evaluation.cells import measures
from music_transformer.evaluation.statistics import Figures
from music_transformer.theory.key import MAJOR_SCALE
from music_transformer.tokens.cells.song import LENGTH, CellSong

_FOLDS, _SHUFFLES, _PENALTY = 10, 5, 3.0


def statistics(song: CellSong, first: int, stop: int) -> Figures:
    """Of the bars from `first` until `stop`, against as many before them."""
    length = stop - first
    new, old = song.between(first, stop), song.between(first - length, first)
    plays = song.counts()[:stop] > 0
    plays_new, plays_old = plays[first:].any(axis=0), plays[first - length : first].any(axis=0)
    repeated = repeats(song)[first:stop].sum() / max(plays[first:].sum(), 1)
    same_notes = measures.f1(measures.note_set(new), measures.note_set(old))
    new_classes, key = measures.pitch_classes(new), measures.pitch_classes(song.between(0, first))
    figures = {
        "repeated_cells": repeated,
        "all_repeated": repeated > 0.95,
        "same_notes": same_notes,
        "all_the_same_notes": same_notes > 0.9,
        "parts_that_enter": (plays_new & ~plays_old).sum(),
        "parts_that_leave": (plays_old & ~plays_new).sum(),
        "out_of_range": measures.out_of_range(song.between(0, first), new),
        "like_in_rhythm": measures.likeness(measures.rhythm(new), measures.rhythm(old)),
        "like_in_harmony": measures.likeness(new_classes, measures.pitch_classes(old)),
        "in_key": MAJOR_SCALE.fits(new_classes)[MAJOR_SCALE.best_tonic(key)],
    }
    now, before = _describe(new), _describe(old)
    for name in now:
        change = now[name] - before[name]
        figures |= {f"rise_in_{name}": change, f"change_of_{name}": abs(change)}
    return {name: float(value) for name, value in figures.items()}


def _describe(song: CellSong) -> Figures:
    pitched, plays = song.pitched_notes(), song.counts() > 0
    by_part = pitched[np.argsort(pitched["part"], kind="stable")]
    leaps = abs(np.diff(by_part["pitch"]))[np.diff(by_part["part"]) == 0]
    return {
        "density": np.log2(len(song.notes) + 1),
        "parts": plays.sum(axis=1).mean(),
        "entries": (plays[1:] != plays[:-1]).sum() / max(plays.any(axis=0).sum(), 1),
        "own_repeats": repeats(song).sum() / max(plays.sum(), 1),
        "clashes": measures.clashes(song),
        "chord_changes": np.count_nonzero(np.diff(measures.chords(song)["pitch"])) / len(song.bars),
        "register": _mean(pitched["pitch"]),
        "leaps": _mean(leaps.clip(max=12)),
        "lengths": _mean(np.log2(pitched["exact"][:, LENGTH].clip(1 / 16, 8))),
    }


def _mean(values: np.ndarray) -> float:
    return float(values.sum() / max(len(values), 1))


def told_apart(made: list[Figures], real: list[Figures]) -> float:
    """How often a logistic regression picks the made one of a pair, on songs it has not seen.

    0.5 is chance. It is the mean of several ten-fold cross-validations.
    """
    made_rows, real_rows = (np.array([list(row.values()) for row in rows]) for rows in (made, real))
    differences = made_rows - real_rows
    differences /= np.sqrt((differences**2).mean(axis=0)).clip(min=1e-9)
    random, margins = np.random.default_rng(0), []
    for _ in range(_SHUFFLES):
        fold = random.permutation(len(differences)) % _FOLDS
        for held_out in np.unique(fold):
            weights = _fit(differences[fold != held_out])
            margins += list(differences[fold == held_out] @ weights)
    return float(np.mean((np.sign(margins) + 1) / 2))


def _fit(differences: np.ndarray) -> np.ndarray:
    """The weights under which most differences come out above 0."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = differences @ weights
        value = np.logaddexp(0, -margins).sum() + _PENALTY * weights @ weights
        return value, 2 * _PENALTY * weights - expit(-margins) @ differences

    return minimize(loss, np.zeros(differences.shape[1]), jac=True, method="L-BFGS-B").x
