"""The train command."""

import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from music_transformer.cli.main import say
from music_transformer.composer import Composer
from music_transformer.config import Config, require
from music_transformer.datasets.corpus import Corpus, open_corpus
from music_transformer.datasets.sources import midi_files

if TYPE_CHECKING:
    from music_transformer.training.loop import Report
    from music_transformer.training.ranks import Ranks
    from music_transformer.training.run import Run

OWN_FILES = Path("data", "midi")
_SAMPLE_SECONDS = 15
_SKIPS_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data", type=Path, metavar="PATH", help=f"MIDI files ({OWN_FILES}, or else Bach chorales)"
    )
    add("--minutes", type=float, metavar="M", help="how long to train (a little over 2)")
    add("--out", type=Path, metavar="DIR", help="a new folder for the run (a new name in runs/)")
    add("-m", "--multirun", action="store_true", help="a run for each of key=a,b,c")
    add("overrides", nargs="*", metavar="key=value", help="such as model=small training.steps=500")


def main(args: Namespace) -> None:
    from music_transformer.cli.settings import read_config, sweep

    jobs = sweep(args.overrides) if args.multirun else [args.overrides]
    budget = [] if args.minutes is None else [f"training.minutes={args.minutes}"]
    configs = [read_config([*job, *budget]) for job in jobs]
    first = int(os.environ.get("RANK", 0)) == 0  # under torchrun, one process speaks and writes
    out = args.out or _new_folder()
    taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    require(not (first and taken), f"{out} already exists: choose a new folder for --out")
    corpora = []
    for config in configs:  # all before torch is imported, so that bad data is refused at once
        config, path = _choose_data(config, args.data)
        corpora.append((config, open_corpus(config.data, config.tokenizer, path), path))

    from music_transformer.hardware import choose_device
    from music_transformer.training.ranks import join_ranks

    with join_ranks(choose_device(configs[0].training.device)) as ranks:
        for number, (job, (config, corpus, path)) in enumerate(zip(jobs, corpora, strict=True)):
            if first:
                if args.multirun:
                    say(f"Run {number}: {' '.join(job)}")
                _describe(config, corpus, path)
            _train(config, corpus, out / str(number) if args.multirun else out, ranks)


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (Path("runs", stamp + f"-{n}" * (n > 1)) for n in count(1))
    return next(name for name in names if not name.exists())


def _choose_data(config: Config, path: Path | None) -> tuple[Config, Path | None]:
    if path is not None or config.data.name != "folder":
        return config, path
    if midi_files(OWN_FILES):
        return config, OWN_FILES
    return replace(config, data=replace(config.data, name="bach")), None


def _describe(config: Config, corpus: Corpus, path: Path | None) -> None:
    source = path or f"the Bach chorales of music21 (for your own, use --data or {OWN_FILES})"
    training, validation = corpus.split(config.data.validation_share)
    say(f"Data: {source}")
    notes = f"{corpus.notes.sum():,} notes"
    say(f"Pieces: {len(training)} to train on, {len(validation)} to validate; {notes}")
    if path is None:
        return
    for line in corpus.skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {line}")
    if (more := len(corpus.skipped) - _SKIPS_SHOWN) > 0:
        say(f"Skipped {more} more: see skipped.txt in the run's folder")


def _train(config: Config, corpus: Corpus, folder: Path, ranks: "Ranks") -> None:
    from music_transformer.hardware import choose_device
    from music_transformer.training.loop import train
    from music_transformer.training.run import Run
    from music_transformer.training.trainer import Trainer

    device = choose_device(config.training.device)
    trainer = Trainer(config, device, ranks)
    reports = train(config, corpus, trainer, ranks)
    if ranks.rank:
        for _ in reports:
            pass
        return
    size = sum(parameter.numel() for parameter in trainer.model.parameters()) / 1e6
    precision = str(trainer.precision).removeprefix("torch.")
    say(f"Model: {size:.1f}M parameters, on {ranks.count} x {device.type} in {precision}")
    run = Run(folder, config, corpus.skipped)
    _follow(reports, run)
    run.plot()
    # This also exports the model, so that its first use by generate is quick.
    sample = Composer.load(folder).continue_(None, _SAMPLE_SECONDS, seed=0)
    sample.write(folder / "sample.mid")
    say(f"Kept the weights of step {run.kept['step']} in {folder}, with loss.png and sample.mid")
    say(f"To compose with them, give generate: --checkpoint {folder}")


def _follow(reports: Iterable["Report"], run: "Run") -> None:
    layout = "Training {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None, smoothing=0) as bar:
        for report in reports:
            run.record(report)
            status = f"loss {report.loss:.3f}, {report.tokens_per_second:,.0f} tokens/s"
            bar.set_postfix_str(status, refresh=False)
            bar.update(report.progress - bar.n)
            if report.validation_loss is not None or report.checkpoint is not None:
                checked = report.validation_loss
                status += "" if checked is None else f", validation {checked:.3f}"
                with bar.external_write_mode():
                    say(f"{report.progress:4.0%}  step {report.step}, {status}")
