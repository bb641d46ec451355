"""The grid of quantised music, which a model of free playing would soon slip off."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.tokens.bearings import folded, pulses
from music_transformer.tokens.performance_events import STEPS_PER_SECOND

_NOTES, _FEWEST = 128, 6  # the last notes, and the moments that they must make
_STEADY, _EXACT = 0.85, 0.004  # this share of the moments lies within these seconds of a line
_SNAP = 0.025  # seconds
_CYCLE = 8  # lines
_RARE, _RAREST = 1 / 3, 0.02  # shares of the use of the busiest line
_SHUNNING = 0.3  # pulses that a time would rather move, for each nat of rarity


@dataclass(frozen=True)
class Beat:
    """Lines every `pulse` seconds, of which one is at `origin`."""

    origin: float
    pulse: float
    rarity: np.ndarray  # of each line of a cycle, in nats: 0 unless it is seldom struck on

    @classmethod
    def of(cls, piece: Piece) -> Self | None:
        """None unless its last notes are quantised, at one tempo."""
        moments = np.unique(piece.start[-_NOTES:])
        if len(moments) < _FEWEST:
            return None
        # The file's own tempo is exact for any length of music, so its divisions win a tie.
        quarter = piece.tempo.tick_length[-1] * piece.tempo.ticks_per_quarter * STEPS_PER_SECOND
        heard, _ = pulses(moments[None] * STEPS_PER_SECOND)
        tried = np.append(folded(quarter / np.array([4, 3])), heard) / STEPS_PER_SECOND
        shares = _on_lines(moments - moments[:, None], tried[:, None, None]).mean(axis=2)
        if shares.max() < _STEADY:
            return None
        best, latest = np.unravel_index(shares[:, ::-1].argmax(), shares.shape)
        origin, pulse = moments[::-1][latest], tried[best]
        lines = np.rint((moments - origin) / pulse).astype(int)
        use = np.bincount(lines % _CYCLE, minlength=_CYCLE)
        return cls(origin, pulse, -np.log(np.clip(use / use.max() / _RARE, _RAREST, 1)))

    @classmethod
    def shared(cls, piece: Piece, other: Piece) -> Self | None:
        """The beat of `piece`, if `other` keeps to it too."""
        beat = cls.of(piece)
        return beat if beat and beat.share_on(other) >= _STEADY else None

    def share_on(self, piece: Piece) -> float:
        """Of its strikes."""
        return float(_on_lines(piece.start - self.origin, self.pulse).mean()) if len(piece) else 1

    def snapped(self, seconds: np.ndarray) -> np.ndarray:
        """Times that are all but on a line move onto it."""
        line = self.origin + np.rint((seconds - self.origin) / self.pulse) * self.pulse
        return np.where(abs(line - seconds) <= _SNAP, line, seconds)

    def lines(self, start: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The steps of the lines from the second `start`, and up to which step each is nearest.

        A rare line is nearest for fewer steps, or for none, and then it is left out.
        """
        first = int((start - self.origin) // self.pulse)
        number = first + np.arange(int(steps / STEPS_PER_SECOND / self.pulse) + 2 * _CYCLE)
        others = np.arange(_CYCLE) + np.arange(-2, 3)[:, None]
        cost = _SHUNNING * self.rarity[others % _CYCLE] + abs(others - np.arange(_CYCLE))
        number = number[(cost.argmin(axis=0) == 2)[number % _CYCLE]]
        at = (self.origin + number * self.pulse - start) * STEPS_PER_SECOND
        shunned = _SHUNNING * self.rarity[number % _CYCLE] * self.pulse * STEPS_PER_SECOND
        return np.floor(at + 0.5 + 1e-6).astype(int), (at[1:] + at[:-1] + np.diff(shunned)) / 2


def _on_lines(seconds: np.ndarray, pulse: np.ndarray | float) -> np.ndarray:
    return abs((seconds + pulse / 2) % pulse - pulse / 2) < _EXACT
