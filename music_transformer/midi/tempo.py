"""A file's clock: ticks to seconds and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.events import TEMPO, MidiFile


@dataclass(frozen=True)
class TempoMap:
    """Stretches of one tempo, each with its first tick, its first second and a tick's length."""

    tick: np.ndarray
    second: np.ndarray
    tick_length: np.ndarray
    ticks_per_quarter: float

    @classmethod
    def of(cls, file: MidiFile) -> Self:
        if file.division & 0x8000:  # SMPTE: ticks are parts of a frame, and tempo has no effect
            frames = 256 - (file.division >> 8)
            rate = (30_000 / 1001 if frames == 29 else frames) * (file.division & 0xFF)
            return cls(np.zeros(1), np.zeros(1), np.array([1 / rate]), rate / 2)
        tempos = [(tick, int.from_bytes(payload[:3])) for tick, payload in file.metas(TEMPO)]
        ticks, microseconds = np.array([t for t in tempos if t[1]], int).reshape(-1, 2).T
        return cls.from_tempos(ticks, 6e7 / microseconds, file.division)

    @classmethod
    def from_tempos(cls, ticks: np.ndarray, speeds: np.ndarray, ticks_per_quarter: int) -> Self:
        """`speeds` are in quarter notes a minute. Before the first there are 120."""
        tempos = {0: 120.0} | dict(zip(ticks.tolist(), speeds.tolist(), strict=True))
        tick, length = (
            np.array(list(tempos), float),
            60 / (np.array(list(tempos.values())) * ticks_per_quarter),
        )
        return cls(
            tick, np.append(0, np.cumsum(np.diff(tick) * length[:-1])), length, ticks_per_quarter
        )

    def seconds(self, ticks: ArrayLike) -> np.ndarray:
        i = np.searchsorted(self.tick[1:], ticks, side="right")
        return self.second[i] + (ticks - self.tick[i]) * self.tick_length[i]

    def ticks(self, seconds: ArrayLike) -> np.ndarray:
        """The inverse of `seconds`, not rounded."""
        i = np.searchsorted(self.second[1:], seconds, side="right")
        return self.tick[i] + (seconds - self.second[i]) / self.tick_length[i]

    def quarters(self, seconds: ArrayLike) -> np.ndarray:
        return self.ticks(seconds) / self.ticks_per_quarter


STEADY = TempoMap.of(MidiFile.blank())
