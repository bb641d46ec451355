"""What the model is told beside each performance event, and the state that works it out.

It does so in two stages. The *compact* features are a few hundred bytes a token. All that the model
reads is then looked up in tables, which training does on its device.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from music_transformer.config import Layout, TokenizerConfig
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.performance import attributes, echo, given_features, grammar
from music_transformer.tokens.performance.attributes import Attributes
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
from music_transformer.tokens.performance.keyboard import Keyboard, KeyboardSnapshot, Moments
from music_transformer.tokens.stream import LookUp, State, look_up

_WIDEST_INTERVAL = 48  # semitones
_LONGEST_WAIT = 160  # steps
_HIGHEST_RANK = 24
_AGE = (6 * np.log2(1 + np.arange(2048) / 4)).astype(np.int16)  # by steps: coarser when older
_AGES = int(_AGE[-1]) + 1
_ECHO_PLANES = slice(2, 2 + len(echo.ECHOES))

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
    if config.attributes:
        table += attributes.LABELS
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
_OFF_RANK = _BUCKETS["off_rank"] + np.arange(129, dtype=np.int16).clip(max=_HIGHEST_RANK)
_SHIFT_WAIT = (_BUCKETS["shift_wait"] + np.minimum(_waits, _LONGEST_WAIT)).astype(np.int16)
_VELOCITY_CHANGE = _BUCKETS["velocity_change"] + centred(_levels - _levels[:, None], LEVELS - 1)

# A key's state is one byte: twice the class of its age, and 1 more while it sounds.
_KEY_STATE = (2 * _AGE).astype(np.uint8)  # by steps
_age, _sounds = np.divmod(np.arange(2 * _AGES, dtype=np.int16), 2)
_ON_RECENCY = _BUCKETS["on_recency"] + _age
_OFF_LENGTH = _BUCKETS["off_length"] + _age
_SOUNDS = _sounds > 0
_MAY_END = _SOUNDS & (_age > 0)  # a note lasts a step at least


class _Tables(NamedTuple):
    """Those that depend on the config."""

    planes: np.ndarray  # by the last pitch: (planes, vocabulary), as far as it decides them
    echo: echo.Buckets | None
    first_labels: np.ndarray  # each label's first row


@cache
def _tables(config: TokenizerConfig) -> _Tables:
    count = 2 + len(echo.ECHOES) * config.echo + given_features.PLANES * config.given
    planes = np.zeros((128, count, VOCABULARY), np.int16)
    planes[:, 0, ONS] = _BUCKETS["on_interval"] + _INTERVAL
    of_echoes = echo.Buckets.of(bucket_table(config)) if config.echo else None
    if of_echoes is not None:
        planes[:, _ECHO_PLANES, SHIFTS] = of_echoes.first_shifts
    return _Tables(planes, of_echoes, np.array(list(label_table(config).starts.values())))


def _labels(now: Moments) -> Arrays:
    """Each label's value, (moments,)."""
    return {
        "velocity": now.level,
        "last_pitch": now.pitch,
        "last_interval": _INTERVAL[now.previous_pitch, now.pitch],
        "wait": np.minimum(now.wait, _LONGEST_WAIT),
    }


def _compact(now: Moments) -> Arrays:
    return {
        "situation": grammar.situation(now),
        "pitch": now.pitch,
        "level": now.level,
        "wait": np.minimum(now.wait, _LONGEST_WAIT),
        "key_state": _KEY_STATE.take(now.age, mode="clip") + now.sounding,
        "rank": now.rank,
    }


def expand(config: TokenizerConfig, compact: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
    """The arrays of `State.read`, from compact ones. They are all NumPy's or all PyTorch's."""
    arrays, tables = dict(compact), _tables(config)
    key_state, wait = arrays.pop("key_state"), arrays.pop("wait")
    sounding = look_up(_SOUNDS, key_state)
    allowed = look_up(grammar.ALLOWED, arrays.pop("situation"))
    allowed[..., ONS] &= ~sounding
    allowed[..., OFFS] &= look_up(_MAY_END, key_state)

    # (..., planes, vocabulary). A token's logit gets a score from each plane.
    planes = look_up(tables.planes, arrays.pop("pitch"))
    planes[..., 1, ONS] = look_up(_ON_RECENCY, key_state)
    planes[..., 0, OFFS] = look_up(_OFF_LENGTH, key_state)
    planes[..., 1, OFFS] = look_up(_OFF_RANK, arrays.pop("rank"))
    planes[..., 0, SHIFTS] = look_up(_SHIFT_WAIT, wait)
    planes[..., 0, VELOCITIES] = look_up(_VELOCITY_CHANGE, arrays.pop("level"))
    if tables.echo is not None:
        tables.echo.fill_planes(planes[..., _ECHO_PLANES, :], arrays, wait, look_up)
    if config.given:
        planes[..., -given_features.PLANES :, :] = arrays.pop("given_planes")
    return arrays | {"keys": sounding, "allowed": allowed, "buckets": planes}


def _by_row(arrays: Arrays, ids: np.ndarray) -> Arrays:
    return {name: array.reshape(ids.shape + array.shape[1:]) for name, array in arrays.items()}


class PerformanceState(State[KeyboardSnapshot]):
    def __init__(self, config: TokenizerConfig, given: Given, attributes: Attributes) -> None:
        """All rows share the given notes and the attributes. `config` says which the model sees."""
        self.config = config
        self.keyboard = Keyboard()
        self.given = given
        self.attributes = attributes
        self.echo = echo.EchoFeatures() if config.echo else None
        self.conditioning = (
            given_features.GivenFeatures(given, bucket_table(config)) if config.given else None
        )

    def read(self, ids: np.ndarray) -> Arrays:
        return _by_row(expand(self.config, self._read_moments(ids), look_up), ids)

    def read_compact(self, ids: np.ndarray) -> Arrays:
        return _by_row(self._read_moments(ids), ids)

    def _read_moments(self, ids: np.ndarray) -> Arrays:
        """The compact features, (moments, ...)."""
        # The echo needs the keyboard as it stands before these tokens.
        hints = self.echo.read(ids, self.keyboard) if self.echo else None
        now = self.keyboard.read(ids)
        labels, arrays = [_LABELS.side_by_side(_labels(now))], _compact(now)
        if hints is not None:
            labels.append(echo.labels(hints))
            arrays |= echo.compact(hints, now)
        if self.config.attributes:
            labels.append(self.attributes.at(now.clock))
        if self.conditioning:
            shown = self.conditioning.read(now)
            labels.append(given_features.LABELS.side_by_side(shown.labels))
            arrays |= {"given": shown.notes, "given_planes": shown.buckets}
        arrays["labels"] = np.concatenate(labels, axis=1) + _tables(self.config).first_labels
        return arrays

    def skip(self, ids: np.ndarray) -> None:
        if self.echo:
            self.echo.skip(ids, self.keyboard)
        self.keyboard.skip(ids)

    def forget(self) -> None:
        if self.echo:
            self.echo.forget()

    def snapshots(self) -> list[KeyboardSnapshot]:
        return self.keyboard.snapshots()
