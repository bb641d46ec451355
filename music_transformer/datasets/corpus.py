"""A corpus: the prepared notes of many pieces, as memory-mapped columns in one folder."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from music_transformer.config import DataConfig, TokenizerConfig, require
from music_transformer.datasets.sources import Entry, list_pieces
from music_transformer.errors import MusicTransformerError
from music_transformer.machine import usable_cores
from music_transformer.midi.piece import Piece
from music_transformer.storage import cache_folder
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.performance_events import STEPS_PER_SECOND

INDEX = "corpus.json"
_VERSION = 1  # raise it when reading or preparing changes, so that cached corpora are made again
_PARALLEL_FROM = 100  # pieces

# One byte a note in each file. `wait` (since the last start) and `length` are in milliseconds and
# take four files each, low byte first: apart, the high bytes compress to nearly nothing.
_COLUMNS = (
    *("pitch", "velocity", "channel"),
    *(f"{name}{byte}" for name in ("wait", "length") for byte in range(4)),
)


def _pack(piece: Piece) -> np.ndarray:
    # Rounded down from the middle of a 10 ms step, so that no time crosses into another step.
    start, end = (
        np.floor((t * STEPS_PER_SECOND + 0.5) * 10).astype("<i4") for t in (piece.start, piece.end)
    )
    times = np.stack([np.diff(start, prepend=0), end - start], axis=1).astype("<i4")
    small = np.stack([piece.pitch, piece.velocity, piece.channel], axis=1).astype(np.uint8)
    return np.concatenate([small, times.view(np.uint8)], axis=1).T


def _unpack(columns: Sequence[np.ndarray]) -> Piece:
    pitch, velocity, channel = columns[:3]
    wait, length = np.stack(columns[3:], axis=1).view("<i4").T
    start = np.cumsum(wait) - 4.5
    return Piece.of(pitch, start / 1000, (start + length) / 1000, velocity, channel)


class Corpus:
    """`corpus[i]` is a prepared piece; `names`, `notes` and `skipped` describe what is here."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            index = json.loads((folder / INDEX).read_bytes())
            require(index["version"] == _VERSION, f"{folder}: packed by another release")
            self.tokenizer: str = index["tokenizer"]
            self.skipped: list[str] = index["skipped"]
            self.names, self._splits, self._digests, notes = zip(*index["pieces"], strict=True)
            self.notes = np.array(notes)
            self._bounds = np.append(0, np.cumsum(notes))
            shape = (int(self._bounds[-1]),)
            self._columns = [np.memmap(folder / name, mode="r", shape=shape) for name in _COLUMNS]
        except (OSError, KeyError, ValueError) as error:
            raise MusicTransformerError(f"{folder}: damaged corpus; delete it ({error})") from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Corpus, (self.folder,)  # a worker process maps the files itself

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, i: int) -> Piece:
        return _unpack([column[self._bounds[i] : self._bounds[i + 1]] for column in self._columns])

    @property
    def has_splits(self) -> bool:
        return self._splits[0] is not None

    def split(self, validation_share: float) -> tuple[list[int], list[int]]:
        """Training and validation pieces: the official ones, or else chosen by their content."""
        if self.has_splits:
            rows = list(enumerate(self._splits))
            return [i for i, s in rows if s == "train"], [i for i, s in rows if s != "train"]
        order = sorted(range(len(self)), key=self._digests.__getitem__)
        held = min(int(np.ceil(validation_share * len(self))), len(self) - 1)
        return sorted(order[held:]), sorted(order[:held])


def open_corpus(data: DataConfig, tokenizer: TokenizerConfig, path: Path | None) -> Corpus:
    """A data set's corpus, from the cache unless a file has changed. `path` may be a corpus."""
    if path is not None and (path / INDEX).is_file():
        corpus = Corpus(path)
        require(
            corpus.tokenizer == tokenizer.name, f"{path}: packed for tokenizer={corpus.tokenizer}"
        )
        return corpus
    entries = list_pieces(data.name, path)
    state = [(e.name, e.split, str(e.file.absolute()), _stamp(e.file)) for e in entries]
    source = f"{data.name}-{_digest([tokenizer.name, str(path and path.absolute())])}"
    folder = cache_folder("corpora") / f"{source}-{_digest([_VERSION, state])}"
    with FileLock(folder.with_name(f"{source}.lock")):
        if not folder.exists():
            for outdated in folder.parent.glob(f"{source}-*"):
                shutil.rmtree(outdated, ignore_errors=True)
            unfinished = folder.with_suffix(".partial")
            unfinished.mkdir()
            build_corpus(entries, tokenizer, unfinished)
            unfinished.rename(folder)
        return Corpus(folder)


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _stamp(file: Path) -> tuple[int, int] | None:
    if not file.exists():
        return None
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _prepare(tokenizer: TokenizerConfig, entry: Entry) -> np.ndarray | str:
    """A piece's columns, or why it cannot be used."""
    try:
        piece = make_tokenizer(tokenizer).prepare(entry.read())
    except MusicTransformerError as error:
        return str(error).removeprefix(f"{entry.file}: ")
    return _pack(piece) if len(piece) else "only drums"


def build_corpus(
    entries: Sequence[Entry], tokenizer: TokenizerConfig, folder: Path, processes: int | None = None
) -> None:
    if processes is None:
        processes = 1 if len(entries) < _PARALLEL_FROM else min(usable_cores(), 16)
    pieces, skipped, seen = [], [], dict[str, str]()
    with ExitStack() as stack:
        prepare = partial(_prepare, tokenizer)
        results: Iterator[np.ndarray | str] = map(prepare, entries)
        if processes > 1:
            pool = ProcessPoolExecutor(processes)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(prepare, entries, chunksize=8)
        files = [stack.enter_context((folder / name).open("wb")) for name in _COLUMNS]
        bar = tqdm(results, "Reading", len(entries), leave=False, unit="piece", disable=None)
        for entry, columns in zip(entries, bar, strict=True):
            if isinstance(columns, str):
                skipped.append(f"{entry.name}: {columns}")
                continue
            digest = hashlib.sha256(columns.tobytes()).hexdigest()[:16]
            if digest in seen and entry.split is None:  # an official split stays as published
                skipped.append(f"{entry.name}: the same notes as {seen[digest]}")
                continue
            seen[digest] = entry.name
            pieces.append((entry.name, entry.split, digest, columns.shape[1]))
            for file, column in zip(files, columns, strict=True):
                file.write(column.tobytes())
    require(pieces, f"none of the {len(entries)} files can be used ({'; '.join(skipped[:3])})")
    index = {"version": _VERSION, "tokenizer": tokenizer.name, "pieces": pieces, "skipped": skipped}
    (folder / INDEX).write_text(json.dumps(index))
