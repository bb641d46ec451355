"""Blocks of queries, the keys that each can see, and the skew that gives their relative scores.

A block's scores by distance become scores by key through a view whose rows are one element
shorter, so that each starts one place further left:

    distance   4 3 2 1 0 .            key   0 1 2 3 4
    query 2    . . a b c .                  a b c . .
    query 3    . d e f g .        ->        d e f g .
    query 4    h i j k l .                  h i j k l

The dots are never wanted. Where the view runs over them, the key is outside the window, and masked.
Keys and distances are rounded out to multiples of 8, which cuBLAS needs for its fast kernels.
"""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from music_transformer.nn.mask import AttentionMask

ALIGNMENT = 8


def aligned(count: int) -> int:
    """Rounded up to a multiple of ALIGNMENT."""
    return count + -count % ALIGNMENT


class QueryBlock(NamedTuple):
    """Consecutive queries, and all the keys that any of them can see."""

    queries: slice
    keys: slice
    shape: tuple[int, int]  # the counts of queries and keys
    farthest: int  # the distance from the last query to the first key
    distances: int  # the columns of the scores by distance, of which the first is for `farthest`
    # The sides of two squares, which may be taller than the block.
    too_new: int  # at the top right: above its diagonal, keys are too far ahead
    too_old: int  # at the bottom left: below its diagonal, they are too far behind

    @property
    def nearest(self) -> int:
        """The distance of the last column."""
        return self.farthest - self.distances + 1

    def skew(self, by_distance: Tensor) -> Tensor:
        """A view by key of a newly allocated (matrices, queries, distances) tensor."""
        queries, keys = self.shape
        strides = by_distance.stride(0), self.distances - 1, 1
        return by_distance.as_strided((len(by_distance), queries, keys), strides, queries - 1)

    def unskew(self, by_key: Tensor) -> Tensor:
        """The other way round, with zeros at the dots."""
        matrices, queries, keys = by_key.shape
        by_distance = by_key.new_empty(matrices, queries, self.distances)
        # The view misses the start of the first row, the end of the last, and a few between rows.
        by_distance[:, 0].zero_()
        by_distance[:, -1].zero_()
        row, shape = self.distances - 1, (matrices, queries - 1, self.distances - 1 - keys)
        by_distance.as_strided(shape, (by_distance.stride(0), row, 1), queries - 1 + keys).zero_()
        self.skew(by_distance).copy_(by_key)
        return by_distance


def query_blocks(queries: int, keys: int, mask: AttentionMask, size: int) -> Iterator[QueryBlock]:
    """Blocks of `size` queries. The queries' tokens are the last of the keys'."""
    for start in range(0, queries, size):
        stop = min(start + size, queries)
        # These four are positions among the keys.
        first_query = keys - queries + start
        last_query = keys - queries + stop - 1
        first_key = max(first_query - mask.behind, 0) // ALIGNMENT * ALIGNMENT
        last_key = min(aligned(last_query + mask.ahead + 1), keys) - 1

        key_count = last_key + 1 - first_key
        farthest = last_query - first_key
        nearest = max(first_query - last_key, -mask.ahead)
        yield QueryBlock(
            queries=slice(start, stop),
            keys=slice(first_key, last_key + 1),
            shape=(stop - start, key_count),
            farthest=farthest,
            distances=aligned(max(farthest - nearest, key_count) + 1),
            too_new=last_key - (first_query + mask.ahead) + 1,
            too_old=(last_query - mask.behind) - first_key + 1,
        )
