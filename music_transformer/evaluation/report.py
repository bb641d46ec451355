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
_POSITIONS = np.array([0, 512, 2048, 8192, 14_000, 16_384])


def segments(config: Config, ids: np.ndarray) -> Iterator[Excerpt]:
    """Walks that each know of the music before them only what the plain note state holds."""
    ahead = excerpt(config, ids)
    while ahead.left:
        yield ahead.branch(SEGMENT)
        ahead.skip(min(SEGMENT, ahead.left))


def loss_report(
    model: MusicTransformer, config: Config, pieces: Iterable[np.ndarray], separate: bool = False
) -> dict[str, Any]:
    """Every token is scored once: with its whole piece behind it, or in `separate` segments."""
    kinds = [name.partition(":")[0] for name in stream_tokenizer(config.tokenizer).names]
    names = list(dict.fromkeys(kinds))
    kind_of = np.array(list(map(names.index, kinds)))
    by_kind, by_position = np.zeros((2, len(names))), np.zeros((2, len(_POSITIONS)))
    for ids in pieces:
        walks = segments(config, ids) if separate else [excerpt(config, ids)]
        losses = np.concatenate([token_losses(model, walk) for walk in walks])
        place = _POSITIONS.searchsorted(np.arange(len(ids)), side="right") - 1
        for sums, group in ((by_kind, kind_of[ids]), (by_position, place)):
            sums += [np.bincount(group, weights, sums.shape[1]) for weights in (losses, None)]

    def table(labels: Iterable[str], sums: np.ndarray) -> dict[str, Any]:
        rows = zip(labels, *sums.tolist(), strict=True)
        return {label: {"nll": nats / n, "tokens": int(n)} for label, nats, n in rows if n}

    spans = (f"{a}-{b}" for a, b in zip(_POSITIONS, [*_POSITIONS[1:], ""], strict=True))
    nats, tokens = by_kind.sum(axis=1).tolist()
    groups = {"by_kind": table(names, by_kind), "by_position": table(spans, by_position)}
    return {"nll": nats / tokens, "tokens": int(tokens), **groups}
