"""A pull towards the piece so far, so that a continuation does not wander off.

Two running averages count each trait of the tokens, such as a key or a length of shift: one over
the last phrase, and one over minutes. A trait that the phrase has too little of becomes more
likely, and one that it has too much of, as in a trill that will not end, less. The number of keys
that sound is held likewise, by making releases more or less likely.
"""

from copy import copy
from typing import Self

import numpy as np

from music_transformer.tokens.base import Traits

# In tokens. The long average forgets new music slowly, or it would follow the model's own drift.
_PRIMER_SPANS, _SPANS = np.array([250, 4000]), np.array([250, 40_000])
_PRIMER_WEIGHT = 10  # a short primer counts this many times over, or the new notes soon outvote it
_RAREST = 0.004  # added to each share, so that a trait never heard has a finite pull
_SOUNDING_WEIGHT = 2.0
_EVERY = 4  # tokens between updates


class Anchor:
    def __init__(self, traits: Traits, strength: float, prompt: np.ndarray, rows: int) -> None:
        self.traits, self.strength, self.unheard = traits, strength, list[np.ndarray]()
        self.pulls = np.vstack([traits.of_token.T, -_SOUNDING_WEIGHT * (traits.keys_down < 0)])
        self.floors = np.append(np.full(traits.of_token.shape[1], _RAREST), 1)
        self.counts, self.totals = np.zeros((rows, 2, len(self.pulls))), np.full((2, 1), 1e-9)
        heard = 4 * _PRIMER_SPANS[-1]
        self.sounding = np.full((rows, 1), traits.keys_down[prompt[:-heard]].sum())
        self._hear(prompt[None, -heard:], _PRIMER_SPANS)
        weight = np.clip(_SPANS[-1] / self.totals[1], 1, _PRIMER_WEIGHT)
        self.counts[:, 1] *= weight
        self.totals[1] *= weight

    def add(self, tokens: np.ndarray) -> None:
        self.unheard.append(tokens)
        if len(self.unheard) == _EVERY:
            self._hear(np.array(self.unheard).T, _SPANS)
            self.unheard = []

    def select(self, rows: np.ndarray) -> Self:
        chosen = copy(self)
        chosen.counts, chosen.sounding = self.counts[rows], self.sounding[rows]
        chosen.bias, chosen.unheard = self.bias[rows], [tokens[rows] for tokens in self.unheard]
        return chosen

    def _hear(self, ids: np.ndarray, spans: np.ndarray) -> None:
        weights = np.exp(np.arange(-ids.shape[1], 1) / spans[:, None])
        changes = self.traits.keys_down[ids]
        sounding = self.sounding + changes.cumsum(axis=1)
        self.sounding = self.sounding + changes.sum(axis=1, keepdims=True)
        self.counts *= weights[:, :1]
        self.counts[..., :-1] += weights[:, 1:] @ self.traits.of_token[ids]
        self.counts[..., -1] += sounding @ weights[:, 1:].T
        self.totals = self.totals * weights[:, :1] + weights[:, 1:].sum(axis=1, keepdims=True)
        shares = np.log(self.counts / self.totals + self.floors)
        lack = shares[:, 1] - shares[:, 0]
        self.bias = self.strength * (lack + lack * abs(lack)) @ self.pulls  # the far pull hardest
