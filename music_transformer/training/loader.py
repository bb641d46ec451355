"""Batches on the device, prepared ahead by workers where there are cores to spare."""

import os
import shutil
import signal
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from music_transformer.config import Config
from music_transformer.machine import usable_cores
from music_transformer.workers import prepare_worker, starting_workers

_MAX_WORKERS = 12
_BYTES_PER_TOKEN = 3900  # of a batch's arrays
_BATCHES_PER_WORKER = 3  # in shared memory at once
_SHARED_MEMORY = Path("/dev/shm")


class BatchSource(Protocol):
    """Endless batches of arrays. Each has a "place", from which the next ones can be made."""

    @property
    def config(self) -> Config: ...

    def after(
        self, place: ArrayLike | None, turn: int = 0, turns: int = 1
    ) -> Iterator[dict[str, np.ndarray]]:
        """From the beginning if `place` is None. Of `turns` workers, this one has `turn`."""


def load_batches(
    batches: BatchSource, device: torch.device, place: Tensor | None = None
) -> Generator[dict[str, Tensor], None, None]:
    """The batches after `place` in the data. Close the generator to end the workers.

    Each batch's own "place" stays on the CPU.
    """
    loader = DataLoader(
        _Dataset(batches, place),
        batch_size=None,
        num_workers=_worker_count(batches.config, device),
        worker_init_fn=_prepare_worker,
        pin_memory=device.type == "cuda",
    )
    with starting_workers():
        iterator = iter(loader)
    try:
        for batch in iterator:
            moved = {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
            yield moved | {"place": batch["place"]}
    finally:
        if loader.num_workers:
            _end_workers(iterator)


@dataclass
class _Dataset(IterableDataset):
    batches: BatchSource
    place: Tensor | None

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        worker = get_worker_info()
        if worker is None:
            return self.batches.after(self.place)
        return self.batches.after(self.place, worker.id, worker.num_workers)


def _prepare_worker(_number: int) -> None:
    prepare_worker()
    # A scheduler sends SIGTERM to every process, and the main one needs batches to end its step.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _end_workers(iterator: Any) -> None:
    """PyTorch's last resort is SIGTERM, after which Python would wait for ever for a stuck one."""
    iterator._shutdown_workers()
    for worker in iterator._workers:
        worker.kill()
        worker.join()


def _worker_count(config: Config, device: torch.device) -> int:
    workers = config.training.workers
    if workers is None:  # on a CPU, the model wants every core
        workers = _spare_workers(config) if device.type == "cuda" else 0
    # With memory, each batch goes on from the one before, so workers cannot take turns.
    return min(workers, 1) if config.training.memory else workers


def _spare_workers(config: Config) -> int:
    """As many as have a core, and space for their batches in shared memory, which Docker limits."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    spare_cores = max(usable_cores() // ranks - 1, 1)
    workers = min(spare_cores, _MAX_WORKERS)
    if not _SHARED_MEMORY.is_dir():
        return workers
    batch_bytes = config.training.batch_size * config.training.segment * _BYTES_PER_TOKEN
    free_bytes = shutil.disk_usage(_SHARED_MEMORY).free
    return min(workers, free_bytes // (_BATCHES_PER_WORKER * batch_bytes * ranks))
