"""Where the grid lies in a piece: its bar lines, and the slot that each note belongs to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi.tempo import TempoMap
from music_transformer.theory.bars import SLACK, Bars
from music_transformer.theory.chords import beat_lengths
from music_transformer.tokens.cells.song import (
    BAR,
    MAX_QUARTERS,
    QUARTER_SLOT_TICKS,
    SLOT_TICK,
    SLOTS_PER_QUARTER,
    SLOTS_PER_SIXTEENTH,
    TICKS_PER_QUARTER,
    tempo_class,
)

# The slots of a quarter note and the next one's first, and how rare each is in nats.
_CANDIDATES = np.array([*QUARTER_SLOT_TICKS, TICKS_PER_QUARTER], np.float32)
_RARITY = np.array([0, 4, 4.5, 1.5, 2.5, 4, 0.5, 4, 2.5, 1.5, 4.5, 4, 0], np.float32)
_COMMON = _RARITY < 3
_LEAST_JITTER, _MOST_JITTER = 0.3, 2.0  # ticks


@dataclass(frozen=True)
class Grid:
    """The model's bars. They are the piece's, with a pickup filled out and long bars split."""

    lines: np.ndarray  # (bars + 1,), in quarter notes on `clock`
    is_compound: np.ndarray  # (bars,)
    clock: TempoMap

    @classmethod
    def of(cls, bars: Bars) -> Self:
        lines, lengths = bars.starts.astype(float), np.diff(bars.starts)
        full = 4 * bars.metres[0, 0] / bars.metres[0, 1]
        if lengths[0] < full - SLACK:
            lines[0], lengths[0] = lines[1] - full, full

        beat = beat_lengths(bars.metres)
        pieces = np.ceil(lengths / MAX_QUARTERS - SLACK).astype(np.int64).clip(min=1)
        piece_length = np.minimum(np.ceil(lengths / pieces / beat - SLACK) * beat, MAX_QUARTERS)
        bar = np.repeat(np.arange(len(pieces)), pieces)
        piece = np.arange(len(bar)) - (pieces.cumsum() - pieces)[bar]
        starts = lines[bar] + piece * piece_length[bar]
        return cls(np.append(starts, lines[-1]), beat[bar] > 1, bars.clock)

    def __len__(self) -> int:
        return len(self.is_compound)

    def seconds(self, quarters: np.ndarray) -> np.ndarray:
        return self.clock.seconds(quarters * self.clock.ticks_per_quarter)

    def table(self) -> np.ndarray:
        """The bars as a song holds them."""
        lengths = np.diff(self.lines)
        bars = np.zeros(len(self), BAR)
        bars["slots"] = np.ceil(4 * lengths - 0.1).clip(min=1) * SLOTS_PER_SIXTEENTH
        bars["is_compound"] = self.is_compound
        bars["tempo"] = tempo_class(60 * lengths / np.diff(self.seconds(self.lines)))
        return bars

    def quarters_at(self, bar: np.ndarray, slot: np.ndarray) -> np.ndarray:
        return self.lines[bar] + SLOT_TICK[slot] / TICKS_PER_QUARTER

    def snap(self, onset: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bar and slot of each onset, which is in quarter notes."""
        bar = (self.lines.searchsorted(onset, "right") - 1).clip(0, len(self) - 1)
        quarter, within = np.divmod((onset - self.lines[bar]).clip(min=0), 1)
        slot = quarter.astype(np.int64) * SLOTS_PER_QUARTER
        for own in (np.flatnonzero(part == each) for each in np.unique(part)):
            slot[own] += _likeliest_slots(within[own] * TICKS_PER_QUARTER)

        slots = self.table()["slots"][bar]
        moves_on = (slot >= slots) & (bar < len(self) - 1)
        return bar + moves_on, np.where(moves_on, 0, np.minimum(slot, slots - 1))


def _likeliest_slots(ticks: np.ndarray) -> np.ndarray:
    """For one part's onsets within their quarter notes, from 0 to 12.

    The looser a part is played, the further a note may lie from a common slot and still belong
    to it. So a late sixteenth is not read as a triplet, while quantised music keeps every slot.
    """
    errors = (ticks.astype(np.float32)[:, None] - _CANDIDATES) ** 2
    jitter = 1.5 * np.sqrt(np.median(errors[:, _COMMON].min(axis=1)))
    is_quantised = np.mean(errors.min(axis=1) < 0.2**2) > 0.95
    jitter = _LEAST_JITTER if is_quantised else np.clip(jitter, 0.7, _MOST_JITTER)
    costs = errors / np.float32(2 * jitter**2) + _RARITY

    # Once more, now that we know which slots this part favours.
    uses = np.bincount(costs.argmin(axis=1) % SLOTS_PER_QUARTER, minlength=SLOTS_PER_QUARTER)
    shares = np.append(uses, uses[0]) / len(ticks)
    return (costs - 0.5 * np.log(shares + 0.01)).argmin(axis=1)
