"""How far a run has got, and how much of its budget is left."""

import math
from dataclasses import dataclass, replace
from typing import Self

from music_transformer.config import TrainingConfig

DEFAULT_MINUTES = 2.25


@dataclass
class Course:
    """`progress` runs from 0 to 1 and drives the schedule. `best` is a validation loss."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    validated_tokens: int = 0
    best: float | None = None
    # The step, second and progress at which the present budget was set.
    origin: tuple[int, float, float] = (0, 0.0, 0.0)

    def spent(self, config: TrainingConfig) -> float:
        """The progress that the steps or the minutes have made, whichever is further on."""
        step, seconds, progress = self.origin
        steps = config.steps or math.inf
        minutes = config.minutes or (math.inf if config.steps else DEFAULT_MINUTES)
        share = max(
            (self.step - step) / (steps - step), (self.seconds - seconds) / (60 * minutes - seconds)
        )
        return 1 if share >= 1 else progress + (1 - progress) * share

    def extended(self) -> Self:
        """For a new budget, which gets the rest of the schedule, or all of a finished one."""
        progress = self.progress % 1
        return replace(self, progress=progress, origin=(self.step, self.seconds, progress))
