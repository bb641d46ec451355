"""Making a corpus from a data set's files, and again from only those that have changed."""

import hashlib
import json
import shutil
import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from music_transformer.config import DataConfig, TokenizerConfig, require
from music_transformer.datasets import kinship
from music_transformer.datasets.corpus import INDEX, VERSION, Corpus, digest_of
from music_transformer.datasets.sources import Entry, list_pieces
from music_transformer.errors import MusicTransformerError
from music_transformer.machine import usable_cores
from music_transformer.storage import cache_folder
from music_transformer.tokens import make_tokenizer

_READING = 5  # raise it when reading or packing changes, so that cached corpora are made again
_SKETCHES, _OUTCOMES, _RETRY = "sketches.npy", "outcomes.json", "retry"
_PARALLEL_FROM, _IN_FLIGHT = 100, 512  # pieces


class _Mishap(str):
    """A cause to skip a file that may be gone next time, such as a permission."""


class Packed(NamedTuple):
    columns: np.ndarray
    notes: int
    sketch: np.ndarray


def open_corpus(data: DataConfig, tokenizer: TokenizerConfig, path: Path | None) -> Corpus:
    """A data set's corpus, from the cache unless a file has changed. `path` may be a corpus."""
    if path is not None and (path / INDEX).is_file():
        corpus = Corpus(path)
        wrong = f"{path}: packed for tokenizer={corpus.tokenizer}"
        require(corpus.tokenizer == tokenizer.name, wrong)
        return corpus
    return cached_corpus(list_pieces(data.name, path, data.test), data, tokenizer, path)


def cached_corpus(
    entries: Sequence[Entry], data: DataConfig, tokenizer: TokenizerConfig, path: Path | None
) -> Corpus:
    origin = [tokenizer.name, str(path and path.absolute())]
    source = f"{data.name}{'_test' * data.test}-{digest_of(origin)}"
    state = digest_of([(_key(entry), entry.split) for entry in entries])
    folder = cache_folder("corpora") / f"{source}-{state}"
    with FileLock(folder.with_name(f"{source}.lock")):
        if not folder.exists() or (folder / _RETRY).exists():
            outdated = sorted(folder.parent.glob(f"{source}-*"), key=lambda old: old.suffix)
            shutil.rmtree(unfinished := folder.with_suffix(".partial"), ignore_errors=True)
            unfinished.mkdir()
            earlier = outdated[0] if outdated else None
            build_corpus(entries, tokenizer, unfinished, earlier=earlier)
            for old in set(outdated) - {unfinished}:
                shutil.rmtree(old, ignore_errors=True)
            unfinished.rename(folder)
        return Corpus(folder)


def _key(entry: Entry) -> str:
    return digest_of([_READING, entry.name, entry.stamp])


def _pack(config: TokenizerConfig, entry: Entry) -> Packed | str:
    """A piece, or why it cannot be used."""
    try:
        piece = entry.read()
        heard = piece if config.for_bands else piece.pitched()
        require(len(heard), "only drums")
        columns = make_tokenizer(config).pack(piece)
    except MusicTransformerError as error:
        return (_Mishap if isinstance(error.__cause__, OSError) else str)(error)
    except Exception as error:  # whatever a library makes of one file, the others are still good
        return f"cannot be tokenized: {type(error).__name__}: {error}".partition("\n")[0]
    return Packed(
        columns, len(heard) if config.for_bands else columns.shape[1], kinship.sketch(piece)
    )


def _packed(
    entries: Sequence[Entry], config: TokenizerConfig, processes: int | None
) -> Generator[Packed | str, None, None]:
    if processes is None:
        processes = 1 if len(entries) < _PARALLEL_FROM else min(usable_cores(), 16)
    if processes == 1:
        yield from map(partial(_pack, config), entries)
        return
    deaf = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is the main process's to answer
    pool = ProcessPoolExecutor(processes, initializer=signal.signal, initargs=deaf)
    try:
        ahead: Iterator[Packed | str] = iter(())
        for at in range(0, len(entries), _IN_FLIGHT):  # so that results cannot pile up
            part = entries[at : at + _IN_FLIGHT]
            behind, ahead = ahead, pool.map(partial(_pack, config), part, chunksize=4)
            yield from behind
        yield from ahead
    finally:
        pool.shutdown(cancel_futures=True)


class _Earlier:
    """What an outdated corpus made of each file: the number of its piece, or a cause to skip it."""

    def __init__(self, folder: Path | None) -> None:
        self.outcomes: dict[str, int | str] = {}
        with suppress(OSError, ValueError, MusicTransformerError):
            if folder is not None:
                self.corpus, self.sketches = Corpus(folder), np.load(folder / _SKETCHES)
                self.outcomes = json.loads((folder / _OUTCOMES).read_bytes())

    def __getitem__(self, key: str) -> Packed | str:
        if isinstance(i := self.outcomes[key], str):
            return i
        return Packed(np.array(self.corpus[i]), int(self.corpus.notes[i]), self.sketches[i])


def build_corpus(
    entries: Sequence[Entry],
    tokenizer: TokenizerConfig,
    folder: Path,
    processes: int | None = None,
    earlier: Path | None = None,
) -> None:
    known, keys = _Earlier(earlier), list(map(_key, entries))
    changed = [entry for entry, key in zip(entries, keys, strict=True) if key not in known.outcomes]
    pieces: list[tuple[str, str | None, str, int]] = []
    notes, skipped, numbers, outcomes = [], [], dict[str, int](), dict[str, int | str]()
    sketches = np.zeros((len(entries), kinship.SKETCH), np.uint64)
    with ExitStack() as stack:
        results = stack.enter_context(closing(_packed(changed, tokenizer, processes)))
        names = make_tokenizer(tokenizer).columns
        files = [stack.enter_context((folder / name).open("wb")) for name in names]
        bar = tqdm(entries, "Reading", leave=False, unit="piece", disable=None)
        for entry, key in zip(bar, keys, strict=True):
            packed = known[key] if key in known.outcomes else next(results)
            if isinstance(packed, str):
                outcomes |= {} if isinstance(packed, _Mishap) else {key: packed}
                skipped.append(f"{entry.name}: {packed}")
                continue
            digest = hashlib.sha256(packed.columns.tobytes()).hexdigest()[:16]
            if digest in numbers and entry.split is None:  # an official split stays as published
                outcomes[key] = numbers[digest]
                skipped.append(f"{entry.name}: the same notes as {pieces[numbers[digest]][0]}")
                continue
            outcomes[key] = numbers[digest] = len(pieces)
            sketches[len(pieces)] = packed.sketch
            pieces.append((entry.name, entry.split, digest, packed.columns.shape[1]))
            notes.append(packed.notes)
            for file, column in zip(files, packed.columns, strict=True):
                file.write(column.tobytes())
    require(pieces, f"none of the {len(entries)} files can be used ({'; '.join(skipped[:3])})")
    np.save(folder / _SKETCHES, sketches[: len(pieces)])
    (folder / _OUTCOMES).write_text(json.dumps(outcomes))
    if len(outcomes) < len(set(keys)):
        (folder / _RETRY).touch()
    families = kinship.families(sketches[: len(pieces)])
    index: dict[str, object] = {"version": VERSION, "tokenizer": tokenizer.name, "pieces": pieces}
    index |= {"skipped": skipped, "notes": notes, "families": families}
    (folder / INDEX).write_text(json.dumps(index))
