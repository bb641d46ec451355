"""A pull towards the piece so far, so that a continuation does not wander off.

Two running averages count each trait of the tokens, such as a pitch class or a length of shift: one
over the last phrase, and one over minutes. A trait that the phrase has too little of becomes more
likely, and one that it has too much of, as in a trill that will not end, less.
"""

from copy import copy
from typing import Self

import numpy as np

_SPANS = np.array([250, 4000])  # tokens
_RAREST = 0.004  # added to each share, so that a trait never heard has a finite pull
_EVERY = 4  # tokens between updates


class Anchor:
    def __init__(self, traits: np.ndarray, strength: float, prompt: np.ndarray, rows: int) -> None:
        """`traits`, (vocabulary, traits), say how far each token has each."""
        self.traits, self.strength = traits, strength
        self.counts = np.zeros((rows, 2, traits.shape[1]))
        self.totals, self.unheard = np.full((2, 1), 1e-9), list[np.ndarray]()
        self._hear(prompt[None, -4 * _SPANS[-1] :])

    def add(self, tokens: np.ndarray) -> None:
        self.unheard.append(tokens)
        if len(self.unheard) == _EVERY:
            self._hear(np.array(self.unheard).T)
            self.unheard = []

    def select(self, rows: np.ndarray) -> Self:
        chosen = copy(self)
        chosen.counts, chosen.bias = self.counts[rows], self.bias[rows]
        chosen.unheard = [tokens[rows] for tokens in self.unheard]
        return chosen

    def _hear(self, ids: np.ndarray) -> None:
        weights = np.exp(np.arange(-ids.shape[1], 1) / _SPANS[:, None])
        self.counts = self.counts * weights[:, :1] + weights[:, 1:] @ self.traits[ids]
        self.totals = self.totals * weights[:, :1] + weights[:, 1:].sum(axis=1, keepdims=True)
        shares = np.log(self.counts / self.totals + _RAREST)
        self.bias = self.strength * (shares[:, 1] - shares[:, 0]) @ self.traits.T
