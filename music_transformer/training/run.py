"""A run's folder: its config, metrics, loss plot and checkpoint."""

import csv
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import yaml

from music_transformer.config import Config
from music_transformer.training.loop import Report

_METRICS = ("step", "tokens", "seconds", "loss", "validation_loss", "tokens_per_second")


class Run:
    def __init__(self, folder: Path, config: Config, skipped: Sequence[str] = ()) -> None:
        self.folder = folder
        self.points: list[tuple[int, float, float | None]] = []
        self.kept: dict[str, float | None] = {}  # the facts of the saved checkpoint
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "config.yaml").open("x") as stream:  # "x": two runs cannot share a folder
            yaml.safe_dump(asdict(config), stream, sort_keys=False)
        self._add_row(_METRICS)
        if skipped:
            lines = "".join(f"{line}\n" for line in skipped)
            (folder / "skipped.txt").write_text(lines, "utf-8", errors="backslashreplace")

    def record(self, report: Report) -> None:
        values = (getattr(report, name) for name in _METRICS)
        self._add_row(tuple(None if value is None else round(value, 4) for value in values))
        self.points.append((report.step, report.loss, report.validation_loss))
        if report.checkpoint is not None:
            report.checkpoint.save(self.folder)
            self.kept = dict(report.checkpoint.facts)

    def _add_row(self, row: tuple[object, ...]) -> None:
        with (self.folder / "metrics.csv").open("a", newline="") as stream:
            csv.writer(stream).writerow(row)

    def plot(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        steps, losses, _ = zip(*self.points, strict=True)
        axes.plot(steps, losses, linewidth=1, label="training")
        if checked := [(step, loss) for step, _, loss in self.points if loss is not None]:
            axes.plot(*zip(*checked, strict=True), "o-", label="validation")
        axes.set(xlabel="step", ylabel="nats a token")
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(self.folder / "loss.png", dpi=120)
