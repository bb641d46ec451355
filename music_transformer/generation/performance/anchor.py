"""Guidance towards the piece so far, so that a continuation does not wander off.

Two running averages count each trait of the tokens, such as a key or a length of shift: a recent
one over the last phrase, and a lasting one over minutes. A trait that the phrase has too little of
becomes more likely, and one that it has too much of, as in a trill that will not end, less. The
number of keys that sound is held likewise, by making releases more or less likely.
"""

from copy import copy
from typing import Self

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.task import Guidance
from music_transformer.tokens.performance.codec import (
    LEVELS,
    OFFS,
    ONS,
    SHIFTS,
    STEPS,
    VELOCITIES,
    VOCABULARY,
)
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

_RECENT, _LASTING = 0, 1
# In tokens. The lasting average forgets new music slowly, or it would follow the model's own drift.
_PRIMER_MEMORIES = np.array([250, 4000])
_MEMORIES = np.array([250, 40_000])
_PRIMER_WEIGHT = 10  # a short primer counts this many times over, or the new notes soon outvote it
_RAREST = 0.004  # added to each share, so that a trait never heard has a finite pull
_KEYS_DOWN_WEIGHT = 2.0
_UPDATE_EVERY = 4  # tokens


def _soft_bins(values: np.ndarray) -> np.ndarray:
    """Each value shared between the two whole numbers beside it."""
    return np.maximum(1 - abs(values[:, None] - np.arange(int(values.max()) + 2)), 0)


def _traits() -> np.ndarray:
    """How far each token has each trait, (vocabulary, traits)."""
    keys, shifts = np.arange(128), STEPS[SHIFTS]
    traits = {
        "key": (ONS, np.eye(128)),
        "pitch class": (ONS, 0.3 * np.eye(12)[keys % 12]),
        "register": (ONS, 1.3 * _soft_bins(keys / 9)),
        "length of shift": (SHIFTS, _soft_bins(np.log2(shifts))),
        "pace": (SHIFTS, shifts[:, None] / 25),
        "loudness": (VELOCITIES, _soft_bins(np.arange(LEVELS) / 4)),
    }
    padded = [
        np.pad(of, ((ids.start, VOCABULARY - ids.stop), (0, 0))) for ids, of in traits.values()
    ]
    return np.hstack(padded)


_TRAITS = _traits()
_KEYS_DOWN_CHANGE = np.zeros(VOCABULARY, int)
_KEYS_DOWN_CHANGE[ONS], _KEYS_DOWN_CHANGE[OFFS] = 1, -1
# The averages have a column for each trait, and a last one for the number of keys down.
_BIAS_FOR_LACK = np.vstack([_TRAITS.T, -_KEYS_DOWN_WEIGHT * (_KEYS_DOWN_CHANGE < 0)])
_FLOORS = np.append(np.full(_TRAITS.shape[1], _RAREST), 1)


class Anchor(Guidance[KeyboardSnapshot]):
    """Its strength is `Sampling.anchor`."""

    def __init__(self, prompt: np.ndarray) -> None:
        self.sums = np.zeros((1, 2, len(_FLOORS)))  # (batch, averages, columns)
        self.weights = np.full((2, 1), 1e-9)
        self.pending: list[np.ndarray] = []

        counted = 4 * _PRIMER_MEMORIES[_LASTING]
        self.keys_down = np.full((1, 1), _KEYS_DOWN_CHANGE[prompt[:-counted]].sum())
        self._update(prompt[None, -counted:], _PRIMER_MEMORIES)
        boost = np.clip(_MEMORIES[_LASTING] / self.weights[_LASTING], 1, _PRIMER_WEIGHT)
        self.sums[:, _LASTING] *= boost
        self.weights[_LASTING] *= boost

    def apply(
        self, logits: np.ndarray, rows: list[KeyboardSnapshot], sampling: Sampling
    ) -> np.ndarray:
        if not sampling.anchor:
            self.pending = []
            return logits
        if len(self.pending) >= _UPDATE_EVERY:
            self._update(np.array(self.pending).T, _MEMORIES)
            self.pending = []
        return logits + sampling.anchor * sampling.temperature * self.bias

    def observe(self, tokens: np.ndarray) -> None:
        self.pending.append(tokens)

    def select(self, rows: np.ndarray) -> Self:
        chosen = copy(self)
        chosen.sums = self.sums[rows]
        chosen.keys_down = self.keys_down[rows]
        chosen.bias = self.bias[rows]
        chosen.pending = [tokens[rows] for tokens in self.pending]
        return chosen

    def _update(self, ids: np.ndarray, memories: np.ndarray) -> None:
        """Add tokens, (batch, tokens), to both averages, and work out the bias."""
        decay = np.exp(np.arange(-ids.shape[1], 1) / memories[:, None])
        of_old, of_new = decay[:, :1], decay[:, 1:]
        changes = _KEYS_DOWN_CHANGE[ids]
        keys_down = self.keys_down + changes.cumsum(axis=1)
        self.keys_down = self.keys_down + changes.sum(axis=1, keepdims=True)

        self.sums *= of_old
        self.sums[..., :-1] += of_new @ _TRAITS[ids]
        self.sums[..., -1] += keys_down @ of_new.T
        self.weights = self.weights * of_old + of_new.sum(axis=1, keepdims=True)

        log_shares = np.log(self.sums / self.weights + _FLOORS)
        lack = log_shares[:, _LASTING] - log_shares[:, _RECENT]
        self.bias = (lack + lack * abs(lack)) @ _BIAS_FOR_LACK  # the furthest off pull hardest
