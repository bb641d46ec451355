"""Guidance for models of MidiTok's schemes."""

from dataclasses import dataclass

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.task import Guidance, Span
from music_transformer.tokens.miditok.ensemble import Ensemble
from music_transformer.tokens.miditok.events import TICKS, Kind

USUAL_REST = 4 * TICKS
_MOST_NATS = 6


@dataclass
class RecallRestingParts(Guidance[Ensemble]):
    """A model forgets a part that has rested for a bar.

    So its instrument gains a nat for each quarter note of rest beyond that. BPE never merges a
    program token, so this holds with it too.
    """

    span: Span
    is_playing: np.ndarray  # for each of INSTRUMENTS

    def apply(self, logits: np.ndarray, rows: list[Ensemble], sampling: Sampling) -> np.ndarray:
        guided = logits.astype(float)
        for row, now in zip(guided, rows, strict=True):
            rest = now.clock - np.maximum(now.last_onset, self.span.begin - USUAL_REST)
            nats = np.minimum(np.maximum((rest - USUAL_REST) / TICKS, 0), _MOST_NATS)
            row[now.events[Kind.PROGRAM]] += sampling.temperature * self.is_playing * nats
        return guided
