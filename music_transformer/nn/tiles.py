"""How blocked attention is cut up: a tile is a block of queries, for some heads and some rows.

A lane is one head of one row. On a CPU, a tile has as many lanes as keep its scores in the
processor's cache. Tensors here have their heads first, so that a head's rows share its table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from music_transformer.nn.reach import Reach, Relation
from music_transformer.nn.skew import Block, blocks_of

# Queries in a block. A larger one makes better products, but more of its scores are out of reach.
CPU_BLOCKS, LONG_REACH = (128, 256), 1024
GPU_BLOCK = 512
TILE_SCORES = 2**20  # for each thread


def packed(x: Tensor, *shape: int) -> Tensor:
    """Contiguous, down to the stride of a single lane: with any other, oneDNN's caller copies."""
    return x.reshape(-1).view(shape or x.shape)


@dataclass(frozen=True)
class Tile:
    block: Block
    heads: slice
    rows: slice  # of the batch
    distances: slice  # of the table

    def of_queries(self, x: Tensor) -> Tensor:
        """The view of (heads, batch, queries, size)."""
        return x[self.heads, self.rows, self.block.queries]

    def of_keys(self, x: Tensor) -> Tensor:
        return x[self.heads, self.rows, self.block.keys]

    def of_table(self, x: Tensor) -> Tensor:
        return x[self.heads, self.distances]

    def by_head(self, x: Tensor) -> Tensor:
        """(heads, rows * queries, size), from the tile's own values by lane."""
        return packed(x, self.heads.stop - self.heads.start, -1, x.shape[-1])


def by_lane(x: Tensor) -> Tensor:
    """(lanes, tokens, size), from a tile's view."""
    return packed(x, -1, *x.shape[2:])


class Plan:
    """All that does not depend on the values: the tiles and the masks."""

    def __init__(self, q: Tensor, k: Tensor, reach: Reach, relations: Sequence[Relation]) -> None:
        (self.batch, self.heads, queries, _), keys = q.shape, k.shape[2]
        far = min(keys, reach.behind + reach.ahead) > LONG_REACH
        size = CPU_BLOCKS[far] if q.is_cpu else GPU_BLOCK
        self.reach, self.marks = reach, [(r.of_query, r.of_key) for r in relations]
        blocks = list(blocks_of(queries, keys, reach, size))
        self.farthest = max((b.farthest for b in blocks), default=0)
        self.nearest = min((b.farthest - b.distances + 1 for b in blocks), default=0)
        scores = TILE_SCORES * torch.get_num_threads() if q.is_cpu else 2**62
        self.tiles = [tile for block in blocks for tile in self._tiles(block, scores)]
        self.above = q.new_full((size, size), -torch.inf).triu_(1)
        self.below = self.above.mT.contiguous()
        self.first_keys: Tensor | None = None  # (batch, queries): the earliest that `depth` allows
        if reach.depth is not None:
            first = torch.arange(keys - queries, keys, device=q.device) - reach.depth
            first = (first * (reach.depth < reach.behind)).expand(self.batch, -1)
            # Looking costs a GPU a wait, but saves a CPU most of the masking.
            self.first_keys = None if first.is_cpu and not (first > 0).any() else first

    def _tiles(self, block: Block, scores: int) -> Iterator[Tile]:
        lanes = max(scores // (block.shape[0] * block.shape[1]), 1)
        start = self.farthest - block.farthest
        heads, rows = _shares(self.heads, lanes // max(self.batch, 1)), _shares(self.batch, lanes)
        for some in product(heads, rows):
            yield Tile(block, *some, slice(start, start + block.distances))

    def columns(self, tile: Tile, related: Sequence[Tensor]) -> Iterator[Tensor]:
        """Of each relation's scores."""
        for scores, marks in zip(related, self.marks, strict=True):
            relation = Relation(scores[tile.heads].transpose(0, 1), *(x[tile.rows] for x in marks))
            yield relation.columns(tile.block.queries, tile.block.keys).transpose(0, 1)

    def hide(self, tile: Tile, scores: Tensor) -> None:
        """Set to minus infinity what the queries cannot see, in (heads, rows, queries, keys)."""
        block, hidden = tile.block, self.reach.hidden
        if (new := block.too_new) > 1:
            scores[..., :new, -new:].add_(self.above[:new, :new])
        if (old := block.too_old) > 1:
            scores[..., -old:, :old].add_(self.below[:old, :old])
        if self.first_keys is not None:
            beyond = self.first_keys[tile.rows, block.queries, None] - block.keys.start
            keys = max(int(beyond.max()), 0) if beyond.is_cpu else block.shape[1]
            before = torch.arange(keys, device=scores.device) < beyond
            scores[..., :keys] += scores.new_zeros(before.shape).masked_fill_(before, -torch.inf)
        if hidden is not None:
            hidden = hidden.expand(self.batch, self.heads, -1, -1).transpose(0, 1)
            scores.masked_fill_(tile.of_queries(hidden)[..., block.keys], -torch.inf)


def _shares(count: int, most: int) -> list[slice]:
    """Slices of one size but for the last. It is a power of two, which threads share evenly."""
    size = max(count, 1) if most >= count else 1 << max(most.bit_length() - 1, 0)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
