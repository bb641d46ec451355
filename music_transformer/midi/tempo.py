"""A file's clock: ticks to seconds and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.events import TEMPO, MidiFile

_DEFAULT_MICROSECONDS = 500_000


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
        tempos = {0: _DEFAULT_MICROSECONDS}
        for tick, payload in file.metas(TEMPO):
            if microseconds := int.from_bytes(payload[:3]):
                tempos[tick] = microseconds
        ticks = np.array(list(tempos), float)
        length = 60 / (6e7 / np.array(list(tempos.values())) * file.division)
        second = np.append(0, np.cumsum(np.diff(ticks) * length[:-1]))
        return cls(ticks, second, length, file.division)

    def seconds(self, ticks: ArrayLike) -> np.ndarray:
        i = np.searchsorted(self.tick[1:], ticks, side="right")
        return self.second[i] + (ticks - self.tick[i]) * self.tick_length[i]

    def ticks(self, seconds: ArrayLike) -> np.ndarray:
        """The inverse of `seconds`, not rounded."""
        i = np.searchsorted(self.second[1:], seconds, side="right")
        return self.tick[i] + (seconds - self.second[i]) / self.tick_length[i]


STEADY = TempoMap.of(MidiFile.blank())
