"""What sampling needs of a model, whichever library runs it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np

from music_transformer.config import ModelConfig

Inputs = Mapping[str, np.ndarray]


class Engine(ABC):
    """Runs a `Decoder`'s step, and keeps the key-value caches of a batch of rows."""

    config: ModelConfig

    @abstractmethod
    def run(self, inputs: Inputs) -> np.ndarray:
        """Add tokens to the caches, and return the output for the last one, (rows, outputs).

        `inputs` has a (rows, tokens, ...) array for each of the model's `input_names`. Any others
        are ignored.
        """

    @abstractmethod
    def select(self, rows: np.ndarray) -> Self:
        """An independent engine with copies of these rows."""

    @abstractmethod
    def clear(self) -> None:
        """Forget every token."""
