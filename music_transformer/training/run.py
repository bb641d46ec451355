"""A run's folder: its config, metrics, best checkpoint, and the state to resume from."""

import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
import yaml
from filelock import FileLock, Timeout

from music_transformer.checkpoint import FORMAT
from music_transformer.config import Config, require
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import remove_partials, write_atomically
from music_transformer.training.course import Course
from music_transformer.training.loop import Report
from music_transformer.training.metrics import Metrics

STATE, LOCK = "resume.pt", ".lock"


@dataclass(frozen=True)
class Saved:
    """All that a run goes on from. `corpus` is a digest, which shows whether the data changed."""

    config: Config
    data: str | None
    corpus: str
    course: Course
    trainer: dict[str, Any] | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / STATE
        require(
            path.is_file(), f"{folder} has no {STATE}: to train on from its weights, use --from"
        )
        try:
            stored = torch.load(path, "cpu", weights_only=True)
            version = stored.pop("format_version")
            require(version <= FORMAT, f"{path}: format {version} needs a newer release")
            config, course = Config.from_dict(stored.pop("config")), Course(**stored.pop("course"))
            return cls(config=config, course=course, **stored)
        except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, OSError) as error:
            raise MusicTransformerError(f"{path}: damaged; use --from for its weights") from error

    def save(self, folder: Path) -> None:
        plain = {"config": asdict(self.config), "course": asdict(self.course)}
        torch.save(vars(self) | plain | {"format_version": FORMAT}, buffer := io.BytesIO())
        write_atomically(folder / STATE, buffer.getvalue())


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold a run's folder. The system lets go of it when the process ends, however it does."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise MusicTransformerError(f"{folder} is in use by another training process") from error
    try:
        with held:
            yield
    except MusicTransformerError:
        if _is_new(folder):  # so that the corrected command can have the same --out
            (folder / LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
        raise


def _is_new(folder: Path) -> bool:
    return all(path.name == LOCK for path in folder.iterdir())


class Run:
    """Writes reports into a claimed folder, which is new or else the one that `saved` came from."""

    def __init__(self, folder: Path, saved: Saved, skipped: Sequence[str] = ()) -> None:
        require(
            _is_new(folder) or saved.trainer,
            f"{folder} already exists: choose a new folder for --out",
        )
        self.folder, self.saved = folder, replace(saved, trainer=None)
        remove_partials(folder)
        settings = yaml.safe_dump(asdict(saved.config), sort_keys=False)
        write_atomically(folder / "config.yaml", settings.encode())
        if skipped:
            lines = "".join(f"{line}\n" for line in skipped)
            write_atomically(folder / "skipped.txt", lines.encode(errors="backslashreplace"))
        self.metrics = Metrics(folder, saved.course.step)

    def record(self, report: Report) -> None:
        """The state goes last: a crash before it only repeats work."""
        self.metrics.add(report)
        if report.checkpoint is not None:
            report.checkpoint.save(self.folder)
        if report.state is not None:
            replace(self.saved, course=report.course, trainer=report.state).save(self.folder)
