"""A model's loss on a set of pieces, in all and broken down."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import stream_tokenizer

SEGMENT = 2048
_POSITIONS = np.array([0, 512, 2048, 8192, 14_000, 16_384])  # where each range of them begins


class _Breakdown:
    """Losses, summed in named groups."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.nats = np.zeros(len(names))
        self.tokens = np.zeros(len(names), int)

    def add(self, group: np.ndarray, losses: np.ndarray) -> None:
        self.nats += np.bincount(group, losses, len(self.names))
        self.tokens += np.bincount(group, minlength=len(self.names))

    def table(self) -> dict[str, Any]:
        rows = zip(self.names, self.nats.tolist(), self.tokens.tolist(), strict=True)
        return {name: {"nll": nats / count, "tokens": count} for name, nats, count in rows if count}


def segments(config: Config, ids: np.ndarray) -> Iterator[Excerpt]:
    """Excerpts that each know of the music before them only what the plain note state holds."""
    whole = excerpt(config, ids)
    while whole.left:
        yield whole.branch(SEGMENT)
        whole.skip(min(SEGMENT, whole.left))


def loss_report(
    model: MusicTransformer, config: Config, pieces: Iterable[np.ndarray], separate: bool = False
) -> dict[str, Any]:
    """Every token is scored once: with its whole piece behind it, or in `separate` segments."""
    kinds = [name.partition(":")[0] for name in stream_tokenizer(config.tokenizer).names]
    by_kind = _Breakdown(list(dict.fromkeys(kinds)))
    kind_of_token = np.array([by_kind.names.index(kind) for kind in kinds])
    ranges = zip(_POSITIONS, [*_POSITIONS[1:], ""], strict=True)
    by_position = _Breakdown([f"{first}-{stop}" for first, stop in ranges])

    for ids in pieces:
        excerpts = segments(config, ids) if separate else [excerpt(config, ids)]
        losses = np.concatenate([token_losses(model, each) for each in excerpts])
        by_kind.add(kind_of_token[ids], losses)
        by_position.add(_POSITIONS.searchsorted(np.arange(len(ids)), side="right") - 1, losses)

    tokens = int(by_kind.tokens.sum())
    return {
        "nll": float(by_kind.nats.sum()) / tokens,
        "tokens": tokens,
        "by_kind": by_kind.table(),
        "by_position": by_position.table(),
    }
