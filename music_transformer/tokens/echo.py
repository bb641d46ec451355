"""Echoes: where the piece has been here before.

Music repeats itself from further back than attention reaches. A plain search of the piece so far
finds the likest earlier moment, and the note state tells the model what came next that time.
"""

from collections.abc import Iterable

import numpy as np

HORIZON = 8192  # symbols that the search goes back
KEPT = HORIZON + 128  # symbols that can affect it
LIKENESSES = 16
_CHUNK = 256


def echoes(
    symbols: np.ndarray, count: int, span: int, slack: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the last `count` symbols of a row, the index of its echo, and their likeness.

    Two moments are alike as far as the `span` symbols up to each agree, the latest counting most.
    A symbol that is up to `slack` places out agrees in part, as the notes of a chord come in any
    order. Of equal echoes the latest wins. `span` is a power of two. `symbols` are one row or
    several, which may open with -1 to make them equally long; no other is negative.
    """
    length = symbols.shape[-1]
    first = length - count
    lags, scores = np.empty((2, *symbols.shape[:-1], count), np.int64)
    for stop in range(count, 0, -_CHUNK):
        start = max(stop - _CHUNK, 0)
        totals = _totals(symbols[..., : first + stop], stop - start, span, slack)[..., ::-1, :]
        lags[..., start:stop], scores[..., start:stop] = totals.argmax(-1), totals.max(-1)
    index = np.maximum(np.arange(first - slack - 1, length - slack - 1) - lags, 0)
    return index, scores * LIKENESSES // ((2 * span - 1) * (slack + 1) + 1)


def _totals(symbols: np.ndarray, count: int, span: int, slack: int) -> np.ndarray:
    """The score of each lag from `slack + 1`, (..., count, lags), newest first."""
    *batch, length = symbols.shape
    rows, lags = count + span, min(HORIZON, length) + 2 * slack
    back = np.full((*batch, rows + lags), -1, symbols.dtype)
    back[..., :length] = symbols[..., : -rows - lags - 1 : -1]
    size, own = back.itemsize, back[..., :rows, None]
    # earlier[..., row, lag] is back[..., row + lag + 1]. `as_strided` is slower to call.
    earlier = np.ndarray((*batch, rows, lags), back.dtype, back, size, (*back.strides, size))
    # NumPy is far quicker on one long row. What spills from row to row is cut off at the end.
    near = (earlier == own - (own < 0)).view(np.uint8).reshape(*batch, -1)
    run = near[..., slack : rows * lags - slack]
    for rest in reversed(range(slack)):
        near = near[..., :-2] | near[..., 1:-1] | near[..., 2:]
        run = run + near[..., rest : near.shape[-1] - rest]
    total, step = run[..., : count * lags], lags
    while step < span * lags:  # add the agreement of the last 2, the last 4, the last 8 ...
        run, step = run[..., :-step] + run[..., step:], 2 * step
        total = total + run[..., : count * lags]
    return total.reshape(*batch, count, lags)[..., : lags - 2 * slack]


def ragged(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Rows of different lengths, in an array that `State.select` can index."""
    return np.fromiter(rows, object)
