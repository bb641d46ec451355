"""A run's figures: a CSV table, a plot, and TensorBoard's log where that is installed."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from music_transformer.storage import write_atomically
from music_transformer.training.loop import Report

_COURSE, _MEANS = ("step", "tokens", "seconds"), ("loss", "validation_loss", "tokens_per_second")


class Metrics:
    def __init__(self, folder: Path, step: int) -> None:
        """Rows after `step` are dropped, since a resumed run makes them again."""
        self.path, self.board = folder / "metrics.csv", None
        lines = self.path.read_text().splitlines(True)[1:] if step and self.path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and int(line.split(",")[0]) <= step]
        write_atomically(self.path, "".join([",".join(_COURSE + _MEANS), "\n", *kept]).encode())
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)

    def add(self, report: Report) -> None:
        means = {name: getattr(report, name) for name in _MEANS}
        if all(value is None for value in means.values()):
            return
        values = [*(getattr(report.course, name) for name in _COURSE), *means.values()]
        with self.path.open("a") as stream:
            print(*("" if v is None else round(v, 4) for v in values), sep=",", file=stream)
        for name, value in means.items():
            if self.board is not None and value is not None:
                self.board.add_scalar(name, value, report.course.step)

    def close(self) -> None:
        if self.board is not None:
            self.board.close()

    def plot(self) -> None:
        from matplotlib.figure import Figure

        table = np.genfromtxt(self.path, delimiter=",", names=True, ndmin=1)
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(table["step"], table["loss"], linewidth=1, label="training")
        if len(checked := table[np.isfinite(table["validation_loss"])]):
            axes.plot(checked["step"], checked["validation_loss"], "o-", label="validation")
        axes.set(xlabel="step", ylabel="nats a token")
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(self.path.with_name("loss.png"), dpi=120)
