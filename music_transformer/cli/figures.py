"""Printing what the evaluate command has measured."""

from collections.abc import Iterable, Mapping
from typing import Any

from music_transformer.cli.main import say

_LOSSES = "by_kind", "by_position", "segments", "twelfths"


def show_report(report: Mapping[str, Any]) -> None:
    for line in report["skipped"]:
        say(f"Skipped {line}")
    if "nll" in report:
        _show_losses(report)
    tables = [name for name in report if isinstance(report[name], dict) and name not in _LOSSES]
    for name in tables:
        if report[name]:
            _table(name, report[name])
    if not tables and not report.keys() & {"segments", "twelfths"}:
        say("")
        say(f"For more: {'--twelfths' if 'placing_bits' in report else '--segments'}, --samples 50")


def _show_losses(report: Mapping[str, Any]) -> None:
    size = f"{report['tokens']:,} tokens of {report['pieces']} whole pieces"
    say(f"{report['nll']:.4f} nats a token, over {size}")
    say(f"{report['bits_per_note']:.2f} bits a note")
    for losses, grid in ((report, "the model's grid"), (report.get("twelfths", {}), "twelfths")):
        if "placing_bits" in losses:
            songs = f"{losses['pieces']} pieces on {grid}"
            say(f"{losses['placing_bits']:.3f} bits a note for part, onset and pitch, over {songs}")
    protocols = {"whole pieces": report}
    if "segments" in report:
        protocols["segments"] = report["segments"]
        say(f"{report['segments']['nll']:.4f} nats a token in separate segments of 2048")
    for grouping in filter(report.__contains__, ("by_kind", "by_position")):
        columns = {}
        for name, losses in protocols.items():
            columns[name] = {group: row["nll"] for group, row in losses[grouping].items()}
        columns["tokens"] = {group: row["tokens"] for group, row in report[grouping].items()}
        _table(grouping, columns)


def _table(title: str, columns: Mapping[str, Mapping[str, float]]) -> None:
    say("")
    _row(title.capitalize(), columns)
    row_names = dict.fromkeys(name for column in columns.values() for name in column)
    for name in row_names:
        _row(f"  {name}", [_cell(column.get(name)) for column in columns.values()])


def _row(label: str, cells: Iterable[str]) -> None:
    say(f"{label.replace('_', ' '):<24}" + "".join(f"{cell:>14}" for cell in cells))


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
