"""How blocked attention is cut up: a tile is a block of queries, for some heads and some rows.

Each head of each row of the batch has one matrix of scores. On a CPU, a tile has as many matrices
as fit the processor's cache. Tensors have their heads first, so that a head's rows share its table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from music_transformer.nn.differences import DifferenceScores
from music_transformer.nn.kernels.skew import ALIGNMENT, QueryBlock, query_blocks
from music_transformer.nn.mask import AttentionMask

# Queries in a block. A larger one makes faster products, but more of its scores are masked.
CPU_BLOCK = 128
CPU_BLOCK_FOR_LONG_WINDOWS = 256
GPU_BLOCK = 512
LONG_WINDOW = 1024
TILE_SCORES = 2**20  # for each thread of a CPU


def packed(x: Tensor, *shape: int) -> Tensor:
    """Contiguous even in the stride of an axis of one, or else PyTorch would copy it for oneDNN."""
    return x.reshape(-1).view(shape or x.shape)


def as_matrices(x: Tensor) -> Tensor:
    """From a tile's (heads, rows, tokens, size) to (heads * rows, tokens, size)."""
    return packed(x, -1, *x.shape[2:])


@dataclass(frozen=True)
class Tile:
    block: QueryBlock
    heads: slice
    rows: slice  # of the batch
    distances: slice  # of the table

    @property
    def head_count(self) -> int:
        return self.heads.stop - self.heads.start

    def of_queries(self, x: Tensor) -> Tensor:
        """The tile's view of (heads, batch, queries, ...)."""
        return x[self.heads, self.rows, self.block.queries]

    def of_keys(self, x: Tensor) -> Tensor:
        """The tile's view of (heads, batch, keys, ...)."""
        return x[self.heads, self.rows, self.block.keys]

    def of_table(self, x: Tensor) -> Tensor:
        """The tile's view of (heads, distances, ...)."""
        return x[self.heads, self.distances]

    def by_head(self, x: Tensor) -> Tensor:
        """The tile's own values as (heads, rows * queries, size)."""
        return packed(x, self.head_count, -1, x.shape[-1])


class Tiling:
    """The tiles of one call, and its masks: all that does not depend on the tensors' values."""

    def __init__(
        self, q: Tensor, k: Tensor, mask: AttentionMask, terms: Sequence[DifferenceScores]
    ) -> None:
        self.batch, self.heads, queries, _ = q.shape
        keys = k.shape[2]
        self.mask = mask
        self.term_attributes = [(term.of_query, term.of_key) for term in terms]

        block_size = _block_size(q, min(keys, mask.behind + mask.ahead))
        blocks = list(query_blocks(queries, keys, mask, block_size))
        self.farthest = max((block.farthest for block in blocks), default=0)
        self.nearest = min((block.nearest for block in blocks), default=0)
        most_scores = TILE_SCORES * torch.get_num_threads() if q.is_cpu else 2**62
        self.tiles = [tile for block in blocks for tile in self._tiles(block, most_scores)]

        side = block_size + ALIGNMENT
        self.upper_triangle = q.new_full((side, side), -torch.inf).triu_(1)
        self.lower_triangle = self.upper_triangle.mT.contiguous()
        self.first_keys = self._first_keys(queries, keys)

    def _tiles(self, block: QueryBlock, most_scores: int) -> Iterator[Tile]:
        queries, keys = block.shape
        matrices = max(most_scores // (queries * keys), 1)
        head_groups = _groups(self.heads, matrices // max(self.batch, 1))
        row_groups = _groups(self.batch, matrices)
        first_row = self.farthest - block.farthest
        for heads, rows in product(head_groups, row_groups):
            yield Tile(block, heads, rows, slice(first_row, first_row + block.distances))

    def _first_keys(self, queries: int, keys: int) -> Tensor | None:
        """The earliest key that `lookback` allows, (batch, queries); None if it hides nothing."""
        lookback = self.mask.lookback
        if lookback is None:
            return None
        first = torch.arange(keys - queries, keys, device=lookback.device) - lookback
        first = first * (lookback < self.mask.behind)  # or else the window is the tighter limit
        # Looking would make a GPU wait, but it saves a CPU most of the masking.
        if first.is_cpu and not (first > 0).any():
            return None
        return first.expand(self.batch, -1)

    def term_columns(self, tile: Tile, term_scores: Sequence[Tensor]) -> Iterator[Tensor]:
        """For each term, the columns of its scores: (heads, rows, queries, keys)."""
        for scores, (of_query, of_key) in zip(term_scores, self.term_attributes, strict=True):
            batch_first = scores[tile.heads].transpose(0, 1)
            term = DifferenceScores(batch_first, of_query[tile.rows], of_key[tile.rows])
            yield term.columns(tile.block.queries, tile.block.keys).transpose(0, 1)

    def apply_mask(self, tile: Tile, scores: Tensor) -> None:
        """Set to minus infinity what the queries cannot see, in (heads, rows, queries, keys)."""
        block, queries = tile.block, tile.block.shape[0]
        if (side := block.too_new) > 1:
            scores[..., :side, -side:].add_(self.upper_triangle[:side, :side][:queries])
        if (side := block.too_old) > 1:
            scores[..., -side:, :side].add_(self.lower_triangle[:side, :side][-queries:])

        if self.first_keys is not None:
            first = self.first_keys[tile.rows, block.queries, None] - block.keys.start
            affected = max(int(first.max()), 0) if first.is_cpu else block.shape[1]
            too_early = torch.arange(affected, device=scores.device) < first
            additive = scores.new_zeros(too_early.shape).masked_fill_(too_early, -torch.inf)
            scores[..., :affected] += additive

        if self.mask.hidden is not None:
            hidden = self.mask.hidden.expand(self.batch, self.heads, -1, -1).transpose(0, 1)
            scores.masked_fill_(tile.of_queries(hidden)[..., block.keys], -torch.inf)


def _block_size(q: Tensor, visible_keys: int) -> int:
    if not q.is_cpu:
        return GPU_BLOCK
    return CPU_BLOCK_FOR_LONG_WINDOWS if visible_keys > LONG_WINDOW else CPU_BLOCK


def _groups(count: int, most: int) -> list[slice]:
    """`range(count)` whole if it fits, or else in powers of two, which threads share evenly."""
    power_of_two = 2 ** max(most.bit_length() - 1, 0)
    size = max(count, 1) if count <= most else power_of_two
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
