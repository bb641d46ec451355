"""Features of the given notes: for the encoder that reads their window, and for the decoder.

Pitches are told as degrees of the given notes' key, and times as counts of their pulse, so that
what is learnt in one key or tempo holds in all.

The *reference* is the given note that the decoder's own notes are heard against: one of the melody
that still rings, or else the next.
"""

from typing import NamedTuple

import numpy as np

from music_transformer.theory.pulse import SHORTEST_PULSE
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.performance.codec import (
    LEVELS,
    OFFS,
    ONS,
    SHIFTS,
    STEPS,
    VELOCITIES,
    VOCABULARY,
)
from music_transformer.tokens.performance.given import ABSENT, BEYOND, Given
from music_transformer.tokens.performance.keyboard import Moments

PLANES = 4  # of buckets
_ROLES = 3
_FARTHEST = 600  # steps
_DURATION = (3 * np.log2(1 + np.arange(_FARTHEST + 1) / 3)).astype(np.int64)  # coarser when longer
_DURATIONS = int(_DURATION[-1]) + 1
_SIGNED_DURATION = _DURATIONS - 1 + np.concatenate([-_DURATION[:0:-1], _DURATION])
_WIDEST_MISS = 8  # steps
_MISSES = 2 * _WIDEST_MISS + 1
_PULSE_COUNTS = 40
_LONGEST_JUMP = 12  # pulses
_LOWEST_INTERVAL, _HIGHEST_INTERVAL = -60, 24  # semitones from the reference
_WIDEST_CHANGE = 12  # levels
_HARMONY_AHEAD = 200  # steps
_STEADINESS_BOUNDS = np.array([0.25, 0.5, 0.75])
_PRESENCE_BOUNDS = np.array([1, 25, 60])  # steps for which a degree sounds

NOTE_FEATURES = FeatureTable(
    pitch=128,
    degree=12,
    length=_DURATIONS,
    role_and_velocity=_ROLES * LEVELS,
    time_ahead=2 * _DURATIONS,
    pulses_ahead=_PULSE_COUNTS,
)
_LABEL_SIZES = {
    "next_wait": _ROLES * _DURATIONS,
    "next_pitch": _ROLES * 128,
    "reference_pitch": 3 * 128,
    "reference_degree": 3 * 12,
    "pulses_to_next": _PULSE_COUNTS,
    "steps_off_pulse": _MISSES,
    "pulse_and_steadiness": 4 * SHORTEST_PULSE,
    # How long each degree is about to sound, in four levels, and three degrees to a label.
    "harmony_0_to_2": 4**3,
    "harmony_3_to_5": 4**3,
    "harmony_6_to_8": 4**3,
    "harmony_9_to_11": 4**3,
    # The decoder's own notes, in the given key.
    "own_last_degree": 12,
    "own_lowest_degree": 12,
    "own_degrees_0_to_5": 2**6,
    "own_degrees_6_to_11": 2**6,
}
# Each label has one value more, for when nothing is given.
LABELS = FeatureTable(**{name: size + 1 for name, size in _LABEL_SIZES.items()})
BUCKETS = FeatureTable(
    on_class_distance=_DURATIONS + 1,  # in time, to a given note of this pitch class, if any
    on_reference_interval=2 * (_HIGHEST_INTERVAL - _LOWEST_INTERVAL + 1),  # and whether it rings
    on_degree=12,
    on_next_interval=12,
    off_class_distance=_DURATIONS + 1,
    off_degree=12,
    shift_miss_of_next=_MISSES,  # steps between where it lands and the next note
    shift_miss_of_pulse=4 * _MISSES,  # and the steadiness
    shift_pulses=_LONGEST_JUMP + 1,
    shift_pulses_to_next=_PULSE_COUNTS,  # that are left after it
    velocity_miss_of_next=2 * _WIDEST_CHANGE + 1,
    nothing_given=1,
)

_KEYS, _DEGREES, _LEVELS = np.arange(128), np.arange(12), np.arange(LEVELS)
_SHIFT_STEPS = STEPS[SHIFTS]
_NO_SHIFT_THEN_EACH = np.append(0, _SHIFT_STEPS)
_BASE_FOUR = np.array([16, 4, 1])


def _pulse_count(pulses: np.ndarray) -> np.ndarray:
    """Exactly while they are few, and else by their place in a group of eight."""
    few = _PULSE_COUNTS - 8
    return np.where((pulses >= 0) & (pulses < few), pulses, few + pulses % 8)


class _Surroundings:
    """The given notes as seen from each of some times. Arrays are (times, ...)."""

    def __init__(self, given: Given, clock: np.ndarray) -> None:
        self.view = view = given.view(clock)
        self.window = window = view.window
        self.is_gap = given.role == BEYOND
        self.now = clock[:, None]
        self.next = given.begun  # the next note's place in the window
        self.ahead = window.start - self.now
        self.wait = np.minimum(np.maximum(self.ahead[:, self.next], 0), _FARTHEST)
        self.degree = (window.pitch - view.tonic[:, None]) % 12
        # (times, window, degrees)
        self.has_degree = (self.degree[..., None] == _DEGREES) & (window.role != ABSENT)[..., None]
        self.steadiness = _STEADINESS_BOUNDS.searchsorted(view.steadiness)

        self.rings = (window.end[:, self.next - 1] > clock) & (not self.is_gap)
        self.reference = np.arange(len(clock)), self.next - self.rings  # an index of the window
        self.is_shown = window.role[self.reference] != ABSENT

        # Column 0 is from now, and the others are from where each shift would land.
        steps_left = view.on_pulse[:, None] - self.now - _NO_SHIFT_THEN_EACH
        pulse = view.pulse[:, None]
        self.pulses_left = np.rint(steps_left / pulse).astype(np.int64)
        off_pulse = np.rint(self.pulses_left * pulse - steps_left).astype(np.int64)
        self.off_pulse = centred(off_pulse, _WIDEST_MISS)

    def note_features(self) -> np.ndarray:
        """(times, window, features)"""
        window = self.window
        pulses = np.rint(self.ahead / self.view.pulse[:, None]).astype(np.int64)
        values = {
            "pitch": window.pitch,
            "degree": self.degree,
            "length": _DURATION.take(window.end - window.start, mode="clip"),
            "role_and_velocity": window.role * LEVELS + window.level,
            "time_ahead": _SIGNED_DURATION[centred(self.ahead, _FARTHEST)],
            "pulses_ahead": _pulse_count(np.where(window.role == ABSENT, -1, pulses)),
        }
        return NOTE_FEATURES.rows(values)

    def labels(self) -> Arrays:
        """All but those of the decoder's own notes."""
        window = self.window
        since = window.start[:, :1] if self.is_gap else self.now
        overlap = np.minimum(window.end, since + _HARMONY_AHEAD) - np.maximum(window.start, since)
        steps_by_degree = np.einsum("tn,tnd->td", np.maximum(overlap, 0), self.has_degree)
        presence = _PRESENCE_BOUNDS.searchsorted(steps_by_degree, side="right")
        harmony = presence.reshape(-1, 4, 3) @ _BASE_FOUR

        next_role = window.role[:, self.next]
        slower_by = self.view.pulse.astype(np.int64) - SHORTEST_PULSE
        pulse = np.minimum(np.maximum(slower_by, 0), SHORTEST_PULSE - 1)
        return {
            "next_wait": next_role * _DURATIONS + _DURATION[self.wait],
            "next_pitch": next_role * 128 + window.pitch[:, self.next],
            "reference_pitch": self.rings * 128 + window.pitch[self.reference],
            "reference_degree": (2 * self.is_gap + self.rings) * 12 + self.degree[self.reference],
            "pulses_to_next": _pulse_count(self.pulses_left[:, 0]),
            "steps_off_pulse": self.off_pulse[:, 0],
            "pulse_and_steadiness": 4 * pulse + self.steadiness,
            "harmony_0_to_2": harmony[:, 0],
            "harmony_3_to_5": harmony[:, 1],
            "harmony_6_to_8": harmony[:, 2],
            "harmony_9_to_11": harmony[:, 3],
        }

    def buckets(self, table: FeatureTable) -> np.ndarray:
        """(times, planes, vocabulary)"""
        window = self.window
        degree = (_KEYS - self.view.tonic[:, None]) % 12
        steps_away = np.maximum(self.ahead, self.now - window.end)  # 0 or less while it sounds
        distance = _DURATION.take(steps_away, mode="clip")
        by_degree = np.where(self.has_degree, distance[..., None], _DURATIONS).min(axis=1)
        class_distance = np.take_along_axis(by_degree, degree, axis=1)
        interval = _KEYS - window.pitch[self.reference][:, None]
        interval = np.minimum(np.maximum(interval, _LOWEST_INTERVAL), _HIGHEST_INTERVAL)
        reference_interval = 2 * (interval - _LOWEST_INTERVAL) + self.rings[:, None]
        next_interval = (_KEYS - window.pitch[:, self.next, None]) % 12

        miss_of_next = centred(_SHIFT_STEPS - self.wait[:, None], _WIDEST_MISS)
        miss_of_pulse = _MISSES * self.steadiness[:, None] + self.off_pulse[:, 1:]
        left_now, left_after = self.pulses_left[:, :1], self.pulses_left[:, 1:]
        jump = np.minimum(left_now - left_after, _LONGEST_JUMP)

        planes = np.full((len(self.now), PLANES, VOCABULARY), table["nothing_given"], np.int16)
        planes[:, 0, ONS] = table["on_class_distance"] + class_distance
        planes[:, 1, ONS] = table["on_reference_interval"] + reference_interval
        planes[:, 2, ONS] = table["on_degree"] + degree
        planes[:, 3, ONS] = table["on_next_interval"] + next_interval
        planes[:, 0, OFFS] = table["off_class_distance"] + class_distance
        planes[:, 2, OFFS] = table["off_degree"] + degree
        planes[:, 0, SHIFTS] = table["shift_miss_of_next"] + miss_of_next
        planes[:, 1, SHIFTS] = table["shift_miss_of_pulse"] + miss_of_pulse
        planes[:, 2, SHIFTS] = table["shift_pulses"] + jump
        planes[:, 3, SHIFTS] = table["shift_pulses_to_next"] + _pulse_count(left_after)
        if self.is_gap:
            louder = centred(_LEVELS - window.level[:, :1], _WIDEST_CHANGE)
            planes[:, 0, VELOCITIES] = table["velocity_miss_of_next"] + louder
        planes[~self.is_shown] = table["nothing_given"]
        return planes


def _own_labels(now: Moments, tonic: np.ndarray) -> Arrays:
    degree_bits = now.sounding << (_KEYS - tonic[:, None]) % 12
    degrees = np.bitwise_or.reduce(degree_bits, axis=1)
    return {
        "own_last_degree": (now.pitch - tonic) % 12,
        "own_lowest_degree": (now.sounding.argmax(axis=1) - tonic) % 12,
        "own_degrees_0_to_5": degrees % 2**6,
        "own_degrees_6_to_11": degrees // 2**6,
    }


class Shown(NamedTuple):
    """The features for each moment."""

    notes: np.ndarray
    labels: Arrays
    buckets: np.ndarray


class _ByClock(NamedTuple):
    """What the clock alone decides, for each moment."""

    shown: Shown
    tonic: np.ndarray
    is_shown: np.ndarray


class GivenFeatures:
    def __init__(self, given: Given, bucket_table: FeatureTable) -> None:
        self.given, self.bucket_table = given, bucket_table
        self._last: tuple[bytes, _ByClock] | None = None  # most steps leave the clock where it is

    def read(self, now: Moments) -> Shown:
        clock = now.clock.tobytes()
        last = self._last
        if last is None or last[0] != clock:
            last = self._last = clock, self._by_clock(now.clock)
        shown, tonic, is_shown = last[1]

        own = _where_shown(_own_labels(now, tonic), is_shown)
        return Shown(shown.notes, shown.labels | own, shown.buckets)

    def _by_clock(self, clock: np.ndarray) -> _ByClock:
        """Worked out once for each run of moments at one time."""
        has_moved = np.concatenate([[True], clock[1:] != clock[:-1]])
        around = _Surroundings(self.given, clock[has_moved])
        time = has_moved.cumsum() - 1
        labels = _where_shown(around.labels(), around.is_shown)
        shown = Shown(
            notes=around.note_features()[time],
            labels={name: value[time] for name, value in labels.items()},
            buckets=around.buckets(self.bucket_table)[time],
        )
        return _ByClock(shown, around.view.tonic[time], around.is_shown[time])


def _where_shown(labels: Arrays, is_shown: np.ndarray) -> Arrays:
    """At the other moments, each label takes its extra value."""
    if is_shown.all():
        return labels
    return {name: np.where(is_shown, value, _LABEL_SIZES[name]) for name, value in labels.items()}
