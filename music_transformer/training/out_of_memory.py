"""Running out of memory, foreseen where it can be and explained where it cannot."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from music_transformer.config import Config, require
from music_transformer.errors import MusicTransformerError
from music_transformer.machine import memory_bytes
from music_transformer.tokens import stream_tokenizer


@contextmanager
def memory_guard(config: Config, device: torch.device) -> Iterator[None]:
    """Turn a lack of memory into one line that names the setting to lower.

    Linux kills a process that takes too much and tells it nothing, so a CPU run is checked first.
    """
    needed = _weight_bytes(config) + _batch_bytes(config)
    fits = device.type != "cpu" or needed < memory_bytes()
    require(fits, f"out of memory: this needs over {needed / 1e9:,.0f} GB; {_advice(config)}")
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        on_cpu = "DefaultCPUAllocator" in str(error)  # for which PyTorch has no type of error
        if on_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise MusicTransformerError(f"out of memory: {_advice(config)}") from error
        raise


def _weight_bytes(config: Config) -> int:
    """A lower bound: the blocks' matrices, with a gradient and a momentum each, in fp32."""
    model = config.model
    parameters = model.layers * model.width * (4 * model.width + 2 * model.feed_forward)
    return 3 * 4 * parameters


def _batch_bytes(config: Config) -> int:
    """A lower bound: a batch's activations in 16 bits, and its logits."""
    model, training = config.model, config.training
    activations = 2 * model.layers * (8 * model.width + model.feed_forward)
    tokenizer = config.tokenizer
    logits = 0 if tokenizer.has_cells else 24 * stream_tokenizer(tokenizer).layout.vocabulary
    return training.batch_size * training.segment * (activations + logits)


def _advice(config: Config) -> str:
    model, training = config.model, config.training
    if _weight_bytes(config) > _batch_bytes(config):
        return f"lower model.width from {model.width}, or model.layers from {model.layers}"
    if training.batch_size > 1:
        return (
            f"lower training.batch_size from {training.batch_size}, and raise training.accumulate"
        )
    return f"lower training.segment from {training.segment}, with training.memory=true"
