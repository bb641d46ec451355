"""Writing one variation: a step of the model at a time, and a question of its heads at a time."""

import math
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.cells import density
from music_transformer.generation.cells.ending import held_to_the_end
from music_transformer.generation.cells.feel import Feel
from music_transformer.generation.cells.heads import Question
from music_transformer.generation.cells.plan import TEMPERATURE, Plan
from music_transformer.generation.cells.rules import Rules
from music_transformer.generation.sampling import draw
from music_transformer.tokens.cells.board import NONE, SILENT, UNKNOWN, Board, notes_of
from music_transformer.tokens.cells.cursor import add_note, close_cell, open_cell
from music_transformer.tokens.cells.describe.choice import describe_choice
from music_transformer.tokens.cells.describe.chord import describe_chord
from music_transformer.tokens.cells.describe.pitch import describe_pitch
from music_transformer.tokens.cells.describe.position import describe_position
from music_transformer.tokens.cells.describe.touch import asked_touches, describe_touch
from music_transformer.tokens.cells.features import (
    END_OF_CELL,
    FIRST_REPEAT,
    NEW,
    REST,
    TOUCH_HEADS,
)
from music_transformer.tokens.cells.song import (
    BASS,
    CHORD_PART,
    LENGTH,
    NOTE,
    VELOCITY,
)

_MOST_IN_A_CELL = 256
_NATS_A_NOTE = 1.2  # roughly what a new cell pays for each note that it has to begin with
_NO_NOTES = np.zeros(0, NOTE)

# Yields when it needs the model's next step, and is sent that step's output.
Steps = Generator[None, np.ndarray, None]


class Repeat(NamedTuple):
    part: int
    bar: int
    source: int  # the song's own bar that it goes back to


class Variation:
    def __init__(
        self,
        plan: Plan,
        board: Board,
        feel: Feel,
        questions: Mapping[str, Question],
        sampling: Sampling,
        random: np.random.Generator,
    ) -> None:
        self.plan, self.board, self.bar = plan, board.copy(), plan.task.first
        self._feel, self._questions, self._random = feel, questions, random
        # By part. Its rare entries and exits make the song's sections, so no choice is cut off.
        uncut = replace(sampling, top_p=1.0)
        self._for_choices = [_scaled(uncut, manner.choice) for manner in plan.manners]
        self._for_notes = [_scaled(sampling, manner.note) for manner in plan.manners]
        self._order = plan.task.order.tolist()
        self._first_note = int(board.cursor["notes"][0])
        self._first_slots = np.zeros(len(board.parts), int)  # of each part in the first bar
        self._sources: dict[tuple[int, int], int | None] = {}  # of each written cell

    @property
    def notes(self) -> np.ndarray:
        """The new notes so far, with their chords."""
        notes = self.board.notes[self._first_note : self.board.cursor["notes"][0]]
        is_later = notes["bar"] > self.plan.task.first
        notes = notes[is_later | (notes["slot"] >= self._first_slots[notes["part"]])]
        if self.plan.closing_chord is None:
            return notes
        return held_to_the_end(notes, self.plan.task.song, self.plan.task.stop - 1)

    @property
    def repeats(self) -> list[Repeat]:
        """The new cells that repeat one of the song's own, directly or through others."""
        cells = self._sources.items()
        return [Repeat(part, bar, source) for (bar, part), source in cells if source is not None]

    def steps(self) -> Steps:
        for bar in range(self.plan.task.first, self.plan.task.stop):
            self.bar = bar
            for part in self._order:
                yield from self._write_cell(part)

    def _write_cell(self, part: int) -> Steps:
        rules = Rules(self.plan, self.bar, part, is_last_part=part == self._order[-1])
        if self.bar == self.plan.task.first:
            self._first_slots[part] = rules.first_slot
        open_cell(self.board, self.bar, part)
        output = yield
        choice = self._choose(rules, output)
        self._sources[self.bar, part] = None
        if choice == REST:
            close_cell(self.board, _NO_NOTES)
        elif choice == NEW:
            self._make_room(len(rules.opening) + _MOST_IN_A_CELL)
            for note in rules.opening:
                add_note(self.board, note)
                output = yield
            yield from self._write_notes(rules, output)
            close_cell(self.board, _NO_NOTES)
        else:
            source = int(self.board.candidates["bar"][choice - FIRST_REPEAT])
            notes = notes_of(self.board, source, part)
            notes = np.concatenate([rules.opening, notes[notes["slot"] >= rules.first_slot]])
            self._make_room(len(notes))
            close_cell(self.board, notes)
            self._sources[self.bar, part] = self._sources.get((source, part), source)

    def _choose(self, rules: Rules, output: np.ndarray) -> int:
        """Rest, new notes or a repeat. Options with the same notes are weighed as one."""
        question, board, part = self._questions["choice"], self.board, rules.part
        describe_choice(board, question.blank())
        sources = board.candidates["bar"][: board.cursor["repeats"][0]]
        allowed = rules.choices(board, sources)
        logits = question.logits(output, self.plan.manners[part])[: len(allowed)].astype(float)
        logits[NEW] -= _NATS_A_NOTE * len(rules.opening)
        if board.density[self.bar, part]:
            logits[FIRST_REPEAT:] += density.repeat_bias(board, self.bar, part, sources)

        contents = np.concatenate([[SILENT, UNKNOWN], board.content[sources, part]])
        kinds, kind_of = np.unique(contents, return_inverse=True)
        weights = np.exp(np.where(allowed, logits - logits[allowed].max(), -np.inf))
        totals = np.bincount(kind_of, weights)
        kind = self._draw(np.log(totals + 1e-300), totals > 0, self._for_choices[part])
        if kinds[kind] == SILENT:
            return REST
        return self._draw(logits, kind_of == kind, self._for_choices[part])

    def _write_notes(self, rules: Rules, output: np.ndarray) -> Steps:
        position, part = self._questions["position"], rules.part
        for _ in range(_MOST_IN_A_CELL):
            describe_position(self.board, position.blank())
            rules.limit_slots(self.board, position.allowed)
            logits = position.logits(output, self.plan.manners[part])
            if self.board.density[self.bar, part]:
                logits += density.position_bias(self.board, self.bar, part)
            sampling, last_slot = self._for_notes[part], self.board.cursor["last_slot"][0]
            if last_slot != NONE and position.allowed[last_slot]:
                logits[last_slot] -= _spread(logits, position.allowed, last_slot, sampling)
            slot = self._draw(logits, position.allowed, sampling)
            if slot == END_OF_CELL:
                return
            add_note(self.board, self._new_note(rules, slot, output))
            output = yield

    def _new_note(self, rules: Rules, slot: int, output: np.ndarray) -> np.void:
        note, part = np.zeros(1, NOTE)[0], rules.part
        note["part"], note["slot"] = part, slot
        question = self._questions["chord" if part == CHORD_PART else "pitch"]
        describe = describe_chord if part == CHORD_PART else describe_pitch
        describe(self.board, slot, question.blank())
        question.allowed &= rules.pitches(self.board, slot)[: len(question.allowed)]
        note["pitch"] = self._answer(question, part, output)

        touches, exact = note["touch"], note["exact"]
        first, stop = asked_touches(self.board)
        if first == VELOCITY:
            touches[LENGTH] = self._feel.drum_length(part)
        for touch in range(first, stop):
            question, allowed = self._questions[TOUCH_HEADS[touch]], self._feel.allowed[part, touch]
            if np.count_nonzero(allowed) == 1:  # as timing is, in quantised music
                touches[touch] = allowed.argmax()
                continue
            describe_touch(self.board, note, touch, question.blank())
            question.allowed &= allowed
            touches[touch] = self._answer(question, part, output)
        for touch in range(BASS if part != CHORD_PART else 0):
            exact[touch] = self._feel.exact(part, touch, touches[touch], self._random)
        return note

    def _answer(self, question: Question, part: int, output: np.ndarray) -> int:
        logits = question.logits(output, self.plan.manners[part])
        return self._draw(logits, question.allowed, self._for_notes[part])

    def _draw(self, logits: np.ndarray, allowed: np.ndarray, sampling: Sampling) -> int:
        if np.count_nonzero(allowed) == 1:
            return int(allowed.argmax())
        return int(draw(logits[None], allowed[None], sampling, self._random)[0])

    def _make_room(self, notes: int) -> None:
        if self.board.cursor["notes"][0] + notes > len(self.board.notes):
            self.board = self.board.copy(more_notes=len(self.board.notes) + notes)


def _scaled(sampling: Sampling, usual: float) -> Sampling:
    """For a question whose temperature is `usual` at the default."""
    return replace(sampling, temperature=min(sampling.temperature * usual / TEMPERATURE, 100))


def _spread(logits: np.ndarray, allowed: np.ndarray, slot: int, sampling: Sampling) -> float:
    """What the later positions lose at a low temperature, for being many against the one `slot`.

    Taken off that slot's logit, it weighs them as one. Otherwise chords would pile ever higher.
    """
    later = logits[slot + 1 :][allowed[slot + 1 :]]
    if not len(later):
        return 0.0
    later, temperature = later - later.max(), max(sampling.temperature, 1e-3)
    return math.log(np.exp(later).sum()) - temperature * math.log(np.exp(later / temperature).sum())


def fingerprint(notes: np.ndarray) -> bytes:
    """The same for two sets of notes whose parts play the same pitches at the same times."""
    notes = notes[notes["part"] != CHORD_PART]
    columns = np.array([notes[name] for name in ("pitch", "slot", "part", "bar")], np.int64)
    return columns[:, np.lexsort(columns)].tobytes()
