"""What a session needs of a model, whichever library runs it."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from music_transformer.config import Layout, ModelConfig
from music_transformer.tokens.base import Arrays

# Slots of the exported step's cache beyond the window: tokens between two moves of its contents.
SPARE_SLOTS = 64


def input_names(config: ModelConfig, layout: Layout) -> list[str]:
    """The arrays that a model's step reads. The grammar is left to the sampler."""
    marks = config.voice_labels or config.relative_pitch_time
    state = ["labels", "keys", "buckets"] * config.note_state + ["marks"] * marks
    return ["ids", "positions", *state] + ["given"] * bool(layout.given)


class Engine(ABC):
    """A model with the caches of a batch of rows."""

    config: ModelConfig

    @abstractmethod
    def run(self, inputs: Arrays) -> np.ndarray:
        """Take in the arrays of `input_names`; give the last logits."""

    @abstractmethod
    def select(self, rows: np.ndarray) -> Self:
        """An independent engine with copies of these rows."""

    @abstractmethod
    def clear(self) -> None:
        """Forget every token."""
