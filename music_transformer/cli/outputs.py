"""Where `generate` writes. It replaces only the file that was named, and what it wrote itself."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Self

from music_transformer.composition import Composition
from music_transformer.config import require
from music_transformer.destination import checked_result_path
from music_transformer.storage import cache_folder, reserve, writable_mode, write_atomically

DEFAULT_FOLDER = Path("outputs")
_MAX_STEM_BYTES = 230  # file systems allow 255 for a whole name


class Outputs:
    """Names for a command's results: `path` itself if the user gave it, then numbered ones."""

    def __init__(self, path: Path, is_named: bool) -> None:
        self.path = path
        self._path_is_next = is_named
        self._numbers = count(2 if is_named else 1)
        nearest = next(folder for folder in path.parents if os.path.lexists(folder))
        require(nearest.is_dir(), f"cannot write {path}: {nearest} is not a folder")
        is_stream = path.exists() and not path.is_file()
        writable = is_stream or os.access(nearest, os.W_OK)
        require(writable, f"cannot write {path}: the folder {nearest.absolute()} is read-only")

    @classmethod
    def named(cls, name: str) -> Self:
        path = checked_result_path(name)
        if ".." in path.parts and not path.parent.is_dir():
            # "absent/../song.mid" leads nowhere now, but to song.mid once its folders are made.
            path = checked_result_path(Path(os.path.realpath(path.parent), path.name))
        return cls(path, is_named=True)

    @classmethod
    def numbered(cls, stem: str) -> Self:
        return cls(DEFAULT_FOLDER / f"{_shortened(stem)}.mid", is_named=False)

    def write(self, result: Composition) -> Path:
        """Write under the next name, and return it."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._path_is_next:
            self._path_is_next = False
            result.write(self.path)
            return self.path
        return _write_to_first(self._numbered_names(), result.bytes_for(self.path))

    def _numbered_names(self) -> Iterator[Path]:
        """But for those that would seem to belong to a roll or a WAV that is there already."""
        stem = _shortened(self.path.stem)
        for number in self._numbers:
            names = [f"{stem}-{number}{suffix}" for suffix in (self.path.suffix, ".png", ".wav")]
            if not any(os.path.lexists(self.path.with_name(name)) for name in names):
                yield self.path.with_name(names[0])


def write_beside(midi: Path, suffix: str, data: bytes | Iterable[bytes]) -> Path:
    """Write take.wav for take.mid; or take.mid.wav, if take.wav is the user's. Returns the path."""
    name = _shortened(midi.name)
    stems = chain([midi.stem, name], (f"{name}-{number}" for number in count(2)))
    path = _write_to_first((midi.with_name(stem + suffix) for stem in stems), data, _is_ours)
    with suppress(OSError):  # without a receipt, the file is merely taken for the user's
        _receipt(path).write_bytes(_digest(path))
    return path


def _write_to_first(
    paths: Iterator[Path],
    data: bytes | Iterable[bytes],
    may_replace: Callable[[Path], bool] = lambda _: False,
) -> Path:
    """Write to the first of endless paths that is free or may be replaced."""
    while True:
        path = next(paths)
        reserved = reserve(path)
        if reserved or may_replace(path):
            break
    try:
        write_atomically(path, data)
    except BaseException:
        if reserved:
            path.unlink(missing_ok=True)
        raise
    return path


def _receipt(path: Path) -> Path:
    """A file in the cache, with the hash of what `write_beside` last wrote at this path."""
    return cache_folder("receipts") / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _is_ours(path: Path) -> bool:
    """Whether `write_beside` wrote this file, and nobody has changed or protected it since."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and writable_mode(path):
            return _receipt(path).read_bytes() == _digest(path)
    return False


def _digest(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _shortened(stem: str) -> str:
    while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
        stem = stem[:-1]
    return stem
