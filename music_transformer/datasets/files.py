"""The files under a path, be it a folder or a zip, and in the zips among them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zipfile import ZipFile

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES
from music_transformer.midi.zips import ZIP_ERRORS, read_member, zip_fault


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
            if self.member is not None:
                return self._unzip(self.member)
            require(self.path.is_file(), "not a file, or a link that leads nowhere")
            with self.path.open("rb") as stream:
                return stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise MusicTransformerError(error.strerror or str(error)) from error

    def _unzip(self, member: str) -> bytes:
        # Each process opens the zip anew: forked workers must not share one position in it.
        version = os.getpid(), self.path.stat().st_mtime_ns
        try:
            return read_member(_opened(self.path, *version), member)
        except ZIP_ERRORS as error:
            raise MusicTransformerError(zip_fault(error)) from error


def files_under(path: Path) -> list[File]:
    """In order of name. A zip that cannot be opened is listed as the file that it is."""
    require(path.exists(), f"{path}: No such file or directory")
    if not path.is_dir():
        return sorted(_files(path, "" if path.suffix.lower() == ".zip" else path.name), key=_name)
    found: list[File] = []
    for prefix, folder, names in _walk(path):
        if "model.safetensors" in names:  # a run's sample is not the user's music
            names = [name for name in names if name != "sample.mid"]
        for name in names:
            found += _files(folder / name, prefix + name)
    return sorted(found, key=_name)


def _walk(top: Path) -> Iterator[tuple[str, Path, list[str]]]:
    """Each folder's name from `top`, its path and its files. Links are followed, each once."""
    visited = set()
    for folder, inner, names in top.walk(follow_symlinks=True):
        status = folder.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else folder.resolve()
        if identity in visited:
            inner.clear()
            continue
        visited.add(identity)
        inner.sort()
        yield "".join(f"{part}/" for part in folder.relative_to(top).parts), folder, names


def _name(file: File) -> str:
    return file.name


def _files(path: Path, name: str) -> Iterator[File]:
    try:
        status = path.stat()
    except OSError:  # reading it will tell the user why
        yield File(name or path.name, path, None, ())
        return
    if path.suffix.lower() == ".zip" and path.is_file():
        try:
            with ZipFile(path) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
        except ZIP_ERRORS:
            pass
        else:
            for member in members:
                inner = f"{name}/{member.filename}".removeprefix("/")
                yield File(inner, path, member.filename, (member.CRC, member.file_size))
            return
    yield File(name or path.name, path, None, (status.st_size, status.st_mtime_ns))
