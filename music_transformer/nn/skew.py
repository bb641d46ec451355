"""Blocks of queries, the keys that each can see, and the skew that gives their relative scores.

A block's scores by distance become scores by key through a view whose rows are one element
shorter, so that each starts one place further left:

    distance   4 3 2 1 0 .            key   0 1 2 3 4
    query 2    . . a b c .                  a b c . .
    query 3    . d e f g .        ->        d e f g .
    query 4    h i j k l .                  h i j k l

The dots are never wanted. Where the view runs over them, the key is out of reach, and is masked.
With one column to spare, as here, the view of a causal block is contiguous within each lane.
"""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from music_transformer.nn.reach import Reach


class Block(NamedTuple):
    queries: slice
    keys: slice
    shape: tuple[int, int]  # their counts
    farthest: int  # the distance of the first column: from the last query to the first key
    distances: int  # columns
    too_new: int  # the side of the corner of keys beyond the first queries' reach, diagonal and all
    too_old: int  # the same for the last queries

    def by_key(self, by_distance: Tensor) -> Tensor:
        """The view of a new (lanes, queries, distances) tensor."""
        strides = by_distance.stride(0), self.distances - 1, 1
        return by_distance.as_strided((len(by_distance), *self.shape), strides, self.shape[0] - 1)

    def by_distance(self, by_key: Tensor) -> Tensor:
        """The other way round, with zeros at the dots."""
        lanes, queries, keys = by_key.shape
        spread = by_key.new_empty(lanes, queries, self.distances)
        # A contiguous view leaves only the first row's start and the last one's end unwritten.
        for dots in (spread[:, 0], spread[:, -1]) if self.distances == keys + 1 else (spread,):
            dots.zero_()
        self.by_key(spread).copy_(by_key)
        return spread


def blocks_of(queries: int, keys: int, reach: Reach, size: int) -> Iterator[Block]:
    """The queries are the last of the keys."""
    for start in range(0, queries, size):
        stop = min(start + size, queries)
        first, last = keys - queries + start, keys - queries + stop - 1
        low, high = max(first - reach.behind, 0), min(last + reach.ahead, keys - 1)
        shape, nearest = (stop - start, high + 1 - low), max(first - high, -reach.ahead)
        distances = max(last - low - nearest, shape[1]) + 1
        corners = high - (first + reach.ahead) + 1, (last - reach.behind) - low + 1
        yield Block(
            slice(start, stop), slice(low, high + 1), shape, last - low, distances, *corners
        )
