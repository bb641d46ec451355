"""Where derived files are cached, and how any file is written so that a crash leaves no half."""

import errno
import os
import stat
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 2, 4)


def cache_folder(name: str) -> Path:
    """A folder for files that can always be made again."""
    root = os.environ.get("MUSIC_TRANSFORMER_CACHE") or user_cache_path("music-transformer")
    folder = Path(root, name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def writable_mode(path: Path) -> int | None:
    """The mode of what `path` leads to, or None if nothing is there.

    Raises OSError for a read-only file, which a rename would replace, and for a loop of links.
    """
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if not (mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    return mode


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Replace the file whole or not at all. Links are followed, and permissions are kept."""
    chunks = [data] if isinstance(data, bytes) else data
    mode = writable_mode(path)
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            stream.writelines(chunks)
        return
    target = path.resolve() if path.is_symlink() else path
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            with suppress(OSError):  # a memory stick or a network drive may have no permissions
                partial.chmod(stat.S_IMODE(mode))
        rename(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def rename(source: Path, target: Path) -> None:
    """`Path.replace`, which waits where Windows refuses it because a scanner has a file open."""
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def remove_partials(folder: Path) -> None:
    """Delete what `write_atomically` leaves when its process is killed."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink()


def reserve(path: Path) -> bool:
    """Make an empty file if nothing has this name. Of several processes, only one gets True."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
