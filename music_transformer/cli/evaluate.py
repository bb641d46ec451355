"""The evaluate command."""

import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from music_transformer.cli.figures import show_report
from music_transformer.composer import DEFAULT_SECONDS, Composer
from music_transformer.config import DataConfig, Sampling, require
from music_transformer.datasets.corpus import Corpus, is_corpus
from music_transformer.datasets.files import File
from music_transformer.datasets.packing import open_corpus
from music_transformer.datasets.sources import list_pieces, open_file
from music_transformer.midi.piece import Piece

_TASKS_HELP = "of band's samples: all, or such as continuation,infill,bass,drums,chords,ending"
_DEVICE_HELP = "auto takes the loss on CUDA if it can, and samples on the CPU"
_DATA_SETTINGS = "data", "data.name", "data.test", "data.validation_share"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", default="piano", metavar="NAME|DIR", help="a model or a run (%(default)s)")
    add("--data", type=Path, metavar="PATH", help="MIDI files, or your copy of a named data set")
    add("--segments", action="store_true", help="also score separate segments of 2048 tokens")
    add("--twelfths", action="store_true", help="also score band on a plain grid, as others are")
    add("--samples", type=int, default=0, metavar="N", help="also continue N pieces, and compare")
    add("--seconds", type=float, metavar="S", help=f"of each sample ({DEFAULT_SECONDS})")
    add("--tasks", metavar="A,B", help=_TASKS_HELP)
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
    _check_for_model(args, composer)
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
    if args.twelfths:
        report["twelfths"] = _twelfths(composer, _files(corpus, pieces, data, args.data), args)
    if args.samples:
        searched = corpus
        if args.trained_on is not None:
            folder = replace(data, name="folder", test=False)
            searched = open_corpus(folder, tokenizer, args.trained_on)
            training = list(range(len(searched)))
        notes = composer.tokenizer.packed_notes
        learnt = (notes(searched[i]) for i in training) if training else None
        if tokenizer.has_cells:
            files = _files(corpus, pieces, data, args.data)
            report |= _tasks(composer, files, learnt, args, sampling)
        else:
            spread = np.linspace(0, len(pieces), min(args.samples, len(pieces)), endpoint=False)
            chosen = [notes(corpus[pieces[int(i)]]) for i in spread]
            report |= _samples(composer, chosen, learnt, args.seconds or DEFAULT_SECONDS, sampling)
    if args.json:
        print(json.dumps(report))
    else:
        show_report(report)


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
    for name in ("seconds", "trained_on", "tasks"):
        flag = "--" + name.replace("_", "-")
        require(args.samples or getattr(args, name) is None, f"{flag} needs --samples")
    for name in ("segments", "twelfths", "precision"):
        is_unused = getattr(args, name) and args.no_loss
        require(not is_unused, f"--{name} is for the loss, which --no-loss leaves out")


def _check_for_model(args: Namespace, composer: Composer) -> None:
    tokenizer = composer.config.tokenizer
    if tokenizer.has_cells:
        require(not args.segments, "--segments is for models of tokens, and this one has cells")
        require(args.seconds is None, "--seconds does nothing here: each sample has 8 bars")
        return
    require(not args.twelfths, "--twelfths is for a model of cells, such as band")
    require(args.tasks is None, "--tasks is for a model of cells, such as band")
    require(
        args.seconds is None or not tokenizer.given,
        "--seconds is for continuations, and this model's samples accompany and rewrite",
    )


def _files(
    corpus: Corpus, pieces: Sequence[int], data: DataConfig, path: Path | None
) -> list[File]:
    """The files that some of a corpus's pieces came from."""
    needs = "this needs songs that are files of their own: give their folder with --data"
    require(path is None or not is_corpus(path), needs)
    names = {corpus.names[index] for index in pieces}
    entries = list_pieces(data.name, path, data.test)
    files = [entry.file for entry in entries if entry.name in names and entry.file is not None]
    require(files, needs)
    return files


def _with_bar[Item](items: Iterable[Item], doing: str) -> Iterable[Item]:
    return tqdm(items, doing, leave=False, unit="piece", disable=None)


@contextmanager
def _scoring(composer: Composer, args: Namespace) -> Iterator[Any]:
    """The network, on the device and in the precision that were asked for."""
    from music_transformer import hardware

    device = hardware.choose_device(args.device)
    if args.device == "auto" and (reason := hardware.why_cuda_is_unused()):
        print(f"The GPU is not used: {reason}", file=sys.stderr)
    with hardware.autocast(device, hardware.choose_precision(args.precision or "fp32", device)):
        yield composer.checkpoint.build().to(device)


def _losses(
    composer: Composer, corpus: Corpus, pieces: Sequence[int], args: Namespace
) -> dict[str, Any]:
    def unpacked() -> Iterator[Any]:
        return (composer.tokenizer.unpack(corpus[i]) for i in _with_bar(pieces, "Scoring"))

    with _scoring(composer, args) as model:
        if composer.config.tokenizer.has_cells:
            from music_transformer.evaluation.cells import loss

            return loss.loss_report(model, unpacked())
        from music_transformer.evaluation.report import loss_report

        report = loss_report(model, composer.config, unpacked(), False)
        report["notes"] = int(corpus.notes[pieces].sum())
        report["bits_per_note"] = report["nll"] * report["tokens"] / math.log(2) / report["notes"]
        if args.segments:
            report["segments"] = loss_report(model, composer.config, unpacked(), True)
        return report


def _twelfths(composer: Composer, files: Sequence[File], args: Namespace) -> dict[str, Any]:
    from music_transformer.evaluation.cells.loss import loss_report, on_twelfths

    songs = (on_twelfths(open_file(file)[1]) for file in _with_bar(files, "Scoring"))
    with _scoring(composer, args) as model:
        report = loss_report(model, filter(None, songs))
    require(report["pieces"], "--twelfths needs songs in 4/4 that keep to their file's bar lines")
    return report


def _tasks(
    composer: Composer,
    files: Sequence[File],
    training: Iterable[Piece] | None,
    args: Namespace,
    sampling: Mapping[str, Any],
) -> dict[str, Any]:
    from music_transformer.evaluation.cells.report import task_reports, tasks_named
    from music_transformer.evaluation.cells.trial import Methods

    songs = [partial(open_file, file) for file in files]
    tasks = tasks_named(args.tasks or "continuation")
    methods = Methods(composer.variations, composer.arrangements, sampling)
    watched = partial(_with_bar, doing="Composing")
    return task_reports(songs, args.samples, tasks, methods, training, watched)


def _samples(
    composer: Composer,
    pieces: Sequence[Piece],
    training: Iterable[Piece] | None,
    seconds: float,
    sampling: Mapping[str, Any],
) -> dict[str, Any]:
    from music_transformer.evaluation.samples import sample_reports

    def model() -> Any:
        return composer.model

    new_session = partial(composer.session, **sampling)
    with tqdm(desc="Composing", leave=False, unit=" samples", disable=None) as bar:
        config = composer.config
        return sample_reports(model, config, new_session, pieces, training, seconds, bar.update)
