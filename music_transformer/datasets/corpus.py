"""A corpus: many pieces as their tokenizer packs them, in memory-mapped columns in one folder.

The folder has a file of bytes for each of the tokenizer's columns, in which the pieces follow one
another, and an index that gives each piece's name, split, digest and number of rows.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from music_transformer.config import TokenizerConfig, require
from music_transformer.errors import MusicTransformerError
from music_transformer.tokens import make_tokenizer

VERSION = 1  # of the folder's format
INDEX = "corpus.json"
SKETCHES = "sketches.npy"
_DAMAGE = OSError, LookupError, TypeError, ValueError, RecursionError


class DamagedCorpusError(MusicTransformerError):
    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(f"{folder}: damaged corpus ({cause}): copy it again, or give its songs")


def digest_of(facts: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def digest_of_piece(columns: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.tobytes())
    return digest.hexdigest()[:16]


def is_corpus(folder: Path) -> bool:
    """Whether this is a packed corpus, whole or not. A corpus.json alone may be anybody's."""
    if not (folder / INDEX).is_file():
        return False
    if (folder / SKETCHES).is_file():
        return True
    try:
        tokenizer = json.loads((folder / INDEX).read_bytes())["tokenizer"]
        return any((folder / name).is_file() for name in _column_names(tokenizer))
    except (*_DAMAGE, MusicTransformerError):
        return False


def _column_names(tokenizer: str) -> Iterable[str]:
    return make_tokenizer(TokenizerConfig.from_dict({"name": tokenizer})).columns


class Corpus:
    """`corpus[i]` is a piece's columns. `names`, `splits` and `notes` have an item for each piece.

    `skipped` names the files that gave no piece, with the cause.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            index = json.loads((folder / INDEX).read_bytes())
            require(index["version"] == VERSION, f"{folder}: packed by another release")
            self.tokenizer: str = index["tokenizer"]
            self.skipped: list[str] = index["skipped"]
            self.names, self.splits, self.digests, rows = zip(*index["pieces"], strict=True)
            self.notes = np.array(index.get("notes", rows))
            self._families: list[int] = index.get("families", range(len(rows)))
            self._bounds = np.append(0, np.cumsum(rows))
            self._columns = [
                np.memmap(folder / name, mode="r", shape=(int(self._bounds[-1]),))
                for name in _column_names(self.tokenizer)
            ]
        except _DAMAGE as error:
            raise DamagedCorpusError(folder, error) from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Corpus, (self.folder,)  # a worker process maps the files itself

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, i: int) -> list[np.ndarray]:
        return [column[self._bounds[i] : self._bounds[i + 1]] for column in self._columns]

    def verify(self) -> None:
        """Raise unless every piece matches its digest."""
        for i, digest in enumerate(self.digests):
            if digest_of_piece(self[i]) != digest:
                raise DamagedCorpusError(self.folder, f"{self.names[i]} has changed")

    @property
    def digest(self) -> str:
        return digest_of(self.digests)

    @property
    def has_splits(self) -> bool:
        """Whether the data set has an official split."""
        return self.splits[0] is not None

    def split(self, validation_share: float) -> tuple[list[int], list[int]]:
        """The numbers of the training pieces, and of the validation pieces."""
        if self.has_splits:
            held_out = {i for i, split in enumerate(self.splits) if split != "train"}
        else:
            held_out = self._held_out(math.ceil(validation_share * len(self)))
        return [i for i in range(len(self)) if i not in held_out], sorted(held_out)

    def _held_out(self, wanted: int) -> set[int]:
        """Whole families of near duplicates, in an order that depends only on their notes."""
        families = defaultdict(list)
        for i in sorted(range(len(self)), key=self.digests.__getitem__):
            families[self._families[i]].append(i)
        most = min(2 * wanted, len(self) // 2)
        held_out: set[int] = set()
        for family in families.values():
            if len(held_out) < wanted and len(held_out) + len(family) <= most:
                held_out.update(family)
        return held_out
