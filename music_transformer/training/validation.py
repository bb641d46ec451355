"""The quick check of a model during training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch.nn.functional import cross_entropy

from music_transformer.config import Config
from music_transformer.datasets.batches import Excerpt
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.examples import make_example
from music_transformer.evaluation.loss import excerpt, log_probs
from music_transformer.hardware import autocast
from music_transformer.nn import Decoder, MusicTransformer
from music_transformer.tokens import stream_tokenizer
from music_transformer.training.trainer import Trainer

_TOKENS_A_PIECE = 2048  # or more, where there are few pieces
# Dropout and little data both leave a model too sure of itself, which a temperature undoes.
_TEMPERATURES = 1.0, 1.05, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0


class Validation(ABC):
    tokens: int  # that it scores

    def loss(self, trainer: Trainer, model: Decoder | None = None) -> tuple[float | None, float]:
        """The loss of `model` or else the trainer's own, and the temperature that gives it.

        Without held-out pieces, there is no loss.
        """
        if not self.tokens:
            return None, 1.0
        with autocast(trainer.device, trainer.precision):
            scored = self._score((model or trainer.result).eval(), trainer)
        trainer.model.train()
        return scored

    @abstractmethod
    def _score(self, model: Decoder, trainer: Trainer) -> tuple[float, float]: ...


class StreamValidation(Validation):
    """Scores the middle of each held-out piece, until `validation_tokens` are spent."""

    def __init__(self, config: Config, corpus: Corpus, pieces: Sequence[int]) -> None:
        tokenizer = stream_tokenizer(config.tokenizer)
        budget = config.training.validation_tokens
        longest = max(_TOKENS_A_PIECE, budget // max(len(pieces), 1))
        random = np.random.default_rng(0)
        self.excerpts: list[Excerpt] = []
        self.tokens = 0
        for piece in random.permutation(pieces):
            ids, state = make_example(tokenizer, corpus[piece], random)
            length = min(len(ids), longest, budget - self.tokens)
            start = (len(ids) - length) // 2
            self.excerpts.append(excerpt(config, ids[: start + length], start, state))
            self.tokens += length
            if self.tokens == budget:
                break

    def _score(self, model: Decoder, trainer: Trainer) -> tuple[float, float]:
        """At the best temperature, if the run calibrates."""
        assert isinstance(model, MusicTransformer)
        temperatures = _TEMPERATURES if trainer.config.calibrate else _TEMPERATURES[:1]
        nats = np.zeros(len(temperatures))
        for unread in self.excerpts:
            for scores, targets in log_probs(model, unread.copy()):
                means = [cross_entropy(scores / t, targets).item() for t in temperatures]
                nats += np.multiply(means, len(targets))
        return float(nats.min() / self.tokens), temperatures[nats.argmin()]
