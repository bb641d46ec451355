"""Finding a folder for a run, and keeping other processes out of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError

RUNS = Path("runs")
RESUME_FILE = "resume.pt"
_LOCK_FILE = ".lock"


def require_unused(folder: Path) -> None:
    """Refuse a folder that has anything in it, and a file."""
    advice = "choose a new folder for --out, or go on with --resume"
    require(not folder.exists() or _is_empty(folder), f"{folder} already exists: {advice}")


@contextmanager
def new_run_folder(wanted: Path | None) -> Iterator[Path]:
    """The locked folder `wanted`, or one with a new name in runs/.

    If it was made here and nothing gets written, it is removed again.
    """
    made_here = wanted is None or not wanted.exists()
    folder = wanted or _reserve_name()
    folder.mkdir(parents=True, exist_ok=True)
    held = False
    try:
        with locked(folder):
            require_unused(folder)  # another process may have had it since the command looked
            held = True
            yield folder
    finally:
        with suppress(OSError):
            if held and _is_empty(folder):
                (folder / _LOCK_FILE).unlink(missing_ok=True)
                if made_here:
                    folder.rmdir()


def resumable_folder(wanted: Path | None) -> Path:
    """The folder `wanted`, or that of the run in runs/ that was saved last."""
    if wanted is None:
        saved = list(RUNS.glob(f"*/{RESUME_FILE}"))
        require(saved, f"no run to resume in {RUNS}: give its folder with --out")
        return max(saved, key=lambda file: file.stat().st_mtime).parent
    require(wanted.is_dir(), f"{wanted}: no such run")
    advice = "to train on from its weights, use --from"
    require((wanted / RESUME_FILE).is_file(), f"{wanted} has no {RESUME_FILE}: {advice}")
    return wanted


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a run's folder. The system lets go of it when the process ends, however it does."""
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise MusicTransformerError(f"{folder} is in use by another training process") from error
    with lock:
        yield


def _reserve_name() -> Path:
    """Make a folder named for the time. Of processes that start at once, each gets its own."""
    RUNS.mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S")
    folder, numbers = RUNS / stamp, count(2)
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            folder = RUNS / f"{stamp}-{next(numbers)}"


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(path.name == _LOCK_FILE for path in folder.iterdir())
