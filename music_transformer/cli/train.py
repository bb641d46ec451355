"""The train command."""

import os
import time
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.main import say
from music_transformer.config import require

RUNS = Path("runs")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="PATH", help="a folder, zip or file (data/midi, or else Bach)")
    add("--from", dest="start", metavar="NAME|DIR", help="begin with this model, such as piano")
    add("--minutes", type=float, metavar="M", help="how long to train (a little over 2)")
    add("--out", type=Path, metavar="DIR", help="a new folder for the run (a new name in runs/)")
    add("--resume", action="store_true", help="go on with the run in --out (the latest in runs/)")
    add("-m", "--multirun", action="store_true", help="a run for each of key=a,b,c")
    add("overrides", nargs="*", metavar="key=value", help="such as model=small training.steps=500")


def main(args: Namespace) -> None:
    first = int(os.environ.get("RANK", 0)) == 0  # under torchrun, one process speaks and writes
    (_resume if args.resume else _begin)(args, first)


def _begin(args: Namespace, first: bool) -> None:
    from music_transformer.cli.job import new_job
    from music_transformer.cli.settings import sweep

    out = args.out or _new_folder()
    taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    advice = "choose a new folder for --out, or go on with --resume"
    require(not (first and taken), f"{out} already exists: {advice}")
    start = None if args.start is None else Checkpoint.load(args.start)
    lines = sweep(args.overrides) if args.multirun else [args.overrides]
    budget = [] if args.minutes is None else [f"training.minutes={args.minutes}"]
    # All before torch is imported, so that bad data is refused at once.
    jobs = [new_job([*line, *budget], args.data, start) for line in lines]

    from music_transformer.cli.follow import carry_out
    from music_transformer.hardware import choose_device
    from music_transformer.training.ranks import join_ranks
    from music_transformer.training.run import claim

    with join_ranks(choose_device(jobs[0].config.training.device)) as ranks:
        for number, (line, job) in enumerate(zip(lines, jobs, strict=True)):
            if first and args.multirun:
                say(f"Run {number}: {' '.join(line)}")
            folder = out / str(number) if args.multirun else out
            with claim(folder) if first else nullcontext():
                carry_out(job, folder, ranks, start)


def _resume(args: Namespace, first: bool) -> None:
    require(not args.multirun, "--resume goes on with one run, so it cannot go with -m")
    from music_transformer.cli.follow import carry_out
    from music_transformer.cli.job import Job, resumed_config
    from music_transformer.datasets.packing import open_corpus
    from music_transformer.hardware import choose_device
    from music_transformer.training.ranks import join_ranks
    from music_transformer.training.run import STATE, Saved, claim

    states = sorted(RUNS.glob(f"*/{STATE}"), key=lambda path: path.stat().st_mtime)
    require(args.out or states, f"no run to resume in {RUNS}: give its folder with --out")
    folder = args.out or states[-1].parent
    require(folder.is_dir(), f"{folder}: no such run")
    with claim(folder) if first else nullcontext():
        saved = Saved.load(folder)
        config, course = resumed_config(saved.config, saved.course, args.overrides, args.minutes)
        data = args.data or (Path(saved.data) if saved.data else None)
        job = Job(config, open_corpus(config.data, config.tokenizer, data), data)
        with join_ranks(choose_device(config.training.device)) as ranks:
            carry_out(job, folder, ranks, resumed=replace(saved, course=course))


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (RUNS / (stamp + f"-{n}" * (n > 1)) for n in count(1))
    return next(name for name in names if not name.exists())
