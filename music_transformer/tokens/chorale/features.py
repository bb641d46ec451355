"""What the model is told beside each chorale token, and the state that works it out."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.config import Layout, TokenizerConfig
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.chorale import echo
from music_transformer.tokens.chorale.codec import REST, VOCABULARY, VOICES
from music_transformer.tokens.chorale.grammar import allowed_tokens
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.stream import State

RECENT_SIXTEENTHS = 32  # that a snapshot holds
_BAR = 16 * VOICES  # tokens
_WIDEST_INTERVAL = 24  # semitones
_NO_INTERVAL = 2 * _WIDEST_INTERVAL + 1  # with a rest on either side
_PITCH_OF_REST = -1000  # far enough from every pitch to have a relative embedding of its own

# "Own" is the voice that the next token belongs to.
_LABELS = FeatureTable(place_in_bar=_BAR, own_last_pitch=REST + 1)
_BUCKETS = FeatureTable(
    interval_from_own_last=_NO_INTERVAL + 1, interval_from_last_token=_NO_INTERVAL + 1
)


@cache
def label_table(config: TokenizerConfig) -> FeatureTable:
    table = _LABELS
    if config.echo:
        table += echo.LABELS
    return table


@cache
def bucket_table(config: TokenizerConfig) -> FeatureTable:
    table = _BUCKETS
    if config.echo:
        table += echo.BUCKETS
    return table


def layout(config: TokenizerConfig) -> Layout:
    return Layout(VOCABULARY, label_table(config).size, bucket_table(config).size)


_INTERVAL = centred(np.arange(VOCABULARY) - np.arange(REST + 1)[:, None], _WIDEST_INTERVAL)
_INTERVAL[REST] = _INTERVAL[:, REST:] = _NO_INTERVAL  # (from a pitch or a rest, to each token)


class ChoraleSnapshot(NamedTuple):
    clock: int  # in tokens, four to a sixteenth
    recent: np.ndarray  # the tokens of the last RECENT_SIXTEENTHS, so the first is the own voice's


class ChoraleState(State[ChoraleSnapshot]):
    def __init__(self, config: TokenizerConfig) -> None:
        self.label_table = label_table(config)
        self.bucket_table = bucket_table(config)
        self.recent = np.full((1, VOICES * RECENT_SIXTEENTHS), REST)
        self.tokens = np.zeros(1, np.int64)  # that have been read, with the start token
        self.echo = echo.EchoFeatures() if config.echo else None

    def read(self, ids: np.ndarray) -> Arrays:
        pitches = np.minimum(np.append(self.recent[:, 1 - VOICES :], ids, axis=1), REST)
        chord = sliding_window_view(pitches, VOICES, axis=1)  # (batch, tokens, voices), newest last
        own_last, last = chord[..., 0], chord[..., -1]
        place = self._advance(ids)  # of each token, where the start token's is -1
        next_place = place + 1

        # Labels are (batch, tokens), and buckets (batch, tokens, vocabulary).
        labels = {"place_in_bar": next_place % _BAR, "own_last_pitch": own_last}
        buckets = {
            "interval_from_own_last": _INTERVAL[own_last],
            "interval_from_last_token": _INTERVAL[last],
        }
        if self.echo:
            echo_labels, echo_buckets = self.echo.read(ids, place % VOICES)
            labels |= echo_labels
            buckets |= echo_buckets

        sounding = np.zeros((*ids.shape, REST + 1), bool)
        np.put_along_axis(sounding, chord, True, axis=2)
        pitch = np.where(last == REST, _PITCH_OF_REST, last)
        return {
            "labels": self.label_table.rows(labels),
            "keys": sounding[..., :REST],
            "buckets": self.bucket_table.planes(buckets),
            "allowed": allowed_tokens(next_place % VOICES),
            "marks": np.stack([place // VOICES, pitch, place % VOICES], axis=2),
        }

    def skip(self, ids: np.ndarray) -> None:
        place = self._advance(ids)
        if self.echo:
            self.echo.extend(ids, place % VOICES)

    def forget(self) -> None:
        if self.echo:
            self.echo.history.forget()

    def snapshots(self) -> list[ChoraleSnapshot]:
        rows = zip(self.tokens.tolist(), self.recent, strict=True)
        return [ChoraleSnapshot(tokens - 1, recent) for tokens, recent in rows]

    def _advance(self, ids: np.ndarray) -> np.ndarray:
        """Returns each token's place in the grid."""
        count = ids.shape[1]
        place = self.tokens[:, None] + np.arange(-1, count - 1)
        self.recent = np.append(self.recent, ids, axis=1)[:, count:]
        self.tokens = self.tokens + count
        return place
