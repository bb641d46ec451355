"""Reading and packing a data set's pieces, in several processes if there are many."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from music_transformer.config import TokenizerConfig, require
from music_transformer.datasets.near_duplicates import sketch
from music_transformer.datasets.sources import Entry
from music_transformer.errors import MusicTransformerError
from music_transformer.machine import usable_cores
from music_transformer.tokens import make_tokenizer
from music_transformer.workers import CONTEXT, prepare_worker, starting_workers

_PARALLEL_FROM = 100  # pieces
_SUBMITTED_AT_ONCE = 512  # pieces, so that results cannot pile up in memory
_MAX_PROCESSES = 16


class Packed(NamedTuple):
    columns: np.ndarray  # (columns, rows), bytes
    notes: int
    sketch: np.ndarray


class Skipped(NamedTuple):
    cause: str
    temporary: bool = False  # such as a permission, so that the file is worth another try


def read_all(
    entries: Sequence[Entry], config: TokenizerConfig, processes: int | None = None
) -> Generator[Packed | Skipped, None, None]:
    """What each entry gives, in order. Close the generator to end the workers."""
    read = partial(_read, config)
    if processes is None:
        processes = 1 if len(entries) < _PARALLEL_FROM else min(usable_cores(), _MAX_PROCESSES)
    if processes == 1:
        yield from map(read, entries)
        return
    pool = ProcessPoolExecutor(processes, CONTEXT, initializer=prepare_worker)
    try:
        pending: Iterator[Packed | Skipped] = iter(())
        for at in range(0, len(entries), _SUBMITTED_AT_ONCE):
            with starting_workers():  # the pool starts them when it is first given work
                submitted = pool.map(read, entries[at : at + _SUBMITTED_AT_ONCE], chunksize=4)
            yield from pending
            pending = submitted
        yield from pending
    except BrokenExecutor as error:
        message = "a process that was reading the data was killed, perhaps for lack of memory"
        raise MusicTransformerError(message) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _read(config: TokenizerConfig, entry: Entry) -> Packed | Skipped:
    try:
        piece = entry.read()
        require(len(piece if config.for_bands else piece.pitched()), "only drums")
        columns = make_tokenizer(config).pack(piece)
    except MusicTransformerError as error:
        return Skipped(str(error), temporary=isinstance(error.__cause__, OSError))
    except Exception as error:  # whatever a library makes of one file, the others are still good
        cause = f"cannot be tokenized: {type(error).__name__}: {error}".partition("\n")[0]
        return Skipped(cause, temporary=isinstance(error, MemoryError | OSError | ImportError))
    notes = len(piece) if config.for_bands else columns.shape[1]
    return Packed(columns, notes, sketch(piece))
