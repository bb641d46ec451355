"""Running a training job, from making its trainer to its last save."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli import job_messages
from music_transformer.cli.job import Job
from music_transformer.cli.main import quoted, say
from music_transformer.hardware import choose_device
from music_transformer.training.loop import train
from music_transformer.training.out_of_memory import memory_guard
from music_transformer.training.ranks import Ranks
from music_transformer.training.run import RunWriter, SavedRun
from music_transformer.training.schemes import new_validation
from music_transformer.training.state import TrainState
from music_transformer.training.trainer import Trainer


def run_job(
    job: Job,
    folder: Path,
    ranks: Ranks,
    start: Checkpoint | None = None,
    resumed: SavedRun | None = None,
) -> None:
    """Train a fresh model, one that begins as `start`, or go on with `resumed`.

    Only rank 0 speaks and uses `folder`. After a signal, this saves and raises SystemExit.
    """
    config, device = job.config, choose_device(job.config.training.device)
    if ranks.rank == 0:
        job_messages.describe_data(job)
        job_messages.describe_unused_settings(job)
    with memory_guard(config, device), _deferred_signals() as signals:
        trainer = Trainer(config, device, ranks, start)
        state = TrainState() if resumed is None else _restore(trainer, resumed, job, folder)
        with closing(train(config, job.corpus, trainer, state, lambda: bool(signals))) as reports:
            if ranks.rank == 0:
                job_messages.describe_model(trainer)
                data = str(job.data.absolute()) if job.data else None
                saved = SavedRun(config, data, job.corpus.digest, state)
                writer = RunWriter(folder, saved, job.corpus.skipped)
                with closing(writer.metrics), job_messages.Progress(config, state) as progress:
                    for report in reports:
                        writer.record(report)
                        progress.show(report)
                        state = report.state
            else:
                for report in reports:
                    state = report.state
    if state.progress < 1:
        if ranks.rank == 0:
            say(
                f"Saved at step {state.step}. To go on, give train: --resume --out {quoted(folder)}"
            )
        raise SystemExit(128 + (signals[0] if signals else signal.SIGTERM))
    if ranks.rank == 0:
        writer.metrics.plot()
        job_messages.conclude(job, folder)


def _restore(trainer: Trainer, saved: SavedRun, job: Job, folder: Path) -> TrainState:
    """If the data has changed, its order starts afresh and the best loss is measured again."""
    assert saved.trainer is not None
    if saved.corpus_digest == job.corpus.digest:
        trainer.restore(saved.trainer)
        return saved.state
    trainer.restore(saved.trainer | {"ranks": []})
    if trainer.ranks.rank != 0:
        return saved.state
    say("The data has changed, so the run's best weights are scored anew")
    best_model = Checkpoint.load(folder).build().to(trainer.device)
    loss, _ = new_validation(job.config, job.corpus).loss(trainer, best_model)
    return replace(saved.state, best=loss)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """SIGTERM and the first Ctrl-C are only listed, so that the step can end and be saved."""
    signals: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if number == signal.SIGINT and signal.SIGINT in signals:
            raise KeyboardInterrupt
        signals.append(number)

    before = {number: signal.signal(number, defer) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
