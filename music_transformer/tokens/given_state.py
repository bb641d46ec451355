"""The note state of a decoder that is shown given notes, and the features of its encoder.

Pitches are told as degrees of the given notes' key, and times as counts of their pulse, so that
what is learnt in one key or tempo holds in all.
"""

from dataclasses import replace

import numpy as np

from music_transformer.config import Layout
from music_transformer.tokens import performance_echo
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.bearings import QUICKEST
from music_transformer.tokens.given import ABSENT, BEYOND, NOTHING, WINDOW, Given
from music_transformer.tokens.note_state import LEVELS, last_pitch
from music_transformer.tokens.performance_echo import EchoState
from music_transformer.tokens.performance_events import OFFS, ONS, SHIFTS, STEPS, VELOCITIES

_FARTHEST, _NEAR, _HORIZON = 600, 8, 200  # steps
_BELOW, _ABOVE, _LOUDER, _JUMPS = 60, 24, 12, 13  # semitones; semitones; levels; pulses
_SPAN = (3 * np.log2(1 + np.arange(_FARTHEST + 1) / 3)).astype(np.int64)
_SPANS = int(_SPAN[-1]) + 1
_OFFSET = np.concatenate([_SPANS - 1 - _SPAN[:0:-1], _SPANS - 1 + _SPAN])  # by steps + _FARTHEST
_COUNTS, _NEARS = 40, 2 * _NEAR + 1
_STEADY, _HEARD = np.array([0.25, 0.5, 0.75]), np.array([1, 25, 60])  # bounds of four levels each
_KEYS, _SHIFTS, _TWELVE = np.arange(128), STEPS[SHIFTS], np.arange(12)

*_FEATURE_STARTS, _FEATURES = np.cumsum(
    [0, 128, 12, _SPANS, 3 * LEVELS, 2 * _SPANS, _COUNTS]
).tolist()
# Each label has one value more than its size, for when nothing is given.
_LABEL_SIZES = [
    *(3 * _SPANS, 3 * 128),  # the next note's wait and pitch
    *(3 * 128, 3 * 12),  # the heard note's pitch and degree
    *(_COUNTS, _NEARS, 4 * QUICKEST),  # pulses to the next note; steps off the pulse; its length
    *[4**3] * 4,  # how long each degree is about to sound, three degrees to a label
    *(12, 12),  # the degrees of the decoder's own last key, and of its lowest
    *[2**6] * 2,  # the degrees that it holds, six to a label
]
*_LABEL_STARTS, _LABELS = np.cumsum(
    [performance_echo.LAYOUT.labels, *(size + 1 for size in _LABEL_SIZES)]
).tolist()
_CLASS, _INTERVAL, _DEGREE, _TO_NEXT, _OFF_CLASS, _OFF_DEGREE, _LANDING = np.cumsum(
    [performance_echo.LAYOUT.buckets, _SPANS + 1, 2 * (_BELOW + _ABOVE + 1), 12, 12, _SPANS + 1, 12]
).tolist()
_ON_PULSE, _JUMP, _LEFT, _LEVEL, _NO_HINT = (
    _LANDING + np.cumsum([_NEARS, 4 * _NEARS, _JUMPS, _COUNTS, 2 * _LOUDER + 1])
).tolist()
LAYOUT: Layout = replace(
    performance_echo.LAYOUT,
    labels=_LABELS,
    buckets=_NO_HINT + 1,
    given=_FEATURES,
    given_window=WINDOW,
)


def _within(values: np.ndarray, widest: int) -> np.ndarray:
    """From 0 to twice `widest`."""
    return np.minimum(np.maximum(values, -widest), widest) + widest


def _counted(pulses: np.ndarray) -> np.ndarray:
    """Exactly while they are few, and else by their place in a group of eight."""
    return np.where((pulses >= 0) & (pulses < _COUNTS - 8), pulses, _COUNTS - 8 + pulses % 8)


class _Moments:
    """The given notes as seen from each of some steps. Arrays are (moments, ...)."""

    def __init__(self, given: Given, clock: np.ndarray) -> None:
        self.view = view = given.view(clock)
        self.beyond, self.now, self.coming = given.role == BEYOND, clock[:, None], given.behind
        self.start, self.end, self.pitch, self.level, self.role = view.notes.transpose(2, 0, 1)
        self.ahead, self.degree = self.start - self.now, (self.pitch - view.tonic[:, None]) % 12
        self.of_degree = (self.degree[..., None] == _TWELVE) & (self.role != ABSENT)[..., None]
        self.wait = np.minimum(np.maximum(self.ahead[:, self.coming], 0), _FARTHEST)
        self.steady = _STEADY.searchsorted(view.steadiness)

        # The decoder's own notes are heard against one that rings, or else against the next.
        self.rings = (self.end[:, self.coming - 1] > clock) & (not self.beyond)
        self.heard = np.arange(len(clock)), self.coming - self.rings
        self.shown = self.role[self.heard] != ABSENT

        # From now, and from where each shift would land: pulses to the anchor, and steps off one.
        waits, pulse = view.anchor[:, None] - self.now - np.append(0, _SHIFTS), view.pulse[:, None]
        self.left = np.rint(waits / pulse).astype(np.int64)
        self.miss = _within(np.rint(self.left * pulse - waits).astype(np.int64), _NEAR)

    def features(self) -> np.ndarray:
        pulses = np.rint(self.ahead / self.view.pulse[:, None]).astype(np.int64)
        columns = (
            *(self.pitch, self.degree, _SPAN.take(self.end - self.start, mode="clip")),
            self.role * LEVELS + self.level,
            _OFFSET[_within(self.ahead, _FARTHEST)],
            _counted(np.where(self.role == ABSENT, -1, pulses)),
        )
        return np.array(columns).transpose(1, 2, 0) + _FEATURE_STARTS

    def labels(self) -> np.ndarray:
        since, role = self.start[:, :1] if self.beyond else self.now, self.role[:, self.coming]
        soon = np.maximum(np.minimum(self.end, since + _HORIZON) - np.maximum(self.start, since), 0)
        harmony = _HEARD.searchsorted(np.einsum("mn,mnd->md", soon, self.of_degree), side="right")
        tempo = np.minimum(np.maximum(self.view.pulse.astype(np.int64) - QUICKEST, 0), QUICKEST - 1)
        columns = (
            *(role * _SPANS + _SPAN[self.wait], role * 128 + self.pitch[:, self.coming]),
            self.rings * 128 + self.pitch[self.heard],
            (2 * self.beyond + self.rings) * 12 + self.degree[self.heard],
            *(_counted(self.left[:, 0]), self.miss[:, 0], 4 * tempo + self.steady),
            *(harmony.reshape(-1, 4, 3) @ [4**2, 4, 1]).T,
        )
        return np.array(columns).T

    def buckets(self) -> np.ndarray:
        apart = _SPAN.take(np.maximum(self.ahead, self.now - self.end), mode="clip")  # 0: it sounds
        degrees = (_KEYS - self.view.tonic[:, None]) % 12
        by_degree = np.where(self.of_degree, apart[..., None], _SPANS).min(axis=1)
        nearest = np.take_along_axis(by_degree, degrees, axis=1)
        interval = np.minimum(np.maximum(_KEYS - self.pitch[self.heard][:, None], -_BELOW), _ABOVE)
        buckets = np.full((len(self.now), 4, LAYOUT.vocabulary), _NO_HINT, np.int16)
        buckets[:, 0, ONS], buckets[:, 0, OFFS] = _CLASS + nearest, _OFF_CLASS + nearest
        buckets[:, 1, ONS] = _INTERVAL + 2 * (interval + _BELOW) + self.rings[:, None]
        buckets[:, 2, ONS], buckets[:, 2, OFFS] = _DEGREE + degrees, _OFF_DEGREE + degrees
        buckets[:, 3, ONS] = _TO_NEXT + (_KEYS - self.pitch[:, self.coming, None]) % 12
        buckets[:, 0, SHIFTS] = _LANDING + _within(_SHIFTS - self.wait[:, None], _NEAR)
        buckets[:, 1, SHIFTS] = _ON_PULSE + _NEARS * self.steady[:, None] + self.miss[:, 1:]
        buckets[:, 2, SHIFTS] = _JUMP + np.minimum(self.left[:, :1] - self.left[:, 1:], _JUMPS - 1)
        buckets[:, 3, SHIFTS] = _LEFT + _counted(self.left[:, 1:])
        if self.beyond:
            louder = np.arange(LEVELS) - self.level[:, :1]
            buckets[:, 0, VELOCITIES] = _LEVEL + _within(louder, _LOUDER)
        buckets[~self.shown] = _NO_HINT
        return buckets

    def arrays(self) -> Arrays:
        found = {"given": self.features(), "labels": self.labels(), "buckets": self.buckets()}
        return found | {"tonic": self.view.tonic[:, None], "shown": self.shown[:, None]}


def _own_degrees(arrays: Arrays, tonic: np.ndarray) -> np.ndarray:
    """The labels of each token, (batch, tokens, 4)."""
    keys = arrays["keys"]
    pitches = np.array([last_pitch(arrays), keys.argmax(axis=2)]).transpose(1, 2, 0)
    chord = np.bitwise_or.reduce(keys << (_KEYS - tonic) % 12, axis=2, keepdims=True)
    return np.concatenate([(pitches - tonic) % 12, chord % 2**6, chord // 2**6], axis=2)


class GivenState(EchoState):
    """All rows share the given notes."""

    def __init__(self, given: Given = NOTHING) -> None:
        super().__init__()
        self.given = given
        self._latest: tuple[bytes, Arrays] = b"", {}

    def read(self, ids: np.ndarray) -> Arrays:
        clock = (self.clock[:, None] + STEPS.take(ids).cumsum(axis=1)).ravel()
        if clock.tobytes() != self._latest[0]:  # most steps leave the clock where it is
            moved = np.concatenate([[True], clock[1:] != clock[:-1]])
            found, moment = _Moments(self.given, clock[moved]).arrays(), moved.cumsum() - 1
            self._latest = clock.tobytes(), {name: a[moment] for name, a in found.items()}
        found = {name: a.reshape(ids.shape + a.shape[1:]) for name, a in self._latest[1].items()}
        arrays = super().read(ids)
        labels = np.concatenate([found["labels"], _own_degrees(arrays, found["tonic"])], axis=2)
        labels = np.where(found["shown"], labels, _LABEL_SIZES) + _LABEL_STARTS
        arrays["labels"] = np.concatenate([arrays["labels"], labels], axis=2)
        arrays["buckets"] = np.concatenate([arrays["buckets"], found["buckets"]], axis=2)
        return arrays | {"given": found["given"]}
