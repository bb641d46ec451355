"""Continuing in chorale tokens: whole sixteenths, at the primer's tempo."""

from dataclasses import dataclass

import numpy as np

from music_transformer.generation.held_keys import HeldKeys
from music_transformer.generation.task import Constraint, Span, Task, with_times
from music_transformer.midi.piece import Piece
from music_transformer.tokens import ChoraleTokenizer
from music_transformer.tokens.chorale import codec
from music_transformer.tokens.chorale.codec import REST, SIXTEENTH, VOICES
from music_transformer.tokens.chorale.features import ChoraleSnapshot

LONGEST_NOTE = 32  # sixteenths, and no more than a snapshot holds
LONGEST_SILENCE = 4


def continuation(
    tokenizer: ChoraleTokenizer, primer: Piece, join: float, seconds: float
) -> Task[ChoraleSnapshot]:
    primer = primer.pitched()

    def next_sixteenth(second: np.ndarray | float) -> np.ndarray:
        return np.ceil(codec.to_sixteenths(primer, second) - 1e-6).astype(int)

    def to_seconds(sixteenths: np.ndarray) -> np.ndarray:
        return primer.tempo.seconds(sixteenths * primer.tempo.ticks_per_quarter / 4)

    begin = int(next_sixteenth(join))
    length = max(int(next_sixteenth(join + seconds)) - begin, 1)
    span = Span(begin * VOICES, length * VOICES)
    played = codec.to_grid(primer)[:begin]
    prompt = np.append(played, np.full((begin - len(played), VOICES), REST))
    free_at = next_sixteenth(HeldKeys(primer).free_from())

    def notes(ids: np.ndarray) -> Piece:
        new = codec.from_grid(ids.reshape(-1, VOICES))
        start = np.maximum(begin + new.start / SIXTEENTH, free_at[new.pitch])
        end = begin + new.end / SIXTEENTH
        return with_times(new, to_seconds(start), to_seconds(end))

    constraints = [EndLongNotes(), LimitSilence(), OpenWithNewNote(span, free_at <= begin)]
    return Task(prompt, tokenizer.state(), span, constraints, guidance=[], notes=notes)


class EndLongNotes(Constraint[ChoraleSnapshot]):
    def apply(self, allowed: np.ndarray, now: ChoraleSnapshot) -> None:
        own_pitches = set(now.recent[-VOICES * LONGEST_NOTE :: VOICES].tolist())
        if len(own_pitches) == 1 and (held := own_pitches.pop()) < REST:
            allowed[held] = False


class LimitSilence(Constraint[ChoraleSnapshot]):
    def apply(self, allowed: np.ndarray, now: ChoraleSnapshot) -> None:
        if min(now.recent[-VOICES * LONGEST_SILENCE :].tolist()) >= REST:
            allowed[REST] = False


@dataclass
class OpenWithNewNote(Constraint[ChoraleSnapshot]):
    """The first token is a pitch that the primer does not hold, so that some note is new."""

    span: Span
    is_free: np.ndarray

    def apply(self, allowed: np.ndarray, now: ChoraleSnapshot) -> None:
        if now.clock == self.span.begin:
            allowed[:REST] &= self.is_free
            allowed[REST] = False
