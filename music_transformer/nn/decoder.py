"""What the trainer, the engines and the export need of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor, nn

from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.stack import Memory, Stack


class Decoder(nn.Module, ABC):
    """A network around one causal `Stack`. Its inputs are named tensors of (batch, tokens, ...)."""

    stack: Stack
    input_names: list[str]  # those that `step` reads

    @abstractmethod
    def loss(self, batch: Mapping[str, Tensor], memory: Memory | None = None) -> Tensor:
        """The mean loss of a training batch, as a scalar."""

    @abstractmethod
    def step(self, inputs: Mapping[str, Tensor], cache: list[KeyValueCache]) -> Tensor:
        """The fp32 output, (batch, tokens, outputs), for tokens that follow those in the cache."""
