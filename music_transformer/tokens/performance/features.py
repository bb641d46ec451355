"""What the model is told beside each performance event, and the state that works it out."""

from functools import cache

import numpy as np

from music_transformer.config import Layout, TokenizerConfig
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.performance import echo, given_features
from music_transformer.tokens.performance.codec import (
    LEVELS,
    OFFS,
    ONS,
    SHIFTS,
    STEPS,
    VELOCITIES,
    VOCABULARY,
)
from music_transformer.tokens.performance.given import WINDOW, Given
from music_transformer.tokens.performance.grammar import allowed_tokens
from music_transformer.tokens.performance.keyboard import Keyboard, KeyboardSnapshot, Moments
from music_transformer.tokens.stream import State

_WIDEST_INTERVAL = 48  # semitones
_LONGEST_WAIT = 160  # steps
_HIGHEST_RANK = 24
_AGE = (6 * np.log2(1 + np.arange(2048) / 4)).astype(np.int16)  # by steps: coarser when older
_AGES = int(_AGE[-1]) + 1

_LABELS = FeatureTable(
    velocity=LEVELS,
    last_pitch=128,
    last_interval=2 * _WIDEST_INTERVAL + 1,
    wait=_LONGEST_WAIT + 1,  # since the last onset
)
_BUCKETS = FeatureTable(
    nothing=1,  # for the tokens that a plane says nothing of
    on_interval=2 * _WIDEST_INTERVAL + 1,  # from the last pitch
    on_recency=_AGES,  # since this key's last onset
    off_length=_AGES,  # that the note would have
    off_rank=_HIGHEST_RANK + 1,  # among the sounding notes, oldest first
    shift_wait=_LONGEST_WAIT + 1,  # since the last onset, after this shift
    velocity_change=2 * LEVELS - 1,
)


@cache
def label_table(config: TokenizerConfig) -> FeatureTable:
    table = _LABELS
    if config.echo:
        table += echo.LABELS
    if config.given:
        table += given_features.LABELS
    return table


@cache
def bucket_table(config: TokenizerConfig) -> FeatureTable:
    table = _BUCKETS
    if config.echo:
        table += echo.BUCKETS
    if config.given:
        table += given_features.BUCKETS
    return table


def layout(config: TokenizerConfig) -> Layout:
    sizes = VOCABULARY, label_table(config).size, bucket_table(config).size
    if config.given:
        return Layout(*sizes, given=given_features.NOTE_FEATURES.size, given_window=WINDOW)
    return Layout(*sizes)


# Lookups from the present value to the bucket of each next token: one NumPy call for a step.
_keys, _levels = np.arange(128, dtype=np.int16), np.arange(LEVELS, dtype=np.int16)
_waits = np.arange(_LONGEST_WAIT + 1)[:, None] + STEPS[SHIFTS]
_INTERVAL = centred(_keys - _keys[:, None], _WIDEST_INTERVAL)
_ON_INTERVAL = _BUCKETS["on_interval"] + _INTERVAL
_ON_RECENCY = _BUCKETS["on_recency"] + _AGE
_OFF_LENGTH = _BUCKETS["off_length"] + _AGE
_OFF_RANK = _BUCKETS["off_rank"] + np.arange(_HIGHEST_RANK + 1, dtype=np.int16)
_SHIFT_WAIT = (_BUCKETS["shift_wait"] + np.minimum(_waits, _LONGEST_WAIT)).astype(np.int16)
_VELOCITY_CHANGE = _BUCKETS["velocity_change"] + centred(_levels - _levels[:, None], LEVELS - 1)


def _labels(now: Moments) -> Arrays:
    """Each label's value, (moments,)."""
    return {
        "velocity": now.level,
        "last_pitch": now.pitch,
        "last_interval": _INTERVAL[now.previous_pitch, now.pitch],
        "wait": np.minimum(now.wait, _LONGEST_WAIT),
    }


def _buckets(now: Moments) -> np.ndarray:
    """(moments, planes, vocabulary). A token's logit gets a score from each plane."""
    planes = np.zeros((len(now.token), 2, VOCABULARY), np.int16)
    planes[:, 0, ONS] = _ON_INTERVAL.take(now.pitch, axis=0)
    planes[:, 1, ONS] = _ON_RECENCY.take(now.age, mode="clip")
    planes[:, 0, OFFS] = _OFF_LENGTH.take(now.age, mode="clip")
    planes[:, 1, OFFS] = _OFF_RANK.take(now.rank, mode="clip")
    planes[:, 0, SHIFTS] = _SHIFT_WAIT.take(now.wait, axis=0, mode="clip")
    planes[:, 0, VELOCITIES] = _VELOCITY_CHANGE.take(now.level, axis=0)
    return planes


class PerformanceState(State[KeyboardSnapshot]):
    def __init__(self, config: TokenizerConfig, given: Given) -> None:
        """All rows share the given notes, which only `config.given` shows to the model."""
        self.label_table = label_table(config)
        self.bucket_table = bucket_table(config)
        self.keyboard = Keyboard()
        self.given = given
        self.echo = echo.EchoFeatures(self.bucket_table) if config.echo else None
        self.conditioning = (
            given_features.GivenFeatures(given, self.bucket_table) if config.given else None
        )

    def read(self, ids: np.ndarray) -> Arrays:
        # The echo needs the keyboard as it stands before these tokens.
        hints = self.echo.read(ids, self.keyboard) if self.echo else None
        now = self.keyboard.read(ids)
        labels, planes = _labels(now), [_buckets(now)]
        arrays = {"keys": now.sounding, "allowed": allowed_tokens(now)}
        if self.echo and hints is not None:
            labels |= self.echo.labels(hints)
            planes.append(self.echo.buckets(hints, now))
        if self.conditioning:
            shown = self.conditioning.read(now)
            labels |= shown.labels
            planes.append(shown.buckets)
            arrays["given"] = shown.notes

        arrays["labels"] = self.label_table.rows(labels)
        arrays["buckets"] = np.concatenate(planes, axis=1) if len(planes) > 1 else planes[0]
        return {name: array.reshape(ids.shape + array.shape[1:]) for name, array in arrays.items()}

    def skip(self, ids: np.ndarray) -> None:
        if self.echo:
            self.echo.skip(ids, self.keyboard)
        self.keyboard.skip(ids)

    def forget(self) -> None:
        if self.echo:
            self.echo.forget()

    def snapshots(self) -> list[KeyboardSnapshot]:
        return self.keyboard.snapshots()
