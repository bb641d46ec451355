"""The quick check of a model during training."""

from collections.abc import Sequence

import numpy as np
from torch.nn.functional import cross_entropy

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.datasets.corpus import Corpus
from music_transformer.evaluation.loss import excerpt, log_probs
from music_transformer.hardware import autocast
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import make_tokenizer
from music_transformer.training.trainer import Trainer

_STRETCH = 2048
# Dropout and little data both leave a model too sure of itself, which a temperature undoes.
_TEMPERATURES = 1.0, 1.05, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0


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

    def loss(
        self, trainer: Trainer, model: MusicTransformer | None = None
    ) -> tuple[float | None, float]:
        """The loss, and the temperature that gives it: the best one, if the run calibrates."""
        if not self.walks:
            return None, 1.0
        temperatures = _TEMPERATURES if trainer.config.calibrate else _TEMPERATURES[:1]
        nats = np.zeros(len(temperatures))
        with autocast(trainer.device, trainer.precision):
            for walk in self.walks:
                for scores, true in log_probs((model or trainer.result).eval(), walk.copy()):
                    nats += [
                        cross_entropy(scores / t, true).item() * len(true) for t in temperatures
                    ]
        trainer.model.train()
        return float(nats.min() / self.tokens), temperatures[nats.argmin()]
