"""A task: all that a session needs to write one stretch of new music as a stream of ids.

Before each token is drawn, the task's logits processors have their say. *Guidance* makes tokens
more or less likely, and a *constraint* rules tokens out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import Sampling
from music_transformer.midi.piece import Piece
from music_transformer.tokens.stream import Snapshot, State


class Constraint[SnapshotT: Snapshot](ABC):
    @abstractmethod
    def apply(self, allowed: np.ndarray, now: SnapshotT) -> None:
        """Clear the tokens that it rules out in `allowed`, (vocabulary,), which is one row's.

        If the constraints leave nothing, the grammar alone decides that token.
        """


class Guidance[SnapshotT: Snapshot](ABC):
    @abstractmethod
    def apply(self, logits: np.ndarray, rows: list[SnapshotT], sampling: Sampling) -> np.ndarray:
        """New logits, (batch, vocabulary). It must not write to the ones that it is given.

        Drawing divides logits by the temperature. So a bias in nats is multiplied by it first.
        """

    def observe(self, tokens: np.ndarray) -> None:  # noqa: B027
        """Take note of the token that each row drew."""

    def select(self, rows: np.ndarray) -> Self:
        """For a batch of these rows. Guidance that observes must return a copy."""
        return self


@dataclass(frozen=True)
class Span:
    """Where the new music lies, by the clock of the scheme's snapshots."""

    begin: int
    length: int

    @property
    def end(self) -> int:
        return self.begin + self.length

    def progress(self, clock: int) -> float:
        """The share that is written: 1 or more when it is done."""
        return max(clock - self.begin, 0) / self.length

    def first_onset_by(self, longest_wait: int) -> int:
        """Even a very short span gets a note."""
        return self.begin + min(longest_wait, self.length // 2)


@dataclass(frozen=True)
class Task[SnapshotT: Snapshot]:
    prompt: np.ndarray  # what the model reads first
    state: State[SnapshotT]  # before the prompt, with any given notes
    span: Span
    constraints: Sequence[Constraint[SnapshotT]]  # in the order in which they apply
    guidance: Sequence[Guidance[SnapshotT]]  # likewise
    notes: Callable[[np.ndarray], Piece]  # from one row's new ids, on the primer's clock


def with_times(notes: Piece, start: np.ndarray, end: np.ndarray) -> Piece:
    """The notes at other seconds, in order of start, less any that have no length left."""
    order = start.argsort(kind="stable")
    return replace(notes, start=start, end=end, release=end)[order[(end > start)[order]]]
