"""From a packed piece to a training example, for the schemes that are streams of ids."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from music_transformer.config import DataConfig
from music_transformer.datasets import augmentation
from music_transformer.midi.piece import Piece
from music_transformer.tokens import BandTokenizer, ChoraleTokenizer, PerformanceTokenizer
from music_transformer.tokens.base import Columns
from music_transformer.tokens.performance.attributes import NO_ATTRIBUTES, UNTOLD, Attributes
from music_transformer.tokens.performance.given import NOTHING, Given
from music_transformer.tokens.performance.tokenizer import MELODY_PART
from music_transformer.tokens.stream import State, StreamTokenizer

# For a model that is given notes: shares of its examples.
_ACCOMPANYING = 0.85  # of those that have a melody; the rest fill gaps
_NOTHING_GIVEN = 0.07  # so that it can also go on alone
_NO_INTRODUCTION = 0.15  # as a user's tune has none
_GAP_SECONDS = 1.0, 10.0
_OPENING_SECONDS = 12  # about a crop's length
_LEAD_IN = 0.02  # seconds

# For a model that is told attributes.
_TOLD = 0.55  # of the music, so that it can also do without
_LEFT_OUT = 0.1  # the chance that one of them stays untold even there
_REDRAWN = 1 / 64  # the chance, at each change of the attributes, that those two are drawn anew


class Example(NamedTuple):
    """Tokens to learn or to score, and the state to read them with, which holds any given notes."""

    ids: np.ndarray
    state: State


def make_example(
    tokenizer: StreamTokenizer,
    columns: Columns,
    random: np.random.Generator,
    augment: DataConfig | None = None,
) -> Example:
    """The piece as it is, or augmented as far as `augment` says."""
    if isinstance(tokenizer, PerformanceTokenizer):
        return _performance_example(tokenizer, columns, random, augment)
    if augment and isinstance(tokenizer, ChoraleTokenizer):
        piece = augmentation.transposed(tokenizer.packed_notes(columns), augment, random)
        ids = tokenizer.encode_prepared(piece)
    elif augment and isinstance(tokenizer, BandTokenizer):
        events = tokenizer.packed_events(columns)
        events = augmentation.augmented_events(tokenizer.events, events, augment, random)
        ids = tokenizer.to_tokens(events)
    else:
        ids = tokenizer.unpack(columns)
    return Example(ids, tokenizer.state())


def _performance_example(
    tokenizer: PerformanceTokenizer,
    columns: Columns,
    random: np.random.Generator,
    augment: DataConfig | None,
) -> Example:
    piece, given = tokenizer.packed_notes(columns), NOTHING
    if augment:
        piece = augmentation.augmented_performance(piece, augment, random)
    if tokenizer.config.given:
        if augment:
            piece = _perhaps_without_introduction(piece, random)
        piece, given = _choose_given(piece, random)
    attributes = NO_ATTRIBUTES
    if augment and tokenizer.config.attributes:
        attributes = _partly_told(Attributes.coming(piece), random)
    return Example(tokenizer.encode_prepared(piece), tokenizer.state(given, attributes))


def _partly_told(attributes: Attributes, random: np.random.Generator) -> Attributes:
    """Stretches of a minute or two are told, or not, as a whole."""
    changes, count = attributes.labels.shape
    stretch = np.cumsum(random.random(changes) < _REDRAWN)
    stretches = stretch[-1] + 1
    is_told = random.random((stretches, 1)) < _TOLD
    is_kept = random.random((stretches, count)) >= _LEFT_OUT
    labels = np.where((is_told & is_kept)[stretch], attributes.labels, UNTOLD)
    return replace(attributes, labels=labels)


def _perhaps_without_introduction(piece: Piece, random: np.random.Generator) -> Piece:
    """At times, a short stretch that opens with a note of the melody."""
    melody_onsets = piece.start[piece.part == MELODY_PART]
    if not len(melody_onsets) or random.random() >= _NO_INTRODUCTION:
        return piece
    begin = random.choice(melody_onsets) - _LEAD_IN
    inside = (piece.start >= begin) & (piece.start < begin + _OPENING_SECONDS)
    return piece[inside].retimed(shift=-begin)


def _choose_given(piece: Piece, random: np.random.Generator) -> tuple[Piece, Given]:
    """The notes to learn, and those that are given: a melody, or what lies beyond each gap."""
    is_melody = piece.part == MELODY_PART
    if is_melody.any() and not is_melody.all() and random.random() < _ACCOMPANYING:
        piece, given = piece[~is_melody], Given.melody(piece[is_melody])
    else:  # each gap ends where the next begins
        stops = random.uniform(*_GAP_SECONDS, int(piece.duration) + 1).cumsum()
        given = Given.beyond(piece, stops[stops < piece.duration])
    return piece, NOTHING if random.random() < _NOTHING_GIVEN else given
