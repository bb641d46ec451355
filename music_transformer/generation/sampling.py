"""Drawing tokens from logits."""

import numpy as np

from music_transformer.config import Sampling, require


def draw(
    logits: np.ndarray, allowed: np.ndarray, sampling: Sampling, random: np.random.Generator
) -> np.ndarray:
    """One allowed token for each row of (batch, vocabulary). Every filter keeps the likeliest."""
    scores = np.where(allowed, logits, -np.inf).astype(np.float64)
    order = (-scores).argsort(axis=1)
    rows = np.arange(len(scores))
    scores = scores[rows[:, None], order[:, : sampling.top_k or None]]
    require(np.isfinite(scores[:, 0]).all(), "the model's output is not finite: it is damaged")
    if sampling.temperature == 0:
        return order[:, 0]
    weights = np.exp((scores - scores[:, :1]) / sampling.temperature)  # the likeliest weighs 1
    if sampling.min_p:
        weights[weights < sampling.min_p] = 0
    running = weights.cumsum(axis=1)
    last = (running < sampling.top_p * running[:, -1:]).sum(axis=1)
    point = random.random(len(rows)) * running[rows, last]
    return order[rows, (running <= point[:, None]).sum(axis=1)]
