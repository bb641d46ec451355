"""The train command."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.main import say
from music_transformer.config import require
from music_transformer.training import folders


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
    has_minutes = any(line.startswith("training.minutes=") for line in args.overrides)
    require(args.minutes is None or not has_minutes, "give --minutes or training.minutes, not both")
    is_writer = int(os.environ.get("RANK", 0)) == 0  # under torchrun, one process speaks and writes
    if args.resume:
        _resume(args, is_writer)
    else:
        _begin(args, is_writer)


def _begin(args: Namespace, is_writer: bool) -> None:
    from music_transformer.cli.job import new_job
    from music_transformer.cli.settings import sweep

    if is_writer and args.out is not None:
        folders.require_unused(args.out)
    start = None if args.start is None else Checkpoint.load(args.start)
    lines = sweep(args.overrides) if args.multirun else [args.overrides]
    budget = [] if args.minutes is None else [f"training.minutes={args.minutes}"]
    # All before torch is imported, so that bad data is refused at once.
    jobs = [new_job([*line, *budget], args.data, start) for line in lines]

    from music_transformer.cli.run_job import run_job
    from music_transformer.hardware import choose_device
    from music_transformer.training.ranks import join_ranks

    with join_ranks(choose_device(jobs[0].config.training.device)) as ranks, ExitStack() as held:
        folder = out = held.enter_context(folders.new_run_folder(args.out)) if is_writer else Path()
        for number, (line, job) in enumerate(zip(lines, jobs, strict=True)):
            with ExitStack() as held_for_run:
                if is_writer and args.multirun:
                    say(f"Run {number}: {' '.join(line)}")
                    folder = held_for_run.enter_context(folders.new_run_folder(out / str(number)))
                run_job(job, folder, ranks, start)


def _resume(args: Namespace, is_writer: bool) -> None:
    require(not args.multirun, "--resume goes on with one run, so it cannot go with -m")
    require(args.start is None, "--resume goes on from the run's own weights: leave out --from")
    folder = folders.resumable_folder(args.out)

    from music_transformer.cli.job import Job, resumed_config
    from music_transformer.cli.run_job import run_job
    from music_transformer.cli.settings import Choices
    from music_transformer.datasets.packing import open_corpus
    from music_transformer.hardware import choose_device
    from music_transformer.training.ranks import join_ranks
    from music_transformer.training.run import SavedRun

    choices = Choices(args.overrides, default_model=False)
    with folders.locked(folder) if is_writer else nullcontext():
        saved = SavedRun.load(folder)
        config, state = resumed_config(saved.config, saved.state, choices, args.minutes)
        data = args.data or (Path(saved.data) if saved.data else None)
        job = Job(config, open_corpus(config.data, config.tokenizer, data), data, choices.keys)
        with join_ranks(choose_device(config.training.device)) as ranks:
            run_job(job, folder, ranks, resumed=replace(saved, state=state))
