"""Batches on the device, prepared ahead where there are cores to spare."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from music_transformer.config import Config
from music_transformer.datasets.batches import batches
from music_transformer.datasets.corpus import Corpus
from music_transformer.tokens.base import Arrays
from music_transformer.training.ranks import Ranks


@dataclass
class _Batches(IterableDataset):
    config: Config
    corpus: Corpus
    pieces: Sequence[int]
    rank: int

    def __iter__(self) -> Iterator[Arrays]:
        worker = get_worker_info()
        seed = self.config.training.seed, self.rank, worker.id if worker else 0
        return batches(self.config, self.corpus, self.pieces, seed)


def feed(
    config: Config, corpus: Corpus, pieces: Sequence[int], ranks: Ranks, device: torch.device
) -> Iterator[dict[str, Tensor]]:
    """Each rank and worker draws its own pieces, places and augmentations."""
    cuda, workers = device.type == "cuda", config.training.workers
    if workers is None:  # on a CPU, the model wants every core
        local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = cuda * min(max((os.cpu_count() or 1) // local_ranks - 1, 1), 12)
    if config.training.memory:  # workers take turns, which would break up the lanes
        workers = min(workers, 1)
    source = _Batches(config, corpus, pieces, ranks.rank)
    for batch in DataLoader(source, batch_size=None, num_workers=workers, pin_memory=cuda):
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
