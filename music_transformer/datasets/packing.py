"""Making a corpus from a data set's files, and again from only those that have changed."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from music_transformer.config import DataConfig, TokenizerConfig, require
from music_transformer.datasets import near_duplicates
from music_transformer.datasets.corpus import (
    INDEX,
    SKETCHES,
    VERSION,
    Corpus,
    digest_of,
    digest_of_piece,
    is_corpus,
)
from music_transformer.datasets.readers import Packed, Skipped, read_all
from music_transformer.datasets.sources import Entry, list_pieces
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import cache_folder, rename
from music_transformer.tokens import make_tokenizer

READING_VERSION = 7  # raise it when reading or packing changes, so that cached corpora are rebuilt

# What a corpus has for the cache's sake, beside its index and columns.
_OUTCOMES = "outcomes.json"  # by `entry_key`: the number of the file's piece, or why it was skipped
_CHECKSUM = "checksum"  # of the files that are not columns
_RETRY = "retry"  # is there if a file was skipped for a temporary cause


def entry_key(entry: Entry) -> str:
    """Changes whenever reading the entry might give another result."""
    return digest_of([READING_VERSION, entry.name, entry.stamp])


def open_corpus(data: DataConfig, tokenizer: TokenizerConfig, path: Path | None) -> Corpus:
    """A data set's corpus, from the cache unless a file has changed. `path` may be a corpus."""
    if path is None or not is_corpus(path):
        return cached_corpus(list_pieces(data.name, path, data.test), data, tokenizer, path)
    corpus = Corpus(path)
    require(corpus.tokenizer == tokenizer.name, f"{path}: packed for tokenizer={corpus.tokenizer}")
    require(not data.test or "test" in corpus.splits, f"{path}: this corpus has no test split")
    corpus.verify()
    return corpus


def cached_corpus(
    entries: Sequence[Entry], data: DataConfig, tokenizer: TokenizerConfig, path: Path | None
) -> Corpus:
    """The corpus of these entries. It is built if the cache has none, or a damaged one."""
    name = f"{data.name}_test" if data.test else data.name
    source = f"{name}-{digest_of([tokenizer.name, str(path and path.absolute())])}"
    contents = digest_of([(entry_key(entry), entry.split) for entry in entries])
    cache = cache_folder("corpora")
    folder = cache / f"{source}-{contents}"
    with FileLock(cache / f"{source}.lock"):
        corpus = None if (folder / _RETRY).exists() else _open_if_intact(folder)
        if corpus is not None:
            return corpus
        unfinished = cache / f"{source}.partial"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        outdated = sorted(cache.glob(f"{source}-*"))
        build_corpus(entries, tokenizer, unfinished, earlier=outdated[0] if outdated else None)
        for old in outdated:
            shutil.rmtree(old, ignore_errors=True)
        rename(unfinished, folder)
        return Corpus(folder)


def build_corpus(
    entries: Sequence[Entry],
    tokenizer: TokenizerConfig,
    folder: Path,
    processes: int | None = None,
    earlier: Path | None = None,
) -> None:
    """Write a corpus into `folder`. Files that the corpus `earlier` has are not read again."""
    known = _EarlierResults(earlier)
    changed = [entry for entry in entries if entry not in known]
    with closing(read_all(changed, tokenizer, processes)) as fresh:
        bar = tqdm(entries, "Reading", leave=False, unit="piece", disable=None)
        results = ((entry, known[entry] if entry in known else next(fresh)) for entry in bar)
        _write(results, tokenizer, folder)


def _write(
    results: Iterable[tuple[Entry, Packed | Skipped]], tokenizer: TokenizerConfig, folder: Path
) -> None:
    pieces: list[tuple[str, str | None, str, int]] = []  # name, split, digest, rows
    notes, sketches, skipped = [], [], []
    number_by_digest: dict[str, int] = {}
    outcomes: dict[str, int | str] = {}
    with ExitStack() as stack:
        columns = make_tokenizer(tokenizer).columns
        files = [stack.enter_context((folder / name).open("wb")) for name in columns]
        for entry, result in results:
            key = entry_key(entry)
            if isinstance(result, Skipped):
                skipped.append(f"{entry.name}: {result.cause}")
                if result.temporary:
                    (folder / _RETRY).touch()
                else:
                    outcomes[key] = result.cause
                continue
            digest = digest_of_piece(result.columns)
            # An official split stays as it was published, with its duplicates.
            if digest in number_by_digest and entry.split is None:
                outcomes[key] = original = number_by_digest[digest]
                skipped.append(f"{entry.name}: the same notes as {pieces[original][0]}")
                continue
            outcomes[key] = number_by_digest[digest] = len(pieces)
            pieces.append((entry.name, entry.split, digest, result.columns.shape[1]))
            notes.append(result.notes)
            sketches.append(result.sketch)
            for file, column in zip(files, result.columns, strict=True):
                file.write(column.tobytes())
    require(pieces, f"none of the {len(skipped)} files can be used ({'; '.join(skipped[:3])})")

    index = {
        "version": VERSION,
        "tokenizer": tokenizer.name,
        "pieces": pieces,
        "skipped": skipped,
        "notes": notes,
        "families": near_duplicates.families(np.array(sketches)),
    }
    np.save(folder / SKETCHES, np.array(sketches))
    (folder / _OUTCOMES).write_text(json.dumps(outcomes))
    (folder / INDEX).write_text(json.dumps(index))
    (folder / _CHECKSUM).write_bytes(_checksum(folder))


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for name in (INDEX, SKETCHES, _OUTCOMES):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest().encode()


def _open_if_intact(folder: Path) -> Corpus | None:
    with suppress(OSError, MusicTransformerError):
        if (folder / _CHECKSUM).read_bytes() == _checksum(folder):
            corpus = Corpus(folder)
            corpus.verify()
            return corpus
    return None


class _EarlierResults:
    """What an outdated corpus made of each of its files. A damaged corpus knows none."""

    def __init__(self, folder: Path | None) -> None:
        self._outcomes: dict[str, int | str] = {}
        corpus = None if folder is None else _open_if_intact(folder)
        if corpus is not None:
            self._corpus = corpus
            self._sketches = np.load(corpus.folder / SKETCHES)
            self._outcomes = json.loads((corpus.folder / _OUTCOMES).read_bytes())

    def __contains__(self, entry: Entry) -> bool:
        return entry_key(entry) in self._outcomes

    def __getitem__(self, entry: Entry) -> Packed | Skipped:
        outcome = self._outcomes[entry_key(entry)]
        if isinstance(outcome, str):
            return Skipped(outcome)
        notes = int(self._corpus.notes[outcome])
        return Packed(np.array(self._corpus[outcome]), notes, self._sketches[outcome])
