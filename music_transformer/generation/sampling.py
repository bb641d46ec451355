"""Drawing tokens from logits."""

import math

import numpy as np

from music_transformer.config import Sampling, require


def draw(
    logits: np.ndarray, allowed: np.ndarray, sampling: Sampling, random: np.random.Generator
) -> np.ndarray:
    """One allowed token for each row of (batch, vocabulary).

    Every filter keeps the likeliest token, and any that ties with the last one kept.
    """
    scores = np.where(allowed, logits, -np.inf)
    best = scores.max(axis=1, keepdims=True)
    require(math.isfinite(best.sum()), "the model's output is not finite: it is damaged")
    if sampling.temperature == 0:
        return scores.argmax(axis=1)

    weights = np.exp((scores - best) / np.float64(sampling.temperature))  # the likeliest weighs 1
    if sampling.min_p:
        weights *= weights >= sampling.min_p
    weights *= weights >= _least_kept(weights, sampling)
    running = weights.cumsum(axis=1)
    chosen = random.random((len(weights), 1)) * running[:, -1:]
    return (running > chosen).argmax(axis=1)


def _least_kept(weights: np.ndarray, sampling: Sampling) -> np.ndarray:
    """The smallest weight that top-k and top-p keep, (batch, 1).

    Sorting the weights to find it is far quicker than sorting the tokens.
    """
    top = np.sort(weights)[:, ::-1][:, : sampling.top_k or None]
    running = top.cumsum(axis=1)
    last = (running >= sampling.top_p * running[:, -1:]).argmax(axis=1)
    return top[np.arange(len(top)), last, None]
