"""A run's figures: a CSV table, a plot, and TensorBoard's log where that is installed."""

import io
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from music_transformer.storage import write_atomically
from music_transformer.training.loop import Report

_COUNTERS = "step", "tokens", "seconds"
_FIGURES = "loss", "validation_loss", "tokens_per_second"
_COLUMNS = _COUNTERS + _FIGURES


class Metrics:
    def __init__(self, folder: Path, step: int) -> None:
        """Rows after `step` are dropped, since a resumed run makes them again."""
        self.path = folder / "metrics.csv"
        kept = _rows_until(self.path, step) if step and self.path.exists() else []
        self._lines = [",".join(_COLUMNS), *kept]
        write_atomically(self.path, _as_bytes(self._lines))
        self._lines_written = len(self._lines)
        self._board = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)

    def add(self, report: Report) -> None:
        figures = {name: getattr(report, name) for name in _FIGURES}
        if all(value is None for value in figures.values()):
            return
        values = [getattr(report.state, name) for name in _COUNTERS] + list(figures.values())
        cells = ("" if value is None else str(round(value, 4)) for value in values)
        self._lines.append(",".join(cells))
        self._append_new_lines()
        for name, value in figures.items():
            if self._board is not None and value is not None:
                self._board.add_scalar(name, value, report.state.step)

    def _append_new_lines(self) -> None:
        """On Windows, a spreadsheet locks the file that it shows. Rows wait until it lets go."""
        with suppress(PermissionError), self.path.open("ab") as stream:
            stream.write(_as_bytes(self._lines[self._lines_written :]))
            self._lines_written = len(self._lines)

    def close(self) -> None:
        self._append_new_lines()
        if self._board is not None:
            self._board.close()

    def plot(self) -> None:
        from matplotlib.figure import Figure

        table = np.genfromtxt(self._lines, delimiter=",", names=True, ndmin=1)
        validated = table[np.isfinite(table["validation_loss"])]
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(table["step"], table["loss"], linewidth=1, label="training")
        if len(validated):
            axes.plot(validated["step"], validated["validation_loss"], "o-", label="validation")
        axes.set(xlabel="step", ylabel="nats a token")
        axes.grid(alpha=0.3)
        axes.legend()
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=120)
        write_atomically(self.path.with_name("loss.png"), picture.getvalue())


def _as_bytes(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _rows_until(path: Path, last_step: int) -> list[str]:
    """The rows that are whole. A power cut can leave half a row, or NUL bytes in place of some."""
    *lines, _unfinished = path.read_text("utf-8", errors="replace").split("\n")
    rows = []
    for line in lines:
        row = line.lstrip("\0")
        cells = row.split(",")
        with suppress(ValueError):  # as for the header
            numbers = [float(cell or "nan") for cell in cells]
            if len(numbers) == len(_COLUMNS) and numbers[0] <= last_step:
                rows.append(row)
    return rows
