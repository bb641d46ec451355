"""The evaluate command."""

import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from music_transformer.cli.main import say
from music_transformer.composer import DEFAULT_SECONDS, Composer
from music_transformer.config import Sampling, require
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.packing import open_corpus
from music_transformer.midi.piece import Piece
from music_transformer.tokens.base import Take

_DEVICE_HELP = "auto takes the loss on CUDA if it can, and samples on the CPU"
_DATA_SETTINGS = "data", "data.name", "data.test", "data.validation_share"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", default="piano", metavar="NAME|DIR", help="a model or a run (%(default)s)")
    add("--data", type=Path, metavar="PATH", help="MIDI files, or your copy of a named data set")
    add("--segments", action="store_true", help="also score separate segments of 2048 tokens")
    add("--samples", type=int, default=0, metavar="N", help="also continue N pieces, and compare")
    add("--seconds", type=float, metavar="S", help=f"of each sample ({DEFAULT_SECONDS})")
    add("--trained-on", type=Path, metavar="PATH", help="a folder for the samples' copy check")
    add("--no-loss", action="store_true", help="measure only the samples")
    add("--json", action="store_true", help="print one JSON object")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help=_DEVICE_HELP)
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), help="of the loss (fp32)")
    add("overrides", nargs="*", metavar="key=value", help="data=NAME scores its validation split")


def main(args: Namespace) -> None:
    from music_transformer.cli.settings import read_config, values

    settings = values(args.overrides)
    sampling = {
        key.removeprefix("sampling."): value
        for key, value in settings.items()
        if key.startswith("sampling.")
    }
    Sampling.from_dict(sampling)
    _check(args, settings)
    composer = Composer.load(args.checkpoint, "cuda" if args.device == "cuda" else "cpu")
    tokenizer = composer.config.tokenizer
    require(
        args.seconds is None or not tokenizer.given,
        "--seconds is for continuations, and this model's samples accompany and rewrite",
    )
    data = read_config([line for line in args.overrides if line.startswith("data")]).data
    corpus = open_corpus(data, tokenizer, args.data)
    has_share = "data.validation_share" in settings
    require(
        not (has_share and corpus.has_splits),
        "data.validation_share does nothing here: the data has an official split",
    )
    training, pieces = corpus.split(data.validation_share)
    if data.name == "folder" and not corpus.has_splits and not has_share:
        training, pieces = [], list(range(len(corpus)))  # all of a plain folder is scored
    require(pieces, "the data has no validation pieces")

    report: dict[str, Any] = {"pieces": len(pieces), "skipped": corpus.skipped}
    if not args.no_loss:
        report |= _losses(composer, corpus, pieces, args)
    if args.samples:
        searched = corpus
        if args.trained_on is not None:
            folder = replace(data, name="folder", test=False)
            searched = open_corpus(folder, tokenizer, args.trained_on)
            training = list(range(len(searched)))
        notes = composer.tokenizer.packed_notes
        spread = np.linspace(0, len(pieces), min(args.samples, len(pieces)), endpoint=False)
        chosen = [notes(corpus[pieces[int(i)]]) for i in spread]
        learnt = (notes(searched[i]) for i in training) if training else None
        report |= _samples(composer, chosen, learnt, args.seconds or DEFAULT_SECONDS, sampling)
    if args.json:
        print(json.dumps(report))
    else:
        _show(report)


def _check(args: Namespace, settings: Iterable[str]) -> None:
    """Refuse what cannot work, and what would have no effect."""
    for key in settings:
        if key.startswith("sampling."):
            require(args.samples, f"{key} needs --samples")
        else:
            listed = ", ".join(_DATA_SETTINGS)
            require(key in _DATA_SETTINGS, f"{key}: evaluate takes {listed} and sampling settings")
    require(args.samples >= 0, "--samples cannot be below 0")
    require(args.seconds is None or args.seconds > 0, "--seconds must be more than 0")
    require(args.samples or not args.no_loss, "--no-loss leaves nothing to do without --samples")
    require(args.samples or args.seconds is None, "--seconds needs --samples")
    require(args.samples or args.trained_on is None, "--trained-on needs --samples")
    for flag, given in (("--segments", args.segments), ("--precision", args.precision)):
        require(not (given and args.no_loss), f"{flag} is for the loss, which --no-loss leaves out")


def _losses(
    composer: Composer, corpus: Corpus, pieces: Sequence[int], args: Namespace
) -> dict[str, Any]:
    from music_transformer.evaluation.report import loss_report
    from music_transformer.hardware import (
        autocast,
        choose_device,
        choose_precision,
        why_cuda_is_unused,
    )

    device = choose_device(args.device)
    if args.device == "auto" and (reason := why_cuda_is_unused()):
        print(f"The GPU is not used: {reason}", file=sys.stderr)
    model = composer.checkpoint.build().to(device)
    precision = choose_precision(args.precision or "fp32", device)

    def score(in_segments: bool) -> dict[str, Any]:
        bar = tqdm(pieces, "Scoring", leave=False, unit="piece", disable=None)
        ids = (composer.tokenizer.unpack(corpus[i]) for i in bar)
        with autocast(device, precision):
            return loss_report(model, composer.config, ids, in_segments)

    report = score(in_segments=False)
    report["notes"] = int(corpus.notes[pieces].sum())
    bits = report["nll"] * report["tokens"] / math.log(2)
    report["bits_per_note"] = bits / report["notes"]
    if args.segments:
        report["segments"] = score(in_segments=True)
    return report


def _samples(
    composer: Composer,
    pieces: Sequence[Piece],
    training: Iterable[Piece] | None,
    seconds: float,
    sampling: Mapping[str, Any],
) -> dict[str, Any]:
    from music_transformer.evaluation.samples import sample_report

    seeds, bar = count(), tqdm(desc="Composing", leave=False, unit=" samples", disable=None)
    written: list[Piece] = []

    def write(take: Take) -> Piece:
        bar.update()
        written.append(take.notes(composer.session(next(seeds), **sampling).write(take, 1)[0]))
        return written[-1]

    with bar:
        if not composer.config.tokenizer.given:
            plan = composer.tokenizer.take
            return {"samples": sample_report(pieces, lambda *a: write(plan(*a)), seconds, training)}
        from music_transformer.evaluation.copying import longest_copies
        from music_transformer.evaluation.given import accompaniment_report, infill_report

        reports = {"accompaniment": accompaniment_report, "infill": infill_report}
        found: dict[str, Any] = {
            name: report(composer.model, composer.config, pieces, write)
            for name, report in reports.items()
        }
    if training is not None and written:
        found["copying"] = {"model": {"longest_copy": max(longest_copies(written, training))}}
    return found


def _show(report: Mapping[str, Any]) -> None:
    for line in report["skipped"]:
        say(f"Skipped {line}")
    if "nll" in report:
        _show_losses(report)
    for name in ("samples", "accompaniment", "infill", "copying"):
        if report.get(name):
            _table(name, report[name])
    if not report.keys() & {"segments", "samples", "infill"}:
        say("")
        say("For more: --segments, and --samples 50")


def _show_losses(report: Mapping[str, Any]) -> None:
    size = f"{report['tokens']:,} tokens of {report['pieces']} whole pieces"
    say(f"{report['nll']:.4f} nats a token, over {size}")
    say(f"{report['bits_per_note']:.2f} bits a note")
    protocols = {"whole pieces": report}
    if "segments" in report:
        protocols["segments"] = report["segments"]
        say(f"{report['segments']['nll']:.4f} nats a token in separate segments of 2048")
    for grouping in ("by_kind", "by_position"):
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
