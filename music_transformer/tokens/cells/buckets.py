"""Small steps from a number, or a set of pitch classes, to a feature's value."""

import numpy as np

from music_transformer.theory.chords import TONES
from music_transformer.tokens.cells.compiling import inner

CHORD_CLASSES = TONES @ (1 << np.arange(12))  # each chord's pitch classes, as bits
IS_MINOR = TONES[np.arange(len(TONES)), (np.arange(len(TONES)) + 3) % 12].astype(np.int64)


@inner
def clip(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)


@inner
def log_bucket(count: int, largest: int) -> int:
    """0 for 0, 1 for 1, 2 for 2 and 3, 3 for 4 to 7, and so on up to `largest`."""
    bucket = 0
    while count > 0 and bucket < largest:
        count >>= 1
        bucket += 1
    return bucket


@inner
def count_classes(classes: int) -> int:
    count = 0
    while classes:
        classes &= classes - 1
        count += 1
    return count


@inner
def has_class(classes: int, pitch: int) -> int:
    return classes >> pitch % 12 & 1


@inner
def semitone_neighbours(classes: int) -> int:
    """The pitch classes that would clash with these."""
    return (classes << 1 | classes >> 11 | classes >> 1 | classes << 11) & 0xFFF


@inner
def root_interval(chord: int, other: int) -> int:
    """From `other`'s root to `chord`'s the short way, or 0 if either is missing."""
    if chord < 0 or other < 0:
        return 0
    return (chord - other + 5) % 12 - 5
