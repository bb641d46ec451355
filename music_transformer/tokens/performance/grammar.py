"""Which performance events may come next.

Most rules are tables, since a sampling step pays by the NumPy call and a lookup is only one.
"""

import numpy as np

from music_transformer.tokens.performance.codec import (
    END,
    LEVELS,
    OFF,
    OFFS,
    ONS,
    START,
    VELOCITIES,
    VELOCITY,
    VOCABULARY,
)
from music_transformer.tokens.performance.keyboard import Moments

_AFTER_TOKEN = np.ones((VOCABULARY, VOCABULARY), bool)
_AFTER_TOKEN[:, START] = False
_AFTER_TOKEN[VELOCITIES, OFF:] = False  # a velocity leads to an onset

_NO_LEVEL = LEVELS
_AT_LEVEL = np.ones((LEVELS + 1, VOCABULARY), bool)
_AT_LEVEL[np.arange(LEVELS), VELOCITY + np.arange(LEVELS)] = False  # a velocity is a change
_AT_LEVEL[_NO_LEVEL, ONS] = False  # the first onset has one

_WITH_KEYS_DOWN = np.ones((129, VOCABULARY), bool)
_WITH_KEYS_DOWN[1:, END] = False  # a piece ends in silence
_WITH_KEYS_DOWN[128, VELOCITIES] = False  # no onset could follow


def allowed_tokens(now: Moments) -> np.ndarray:
    """(moments, vocabulary)"""
    allowed = _AFTER_TOKEN.take(now.token, axis=0)
    allowed &= _AT_LEVEL.take(np.where(now.has_level, now.level, _NO_LEVEL), axis=0)
    allowed &= _WITH_KEYS_DOWN.take(now.keys_down, axis=0)
    allowed[:, ONS] &= ~now.sounding
    allowed[:, OFFS] &= now.sounding & (now.age > 0)  # a note lasts a step at least
    return allowed
