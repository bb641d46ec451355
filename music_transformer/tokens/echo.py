"""Echoes: where the piece has been here before.

Music repeats itself from further back than attention reaches. A plain search of the piece so far
finds the likest earlier moment, and the note state tells the model what came next that time.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import as_strided

HORIZON = 8192  # symbols that the search goes back
KEPT = HORIZON + 128  # symbols that can affect it
LIKENESSES = 16
_CHUNK = 256


def echoes(
    symbols: np.ndarray, count: int, span: int, slack: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the last `count` symbols, the index of its echo, and their likeness.

    Two moments are alike as far as the `span` symbols up to each agree, the latest counting most.
    A symbol that is up to `slack` places out agrees in part, as the notes of a chord come in any
    order. Of equal echoes the latest wins. `symbols` are not negative; `span` is a power of two.
    """
    stops = range(len(symbols), len(symbols) - count, -_CHUNK)
    first = len(symbols) - count
    parts = [_scores(symbols[:stop], min(stop - first, _CHUNK), span, slack) for stop in stops]
    lag, score = np.concatenate(parts, axis=1)[:, ::-1]
    index = np.maximum(np.arange(first, len(symbols)) - lag, 0)
    return index, score * LIKENESSES // ((2 * span - 1) * (slack + 1) + 1)


def _scores(symbols: np.ndarray, count: int, span: int, slack: int) -> np.ndarray:
    """The best lag and its score, (2, count), newest first."""
    rows, lags = count + span - 1, min(HORIZON, len(symbols)) + 2 * slack
    back = np.full(rows + lags, -1, symbols.dtype)
    back[: len(symbols)] = symbols[::-1][: len(back)]
    near = as_strided(back[1:], (rows, lags), back.strides * 2) == back[:rows, None]
    near[len(symbols) :] = False
    run = near[:, slack : lags - slack].view(np.uint8)
    for rest in reversed(range(slack)):
        near = near[:, :-2] | near[:, 1:-1] | near[:, 2:]
        run = run + near[:, rest : near.shape[1] - rest].view(np.uint8)
    total, length = run[:count], 1
    while length < span:  # add the agreement of the last 2, the last 4, the last 8 ...
        run, length = run[:-length] + run[length:], 2 * length
        total = total + run[:count]
    best = total.argmax(axis=1)
    return np.array([best + slack + 1, total[np.arange(count), best]])


def ragged(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Rows of different lengths, in an array that `State.select` can index."""
    return np.fromiter(rows, object)
