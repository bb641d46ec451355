"""A file's clock: ticks to seconds and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from music_transformer.midi.events import SMPTE, TEMPO, MidiFile

_RECENT_QUARTERS = 64
_STEADY_QUARTERS, _STEADY_RATIO = 8, 1.04  # a tempo is steady if it varies so little for so long


@dataclass(frozen=True)
class TempoMap:
    """Stretches of one tempo, each with its first tick, its first second and a tick's length."""

    tick: np.ndarray
    second: np.ndarray
    tick_length: np.ndarray
    ticks_per_quarter: float

    @classmethod
    def of(cls, file: MidiFile) -> Self:
        if file.division & SMPTE:  # tempo events have no effect, and a quarter is half a second
            frames = 256 - (file.division >> 8)
            frames_per_second = 30_000 / 1001 if frames == 29 else frames
            rate = frames_per_second * (file.division & 0xFF)
            return cls(np.zeros(1), np.zeros(1), np.array([1 / rate]), rate / 2)
        tempos = [(tick, int.from_bytes(payload[:3])) for tick, payload in file.metas(TEMPO)]
        ticks, microseconds = np.array(tempos, int).reshape(-1, 2).T
        valid = microseconds > 0
        return cls.from_tempos(ticks[valid], 6e7 / microseconds[valid], file.division)

    @classmethod
    def from_tempos(cls, ticks: np.ndarray, speeds: np.ndarray, ticks_per_quarter: int) -> Self:
        """`speeds` are in quarter notes a minute. Before the first there are 120."""
        last_at_tick = {0: 120.0} | dict(zip(ticks.tolist(), speeds.tolist(), strict=True))
        tick = np.array(list(last_at_tick), float)
        tick_length = 60 / (np.array(list(last_at_tick.values())) * ticks_per_quarter)
        second = np.append(0, np.cumsum(np.diff(tick) * tick_length[:-1]))
        return cls(tick, second, tick_length, ticks_per_quarter)

    def seconds(self, ticks: ArrayLike) -> np.ndarray:
        stretch = np.searchsorted(self.tick[1:], ticks, side="right")
        return (ticks - self.tick[stretch]) * self.tick_length[stretch] + self.second[stretch]

    def ticks(self, seconds: ArrayLike) -> np.ndarray:
        """The inverse of `seconds`, not rounded."""
        stretch = np.searchsorted(self.second[1:], seconds, side="right")
        return self.tick[stretch] + (seconds - self.second[stretch]) / self.tick_length[stretch]

    def quarters(self, seconds: ArrayLike) -> np.ndarray:
        return self.ticks(seconds) / self.ticks_per_quarter

    def tick_from(self, second: float) -> int:
        """The first tick that is not before a time."""
        return int(np.ceil(self.ticks(second) - 1e-4))

    def quarter_length(self, ticks: ArrayLike) -> np.ndarray:
        """The seconds that a quarter note lasts, at the tempo of each tick."""
        stretch = np.searchsorted(self.tick[1:], ticks, side="right")
        return self.tick_length[stretch] * self.ticks_per_quarter

    def prevailing_quarter_length(self, tick: int) -> float:
        """The seconds a quarter note of the music up to a tick, were it not slowing down.

        That is the last tempo that was steady, or the median of the recent ones if none was. A
        faster tempo at the tick itself is no ritardando, and stands.
        """
        beats = tick - self.ticks_per_quarter * np.arange(_RECENT_QUARTERS)[::-1]
        lengths = self.quarter_length(beats[beats >= 0])
        windows = sliding_window_view(lengths, min(_STEADY_QUARTERS, len(lengths)))
        steady = windows[windows.max(axis=1) <= windows.min(axis=1) * _STEADY_RATIO]
        usual = np.quantile(steady[-1] if len(steady) else lengths, 0.5, method="lower")
        return float(min(usual, lengths[-1]))


STEADY = TempoMap.of(MidiFile.blank())
