"""A training run, as a stream of reports."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Config, require
from music_transformer.datasets.corpus import Corpus
from music_transformer.evaluation.loss import excerpt, mean_loss
from music_transformer.hardware import autocast
from music_transformer.tokens import make_tokenizer
from music_transformer.training.feed import feed
from music_transformer.training.ranks import Ranks
from music_transformer.training.trainer import Trainer

DEFAULT_MINUTES = 2.25
_REPORT_SECONDS = 1.0
_VALIDATION_STRETCH = 2048


@dataclass(frozen=True)
class Report:
    """`loss` and `tokens_per_second` are means since the report before."""

    step: int
    tokens: int
    seconds: float
    progress: float
    loss: float
    tokens_per_second: float
    validation_loss: float | None = None
    checkpoint: Checkpoint | None = None  # when these are the best weights so far


def _stretches(
    config: Config, corpus: Corpus, pieces: Sequence[int]
) -> list[tuple[np.ndarray, int, int]]:
    """What validation scores: the middle of each piece, until its tokens are spent."""
    tokenizer, room = make_tokenizer(config.tokenizer), config.training.validation_tokens
    longest = max(_VALIDATION_STRETCH, room // max(len(pieces), 1))
    found = []
    for i in np.random.default_rng(0).permutation(pieces):
        ids = tokenizer.encode_prepared(corpus[i])
        length = min(len(ids), longest, room)
        start = (len(ids) - length) // 2
        found.append((ids, start, start + length))
        if not (room := room - length):
            break
    return found


def train(config: Config, corpus: Corpus, trainer: Trainer, ranks: Ranks) -> Iterator[Report]:
    """Train until the steps or the minutes are spent, whichever is first. Only rank 0 reports."""
    training = config.training
    pieces, held_out = corpus.split(config.data.validation_share)
    require(pieces, "the data has no training pieces")
    stretches = _stretches(config, corpus, held_out)
    source = feed(config, corpus, pieces, ranks, trainer.device)
    steps = training.steps or math.inf
    minutes = training.minutes or (math.inf if training.steps else DEFAULT_MINUTES)
    step_tokens = training.batch_size * training.segment * training.accumulate * ranks.count

    step, progress, validations, best, losses = 0, 0.0, 0, math.inf, []
    began = reported = time.monotonic()
    while progress < 1:
        losses.append(trainer.step([next(source) for _ in range(training.accumulate)], progress))
        step, now = step + 1, time.monotonic()
        spent = max(step / steps, (now - began) / 60 / minutes)
        progress, waited = ranks.largest(min(spent, 1), now - reported)
        due = int(progress * training.validations) > validations
        if not due and waited < _REPORT_SECONDS:
            continue
        loss = torch.stack(losses).mean().item()
        require(
            not ranks.largest(not math.isfinite(loss))[0],
            f"the loss is not finite at step {step}: lower training.muon_rate and adam_rate",
        )
        now, validation_loss, checkpoint = time.monotonic(), None, None
        validations = int(progress * training.validations)
        if due and ranks.rank == 0:
            if stretches:
                with autocast(trainer.device, trainer.precision):
                    walks = (excerpt(config, *stretch) for stretch in stretches)
                    validation_loss = mean_loss(trainer.model.eval(), walks)[0]
                trainer.model.train()
            if validation_loss is None or validation_loss < best:
                best = validation_loss or best
                facts = {"step": step, "tokens": step * step_tokens, "seconds": round(now - began)}
                checkpoint = Checkpoint.of(
                    trainer.model, config, **facts, validation_loss=validation_loss
                )
        if ranks.rank == 0:
            speed = len(losses) * step_tokens / (now - reported)
            tokens, seconds = step * step_tokens, now - began
            yield Report(step, tokens, seconds, progress, loss, speed, validation_loss, checkpoint)
        losses, reported = [], time.monotonic()
