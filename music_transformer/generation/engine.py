"""What a session needs of a model, whichever library runs it."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from music_transformer.config import ModelConfig
from music_transformer.tokens.base import Arrays


def input_names(config: ModelConfig) -> list[str]:
    """The arrays of `State.read` that a model's step reads. The sampler applies the grammar."""
    marks = config.voice_labels or config.relative_pitch_time
    return ["labels", "keys", "buckets"] * config.note_state + ["marks"] * marks


class Engine(ABC):
    """A model with the caches of a batch of rows."""

    config: ModelConfig

    @abstractmethod
    def run(self, inputs: Arrays) -> np.ndarray:
        """Take in `ids`, `positions` and the arrays of `input_names`; give the last logits."""

    @abstractmethod
    def select(self, rows: np.ndarray) -> Self:
        """An independent engine with copies of these rows."""

    @abstractmethod
    def clear(self) -> None:
        """Forget every token."""
