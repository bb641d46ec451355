"""Typical inputs for a model of cells, from which the export sets the range of its 8-bit cache."""

import numpy as np

from music_transformer.tokens.base import Arrays
from music_transformer.tokens.cells.features import LABELS, STEP, VECTORS, fields
from music_transformer.tokens.cells.walk import step_inputs

_STEPS = 512


def random_steps() -> Arrays:
    """A batch of one, in which every label takes every value about as often as any other."""
    random, steps = np.random.default_rng(0), np.zeros((1, _STEPS), STEP)
    for name, size in LABELS.sizes.items():
        steps[name] = random.integers(size, size=_STEPS) * (random.random(_STEPS) < 0.7)
    fields(VECTORS, steps)[:] = random.random((_STEPS, VECTORS.size)) ** 4
    return step_inputs(steps)
