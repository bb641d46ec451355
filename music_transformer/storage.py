"""Where derived files are cached, and how any file is written so that a crash leaves no half."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A folder for files that can always be made again."""
    root = os.environ.get("MUSIC_TRANSFORMER_CACHE") or user_cache_path("music-transformer")
    folder = Path(root, name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remove_partials(folder: Path) -> None:
    """What `write_atomically` leaves when its process is killed."""
    for partial in folder.glob(".*.partial"):
        partial.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(data)
        return
    path = path.resolve() if path.is_symlink() else path
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
