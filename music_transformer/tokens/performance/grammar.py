"""Which performance events may come next, as tables: a sampling step pays by the NumPy call."""

import numpy as np

from music_transformer.tokens.performance.codec import (
    END,
    LEVELS,
    OFF,
    ONS,
    START,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)
from music_transformer.tokens.performance.keyboard import Moments

_NO_LEVEL = LEVELS
_SILENCE, _SOME_KEYS, _ALL_KEYS = range(3)


def _rules() -> np.ndarray:
    """(whether the last token is a velocity, the level, how many keys are down, vocabulary)"""
    allowed = np.ones((2, LEVELS + 1, 3, VOCABULARY), bool)
    level = np.arange(LEVELS)
    allowed[..., START] = False
    allowed[1, ..., OFF:] = False  # a velocity leads to an onset
    allowed[:, level, :, VELOCITY + level] = False  # a velocity is a change
    allowed[:, _NO_LEVEL, :, ONS] = False  # the first onset has one
    allowed[:, :, _SOME_KEYS:, END] = False  # a piece ends in silence
    allowed[:, :, _ALL_KEYS, VELOCITIES] = False  # no onset could follow
    return allowed


# All but the rules for single keys: one that is up may be struck, and one that is down lifted.
ALLOWED = _rules().reshape(-1, VOCABULARY)  # by situation
_AFTER_TOKEN = np.zeros(VOCABULARY, np.int16)
_AFTER_TOKEN[VELOCITIES] = len(ALLOWED) // 2
_WITH_KEYS_DOWN = np.array([_SILENCE, *[_SOME_KEYS] * 127, _ALL_KEYS], np.int16)


def situation(now: Moments) -> np.ndarray:
    """Each moment's row of `ALLOWED`."""
    level = np.where(now.has_level, now.level, _NO_LEVEL)
    return _AFTER_TOKEN.take(now.token) + 3 * level + _WITH_KEYS_DOWN.take(now.keys_down)
