"""The logits processors that lead a model into a cadence. Times are in steps of 10 ms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.task import Constraint, Guidance, Span
from music_transformer.theory.key import Key
from music_transformer.tokens.performance.codec import OFFS, ONS, SHIFT, VELOCITY, VOCABULARY
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

THIRDS = {"major": 4, "minor": 3}
_SCALES = {"major": (0, 2, 4, 5, 7, 9, 11), "minor": (0, 2, 3, 5, 7, 8, 10, 11)}


class KeepToKey(Guidance[KeyboardSnapshot]):
    """Towards a key's scale and its tonic triad, more and more over the start of the span."""

    _OUTSIDE_SCALE, _IN_TRIAD = -3.5, 0.5  # nats
    _FULLY_FROM = 0.3  # of the span

    def __init__(self, key: Key, span: Span) -> None:
        self.span = span
        degree = (np.arange(128) - key.tonic) % 12
        in_scale = np.isin(degree, _SCALES[key.mode])
        in_triad = np.isin(degree, (0, THIRDS[key.mode], 7))
        self.bias = np.zeros(VOCABULARY)
        self.bias[ONS] = self._OUTSIDE_SCALE * ~in_scale + self._IN_TRIAD * in_triad

    def apply(
        self, logits: np.ndarray, rows: list[KeyboardSnapshot], sampling: Sampling
    ) -> np.ndarray:
        share = np.minimum([self.span.progress(now.clock) / self._FULLY_FROM for now in rows], 1)
        return logits + sampling.temperature * share[:, None] * self.bias


@dataclass
class ChangeChords(Constraint[KeyboardSnapshot]):
    """Each chord opens with its bass note, and then all that sounds from before is released.

    The model chooses the moment: it is the first onset from the chord's step in `changes`, and
    comes `within` so many steps of that.
    """

    changes: np.ndarray
    basses: Sequence[int]  # keys
    within: int

    def apply(self, allowed: np.ndarray, now: KeyboardSnapshot) -> None:
        awaited = self.changes[self.changes > now.onsets.max()]
        if len(awaited):
            longest_shift = max(awaited[0] + self.within - now.clock, 0)
            allowed[SHIFT + longest_shift : VELOCITY] = False

        chord = int(self.changes.searchsorted(now.clock, side="right")) - 1
        if chord < 0:
            return
        is_earlier = now.onsets < self.changes[chord]
        is_bass = np.arange(128) == self.basses[chord]
        has_begun = not is_earlier.all()

        in_the_way = allowed[OFFS] & (is_earlier if has_begun else is_bass)
        if in_the_way.any():
            allowed[:] = False
            allowed[OFFS] = in_the_way
        elif not has_begun and (allowed[ONS] & is_bass).any():
            allowed[ONS] = is_bass
