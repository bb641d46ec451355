"""Given notes: a melody to accompany, or the music that waits beyond a gap.

At every moment the decoder sees a window of them, placed by its own clock and not by counting
tokens. The encoder reads the window, and the nearest notes are part of the note state too.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import Layout
from music_transformer.midi.piece import Piece
from music_transformer.tokens import performance_echo
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.note_state import LEVELS
from music_transformer.tokens.performance_echo import EchoState
from music_transformer.tokens.performance_events import ONS, SHIFTS, STEPS, VELOCITIES, to_steps

WINDOW, _BEHIND = 10, 2  # notes; of a melody, these last have begun
_ABSENT, _MELODY, _BEYOND = range(3)
_FARTHEST, _TOGETHER, _NEAR, _BELOW, _ABOVE = 600, 3, 8, 60, 24
_SPAN = (3 * np.log2(1 + np.arange(_FARTHEST + 1) / 3)).astype(np.int64)
_SPANS = int(_SPAN[-1]) + 1
_OFFSET = np.concatenate([_SPANS - 1 - _SPAN[:0:-1], _SPANS - 1 + _SPAN])  # by steps + _FARTHEST

*_FEATURE_STARTS, _FEATURES = np.cumsum([0, 128, 12, _SPANS, 3 * LEVELS, 2 * _SPANS]).tolist()
*_LABEL_STARTS, _LABELS = np.cumsum(
    [performance_echo.LAYOUT.labels, 3 * _SPANS, 3 * 128, 3 * 128]
).tolist()
_CLASS, _INTERVAL, _LANDING, _SHARE, _LEVEL, _NO_HINT = np.cumsum(
    [performance_echo.LAYOUT.buckets, _SPANS + 1, 2 * (_BELOW + _ABOVE + 1), 2 * _NEAR + 1, 26, 25]
).tolist()
LAYOUT: Layout = replace(
    performance_echo.LAYOUT,
    labels=_LABELS,
    buckets=_NO_HINT + 1,
    given=_FEATURES,
    given_window=WINDOW,
)
_KEYS, _SHIFTS = np.arange(128), STEPS[SHIFTS]


@dataclass(frozen=True)
class Given:
    """From the step `turns[i]` until the next, the window begins with the note `firsts[i]`."""

    notes: np.ndarray  # (notes, 5): start, end, pitch, level and role, with absent ones around
    turns: np.ndarray
    firsts: np.ndarray

    @classmethod
    def _of(cls, piece: Piece, role: int, turns: np.ndarray, firsts: np.ndarray) -> Self:
        # A melody's loudness says more about its file than about the music.
        level = (piece.velocity - 1) // 4 * (role == _BEYOND)
        columns = to_steps(piece.start), to_steps(piece.end), piece.pitch, level, 0 * level + role
        notes = np.pad(np.array(columns).T, ((_BEHIND, WINDOW), (0, 0)))
        notes[:_BEHIND, :2], notes[-WINDOW:, :2] = -(2**30), 2**30
        return cls(notes, np.append(-1, turns), firsts)

    @classmethod
    def melody(cls, piece: Piece) -> Self:
        turns = to_steps(piece.start) - _TOGETHER
        return cls._of(piece, _MELODY, np.maximum(turns, -1), np.arange(len(piece) + 1))

    @classmethod
    def beyond(cls, piece: Piece, stops: np.ndarray) -> Self:
        """Until each of the seconds `stops`, the notes that start from there."""
        firsts = np.append(piece.start.searchsorted(stops), len(piece)) + _BEHIND
        return cls._of(piece, _BEYOND, to_steps(stops), firsts)

    def window(self, clock: np.ndarray) -> np.ndarray:
        first = self.firsts[self.turns.searchsorted(clock, side="right") - 1]
        return self.notes[first[:, None] + np.arange(WINDOW)]


NOTHING = Given.melody(Piece.of([], [], []))


def _describe(given: Given, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The encoder's features, the labels and the buckets at each of some steps."""
    start, end, pitch, level, role = given.window(clock).transpose(2, 0, 1)  # (moments, WINDOW)
    rows, ahead = np.arange(len(clock)), start - clock[:, None]
    near = np.minimum(np.maximum(ahead, -_FARTHEST), _FARTHEST)
    length, offset = _SPAN.take(end - start, mode="clip"), _OFFSET[near + _FARTHEST]
    features = np.array([pitch, pitch % 12, length, role * LEVELS + level, offset])

    # The next note to start, and the one that the decoder's own notes are heard against.
    coming = np.where(role[:, 0] == _BEYOND, 0, _BEHIND)
    rings = (coming > 0) & (end[:, _BEHIND - 1] > clock)
    nearest = coming - rings
    wait, kind = np.maximum(near[rows, coming], 0), role[rows, coming]
    heard, heard_kind = pitch[rows, nearest], role[rows, nearest]
    labels = np.array(
        [kind * _SPANS + _SPAN[wait], kind * 128 + pitch[rows, coming], rings * 128 + heard]
    )

    apart = _SPAN.take(np.maximum(ahead, clock[:, None] - end), mode="clip")  # 0 while it sounds
    by_class = np.full((len(clock), 12), _SPANS)
    np.minimum.at(by_class, (rows[:, None], pitch % 12), np.where(role > 0, apart, _SPANS))
    miss = _SHIFTS - wait[:, None]
    interval = np.minimum(np.maximum(_KEYS - heard[:, None], -_BELOW), _ABOVE) + _BELOW
    louder = np.arange(LEVELS) - level[rows, coming][:, None]
    buckets = np.full((len(clock), 2, LAYOUT.vocabulary), _NO_HINT, np.int16)
    buckets[:, 0, ONS] = _CLASS + by_class[:, _KEYS % 12]
    buckets[:, 1, ONS] = _INTERVAL + 2 * interval + rings[:, None]
    buckets[:, 0, SHIFTS] = _LANDING + _NEAR + np.minimum(np.maximum(miss, -_NEAR), _NEAR)
    buckets[:, 1, SHIFTS] = _SHARE + np.minimum(
        (24 * _SHIFTS + wait[:, None] // 2) // (wait[:, None] + 1), 25
    )
    buckets[:, 0, VELOCITIES] = _LEVEL + 12 + np.minimum(np.maximum(louder, -12), 12)
    buckets[kind != _BEYOND, 0, VELOCITIES] = _NO_HINT
    buckets[heard_kind == _ABSENT] = _NO_HINT
    return features.transpose(1, 2, 0) + _FEATURE_STARTS, labels.T + _LABEL_STARTS, buckets


class GivenState(EchoState):
    """All rows share the given notes."""

    def __init__(self, given: Given = NOTHING) -> None:
        super().__init__()
        self.given = given
        self._latest: tuple[bytes, tuple[np.ndarray, ...]] = b"", ()

    def read(self, ids: np.ndarray) -> Arrays:
        clock = (self.clock[:, None] + STEPS.take(ids).cumsum(axis=1)).ravel()
        if clock.tobytes() != self._latest[0]:  # most steps leave the clock where it is
            moved = np.concatenate([[True], clock[1:] != clock[:-1]])
            found = _describe(self.given, clock[moved])
            self._latest = clock.tobytes(), tuple(part[moved.cumsum() - 1] for part in found)
        features, labels, buckets = (a.reshape(ids.shape + a.shape[1:]) for a in self._latest[1])
        arrays = super().read(ids)
        arrays["labels"] = np.concatenate([arrays["labels"], labels], axis=2)
        arrays["buckets"] = np.concatenate([arrays["buckets"], buckets], axis=2)
        return arrays | {"given": features}
