"""Drawing tokens from logits."""

import math

import numpy as np

from music_transformer.config import Sampling, require

_TINY = np.finfo(float).tiny


def draw(
    logits: np.ndarray,
    allowed: np.ndarray,
    sampling: Sampling,
    random: np.random.Generator,
    top_p_among: slice = slice(None),
) -> np.ndarray:
    """One allowed token for each row of (batch, vocabulary).

    Every filter keeps the likeliest token, and any that ties with the last one kept. Top-p cuts
    only the tokens `top_p_among`, which together stay as likely as they were.
    """
    scores = np.where(allowed, logits, -np.inf)
    best = scores.max(axis=1, keepdims=True)
    require(math.isfinite(best.sum()), "the model's output is not finite: it is damaged")
    if sampling.temperature == 0:
        return scores.argmax(axis=1)

    weights = np.exp((scores - best) / np.float64(sampling.temperature))  # the likeliest weighs 1
    if sampling.min_p:
        weights *= weights >= sampling.min_p
    if sampling.top_k:
        weights *= weights >= _descending(weights)[:, : sampling.top_k][:, -1:]
    if sampling.top_p < 1:
        _keep_top_p(weights[:, top_p_among], sampling.top_p)
    running = weights.cumsum(axis=1)
    chosen = random.random((len(weights), 1)) * running[:, -1:]
    return (running > chosen).argmax(axis=1)


def _descending(weights: np.ndarray) -> np.ndarray:
    """Sorting the weights to find a threshold is far quicker than sorting the tokens."""
    return np.sort(weights)[:, ::-1]


def _keep_top_p(weights: np.ndarray, top_p: float) -> None:
    """In place. The weights that are kept take over those of the rest."""
    top = _descending(weights)
    running = top.cumsum(axis=1)
    total = running[:, -1:]
    last = (running >= top_p * total).argmax(axis=1)
    weights *= weights >= top[np.arange(len(top)), last, None]
    weights *= total / np.maximum(weights.sum(axis=1, keepdims=True), _TINY)
