"""Batches on the device, prepared ahead by workers where there are cores to spare."""

import os
import shutil
import signal
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from music_transformer.config import Config
from music_transformer.hardware import keep_freed_memory
from music_transformer.machine import usable_cores
from music_transformer.tokens.stream import LookUp
from music_transformer.workers import CONTEXT, prepare_worker, starting_workers

_MAX_WORKERS = 32
_BATCHES_PER_WORKER = 4  # in shared memory: two wait, one is read, and one allows for larger ones
_ROW_NUMBERS = "labels", "given"  # they travel in 16 bits, and the embeddings want 64
_SHARED_MEMORY = Path("/dev/shm")


class BatchSource(Protocol):
    """Endless batches of arrays. Each has a "place", from which the next ones can be made."""

    @property
    def config(self) -> Config: ...

    def after(
        self, place: ArrayLike | None, turn: int = 0, turns: int = 1
    ) -> Iterator[dict[str, np.ndarray]]:
        """From the beginning if `place` is None. Of `turns` workers, this one has `turn`."""

    def expand(self, batch: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
        """The model's inputs, from a batch that has reached the device."""


def load_batches(
    batches: BatchSource, device: torch.device, place: Tensor | None = None
) -> Generator[dict[str, Tensor], None, None]:
    """The batches after `place` in the data. Close the generator to end the workers.

    Each batch's own "place" stays on the CPU.
    """
    workers = _worker_count(batches, device)
    loader = DataLoader(
        _Dataset(batches, place),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=CONTEXT if workers else None,
        worker_init_fn=_prepare_worker,
        pin_memory=device.type == "cuda",
    )
    with starting_workers():
        iterator = iter(loader)
    shares = max(workers, 1) if batches.config.training.memory else 1  # of a batch's rows
    look_up = _DeviceLookUp()
    try:
        for parts in zip(*[iterator] * shares, strict=False):
            place = torch.cat([part.pop("place") for part in parts])
            yield batches.expand(_on_device(parts, device), look_up) | {"place": place}
    finally:
        if workers:
            _end_workers(iterator)


def _on_device(parts: Sequence[dict[str, Tensor]], device: torch.device) -> dict[str, Tensor]:
    batch = {}
    for name in parts[0]:
        moved = [part[name].to(device, non_blocking=True) for part in parts]
        whole = torch.cat(moved) if len(moved) > 1 else moved[0]
        batch[name] = whole.long() if name in _ROW_NUMBERS else whole
    return batch


class _DeviceLookUp:
    """PyTorch's `LookUp`. Each table goes to the device once."""

    def __init__(self) -> None:
        # By id. The array is kept too, so that no other can get its id.
        self._tables: dict[int, tuple[np.ndarray, Tensor]] = {}

    def __call__(self, table: np.ndarray, index: Tensor) -> Tensor:
        if id(table) not in self._tables:
            self._tables[id(table)] = table, torch.tensor(table, device=index.device)
        _, rows = self._tables[id(table)]
        return rows.index_select(0, index.flatten().int()).unflatten(0, index.shape)


def travelling(
    batches: BatchSource, place: Tensor | None = None, turn: int = 0, turns: int = 1
) -> Iterator[dict[str, np.ndarray]]:
    """One worker's batches, as it sends them."""
    for batch in batches.after(place, turn, turns):
        yield batch | {name: batch[name].astype(np.int16) for name in _ROW_NUMBERS if name in batch}


@dataclass
class _Dataset(IterableDataset):
    batches: BatchSource
    place: Tensor | None

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        worker = get_worker_info()
        turn, turns = (0, 1) if worker is None else (worker.id, worker.num_workers)
        return travelling(self.batches, self.place, turn, turns)


def _prepare_worker(_number: int) -> None:
    prepare_worker()
    keep_freed_memory()
    # A scheduler sends SIGTERM to every process, and the main one needs batches to end its step.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _end_workers(iterator: Any) -> None:
    """PyTorch's last resort is SIGTERM, after which Python would wait for ever for a stuck one."""
    iterator._shutdown_workers()
    for worker in iterator._workers:
        worker.kill()
        worker.join()


def _worker_count(batches: BatchSource, device: torch.device) -> int:
    training = batches.config.training
    workers = training.workers
    if workers is None:  # on a CPU, the model wants every core
        workers = _spare_workers(batches) if device.type == "cuda" else 0
    return min(workers, training.batch_size) if training.memory else workers


def _spare_workers(batches: BatchSource) -> int:
    """As many as have a core, and space for their batches in shared memory, which Docker limits."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    spare_cores = max(usable_cores() // ranks - 1, 1)
    workers = min(spare_cores, _MAX_WORKERS)
    if not _SHARED_MEMORY.is_dir():
        return workers
    batch_bytes = sum(array.nbytes for array in next(travelling(batches)).values())
    free_bytes = shutil.disk_usage(_SHARED_MEMORY).free
    room = free_bytes // (_BATCHES_PER_WORKER * batch_bytes * ranks)
    if batches.config.training.memory:  # all the workers together make one batch
        return workers if room else 0
    return min(workers, room)
