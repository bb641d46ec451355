"""What the user is told before, during and after a training job."""

from pathlib import Path
from typing import Self

from tqdm import tqdm

from music_transformer.cli.job import DEFAULT_DATA, Job
from music_transformer.cli.main import quoted, say
from music_transformer.composer import Composer
from music_transformer.config import Config
from music_transformer.evaluation.copying import longest_copies
from music_transformer.hardware import why_cuda_is_unused
from music_transformer.training.loop import Report
from music_transformer.training.state import TrainState
from music_transformer.training.trainer import Trainer

_SKIPS_SHOWN = 10
_SAMPLE_SECONDS = 15
_MAX_SEARCHED_NOTES = 2_000_000
_MIN_COPIED_NOTES = 32
_OVERFITTED = 1.05  # times the best validation loss


def describe_data(job: Job) -> None:
    corpus, is_bach = job.corpus, job.config.data.name == "bach"
    if is_bach:
        say(f"Data: the Bach chorales of music21 (for your own, use --data or {DEFAULT_DATA})")
    else:
        say(f"Data: {job.data or job.config.data.name}")
    training, validation = corpus.split(job.config.data.validation_share)
    notes = corpus.notes.sum()
    say(f"Pieces: {len(training)} to train on, {len(validation)} to validate; {notes:,} notes")
    say(f"Tokenizer: {job.config.tokenizer.name}")
    if job.warning:
        say(job.warning)
    skipped = [] if is_bach else corpus.skipped
    for line in skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {line}")
    if len(skipped) > _SKIPS_SHOWN:
        say(f"Skipped {len(skipped) - _SKIPS_SHOWN} more: see skipped.txt in the run's folder")


def describe_unused_settings(job: Job) -> None:
    """They are not refused, since another run of the same sweep may use them."""
    unused = job.config.unused_settings()
    if job.corpus.has_splits:
        unused["data.validation_share"] = "the data has an official split"
    for key in job.named:
        if key in unused:
            say(f"{key} does nothing here: {unused[key]}")


def describe_model(trainer: Trainer) -> None:
    millions = sum(parameter.numel() for parameter in trainer.model.parameters()) / 1e6
    devices = f"{trainer.ranks.count} x {trainer.device.type}"
    precision = str(trainer.precision).removeprefix("torch.")
    say(f"Model: {millions:.1f}M parameters, on {devices} in {precision}")
    if trainer.config.device == "auto" and (reason := why_cuda_is_unused()):
        say(f"The GPU is not used: {reason}")


class Progress:
    """A bar, a line for each scheduled validation, and a warning when the model overfits."""

    def __init__(self, config: Config, state: TrainState) -> None:
        self._stages = config.training.validations
        self._first_stage = int(state.progress * self._stages)
        self._shown_stage = -1
        self._first_loss: float | None = None
        self._worse_in_a_row = 0
        self._warned = False
        self._bar = tqdm(
            total=1.0,
            initial=state.progress,
            bar_format="Training {percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            smoothing=0,
            leave=False,
            disable=None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, report: Report) -> None:
        state, validated = report.state, report.validation_loss is not None
        figures = []
        if report.loss is not None:
            figures += [f"loss {report.loss:.3f}", f"{report.tokens_per_second:,.0f} tokens/s"]
        self._bar.set_postfix_str(", ".join(figures), refresh=False)
        self._bar.update(state.progress - self._bar.n)
        if validated:
            figures.append(f"validation {report.validation_loss:.3f}")
        stage = int(state.progress * self._stages)
        if stage > self._shown_stage and (validated or stage > self._first_stage):
            self._shown_stage = stage
            self._say(f"{state.progress:4.0%}  step {state.step}, {', '.join(figures)}")
        self._watch_for_overfitting(report)

    def _watch_for_overfitting(self, report: Report) -> None:
        """That is a worse validation loss twice running, while the training loss is down."""
        loss, validation_loss, best = report.loss, report.validation_loss, report.state.best
        if not (loss and validation_loss and best) or self._warned:
            return
        self._first_loss = self._first_loss or loss
        worse = validation_loss > _OVERFITTED * best and loss < self._first_loss
        self._worse_in_a_row = self._worse_in_a_row + 1 if worse else 0
        if self._worse_in_a_row == 2:
            self._warned = True
            self._say(
                f"At step {report.state.step} the model has begun to copy its training pieces, and "
                "is getting worse at others. The best weights are kept; Ctrl-C stops safely"
            )

    def _say(self, line: str) -> None:
        with self._bar.external_write_mode():
            say(line)


def conclude(job: Job, folder: Path) -> None:
    """Write sample.mid. That also exports the model, so that its first use by generate is quick."""
    composer = Composer.load(folder)
    sample = composer.continue_(None, _SAMPLE_SECONDS, seed=0)
    sample.write(folder / "sample.mid")
    step = composer.checkpoint.facts["step"]
    say(f"Kept the weights of step {step} in {folder}, with loss.png and sample.mid")
    if job.corpus.notes.sum() <= _MAX_SEARCHED_NOTES:
        pieces = (composer.tokenizer.packed_notes(job.corpus[i]) for i in range(len(job.corpus)))
        (copied,) = longest_copies([sample.piece], pieces)
        if copied >= _MIN_COPIED_NOTES:
            say(
                f"The model has begun to copy: {copied} notes in a row of sample.mid are the data's"
            )
    say(f"To compose with them, give generate: --checkpoint {quoted(folder)}")
