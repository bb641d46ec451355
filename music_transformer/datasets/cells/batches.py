"""Batches of cells' steps, and of the questions that those steps answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Config
from music_transformer.datasets.cells.augment import augmented
from music_transformer.datasets.cells.tasks import random_task
from music_transformer.datasets.corpus import Corpus
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.cells.codec import CellTokenizer
from music_transformer.tokens.cells.task import CellTask
from music_transformer.tokens.cells.walk import Transcript, step_inputs
from music_transformer.tokens.stream import LookUp

# A head's questions come in multiples of this. oneDNN compiles a kernel for each new shape, which
# otherwise takes a third of a step, and cuBLAS is fastest on multiples of 8.
_QUESTIONS = 128


def batch_of(tasks: Iterator[CellTask], rows: int, segment: int) -> Arrays:
    """Rows are always full: where one task ends the next begins, and `depth` keeps them apart."""
    transcript = Transcript.blank(rows * segment)
    depth = np.zeros(rows * segment, np.int64)
    for limit in range(segment, rows * segment + 1, segment):
        while (first := transcript.length) < limit:
            next(tasks).transcribe(transcript, limit)
            depth[first : transcript.length] = np.arange(transcript.length - first)
    inputs = step_inputs(transcript.steps.reshape(rows, segment))
    return inputs | {"depth": depth.reshape(rows, segment)} | transcript.questions(_QUESTIONS)


@dataclass(frozen=True)
class CellBatches:
    """Endless training batches. Every song is as likely as any other, whatever its length.

    All that is random follows from `seed` and the batch's number, which is its `place`.
    """

    config: Config
    corpus: Corpus
    pieces: Sequence[int]
    seed: Sequence[int]

    def after(self, place: ArrayLike | None, turn: int = 0, turns: int = 1) -> Iterator[Arrays]:
        """From the beginning if `place` is None. Workers take turns."""
        first = 0 if place is None else np.asarray(place).item()
        return map(self._batch, count(first + turn, turns))

    def expand(self, batch: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
        """A batch of cells is complete."""
        return batch

    def _batch(self, number: int) -> Arrays:
        tasks = self._tasks(np.random.default_rng([*self.seed, number]))
        batch = batch_of(tasks, self.config.training.batch_size, self.config.training.segment)
        return batch | {"place": np.array([number + 1])}

    def _tasks(self, random: np.random.Generator) -> Iterator[CellTask]:
        while True:
            piece = self.pieces[int(random.integers(len(self.pieces)))]
            song = CellTokenizer().unpack(self.corpus[piece])
            yield random_task(augmented(song, self.config.data, random), random)
