"""The loss of whole pieces: every token scored once, with a full window behind it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.hardware import fast_fp32
from music_transformer.nn import Memory, MusicTransformer
from music_transformer.tokens import stream_tokenizer
from music_transformer.tokens.stream import State

_SEGMENT = 2048


def excerpt(config: Config, ids: np.ndarray, start: int = 0, state: State | None = None) -> Excerpt:
    """The walk that predicts `ids[start:]`."""
    return Excerpt(
        config, np.append(stream_tokenizer(config.tokenizer).start, ids), start, 0, state
    )


@torch.no_grad()
def log_probs(model: MusicTransformer, walk: Excerpt) -> Iterator[tuple[Tensor, Tensor]]:
    """Log probabilities, (tokens, vocabulary), and the true tokens, a segment at a time."""
    memory, device = Memory(), model.head.weight.device
    while walk.left:
        batch = {name: torch.from_numpy(a).to(device) for name, a in walk.read(_SEGMENT).items()}
        targets = batch.pop("targets")
        with fast_fp32():
            logits = model(batch, memory=memory)
        yield logits[0].log_softmax(-1), targets[0]


def token_losses(model: MusicTransformer, walk: Excerpt) -> np.ndarray:
    """In nats."""
    parts = [
        -scores.gather(1, targets[:, None])[:, 0] for scores, targets in log_probs(model, walk)
    ]
    return torch.cat([torch.empty(0), *(part.cpu() for part in parts)]).double().numpy()
