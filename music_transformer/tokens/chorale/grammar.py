"""Which chorale tokens may come next: any pitch or a rest, and the end only after a bass."""

import numpy as np

from music_transformer.tokens.chorale.codec import END, START, VOCABULARY


def allowed_tokens(next_voice: np.ndarray) -> np.ndarray:
    """(..., vocabulary)"""
    allowed = np.ones((*next_voice.shape, VOCABULARY), bool)
    allowed[..., START] = False
    allowed[..., END] = next_voice == 0
    return allowed
