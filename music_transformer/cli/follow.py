"""Carrying out a training job, and telling the user how it goes."""

import shlex
import signal
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.job import OWN_FILES, Job
from music_transformer.cli.main import say
from music_transformer.composer import Composer
from music_transformer.evaluation.copying import longest_copies
from music_transformer.hardware import choose_device
from music_transformer.training.course import Course
from music_transformer.training.loop import Report, train
from music_transformer.training.ranks import Ranks
from music_transformer.training.room import enough_memory
from music_transformer.training.run import Run, Saved
from music_transformer.training.trainer import Trainer
from music_transformer.training.validation import Validation

_SAMPLE_SECONDS = 15
_SKIPS_SHOWN = 10
_SEARCHED_NOTES, _COPIED_NOTES = 2_000_000, 32
_WORSE = 1.05  # than the best validation, twice running, while the training loss is down


def carry_out(
    job: Job,
    folder: Path,
    ranks: Ranks,
    start: Checkpoint | None = None,
    resumed: Saved | None = None,
) -> None:
    config, corpus, device = job.config, job.corpus, choose_device(job.config.training.device)
    course, state = (resumed.course, resumed.trainer) if resumed else (Course(), None)
    if ranks.rank == 0:
        _describe(job)
    with enough_memory(config, device), _signals() as caught:
        trainer = Trainer(config, device, ranks, start)
        if resumed and state:
            changed = resumed.corpus != corpus.digest
            trainer.restore(state | {"ranks": []} if changed else state)
            if changed and ranks.rank == 0:
                say("The data has changed, so the run's best weights are scored anew")
                check = Validation(config, corpus, corpus.split(config.data.validation_share)[1])
                best, _ = check.loss(trainer, Checkpoint.load(folder).build().to(device))
                course = replace(course, best=best)
        reports = train(config, corpus, trainer, course, lambda: bool(caught))
        if ranks.rank:
            finished = [report.course.progress for report in reports][-1] == 1
        else:
            size = sum(parameter.numel() for parameter in trainer.model.parameters()) / 1e6
            precision = str(trainer.precision).removeprefix("torch.")
            say(f"Model: {size:.1f}M parameters, on {ranks.count} x {device.type} in {precision}")
            data = str(job.data.absolute()) if job.data else None
            run = Run(folder, Saved(config, data, corpus.digest, course, state), corpus.skipped)
            with closing(run.metrics), closing(reports):
                finished = _follow(reports, run).progress == 1
    if not finished:
        if ranks.rank == 0:
            out = shlex.quote(str(folder))
            say(f"Saved at step {trainer.steps}. To go on, give train: --resume --out {out}")
        raise SystemExit(128 + (caught or [signal.SIGTERM])[0])
    if ranks.rank == 0:
        run.metrics.plot()
        _conclude(job, folder)


@contextmanager
def _signals() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM is only noted, so that the step can end and be saved."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        if signal.SIGINT in caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _describe(job: Job) -> None:
    corpus, name = job.corpus, job.config.data.name
    bach = f"the Bach chorales of music21 (for your own, use --data or {OWN_FILES})"
    training, validation = corpus.split(job.config.data.validation_share)
    say(f"Data: {bach if name == 'bach' else job.data or name}")
    notes = f"{corpus.notes.sum():,} notes"
    say(f"Pieces: {len(training)} to train on, {len(validation)} to validate; {notes}")
    say(f"Tokenizer: {job.config.tokenizer.name}")
    if job.bands and not job.config.tokenizer.for_bands:
        say(
            f"About {job.bands:.0%} of the pieces have drums or other instruments, and will be "
            "heard as piano without drums: to keep them, use --from band or tokenizer=remi"
        )
    if name == "bach":
        return
    for line in corpus.skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {line}")
    if (more := len(corpus.skipped) - _SKIPS_SHOWN) > 0:
        say(f"Skipped {more} more: see skipped.txt in the run's folder")


def _follow(reports: Iterable[Report], run: Run) -> Course:
    layout = "Training {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
    began, shown, warned = run.saved.course.progress, -1, False
    first, worse = 0.0, 0
    parts = run.saved.config.training.validations
    options = {"initial": began, "bar_format": layout, "leave": False, "smoothing": 0}
    with tqdm(total=1.0, disable=None, **options) as bar:
        for report in reports:
            run.record(report)
            course, loss, checked = report.course, report.loss, report.validation_loss
            status = [] if loss is None else [f"loss {loss:.3f}"]
            status += [] if loss is None else [f"{report.tokens_per_second:,.0f} tokens/s"]
            bar.set_postfix_str(", ".join(status), refresh=False)
            bar.update(course.progress - bar.n)
            status += [] if checked is None else [f"validation {checked:.3f}"]
            lines, part = [], int(course.progress * parts)
            if part > shown and (checked is not None or part > int(began * parts)):
                shown = part
                lines.append(f"{course.progress:4.0%}  step {course.step}, {', '.join(status)}")
            if checked and loss and course.best:
                first = first or loss
                worse = (worse + 1) * (checked > _WORSE * course.best and loss < first)
            if worse == 2 and not warned:
                warned = True
                lines.append(
                    f"At step {course.step} the model has begun to copy its training pieces, and "
                    "is getting worse at others. The best weights are kept; Ctrl-C stops safely"
                )
            for line in lines:
                with bar.external_write_mode():
                    say(line)
    return course


def _conclude(job: Job, folder: Path) -> None:
    composer = Composer.load(folder)
    # This also exports the model, so that its first use by generate is quick.
    sample = composer.continue_(None, _SAMPLE_SECONDS, seed=0)
    sample.write(folder / "sample.mid")
    step = composer.checkpoint.facts["step"]
    say(f"Kept the weights of step {step} in {folder}, with loss.png and sample.mid")
    if job.corpus.notes.sum() <= _SEARCHED_NOTES:
        pieces = (composer.tokenizer.packed_notes(job.corpus[i]) for i in range(len(job.corpus)))
        if (copied := longest_copies([sample.piece], pieces)[0]) >= _COPIED_NOTES:
            say(
                f"The model has begun to copy: {copied} notes in a row of sample.mid are the data's"
            )
    say(f"To compose with them, give generate: --checkpoint {shlex.quote(str(folder))}")
