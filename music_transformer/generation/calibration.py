"""Typical inputs for a model of tokens, from which the export sets the range of its 8-bit cache."""

import numpy as np

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.midi.piece import Piece
from music_transformer.tokens import stream_tokenizer

_NOTES = 200
_TOKENS = 512


def random_chords(config: Config) -> dict[str, np.ndarray]:
    """The model's inputs for the opening of a fixed piece of random chords, as a batch of one."""
    random = np.random.default_rng(0)
    gaps = random.exponential(0.2, _NOTES) * random.integers(2, size=_NOTES)  # half are zero
    start = np.cumsum(gaps)
    end = start + random.exponential(0.5, _NOTES)
    velocity = random.integers(20, 120, _NOTES)
    pitch = random.integers(28, 100, _NOTES)

    tokenizer = stream_tokenizer(config.tokenizer)
    ids = tokenizer.encode(Piece.of(pitch, start, end, velocity))
    return Excerpt(config, np.append(tokenizer.start, ids)).read(_TOKENS)
