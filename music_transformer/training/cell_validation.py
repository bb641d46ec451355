"""The quick check of a model of cells during training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from music_transformer.config import Config
from music_transformer.datasets.cells.batches import batch_of
from music_transformer.datasets.corpus import Corpus
from music_transformer.nn import Decoder
from music_transformer.tokens.cells.codec import CellTokenizer
from music_transformer.tokens.cells.task import whole_song
from music_transformer.training.trainer import Trainer
from music_transformer.training.validation import Validation

_MOST_ROWS_A_SONG = 4


class CellValidation(Validation):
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
    def _score(self, model: Decoder, trainer: Trainer) -> tuple[float, float]:
        """The loss as training weighs it. Cells are not calibrated, so the temperature is 1."""
        losses = []
        for batch in self.batches:
            tensors = {name: torch.from_numpy(a).to(trainer.device) for name, a in batch.items()}
            losses.append(model.loss(tensors))
        return torch.stack(losses).mean().item(), 1.0
