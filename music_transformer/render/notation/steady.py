"""Choices that change only when it pays: a key signature, a clef, a dynamic."""

import numpy as np


def steady_choices(costs: np.ndarray, change: float | np.ndarray) -> np.ndarray:
    """The cheapest choice for each step, by Viterbi's algorithm.

    `costs` is (steps, choices). `change` is the cost of any change, or of each, (from, to).
    """
    steps, choices = costs.shape
    change = change * (1 - np.eye(choices))
    came_from = np.zeros(costs.shape, int)
    total = costs[0]
    for step in range(1, steps):
        through = total[:, None] + change
        came_from[step] = through.argmin(axis=0)
        total = through.min(axis=0) + costs[step]
    path = np.full(steps, total.argmin())
    for step in range(steps - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path


def sums_by(group: np.ndarray, rows: np.ndarray, groups: int) -> np.ndarray:
    """The sum of each group's rows: (rows, columns) in, (groups, columns) out."""
    return np.column_stack([np.bincount(group, column, groups) for column in rows.T])
