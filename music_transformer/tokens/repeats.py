"""The search for repeats: where the piece has been here before.

Music repeats itself from further back than attention reaches. A plain search of the piece so far
finds the earlier moment that is most like the present one, its *echo*, and each scheme's features
tell the model what came next that time.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from music_transformer.tokens.stream import Batched

HORIZON = 8192  # symbols that the search goes back
KEPT = HORIZON + 128  # symbols that can affect it
LIKENESSES = 16  # levels
PADDING = -1  # a symbol that matches nothing
_CHUNK = 256  # moments that are searched at once


class History(Batched):
    """For each row, an array to search. Its last axis is time, and rows may differ in length."""

    def __init__(self, opening: np.ndarray, kept: int = KEPT) -> None:
        """`opening` stands before the first symbol, so that there is always an earlier moment."""
        self.rows = [opening]
        self.kept = kept
        self.fewest = opening.shape[-1]

    def extend(self, row: int, new: np.ndarray) -> np.ndarray:
        """Add to a row. Returns all that the search for the new symbols can reach, and them."""
        whole = np.concatenate([self.rows[row], new], axis=-1)
        self.rows[row] = whole[..., -self.kept :]
        return whole

    def forget(self) -> None:
        self.rows = [row[..., -self.fewest :] for row in self.rows]

    def select(self, rows: np.ndarray) -> Self:
        chosen = copy(self)
        chosen.rows = [self.rows[row] for row in rows]  # these arrays are never written to
        return chosen


class Echoes(NamedTuple):
    at: np.ndarray  # the index of the earlier symbol
    likeness: np.ndarray  # below LIKENESSES


def find_echoes(symbols: np.ndarray, count: int, span: int, slack: int = 0) -> Echoes:
    """The echo of each of the last `count` symbols, for one row or several.

    Two moments are alike as far as the `span` symbols up to each agree, the latest counting most.
    A symbol that is up to `slack` places out agrees in part, as the notes of a chord come in any
    order. Of equal echoes the latest wins. `span` is a power of two. Rows may open with PADDING to
    make them equally long; no other symbol is negative.
    """
    length = symbols.shape[-1]
    first = length - count
    lag, score = np.empty((2, *symbols.shape[:-1], count), np.int64)
    for stop in range(count, 0, -_CHUNK):
        start = max(stop - _CHUNK, 0)
        newest_first = _lag_scores(symbols[..., : first + stop], stop - start, span, slack)
        scores = newest_first[..., ::-1, :]
        lag[..., start:stop] = scores.argmax(axis=-1)
        score[..., start:stop] = scores.max(axis=-1)

    nearest = np.arange(first - slack - 1, length - slack - 1)
    perfect = (2 * span - 1) * (slack + 1)
    return Echoes(np.maximum(nearest - lag, 0), score * LIKENESSES // (perfect + 1))


def _lag_scores(symbols: np.ndarray, count: int, span: int, slack: int) -> np.ndarray:
    """(..., count, lags): the last `count` moments, newest first, at each lag from `slack + 1`."""
    *batch, length = symbols.shape
    moments = count + span
    lags = min(HORIZON, length) + 2 * slack
    backwards = np.full((*batch, moments + lags), PADDING, symbols.dtype)
    backwards[..., :length] = symbols[..., : -moments - lags - 1 : -1]

    # earlier[..., moment, lag] is backwards[..., moment + lag + 1]. `as_strided` is slower to call.
    item = backwards.itemsize
    shape, strides = (*batch, moments, lags), (*backwards.strides, item)
    earlier = np.ndarray(shape, backwards.dtype, backwards, item, strides)
    own = backwards[..., :moments, None]
    own = own - (own < 0)  # so that padding does not match padding

    # NumPy is far quicker on one long row, in which the moment before is `lags` places further on.
    # What spills from one moment into the next is cut off at the end.
    matches = (earlier == own).view(np.uint8).reshape(*batch, -1)
    agreement = matches[..., slack : moments * lags - slack]
    for margin in reversed(range(slack)):  # a point more for a match within 1 place, within 2 ...
        matches = matches[..., :-2] | matches[..., 1:-1] | matches[..., 2:]
        agreement = agreement + matches[..., margin : matches.shape[-1] - margin]

    total = agreement[..., : count * lags]
    stride = lags
    while stride < span * lags:  # add the agreement of the last 2, the last 4, the last 8 ...
        agreement = agreement[..., :-stride] + agreement[..., stride:]
        total = total + agreement[..., : count * lags]
        stride *= 2
    return total.reshape(*batch, count, lags)[..., : lags - 2 * slack]
