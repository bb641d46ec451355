"""What a run's folder holds: its config, metrics, best checkpoint, and the state to resume from."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
import yaml

from music_transformer.checkpoint import FORMAT
from music_transformer.config import Config, require
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import remove_partials, write_atomically
from music_transformer.training.folders import RESUME_FILE
from music_transformer.training.loop import Report
from music_transformer.training.metrics import Metrics
from music_transformer.training.state import TrainState

_DAMAGE = (
    RuntimeError,
    pickle.UnpicklingError,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class SavedRun:
    """The content of resume.pt: all that a run goes on from."""

    config: Config
    data: str | None  # the path given as --data
    corpus_digest: str  # which shows whether the data has changed
    state: TrainState
    trainer: dict[str, Any] | None = None  # `Trainer.state()`

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / RESUME_FILE
        try:
            stored = torch.load(path, "cpu", weights_only=True)
            version = stored["format_version"]
            require(version <= FORMAT, f"{path}: format {version} needs a newer release")
            return cls(
                config=Config.from_dict(stored["config"]),
                data=stored["data"],
                corpus_digest=stored["corpus"],
                state=TrainState(**stored["course"]),
                trainer=stored["trainer"],
            )
        except _DAMAGE as error:
            raise MusicTransformerError(f"{path}: damaged; use --from for its weights") from error

    def save(self, folder: Path) -> None:
        stored = {
            "format_version": FORMAT,
            "config": asdict(self.config),
            "data": self.data,
            "corpus": self.corpus_digest,
            "course": asdict(self.state),
            "trainer": self.trainer,
        }
        buffer = io.BytesIO()
        torch.save(stored, buffer)
        write_atomically(folder / RESUME_FILE, buffer.getvalue())


class RunWriter:
    """Writes reports into a locked folder, which is new or else the one that `saved` came from."""

    def __init__(self, folder: Path, saved: SavedRun, skipped: Sequence[str] = ()) -> None:
        self._folder, self._saved = folder, saved
        remove_partials(folder)
        settings = yaml.safe_dump(asdict(saved.config), sort_keys=False)
        write_atomically(folder / "config.yaml", settings.encode())
        if skipped:
            lines = "".join(f"{line}\n" for line in skipped)
            write_atomically(folder / "skipped.txt", lines.encode(errors="backslashreplace"))
        self.metrics = Metrics(folder, saved.state.step)

    def record(self, report: Report) -> None:
        """resume.pt goes last, so that a crash before it only repeats work."""
        self.metrics.add(report)
        if report.checkpoint is not None:
            report.checkpoint.save(self._folder)
        if report.trainer_state is not None:
            saved = replace(self._saved, state=report.state, trainer=report.trainer_state)
            saved.save(self._folder)
