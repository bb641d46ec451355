"""A smooth curve of beats through scattered notes."""

import numpy as np


def smooth_beats(
    places: np.ndarray,
    seconds: np.ndarray,
    weights: np.ndarray,
    stiffness: float,
    rough: np.ndarray,
) -> np.ndarray:
    """Penalised least squares (a Whittaker smoother): beats that pass near (places, seconds).

    `stiffness` weighs the squared changes of a beat's length. The `rough` beats pull very lightly,
    which settles the answer where there are no notes.
    """
    count = len(rough)
    beat = np.minimum(places.astype(np.int64), count - 2)
    right = places - beat
    left = 1 - right

    def summed(on_left: np.ndarray, on_right: np.ndarray) -> np.ndarray:
        sums = np.bincount(beat, weights * on_left, count)
        return sums + np.bincount(beat + 1, weights * on_right, count)

    pull = 1e-6 * stiffness
    bends = np.full(count - 2, stiffness)
    diagonal = summed(left * left, right * right) + np.convolve(bends, [1, 4, 1]) + pull
    next_to_it = summed(left * right, 0 * right) + np.convolve(bends, [-2, -2, 0])
    outermost = np.convolve(bends, [1, 0, 0])
    target = summed(left * seconds, right * seconds) + pull * rough
    return _solve_banded(diagonal, next_to_it, outermost, target)


def _solve_banded(*columns: np.ndarray) -> np.ndarray:
    """Solve a symmetric system of five diagonals, given the upper three and the right-hand side.

    SciPy has this, but importing it takes longer than finding the bars does.
    """
    diagonal, first, second, target = ([*column.tolist(), 0.0, 0.0] for column in columns)
    count = len(columns[0])
    for row in range(count):
        near, far = first[row] / diagonal[row], second[row] / diagonal[row]
        diagonal[row + 1] -= near * first[row]
        first[row + 1] -= near * second[row]
        diagonal[row + 2] -= far * second[row]
        target[row + 1] -= near * target[row]
        target[row + 2] -= far * target[row]
    solution = [0.0] * (count + 2)
    for row in reversed(range(count)):
        known = first[row] * solution[row + 1] + second[row] * solution[row + 2]
        solution[row] = (target[row] - known) / diagonal[row]
    return np.array(solution[:count])
