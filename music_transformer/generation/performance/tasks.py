"""Continuing, accompanying and filling a gap, in performance events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from music_transformer.generation.held_keys import HeldKeys
from music_transformer.generation.performance.anchor import Anchor
from music_transformer.generation.performance.constraints import default_constraints
from music_transformer.generation.performance.guidance import (
    FIRM,
    GENTLE,
    FollowChords,
    FollowMelody,
    KeepToGrid,
    Snapping,
)
from music_transformer.generation.task import Guidance, Span, Task, with_times
from music_transformer.midi.musicxml import ChordSymbol
from music_transformer.midi.piece import Piece
from music_transformer.theory.grid import Grid
from music_transformer.tokens import PerformanceTokenizer
from music_transformer.tokens.performance import codec
from music_transformer.tokens.performance.attributes import Attributes
from music_transformer.tokens.performance.codec import STEPS, STEPS_PER_SECOND, to_steps
from music_transformer.tokens.performance.given import NOTHING, Given
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

# A model that hears a long last chord concludes that the piece is over, so it hears a short one.
_LAST_CHORD_SECONDS = 1.0
_LEAD_IN, _TAIL = 0.02, 1.0  # seconds of accompaniment before and after a melody
_NOTES_BEYOND = 32  # after a gap, which show whether a grid runs through it


def continuation(
    tokenizer: PerformanceTokenizer, primer: Piece, join: float, seconds: float
) -> Task[KeyboardSnapshot]:
    return Stretch.after(primer, join, seconds).task(tokenizer)


def infill(
    tokenizer: PerformanceTokenizer, before: Piece, start: float, stop: float, after: Piece
) -> Task[KeyboardSnapshot]:
    """For a model that can be given the notes `after` the gap."""
    stretch = Stretch(before.pitched(), start, stop - start, gap_grid(before, after))
    beyond = tokenizer.prepare(after).retimed(shift=stretch.clock_shift)
    gap_end = min(stop + stretch.clock_shift, beyond.start.min(initial=np.inf))
    return stretch.task(tokenizer, Given.beyond(beyond, np.array([gap_end])))


def accompaniment(
    tokenizer: PerformanceTokenizer, melody: Piece, chords: Sequence[ChordSymbol] = ()
) -> Task[KeyboardSnapshot]:
    """For a model that can be given a melody. It begins at `accompaniment_start`."""
    melody = tokenizer.prepare(melody)
    start = accompaniment_start(melody)
    stretch = Stretch(melody[:0], start, melody.duration + _TAIL - start, melody_grid(melody))
    heard = melody.retimed(shift=stretch.clock_shift)
    guidance: list[Guidance[KeyboardSnapshot]] = [FollowMelody(heard)]
    if chords:
        guidance.append(FollowChords(chords, stretch.clock_shift))
    return stretch.task(tokenizer, Given.melody(heard), guidance)


def accompaniment_start(melody: Piece) -> float:
    return max(float(melody.start[0]) - _LEAD_IN, 0)


def gap_grid(before: Piece, after: Piece) -> Grid | None:
    """One that holds on both sides."""
    return Grid.shared(before.pitched(), after.pitched()[:_NOTES_BEYOND])


def melody_grid(melody: Piece) -> Grid | None:
    """One that holds for all of it. An accompaniment also plays on lines that the tune does not."""
    grid = Grid.shared(melody, melody)
    return grid and grid.even()


@dataclass
class Stretch:
    """`seconds` of new music from the second `join`, and how they lie on the model's clock."""

    primer: Piece
    join: float
    seconds: float
    grid: Grid | None
    snapping: Snapping = GENTLE

    @classmethod
    def after(cls, primer: Piece, join: float, seconds: float) -> Self:
        """For a continuation."""
        notes = primer.pitched()
        return cls(notes, join, seconds, Grid.of(notes), FIRM)

    @cached_property
    def heard_join(self) -> float:
        """The model's clock skips most of a long last chord or silence."""
        return min(self.join, self.primer.start.max(initial=0) + _LAST_CHORD_SECONDS)

    @cached_property
    def span(self) -> Span:
        # It begins after the primer's last onset, so that the clock tells old notes from new.
        last_onset = to_steps(self.primer.start.max(initial=0))
        begin = int(max(to_steps(self.heard_join), last_onset + 1))
        return Span(begin, max(int(to_steps(self.seconds)), 1))

    @property
    def clock_shift(self) -> float:
        """Seconds to add to a time of the new music, to put it on the model's clock."""
        return self.span.begin / STEPS_PER_SECOND - self.join

    @cached_property
    def prompt(self) -> np.ndarray:
        """The primer's tokens, up to its last note on or note off before the span."""
        release = self.primer.release
        rings_on = release > self.join + 1e-9
        end = np.where(rings_on, self.heard_join + 1, np.minimum(release, self.heard_join))
        ids = codec.encode(replace(self.primer, end=end))
        is_past = np.cumsum(STEPS[ids]) <= self.span.begin
        past_events = np.flatnonzero(is_past & (ids < codec.SHIFT))
        return ids[: past_events.max(initial=-1) + 1]

    @cached_property
    def free_from(self) -> np.ndarray:
        """The second from which each key may have a new note."""
        return np.maximum(HeldKeys(self.primer).free_from(), self.join)

    def task(
        self,
        tokenizer: PerformanceTokenizer,
        given: Given = NOTHING,
        more_guidance: Sequence[Guidance[KeyboardSnapshot]] = (),
    ) -> Task[KeyboardSnapshot]:
        free_at = self.span.begin + np.ceil((self.free_from - self.join) * STEPS_PER_SECOND - 1e-6)
        attributes = Attributes.like(codec.decode(self.prompt), self.span.begin)
        return Task(
            prompt=self.prompt,
            state=tokenizer.state(given, attributes),
            span=self.span,
            constraints=default_constraints(self.span, len(self.prompt), free_at),
            guidance=[*self.guidance(self.prompt), *more_guidance],
            notes=self.notes,
        )

    def guidance(self, prompt: np.ndarray) -> list[Guidance[KeyboardSnapshot]]:
        """That of every task."""
        if self.grid is None:
            return [Anchor(prompt)]
        return [Anchor(prompt), KeepToGrid(self.grid, self.join, self.span, self.snapping)]

    def notes(self, ids: np.ndarray) -> Piece:
        old_notes = np.count_nonzero(self.prompt < codec.OFF)
        new = codec.decode(np.concatenate([self.prompt, ids]))[old_notes:]
        new = new.retimed(shift=-self.clock_shift)
        start, end = new.start, new.end
        if self.grid is not None:
            start = np.maximum(self.grid.snapped(start), self.free_from[new.pitch])
            end = self.grid.snapped(end)
            end = np.where(end > start + 1e-6, end, start + new.end - new.start)
        stop = self.join + self.span.length / STEPS_PER_SECOND
        return with_times(new, start, np.minimum(end, stop))
