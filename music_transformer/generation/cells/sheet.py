"""A user's piece laid out on the grid, with room for new bars and new parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi.piece import Part, Piece
from music_transformer.theory.bars import Bars
from music_transformer.tokens.cells.codec import heard_parts, to_piece, to_song
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import MAX_PARTS, SLOTS_PER_SIXTEENTH, CellSong

# Quarter notes by which a time may have passed these and still count as on them.
_AROUND_A_BAR_LINE, _AROUND_A_SIXTEENTH = 0.125, 0.02


@dataclass(frozen=True)
class Sheet:
    """`song` has a bar for each of the grid's, and `parts[0]` plays its part 1."""

    song: CellSong
    grid: Grid
    parts: tuple[Part, ...]
    bars: Bars  # as the musician counts them

    @classmethod
    def of(
        cls, piece: Piece, bars: Bars, wanted: Sequence[int] = (), added: Sequence[Part] = ()
    ) -> Self:
        """With the `wanted` indices of `piece.parts`, the busiest others, and the `added` parts."""
        room = MAX_PARTS - len(added)
        require(len(wanted) <= room, f"at most {MAX_PARTS} parts can be written at once")
        heard = heard_parts(piece, room, wanted)
        chosen = [*heard.tolist(), *range(len(piece.parts), len(piece.parts) + len(added))]
        piece, grid = replace(piece, parts=(*piece.parts, *added)), Grid.of(bars)
        return cls(to_song(piece, grid, chosen), grid, tuple(piece.parts[i] for i in chosen), bars)

    @property
    def pickup(self) -> float:
        """Its length in quarter notes, or 0."""
        starts = self.bars.starts
        return float(starts[1] - starts[0]) if self.grid.lines[0] < starts[0] else 0.0

    @property
    def first_downbeat(self) -> int:
        """The bar of the first note; or the next, if that bar is a pickup or half silent."""
        bar = int(self.song.notes["bar"][0])
        slot = self.song.between(bar, bar + 1).notes["slot"].min()
        return bar + int(2 * slot >= self.song.bars["slots"][bar] or (not bar and self.pickup > 0))

    def among(self, parts: Sequence[Part]) -> np.ndarray:
        """For each of the song's parts, whether it is one of these. The chords are not."""
        return np.array([False, *(any(own is part for part in parts) for own in self.parts)])

    def place_of(self, second: float) -> tuple[int, int]:
        """The bar and slot of the first sixteenth from a time on."""
        lines, quarters = self.grid.lines, float(self.grid.clock.quarters(second))
        bar = max(int(lines.searchsorted(quarters, "right")) - 1, 0)
        if bar == len(self.grid) or quarters - lines[bar] <= _AROUND_A_BAR_LINE:
            return bar, 0
        slot = math.ceil(4 * (quarters - lines[bar] - _AROUND_A_SIXTEENTH)) * SLOTS_PER_SIXTEENTH
        return (bar, slot) if slot < self.song.bars["slots"][bar] else (bar + 1, 0)

    def second_of(self, bar: int) -> float:
        return float(self.grid.seconds(self.grid.lines[bar]))

    def piece(self, notes: np.ndarray, stop: float) -> Piece:
        """New notes in seconds, cut off at the second `stop`."""
        quarters = self.grid.quarters_at(notes["bar"], notes["slot"])
        new = to_piece(notes[self.grid.seconds(quarters) < stop - 1e-4], self.grid, self.parts)
        new = new[new.start < stop]
        end = np.minimum(new.end, stop)
        return replace(new, end=end, release=end)
