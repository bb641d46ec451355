"""How far a run has got, and how much of its budget is left."""

import math
from dataclasses import dataclass, replace
from typing import Self

from music_transformer.config import TrainingConfig

DEFAULT_MINUTES = 2.25


@dataclass
class TrainState:
    """A run's counters. resume.pt stores them under these names."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # from 0 to 1; it drives the learning rate's schedule
    validated_tokens: int = 0  # `tokens` at the last validation
    best: float | None = None  # the lowest validation loss
    # The step, second and progress at which the present budget was set.
    origin: tuple[int, float, float] = (0, 0.0, 0.0)

    def progress_under(self, config: TrainingConfig) -> float:
        """The progress by the budget of steps or by that of minutes, whichever is further on."""
        steps = config.steps or math.inf
        minutes = config.minutes or (math.inf if config.steps else DEFAULT_MINUTES)
        first_step, first_second, first_progress = self.origin
        by_steps = (self.step - first_step) / (steps - first_step)
        by_time = (self.seconds - first_second) / (60 * minutes - first_second)
        spent = max(by_steps, by_time)
        return 1 if spent >= 1 else first_progress + (1 - first_progress) * spent

    def with_new_budget(self) -> Self:
        """A new budget gets the rest of the schedule, or all of it if the run had finished."""
        progress = 0.0 if self.progress >= 1 else self.progress
        return replace(self, progress=progress, origin=(self.step, self.seconds, progress))
