"""Batches on the device, prepared ahead where there are cores to spare."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from music_transformer.config import Config
from music_transformer.datasets.batches import batches
from music_transformer.datasets.corpus import Corpus
from music_transformer.machine import usable_cores
from music_transformer.tokens.base import Arrays
from music_transformer.training.ranks import Ranks

_MOST_WORKERS, _BYTES_A_TOKEN, _SHARED_MEMORY = 12, 2200, Path("/dev/shm")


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


def _spare_workers(config: Config) -> int:
    """As many as have a core, and room for their batches in shared memory, which Docker limits."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(max(usable_cores() // ranks - 1, 1), _MOST_WORKERS)
    if _SHARED_MEMORY.is_dir():
        batch = config.training.batch_size * config.training.segment * _BYTES_A_TOKEN
        workers = min(workers, shutil.disk_usage(_SHARED_MEMORY).free // (3 * batch * ranks))
    return workers


def feed(
    config: Config, corpus: Corpus, pieces: Sequence[int], ranks: Ranks, device: torch.device
) -> Iterator[dict[str, Tensor]]:
    """Each rank and worker draws its own pieces, places and augmentations."""
    cuda, workers = device.type == "cuda", config.training.workers
    if workers is None:  # on a CPU, the model wants every core
        workers = _spare_workers(config) if cuda else 0
    if config.training.memory:  # workers take turns, which would break up the lanes
        workers = min(workers, 1)
    source = _Batches(config, corpus, pieces, ranks.rank)
    for batch in DataLoader(source, batch_size=None, num_workers=workers, pin_memory=cuda):
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
