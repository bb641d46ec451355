"""The quick check of a model during training."""

from collections.abc import Sequence

import numpy as np

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.datasets.corpus import Corpus
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.hardware import autocast
from music_transformer.tokens import make_tokenizer
from music_transformer.training.trainer import Trainer

_STRETCH = 2048


class Validation:
    """Scores the middle of each held-out piece, until `validation_tokens` are spent."""

    def __init__(self, config: Config, corpus: Corpus, pieces: Sequence[int]) -> None:
        tokenizer, room = make_tokenizer(config.tokenizer), config.training.validation_tokens
        longest = max(_STRETCH, room // max(len(pieces), 1))
        self.walks: list[Excerpt] = []
        for i in (random := np.random.default_rng(0)).permutation(pieces):
            ids, state = tokenizer.lesson(corpus[i], random)
            length = min(len(ids), longest, room)
            start = (len(ids) - length) // 2
            self.walks.append(excerpt(config, ids[: start + length], start, state))
            if not (room := room - length):
                break
        self.tokens = config.training.validation_tokens - room

    def loss(self, trainer: Trainer) -> float | None:
        if not self.walks:
            return None
        with autocast(trainer.device, trainer.precision):
            nats = sum(token_losses(trainer.result.eval(), w.copy()).sum() for w in self.walks)
        trainer.model.train()
        return float(nats / self.tokens)
