"""What the model is told beside each of MidiTok's tokens, and the state that works it out."""

from functools import cache
from typing import Self

import numpy as np

from music_transformer.config import Layout, TokenizerConfig
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.miditok import echo
from music_transformer.tokens.miditok.ensemble import OLDEST, Ensemble, Passage, Recency
from music_transformer.tokens.miditok.events import (
    INSTRUMENTS,
    KINDS,
    STEPS,
    TICKS,
    Kind,
    events_of,
)
from music_transformer.tokens.miditok.grammar import allowed_tokens
from music_transformer.tokens.stream import State

_WIDEST_INTERVAL = 24  # semitones
_PLACES = 192  # of four ticks each
_FOUR_BEATS = 4 * STEPS
_AGE = (3 * np.log2(1 + np.arange(OLDEST + 1) / 8)).astype(np.int16)  # coarser when older
_AGE[-1] += 1  # never, or as good as
_AGES = int(_AGE[-1]) + 1

_LABELS = FeatureTable(
    place_in_bar=_PLACES,
    step_in_beat=STEPS,
    instrument=len(INSTRUMENTS),
    last_pitch=128,  # of this instrument
)
_BUCKETS = FeatureTable(
    nothing=1,  # for the tokens that a plane says nothing of
    echo_votes=len(KINDS) * echo.VOTES,  # for each kind of token
    recency=len(KINDS) * _AGES,  # likewise
    pitch_interval=2 * _WIDEST_INTERVAL + 1,  # from the instrument's last
    pitch_class_recency=_AGES,  # on any instrument
    time_move=_FOUR_BEATS + 1,  # how far on a position is, or where in four beats a shift lands
)


@cache
def label_table(config: TokenizerConfig) -> FeatureTable:
    echo_labels = echo.label_table(events_of(config.name))
    table = _LABELS
    table += echo_labels if config.echo else echo_labels.unused()
    return table


@cache
def bucket_table(config: TokenizerConfig) -> FeatureTable:
    return _BUCKETS


def layout(config: TokenizerConfig) -> Layout:
    return Layout(len(events_of(config.name)), label_table(config).size, bucket_table(config).size)


_keys = np.arange(128, dtype=np.int16)
_PITCH_INTERVAL = _BUCKETS["pitch_interval"] + centred(_keys - _keys[:, None], _WIDEST_INTERVAL)
_CLASS_RECENCY = _BUCKETS["pitch_class_recency"] + _AGE
_CLASS_OF_KEY = np.arange(128) % 12


@cache
def _starts_by_kind(scheme: str, feature: str) -> np.ndarray:
    """Each token's first bucket, in a feature that has equally many for each kind of token."""
    each = _BUCKETS.sizes[feature] // len(KINDS)
    return (_BUCKETS[feature] + each * events_of(scheme).kind).astype(np.int16)


class BandState(State[Ensemble]):
    """It reads a row at a time, since each row has its own instruments."""

    def __init__(self, config: TokenizerConfig) -> None:
        self.label_table = label_table(config)
        self.bucket_table = bucket_table(config)
        self.events = events_of(config.name)
        self.ensembles = [Ensemble(self.events)]
        self.echo = echo.EchoFeatures(self.events) if config.echo else None

    def read(self, ids: np.ndarray) -> Arrays:
        rows = [self.read_row(row, tokens) for row, tokens in enumerate(ids)]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def read_row(self, row: int, ids: np.ndarray) -> Arrays:
        passage, recency = self.ensembles[row].read(ids)
        step = passage.place // passage.timeline.step_ticks  # since the bar began
        labels = {
            "place_in_bar": np.minimum(passage.place // 4, _PLACES - 1),
            "step_in_beat": step % STEPS,
            "instrument": passage.instrument,
            "last_pitch": passage.pitch,
        }
        buckets = self._buckets(passage, recency, step)
        if self.echo:
            echo_labels, votes = self.echo.read(row, passage)
            labels |= echo_labels
            votes += _starts_by_kind(self.events.scheme, "echo_votes")
            buckets = np.concatenate([buckets, votes[:, None]], axis=1)
        return {
            "labels": self.label_table.rows(labels),
            "keys": recency.pitch_age < TICKS,
            "buckets": buckets,
            "allowed": allowed_tokens(self.events, passage, recency.held),
        }

    def _buckets(self, passage: Passage, recency: Recency, step: np.ndarray) -> np.ndarray:
        """(tokens, planes, vocabulary). A token's logit gets a score from each plane."""
        events = self.events
        pitches, positions, shifts = events[Kind.PITCH], events[Kind.POSITION], events[Kind.SHIFT]
        class_age = recency.pitch_age[:, :120].reshape(-1, 10, 12).min(axis=1)
        token_age = _AGE.take(recency.token_age, mode="clip")

        planes = np.zeros((len(step), 3, len(events)), np.int16)
        planes[:, 0] = _starts_by_kind(events.scheme, "recency") + token_age
        planes[:, 1, pitches] = _PITCH_INTERVAL.take(passage.pitch, axis=0)
        planes[:, 2, pitches] = _CLASS_RECENCY.take(class_age.take(_CLASS_OF_KEY, axis=1))
        if events.has(Kind.POSITION):
            ahead = abs(events.value[positions] - step[:, None])
            planes[:, 1, positions] = _BUCKETS["time_move"] + np.minimum(ahead, _FOUR_BEATS)
        else:
            lands = step[:, None] + events.value[shifts]
            planes[:, 1, shifts] = _BUCKETS["time_move"] + lands % _FOUR_BEATS
        return planes

    def skip(self, ids: np.ndarray) -> None:
        for row, tokens in enumerate(ids):
            self.skip_row(row, tokens)

    def skip_row(self, row: int, ids: np.ndarray) -> None:
        if ids.size:
            passage = self.ensembles[row].skip(ids)
            if self.echo:
                self.echo.extend(row, passage)

    def forget(self) -> None:
        if self.echo:
            self.echo.history.forget()

    def select(self, rows: np.ndarray) -> Self:
        chosen = super().select(rows)
        chosen.ensembles = [self.ensembles[row].copy() for row in rows]
        return chosen

    def snapshots(self) -> list[Ensemble]:
        return self.ensembles
