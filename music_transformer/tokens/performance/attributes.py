"""Attribute control: the model is told what the coming passage is like, such as how dense it is.

In training, the attributes are those of the notes that really come next. In sampling they are the
primer's, so the music keeps its character. A loss is always scored with none of them told.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.key import MAJOR_SCALE
from music_transformer.tokens.features import FeatureTable
from music_transformer.tokens.performance.codec import to_steps

PASSAGE = 256  # notes, which a pianist plays in about half a minute
UNTOLD = 0  # the value of a label that says nothing

_STRIDE = 16  # notes from the start of one passage to that of the next
_LONGEST_WAIT = 2.0  # seconds: a longer pause says no more about the density
_LONGEST_SOUND = 10.0  # seconds
_SHORTEST_PASSAGE = 0.5  # seconds, so that a lone chord has a density


class _Attribute(NamedTuple):
    """Its classes are `step` apart. A passage of under `fewest_notes` does not show it."""

    lowest: float
    step: float
    classes: int
    fewest_notes: int

    def label(self, measure: np.ndarray, notes: np.ndarray) -> np.ndarray:
        nearest = np.rint((measure - self.lowest) / self.step).clip(0, self.classes - 1)
        return np.where(notes >= self.fewest_notes, 1 + nearest.astype(int), UNTOLD)


_ATTRIBUTES = {
    "density": _Attribute(4 / 3, 1 / 3, 12, 8),  # notes a second, in doublings
    "in_scale": _Attribute(0.64, 0.03, 13, 8),  # the notes' share in the major scale that fits best
    "register": _Attribute(48, 2.5, 14, 8),  # the mean pitch
    "loudness": _Attribute(36, 6, 10, 8),  # the mean velocity
    "polyphony": _Attribute(0, 0.5, 9, 8),  # notes sounding at once, in doublings
    "variety": _Attribute(3.75, 0.25, 9, PASSAGE // 2),  # the entropy of the pitches, in bits
}
LABELS = FeatureTable(**{f"coming_{name}": 1 + of.classes for name, of in _ATTRIBUTES.items()})


@dataclass(frozen=True)
class Attributes:
    """From the step `changes[i]` until the next, the labels are `labels[i + 1]`."""

    changes: np.ndarray
    labels: np.ndarray  # (changes + 1, attributes)

    @classmethod
    def coming(cls, piece: Piece) -> Self:
        """At each moment of a piece, those of the passage that begins there."""
        firsts = np.arange(0, len(piece), _STRIDE)
        return cls._from(to_steps(piece.start[firsts]), _passage_labels(piece))

    @classmethod
    def like(cls, primer: Piece, begin: int) -> Self:
        """From the step `begin` on, those of the primer's last passage."""
        labels = _passage_labels(primer[-PASSAGE:])[:1]
        return cls._from(np.full(len(labels), begin), labels)

    @classmethod
    def _from(cls, changes: np.ndarray, labels: np.ndarray) -> Self:
        """Nothing is told before the first change."""
        return cls(changes, np.pad(labels, ((1, 0), (0, 0)), constant_values=UNTOLD))

    def at(self, steps: np.ndarray) -> np.ndarray:
        """The values of `LABELS`, (moments, attributes)."""
        return self.labels[self.changes.searchsorted(steps, side="right")]


NO_ATTRIBUTES = Attributes(np.zeros(0, int), np.full((1, len(_ATTRIBUTES)), UNTOLD))


def _passage_labels(piece: Piece) -> np.ndarray:
    """(passages, attributes). One passage begins at every `_STRIDE`th note."""
    stride = np.arange(len(piece)) // _STRIDE
    strides = -(-len(piece) // _STRIDE)

    def summed(weights: np.ndarray) -> np.ndarray:
        return _over_passages(np.bincount(stride, weights, strides))

    by_key = np.bincount(128 * stride + piece.pitch, minlength=128 * strides)
    key_counts = _over_passages(by_key.reshape(strides, 128))
    notes = key_counts.sum(axis=1)
    key_shares = key_counts / notes[:, None]
    class_shares = np.pad(key_shares, ((0, 0), (0, 4))).reshape(strides, 11, 12).sum(axis=1)

    waits = np.diff(piece.start, append=piece.start[-1:]).clip(max=_LONGEST_WAIT)
    seconds = np.maximum(summed(waits), _SHORTEST_PASSAGE)
    sounding_seconds = summed((piece.release - piece.start).clip(0.01, _LONGEST_SOUND))
    measures = {
        "density": np.log2(notes / seconds),
        "in_scale": MAJOR_SCALE.fits(class_shares).max(axis=1),
        "register": summed(piece.pitch) / notes,
        "loudness": summed(piece.velocity) / notes,
        "polyphony": np.log2(sounding_seconds / seconds),
        "variety": -(key_shares * np.log2(np.maximum(key_shares, 1 / PASSAGE))).sum(axis=1),
    }
    return np.stack([of.label(measures[name], notes) for name, of in _ATTRIBUTES.items()], axis=1)


def _over_passages(by_stride: np.ndarray) -> np.ndarray:
    """Sums over each passage, from sums over each stride. The last passages are cut short."""
    running = np.cumulative_sum(by_stride, axis=0, include_initial=True)
    ends = np.minimum(np.arange(len(by_stride)) + PASSAGE // _STRIDE, len(by_stride))
    return running[ends] - running[:-1]
