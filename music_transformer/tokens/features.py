"""Named features, and the rows that each owns in one of the model's tables.

A feature is a small whole number, such as the last pitch. The model learns something for each of
its values: an embedding for a *label*, and a score for a *bucket*. All of a scheme's labels share
one table, one feature after another, and so do its buckets.
"""

from collections.abc import Mapping

import numpy as np


class FeatureTable:
    """Features in order, each with its number of values: `FeatureTable(velocity=32, pitch=128)`.

    Checkpoints hold the rows and not the names, so the order is part of their format. A new feature
    goes at the end; tests/tokens/test_features.py pins the others.
    """

    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes
        self.starts: dict[str, int] = {}
        self.size = 0
        for name, size in sizes.items():
            self.starts[name] = self.size
            self.size += size
        self._used = [name for name in sizes if not name.startswith("unused_")]
        self._used_starts = np.array([self.starts[name] for name in self._used])

    def __getitem__(self, name: str) -> int:
        """A feature's first row."""
        return self.starts[name]

    def __add__(self, later: "FeatureTable") -> "FeatureTable":
        return FeatureTable(**self.sizes, **later.sizes)

    def prefixed(self, prefix: str) -> "FeatureTable":
        """The same features under longer names, so that a table can hold them twice."""
        return FeatureTable(**{f"{prefix}_{name}": size for name, size in self.sizes.items()})

    def unused(self) -> "FeatureTable":
        """Features that keep their rows, but that `rows` leaves out."""
        return self.prefixed("unused")

    def rows(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The row for each feature's value, on a new last axis. Other names are ignored."""
        return np.add(self.side_by_side(values), self._used_starts, order="C")

    def side_by_side(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The features' values in order, on a new last axis."""
        stacked = np.array([values[name] for name in self._used])
        return stacked.transpose(*range(1, stacked.ndim), 0)

    def planes(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The same for buckets that have a value for every next token, (..., vocabulary).

        Each makes one plane: the result is (..., planes, vocabulary).
        """
        *moments, vocabulary = values[self._used[0]].shape
        planes = np.empty((*moments, len(self._used), vocabulary), np.int16)
        for plane, name in enumerate(self._used):
            planes[..., plane, :] = values[name]
        planes += self._used_starts.astype(np.int16)[:, None]
        return planes


def centred(values: np.ndarray, widest: int) -> np.ndarray:
    """A signed difference as a feature: clipped to `widest` either way, and counted from 0."""
    return np.minimum(np.maximum(values, -widest), widest) + widest  # np.clip is slow to call
