"""A training run, as a stream of reports."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Config, require
from music_transformer.datasets.corpus import Corpus
from music_transformer.training.loader import load_batches
from music_transformer.training.schemes import new_batches, new_validation, tokens_per_note
from music_transformer.training.state import TrainState
from music_transformer.training.trainer import Trainer
from music_transformer.training.validation import Validation

_REPORT_SECONDS = 1.0
_SAVE_SECONDS = 60.0
_TRAINED_PER_VALIDATED = 6  # tokens; validating then takes 5% of the time
_MIN_STEPS_PER_EPOCH = 10


@dataclass(frozen=True)
class Report:
    """`loss` and `tokens_per_second` are means since the report before."""

    state: TrainState
    loss: float | None = None
    tokens_per_second: float | None = None
    validation_loss: float | None = None
    checkpoint: Checkpoint | None = None  # the best weights; before any validation, the latest
    trainer_state: dict[str, Any] | None = None  # when it is time to save it


def train(
    config: Config,
    corpus: Corpus,
    trainer: Trainer,
    state: TrainState | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Generator[Report, None, None]:
    """Train until the budget is spent, or any rank `should_stop`. Only rank 0 validates."""
    pieces, _ = corpus.split(config.data.validation_share)
    require(pieces, "the data has no training pieces")
    validation = new_validation(config, corpus)
    loop = _Loop(config, trainer, validation, replace(state or TrainState()), corpus.notes.sum())
    batches = new_batches(config, corpus, pieces, (config.training.seed, trainer.ranks.rank))
    with closing(load_batches(batches, trainer.device, trainer.place)) as loader:
        yield from loop.reports(loader, should_stop)


class _Loop:
    def __init__(
        self,
        config: Config,
        trainer: Trainer,
        validation: Validation,
        state: TrainState,
        notes: int,
    ) -> None:
        self.config, self.trainer, self.validation, self.state = config, trainer, validation, state
        training = config.training
        rows = training.batch_size * training.accumulate * trainer.ranks.count
        self.step_tokens = rows * training.segment
        self.epoch_tokens = max(
            tokens_per_note(config) * notes,
            _TRAINED_PER_VALIDATED * validation.tokens,
            _MIN_STEPS_PER_EPOCH * self.step_tokens,
        )

    def reports(
        self, loader: Iterator[dict[str, torch.Tensor]], should_stop: Callable[[], bool]
    ) -> Iterator[Report]:
        training, trainer, state = self.config.training, self.trainer, self.state
        if state.step == 0:
            yield self._with_weights(Report(state), validate=trainer.begun)
        losses = []
        saved_at = state.seconds
        reported_at = time.monotonic()
        began_at = reported_at - state.seconds
        while state.progress < 1:
            batches = [next(loader) for _ in range(training.accumulate)]
            losses.append(trainer.step(batches, state.progress))
            state.step += 1
            state.tokens += self.step_tokens

            # All ranks go by one clock, so that they report, validate and stop at the same step.
            now = time.monotonic()
            state.seconds, unreported_seconds, stop = trainer.ranks.largest(
                now - began_at, now - reported_at, should_stop()
            )
            earlier_progress = state.progress
            state.progress = state.progress_under(training)
            validate = self._validation_is_due(earlier_progress)
            if not (validate or stop or unreported_seconds >= _REPORT_SECONDS):
                continue

            loss = torch.stack(losses).mean()
            (diverged,) = trainer.ranks.largest(not loss.isfinite())
            self._require_finite(not diverged)
            speed = len(losses) * self.step_tokens / (time.monotonic() - reported_at)
            report = Report(replace(state), loss.item(), speed)
            save_interval = min(saved_at + 2, _SAVE_SECONDS)  # a young run saves more often
            if validate or stop or state.seconds - saved_at >= save_interval:
                saved_at = state.seconds
                report = self._with_weights(report, validate)
            yield report
            if stop:
                return
            losses = []
            reported_at = time.monotonic()

    def _validation_is_due(self, earlier_progress: float) -> bool:
        """At even shares of the budget, and after each epoch, as little data is soon overfitted."""
        count, state = self.config.training.validations, self.state
        scheduled = int(state.progress * count) > int(earlier_progress * count)
        return scheduled or state.tokens - state.validated_tokens >= self.epoch_tokens

    def _with_weights(self, report: Report, validate: bool) -> Report:
        """The report with the trainer's state, and with a checkpoint if this is the best so far."""
        trainer, state = self.trainer, self.state
        finite = [parameter.isfinite().all() for parameter in trainer.model.parameters()]
        self._require_finite(torch.stack(finite).all())
        loss, temperature, checkpoint = None, 1.0, None
        if validate:
            state.validated_tokens = state.tokens
            if trainer.ranks.rank == 0:
                loss, temperature = self.validation.loss(trainer)
        if state.best is None or (loss is not None and loss < state.best):
            state.best = loss
            checkpoint = Checkpoint.of(
                trainer.result,
                self.config,
                step=state.step,
                tokens=state.tokens,
                seconds=round(state.seconds),
                validation_loss=loss,
            ).at_temperature(temperature)
        return replace(
            report,
            state=replace(state),
            validation_loss=loss,
            checkpoint=checkpoint,
            trainer_state=trainer.state(),
        )

    def _require_finite(self, finite: object) -> None:
        require(
            finite,
            f"the loss is not finite at step {self.state.step}, so the run keeps its last good "
            "weights: lower training.muon_rate and training.adam_rate",
        )
