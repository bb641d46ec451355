"""The grid that quantised music keeps to, found from its onsets. It knows nothing of bars."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.pulse import find_pulses, folded

_RECENT_NOTES = 128
_FEWEST_ONSETS = 6
_STEADY = 0.85  # the share of the onsets that must lie on lines
_EXACT = 0.004  # seconds from a line that count as on it
_SNAP = 0.025  # seconds
_CYCLE = 8  # lines
_RARE, _RAREST = 1 / 3, 0.02  # shares of the use of the busiest line
_RARITY_COST = 0.3  # a line counts as this many pulses further away for each nat of its rarity


@dataclass(frozen=True)
class Grid:
    """Lines every `pulse` seconds, of which one is at `origin`."""

    origin: float
    pulse: float
    rarity: np.ndarray  # of each line of a cycle, in nats: 0 unless notes seldom start on it

    @classmethod
    def of(cls, piece: Piece) -> Self | None:
        """None unless its last notes are quantised, at one tempo."""
        onsets = np.unique(piece.start[-_RECENT_NOTES:])
        if len(onsets) < _FEWEST_ONSETS:
            return None
        # The file's own tempo is exact for any length of music, so its divisions win a tie.
        quarter = piece.tempo.tick_length[-1] * piece.tempo.ticks_per_quarter * 100
        written = folded(quarter / np.array([4, 3]))  # sixteenths and triplets
        heard, _ = find_pulses(onsets[None] * 100)
        pulses = np.append(written, heard) / 100

        # (pulses, origins): every onset is tried as the origin, the latest first.
        origins = onsets[::-1]
        shares = _on_lines(onsets - origins[:, None], pulses[:, None, None]).mean(axis=2)
        if shares.max() < _STEADY:
            return None
        best_pulse, best_origin = np.unravel_index(shares.argmax(), shares.shape)
        origin, pulse = origins[best_origin], pulses[best_pulse]

        lines = np.rint((onsets - origin) / pulse).astype(int)
        use = np.bincount(lines % _CYCLE, minlength=_CYCLE)
        return cls(origin, pulse, -np.log(np.clip(use / use.max() / _RARE, _RAREST, 1)))

    @classmethod
    def shared(cls, piece: Piece, other: Piece) -> Self | None:
        """The grid of `piece`, if `other` keeps to it too."""
        grid = cls.of(piece)
        return grid if grid and grid.share_on(other) >= _STEADY else None

    def even(self) -> Self:
        """With no line rarer than another."""
        return replace(self, rarity=np.zeros(_CYCLE))

    def share_on(self, piece: Piece) -> float:
        """The share of a piece's onsets that lie on lines."""
        return float(_on_lines(piece.start - self.origin, self.pulse).mean()) if len(piece) else 1

    def snapped(self, seconds: np.ndarray) -> np.ndarray:
        """Times that are all but on a line move onto it."""
        line = self.origin + np.rint((seconds - self.origin) / self.pulse) * self.pulse
        return np.where(abs(line - seconds) <= _SNAP, line, seconds)

    def lines(self, start: float, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """The lines that cover a span, and the bounds at which the nearest one changes.

        Both are in seconds from `start`. A rare line is nearest for less time. One that would never
        be is left out.
        """
        first = int((start - self.origin) // self.pulse)
        number = first + np.arange(int(seconds / self.pulse) + 2 * _CYCLE)

        away = np.arange(-2, 3)[:, None]
        costs = _RARITY_COST * self.rarity[(np.arange(_CYCLE) + away) % _CYCLE] + abs(away)
        beats_its_neighbours = away[costs.argmin(axis=0), 0] == 0
        number = number[beats_its_neighbours[number % _CYCLE]]

        times = self.origin + number * self.pulse - start
        handicap = _RARITY_COST * self.rarity[number % _CYCLE] * self.pulse
        return times, (times[1:] + times[:-1] + np.diff(handicap)) / 2


def _on_lines(seconds: np.ndarray, pulse: np.ndarray | float) -> np.ndarray:
    return abs((seconds + pulse / 2) % pulse - pulse / 2) < _EXACT
