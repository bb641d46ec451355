"""A corpus: many pieces as their tokenizer packs them, in memory-mapped columns in one folder."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from music_transformer.config import TokenizerConfig, require
from music_transformer.errors import MusicTransformerError
from music_transformer.tokens import make_tokenizer

INDEX, VERSION = "corpus.json", 1


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


class Corpus:
    """`corpus[i]` is a piece's columns; `names`, `notes` and `skipped` describe what is here."""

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
            shape = (int(self._bounds[-1]),)
            names = make_tokenizer(TokenizerConfig(index["tokenizer"])).columns
            self._columns = [np.memmap(folder / name, mode="r", shape=shape) for name in names]
        except (OSError, KeyError, ValueError) as error:
            raise MusicTransformerError(f"{folder}: damaged corpus; delete it ({error})") from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Corpus, (self.folder,)  # a worker process maps the files itself

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, i: int) -> list[np.ndarray]:
        return [column[self._bounds[i] : self._bounds[i + 1]] for column in self._columns]

    @property
    def digest(self) -> str:
        return digest_of(self.digests)

    @property
    def has_splits(self) -> bool:
        return self.splits[0] is not None

    def split(self, validation_share: float) -> tuple[list[int], list[int]]:
        """Training and validation pieces: the official ones, or whole families, by content."""
        if self.has_splits:
            rows = list(enumerate(self.splits))
            return [i for i, s in rows if s == "train"], [i for i, s in rows if s != "train"]
        families = defaultdict(list)
        for i in sorted(range(len(self)), key=self.digests.__getitem__):
            families[self._families[i]].append(i)
        wanted, held = np.ceil(validation_share * len(self)), set[int]()
        for family in families.values():
            if len(held) < wanted and len(held) + len(family) <= min(2 * wanted, len(self) // 2):
                held.update(family)
        return [i for i in range(len(self)) if i not in held], sorted(held)
