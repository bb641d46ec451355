"""Batches on the device, prepared ahead where there are cores to spare."""

import os
import shutil
import signal
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from music_transformer.config import Config
from music_transformer.datasets.batches import Batches
from music_transformer.machine import usable_cores
from music_transformer.tokens.base import Arrays

_MOST_WORKERS, _BYTES_A_TOKEN, _SHARED_MEMORY = 12, 3900, Path("/dev/shm")


@dataclass
class _Source(IterableDataset):
    batches: Batches
    place: Tensor | None

    def __iter__(self) -> Iterator[Arrays]:
        if (worker := get_worker_info()) is None:
            return self.batches.after(self.place)
        for number in (signal.SIGINT, signal.SIGTERM):  # the main process saves, and then ends us
            signal.signal(number, signal.SIG_IGN)
        return self.batches.after(self.place, worker.id, worker.num_workers)


def _spare_workers(config: Config) -> int:
    """As many as have a core, and room for their batches in shared memory, which Docker limits."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(max(usable_cores() // ranks - 1, 1), _MOST_WORKERS)
    if _SHARED_MEMORY.is_dir():
        batch = config.training.batch_size * config.training.segment * _BYTES_A_TOKEN
        workers = min(workers, shutil.disk_usage(_SHARED_MEMORY).free // (3 * batch * ranks))
    return workers


def feed(
    batches: Batches, device: torch.device, place: Tensor | None = None
) -> Generator[dict[str, Tensor], None, None]:
    """The batches after `place`. Each one's own "place" stays on the CPU."""
    training, cuda = batches.config.training, device.type == "cuda"
    workers = training.workers
    if workers is None:  # on a CPU, the model wants every core
        workers = _spare_workers(batches.config) if cuda else 0
    if training.memory:  # workers take turns, which would break up the lanes
        workers = min(workers, 1)
    loader = DataLoader(_Source(batches, place), None, num_workers=workers, pin_memory=cuda)
    for batch in loader:
        moved = {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
        yield moved | {"place": batch["place"]}
