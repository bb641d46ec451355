"""Running out of memory, foreseen where it can be and explained where it cannot."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from music_transformer.config import Config, require
from music_transformer.errors import MusicTransformerError
from music_transformer.tokens import make_tokenizer


@contextmanager
def enough_memory(config: Config, device: torch.device) -> Iterator[None]:
    """Linux kills a process that takes too much and tells it nothing, so a CPU run looks first."""
    model, training = config.model, config.training
    weights = 12 * model.layers * model.width * (4 * model.width + 2 * model.feed_forward)
    a_token = 2 * model.layers * (8 * model.width + model.feed_forward)
    a_token += 24 * make_tokenizer(config.tokenizer).layout.vocabulary
    batch = training.batch_size * training.segment * a_token  # both in bytes, at the least
    advice = (
        f"lower training.batch_size from {training.batch_size}, and raise training.accumulate"
        if training.batch_size > 1
        else f"lower training.segment from {training.segment}, with training.memory=true"
    )
    if weights > batch:
        advice = f"lower model.width from {model.width}, or model.layers from {model.layers}"
    fits = device.type != "cpu" or weights + batch < psutil.virtual_memory().total
    require(fits, f"out of memory: this needs over {(weights + batch) / 1e9:,.0f} GB; {advice}")
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if typed or "DefaultCPUAllocator" in str(error):  # on a CPU, PyTorch has no type for it
            raise MusicTransformerError(f"out of memory: {advice}") from error
        raise
