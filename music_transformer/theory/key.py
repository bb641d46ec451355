"""Finding the key: how much each pitch class sounds, matched against a profile in all 12 keys."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi.piece import Piece

Mode = Literal["major", "minor"]

# As key signatures usually spell them.
_TONIC_NAMES = {
    "major": ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B"),
    "minor": ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B"),
}


@dataclass(frozen=True)
class Key:
    tonic: int  # a pitch class: 0 is C
    mode: Mode

    @property
    def name(self) -> str:
        """Such as "F# minor"."""
        return f"{_TONIC_NAMES[self.mode][self.tonic]} {self.mode}"


class KeyProfile:
    """A weight for each of the 12 semitones above the tonic."""

    def __init__(self, weights: ArrayLike) -> None:
        # (pitch class, tonic)
        self._weights = np.stack([np.roll(weights, tonic) for tonic in range(12)], axis=1)

    def fits(self, histogram: np.ndarray) -> np.ndarray:
        """How well each tonic suits a histogram of pitch classes: (..., 12) in and out."""
        return histogram @ self._weights

    def best_tonic(self, histogram: np.ndarray) -> np.ndarray:
        return self.fits(histogram).argmax(axis=-1)


def _standardized(weights: list[float]) -> KeyProfile:
    """A profile whose fits rank as Pearson's correlations do, so that modes can be compared."""
    return KeyProfile((np.array(weights) - np.mean(weights)) / np.std(weights))


MAJOR_SCALE = KeyProfile([1, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1])
# The same, with the tonic and the fifth to break ties. Stored checkpoints were trained on features
# that come from these very numbers.
WEIGHTED_MAJOR_SCALE = KeyProfile([4, 0, 3, 0, 3, 3, 0, 4, 0, 3, 0, 3])
# Craig Sapp's simple weights, as music21 has them.
_MODES: dict[Mode, KeyProfile] = {
    "major": _standardized([2, 0, 1, 0, 1, 1, 0, 2, 0, 1, 0, 1]),
    "minor": _standardized([2, 0, 1, 1, 0, 1, 0, 2, 1, 0, 0.5, 0.5]),
}


def pitch_class_histogram(pitch: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The total weight of each pitch class: (..., notes) in, (..., 12) out."""
    *batch, notes = pitch.shape
    rows = int(np.prod(batch))
    bins = pitch.reshape(rows, notes) % 12 + 12 * np.arange(rows)[:, None]
    return np.bincount(bins.ravel(), weight.ravel(), 12 * rows).reshape(*batch, 12)


def estimate_key(piece: Piece) -> Key:
    """The one key that best fits a whole piece. Without pitched notes, that is C major."""
    notes = piece.pitched()
    return best_key(pitch_class_histogram(notes.pitch, notes.end - notes.start))


def best_key(histogram: np.ndarray) -> Key:
    """For the weights of the 12 pitch classes."""
    fits = np.array([profile.fits(histogram) for profile in _MODES.values()])
    mode, tonic = divmod(int(fits.argmax()), 12)
    return Key(tonic, list(_MODES)[mode])
