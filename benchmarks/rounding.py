"""What the 8-bit engine costs in loss, on the same tokens as the fp32 model."""

from collections.abc import Iterator

import numpy as np

from benchmarks.measure import Row, Sources
from music_transformer import Composer
from music_transformer.datasets.sources import list_pieces


def rounding(sources: Sources) -> Iterator[Row]:
    """The bundled model, on the first 1,500 tokens of every seventh validation piece."""
    maestro = sources.maestro
    if maestro is None:
        return
    composer, rounded, exact = Composer.load("piano", engine="onnx"), [], []
    entries = [entry for entry in list_pieces("maestro", maestro) if entry.split == "validation"]
    for entry in entries[::7]:
        ids, session = composer.tokenizer.encode(entry.read())[:1500], composer.session()
        exact += list(composer.log_probs(ids)[np.arange(len(ids)), ids])
        for token in ids:
            rounded.append(session.log_probs()[token])
            session.feed([token])
    losses = (-1e4 * float(np.mean(scores, dtype=float)) for scores in (rounded, exact))
    yield Row(
        "Validation loss in 8 bits; in fp32", next(losses), next(losses), "nats/10,000 tokens"
    )
