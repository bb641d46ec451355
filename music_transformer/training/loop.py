"""A training run, as a stream of reports."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Config, require
from music_transformer.datasets.batches import Batches
from music_transformer.datasets.corpus import Corpus
from music_transformer.training.course import Course
from music_transformer.training.feed import feed
from music_transformer.training.trainer import Trainer
from music_transformer.training.validation import Validation

_REPORT_SECONDS, _SAVE_SECONDS = 1.0, 60.0
_TOKENS_A_NOTE = 4
_VALIDATION_COST = 6  # tokens trained for each one validated, which then takes 5% of the time


@dataclass(frozen=True)
class Report:
    """`loss` and `tokens_per_second` are means since the report before."""

    course: Course
    loss: float | None = None
    tokens_per_second: float | None = None
    validation_loss: float | None = None
    checkpoint: Checkpoint | None = None  # the best weights; before any validation, the latest
    state: dict[str, Any] | None = None  # the trainer's, when it is time to save it


def train(
    config: Config,
    corpus: Corpus,
    trainer: Trainer,
    course: Course | None = None,
    stopping: Callable[[], bool] = bool,
) -> Generator[Report, None, None]:
    """Train until the budget is spent, or any rank is `stopping`. Only rank 0 validates."""
    pieces, held_out = corpus.split(config.data.validation_share)
    require(pieces, "the data has no training pieces")
    validation, course = Validation(config, corpus, held_out), replace(course or Course())
    batches = Batches(config, corpus, pieces, (config.training.seed, trainer.ranks.rank))
    # Workers ignore SIGTERM, so a process that still had them would wait for ever as it exits.
    with closing(feed(batches, trainer.device, trainer.place)) as source:
        yield from _reports(config, corpus, trainer, source, validation, course, stopping)


def _reports(
    config: Config,
    corpus: Corpus,
    trainer: Trainer,
    source: Iterator[dict[str, torch.Tensor]],
    validation: Validation,
    course: Course,
    stopping: Callable[[], bool],
) -> Iterator[Report]:
    training, ranks = config.training, trainer.ranks
    step_tokens = training.batch_size * training.segment * training.accumulate * ranks.count
    # Little data is soon learnt by heart, so the best weights are also sought after each pass.
    a_pass = max(_TOKENS_A_NOTE * corpus.notes.sum(), _VALIDATION_COST * validation.tokens)
    a_pass = max(a_pass, 10 * step_tokens)

    def saved(validate: bool, mean: float | None = None, speed: float | None = None) -> Report:
        finite = torch.stack([p.isfinite().all() for p in trainer.model.parameters()]).all()
        require(finite, _diverged(course))
        loss, temperature, checkpoint = None, 1.0, None
        if validate:
            course.validated_tokens = course.tokens
            loss, temperature = validation.loss(trainer) if ranks.rank == 0 else (None, 1.0)
        if course.best is None or (loss is not None and loss < course.best):
            course.best = loss
            facts = {"step": course.step, "tokens": course.tokens, "seconds": round(course.seconds)}
            checkpoint = Checkpoint.of(trainer.result, config, **facts, validation_loss=loss)
            checkpoint = checkpoint.at_temperature(temperature)
        return Report(replace(course), mean, speed, loss, checkpoint, trainer.state())

    if not course.step:
        yield saved(trainer.begun)
    losses, last_save = [], course.seconds
    reported = time.monotonic()
    began = reported - course.seconds
    while course.progress < 1:
        before = course.progress
        losses.append(trainer.step([next(source) for _ in range(training.accumulate)], before))
        course.step, course.tokens = course.step + 1, course.tokens + step_tokens
        now = time.monotonic()
        course.seconds, waited, stop = ranks.largest(now - began, now - reported, stopping())
        course.progress = course.spent(training)
        due = int(course.progress * training.validations) > int(before * training.validations)
        due = due or course.tokens - course.validated_tokens >= a_pass
        if not (due or stop or waited >= _REPORT_SECONDS):
            continue
        loss = torch.stack(losses).mean()
        require(not ranks.largest(not loss.isfinite())[0], _diverged(course))
        means = loss.item(), len(losses) * step_tokens / (time.monotonic() - reported)
        if due or stop or course.seconds - last_save >= min(last_save + 2, _SAVE_SECONDS):
            last_save = course.seconds
            yield saved(due, *means)
        else:
            yield Report(replace(course), *means)
        if stop:
            return
        losses, reported = [], time.monotonic()


def _diverged(course: Course) -> str:
    return (
        f"the loss is not finite at step {course.step}, so the run keeps its last good weights: "
        "lower training.muon_rate and training.adam_rate"
    )
