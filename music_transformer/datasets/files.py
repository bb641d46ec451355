"""The files under a path, be it a folder or a zip, and in the zips among them."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES

_ZIP_ERRORS = BadZipFile, zlib.error, RuntimeError, NotImplementedError, EOFError, ValueError


@lru_cache(2)
def _opened(path: Path, *_: object) -> ZipFile:
    return ZipFile(path)


@dataclass(frozen=True, slots=True)
class File:
    """`name` is for the user, and `stamp` changes whenever the content does."""

    name: str
    path: Path
    member: str | None
    stamp: tuple[int, ...]

    def read(self) -> bytes:
        """One byte more than a song may have, at most."""
        try:
            if self.member is None:
                require(self.path.is_file(), "not a file, or a link that leads nowhere")
                stream = self.path.open("rb")
            else:  # forked workers must not share one position in the zip
                opened = _opened(self.path, os.getpid(), self.path.stat().st_mtime_ns)
                stream = opened.open(self.member)  # type: ignore[assignment]
            with stream:
                return stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise MusicTransformerError(error.strerror or str(error)) from error
        except _ZIP_ERRORS as error:
            locked = "encrypted" in str(error)
            raise MusicTransformerError(
                "it needs a password" if locked else f"damaged zip: {error}"
            ) from error


def files_under(path: Path) -> list[File]:
    """In order of name. A zip that cannot be opened is listed as the file that it is."""
    require(path.exists(), f"{path}: No such file or directory")
    if not path.is_dir():
        return sorted(_files(path, "" if path.suffix.lower() == ".zip" else path.name), key=_name)
    found, visited = list[File](), set[str]()
    for folder, inner, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links can go round in a circle
            inner.clear()
            continue
        visited.add(real)
        if "model.safetensors" in names:  # a run's sample is not the user's music
            names = [name for name in names if name != "sample.mid"]
        inner.sort()
        for file in (Path(folder, name) for name in names):
            found += _files(file, file.relative_to(path).as_posix())
    return sorted(found, key=_name)


def _name(file: File) -> str:
    return file.name


def _files(path: Path, name: str) -> Iterator[File]:
    status = path.stat() if path.exists() else path.lstat()
    if path.suffix.lower() == ".zip" and path.is_file():
        try:
            with ZipFile(path) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
        except (OSError, *_ZIP_ERRORS):
            pass
        else:
            for member in members:
                inner = f"{name}/{member.filename}".removeprefix("/")
                yield File(inner, path, member.filename, (member.CRC, member.file_size))
            return
    yield File(name or path.name, path, None, (status.st_size, status.st_mtime_ns))
