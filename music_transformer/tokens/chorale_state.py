"""The note state of chorale tokens, and their grammar."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.config import Layout
from music_transformer.tokens.base import Arrays, State

VOICES, REST, START, END, VOCABULARY = 4, 128, 129, 130, 131
BAR = 16 * VOICES  # tokens
LONGEST_NOTE = 32  # sixteenths, when writing
_LEAP = 24
_LEAPS = 2 * _LEAP + 2  # the last stands for a rest on either side
_PITCH_OF_REST = -1000  # far enough from every pitch to have a relative embedding of its own
LAYOUT = Layout(VOCABULARY, BAR + REST + 1, 2 * _LEAPS)


class ChoraleState(State):
    """The grammar: any pitch or a rest, and the piece ends only after a bass."""

    def __init__(self) -> None:
        self.recent = np.full((1, VOICES * LONGEST_NOTE), REST)
        self.count = np.zeros(1, np.int64)

    def skip(self, ids: np.ndarray) -> None:
        self.recent = np.append(self.recent, ids, axis=1)[:, ids.shape[1] :]
        self.count = self.count + ids.shape[1]

    def read(self, ids: np.ndarray) -> Arrays:
        heard = np.minimum(np.append(self.recent[:, 1 - VOICES :], ids, axis=1), REST)
        chord = sliding_window_view(heard, VOICES, axis=1)  # (batch, tokens, voices), newest last
        place = self.count[:, None] + np.arange(ids.shape[1])  # of the next token, after START
        self.skip(ids)
        voice, own, above = place % VOICES, chord[..., 0], chord[..., -1]
        keys = np.zeros((*ids.shape, REST + 1), bool)
        np.put_along_axis(keys, chord, True, axis=2)
        origin, candidate = np.stack([own, above], axis=2)[..., None], np.arange(VOCABULARY)
        leap = np.clip(candidate - origin, -_LEAP, _LEAP) + _LEAP
        buckets = np.where((origin == REST) | (candidate >= REST), _LEAPS - 1, leap)
        allowed = np.ones((*ids.shape, VOCABULARY), bool)
        allowed[..., START], allowed[..., END] = False, voice == 0
        pitch = np.where(above == REST, _PITCH_OF_REST, above)
        return {
            "labels": np.stack([place % BAR, BAR + own], axis=2),
            "keys": keys[..., :REST],
            "buckets": (buckets + [[0], [_LEAPS]]).astype(np.int16),
            "allowed": allowed,
            "marks": np.stack([(place - 1) // VOICES, pitch, (place - 1) % VOICES], axis=2),
        }
