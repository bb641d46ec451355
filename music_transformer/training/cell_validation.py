"""The quick check of a model of cells during training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from music_transformer.config import Config
from music_transformer.datasets.cells.batches import batch_of
from music_transformer.datasets.corpus import Corpus
from music_transformer.hardware import autocast
from music_transformer.tokens.cells.codec import CellTokenizer
from music_transformer.tokens.cells.task import whole_song
from music_transformer.training.trainer import Trainer

_MOST_ROWS_A_SONG = 4


class CellValidation:
    """Goes on with held-out songs from bars spread through them, with nothing asked."""

    def __init__(self, config: Config, corpus: Corpus, pieces: Sequence[int]) -> None:
        segment, random = config.training.segment, np.random.default_rng(0)
        rows = max(config.training.validation_tokens // segment, 1)
        self.batches = []
        for index in np.tile(random.permutation(pieces), _MOST_ROWS_A_SONG)[:rows]:
            task = whole_song(CellTokenizer().unpack(corpus[int(index)]))
            firsts = random.integers(task.stop, size=segment)  # each takes a step at least
            tasks = (replace(task, first=first) for first in firsts)
            self.batches.append(batch_of(tasks, 1, segment))
        self.tokens = len(self.batches) * segment

    @torch.no_grad()
    def loss(self, trainer: Trainer) -> tuple[float | None, float]:
        """The training loss, and a temperature of 1: cells are not calibrated."""
        if not self.batches:
            return None, 1.0
        model, total = trainer.result.eval(), 0.0
        with autocast(trainer.device, trainer.precision):
            for batch in self.batches:
                tensors = {
                    name: torch.from_numpy(a).to(trainer.device) for name, a in batch.items()
                }
                total += model.loss(tensors).item()
        trainer.model.train()
        return total / len(self.batches), 1.0
