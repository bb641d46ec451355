"""Writing one variation: a step of the model at a time, and a question of its heads at a time."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.cells.ending import closing_pitches, held_to_the_end
from music_transformer.generation.cells.feel import Feel
from music_transformer.generation.cells.heads import Question
from music_transformer.generation.cells.plan import (
    FREE,
    HAS_COME_IN,
    KEEPS_GOING,
    PLAYS,
    RESTS,
    TEMPERATURE,
    Plan,
)
from music_transformer.generation.sampling import draw
from music_transformer.tokens.cells.board import SILENT, Board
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

_MOST_IN_A_CHORD, _MOST_IN_A_CELL = 12, 256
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
        choice, self._for_chords, self._for_notes = (
            replace(sampling, temperature=min(sampling.temperature * usual / TEMPERATURE, 100))
            for usual in plan.temperatures
        )
        self._for_choices = replace(choice, top_p=1.0)  # a part's rare entries are its sections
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
        self._make_room(_MOST_IN_A_CELL)
        open_cell(self.board, self.bar, part)
        output = yield
        opening, first_slot = self._opening(part)
        choice = self._choose(part, opening, first_slot, output)
        self._sources[self.bar, part] = None
        if choice == REST:
            close_cell(self.board, _NO_NOTES)
        elif choice == NEW:
            self._make_room(len(opening) + _MOST_IN_A_CELL)
            for note in opening:
                add_note(self.board, note)
                output = yield
            yield from self._write_notes(part, first_slot, output)
            close_cell(self.board, _NO_NOTES)
        else:
            source = int(self.board.candidates["bar"][choice - FIRST_REPEAT])
            notes = self._notes_of(source, part)
            notes = np.concatenate([opening, notes[notes["slot"] >= first_slot]])
            self._make_room(len(notes))
            close_cell(self.board, notes)
            self._sources[self.bar, part] = self._sources.get((source, part), source)

    def _opening(self, part: int) -> tuple[np.ndarray, int]:
        """The song's own notes that the cell begins with, and the first slot that is ours."""
        if self.bar > self.plan.task.first:
            return _NO_NOTES, 0
        notes, first_slot = self.plan.task.song.cell(self.bar, part), self.plan.first_slot
        if part == CHORD_PART:
            notes = notes[notes["slot"] < first_slot]
            first_slot = first_slot if len(notes) else 0
        self._first_slots[part] = max(first_slot, notes["slot"].max(initial=-1) + 1)
        return notes, int(self._first_slots[part])

    def _choose(self, part: int, opening: np.ndarray, first_slot: int, output: np.ndarray) -> int:
        """Rest, new notes or a repeat. Options with the same notes are weighed as one."""
        question, board = self._questions["choice"], self.board
        describe_choice(board, question.blank())
        sources = board.candidates["bar"][: board.cursor["repeats"][0]]
        contents = np.concatenate([[SILENT, -1], board.content[sources, part]])
        logits = question.logits(output)[: len(contents)].astype(float)
        logits[NEW] -= _NATS_A_NOTE * len(opening)

        allowed = np.ones(len(contents), bool)
        if len(opening) or self._must_play(part):
            allowed[contents == SILENT] = False
        elif self.plan.rules[self.bar, part] == RESTS:
            return REST
        if self._is_closing:
            allowed[contents > SILENT] = False
        elif first_slot or self.plan.replaced:
            for option in np.flatnonzero(contents > SILENT):
                notes = self._notes_of(sources[option - FIRST_REPEAT], part)
                allowed[option] = self._may_repeat(notes, part, opening, first_slot)

        kinds, kind_of = np.unique(contents, return_inverse=True)
        weights = np.exp(logits - logits[allowed].max()) * allowed
        totals = np.bincount(kind_of, weights)
        kind = self._draw(np.log(totals + 1e-300), totals > 0, self._for_choices)
        if kinds[kind] == SILENT:
            return REST
        return self._draw(logits, kind_of == kind, self._for_choices)

    def _must_play(self, part: int) -> bool:
        rule, content = self.plan.rules[self.bar, part], self.board.content
        if self._is_closing:  # all who were playing join the last chord
            was_playing = content[max(self.bar - 1, 0), part] > SILENT
            has_a_note = (content[self.bar, 1:] > SILENT).any()
            is_last_chance = part == self._order[-1] and not has_a_note
            return part == CHORD_PART or was_playing or is_last_chance
        if rule == HAS_COME_IN:
            return not (content[self.plan.task.first : self.bar, part] > SILENT).any()
        if rule == KEEPS_GOING:
            return self.bar == self.plan.task.first or content[self.bar - 1, part] == SILENT
        if rule == FREE and part == self._order[-1]:  # the band does not fall silent
            since = max(self.bar - 1, self.plan.task.first)
            return not (content[since : self.bar + 1, 1:] > SILENT).any()
        return rule == PLAYS

    @property
    def _is_closing(self) -> bool:
        """Whether this bar is an ending's last."""
        return self.plan.closing_chord is not None and self.bar == self.plan.task.stop - 1

    def _may_repeat(
        self, notes: np.ndarray, part: int, opening: np.ndarray, first_slot: int
    ) -> bool:
        if not _same(notes[notes["slot"] < first_slot], opening):
            return False
        replaced = self.plan.replaced
        return not (replaced and part != CHORD_PART and _same(notes, replaced.cell(self.bar, part)))

    def _write_notes(self, part: int, first_slot: int, output: np.ndarray) -> Steps:
        position, in_chord, last_slot = self._questions["position"], 0, -1
        sampling = self._for_chords if part == CHORD_PART else self._for_notes
        for _ in range(_MOST_IN_A_CELL):
            describe_position(self.board, position.blank())
            position.allowed[:first_slot] = False
            if self._is_closing:
                position.allowed[first_slot + 1 : END_OF_CELL] = False
            if in_chord == _MOST_IN_A_CHORD or (in_chord and self._is_closing and self._is_high):
                position.allowed[last_slot] = False
            slot = (
                self._answer(position, output, sampling) if position.allowed.any() else END_OF_CELL
            )
            if slot == END_OF_CELL:
                return
            in_chord, last_slot = in_chord + 1 if slot == last_slot else 1, slot
            add_note(self.board, self._new_note(part, slot, output, sampling))
            output = yield

    @property
    def _is_high(self) -> bool:
        """Whether the last note leaves less than an octave above it."""
        return self.board.notes["pitch"][self.board.cursor["last_note"][0]] >= 128 - 12

    def _new_note(self, part: int, slot: int, output: np.ndarray, sampling: Sampling) -> np.void:
        note = np.zeros(1, NOTE)[0]
        note["part"], note["slot"] = part, slot
        question = self._questions["chord" if part == CHORD_PART else "pitch"]
        describe = describe_chord if part == CHORD_PART else describe_pitch
        describe(self.board, slot, question.blank())
        if self._is_closing and part == CHORD_PART:
            note["pitch"] = self.plan.closing_chord
            return note
        if self._is_closing and self.board.parts["is_pitched"][part]:
            question.allowed &= closing_pitches(self.plan.closing_chord or 0, self.board, self.bar)
        note["pitch"] = self._answer(question, output, sampling)

        touches, exact = note["touch"], note["exact"]
        first, stop = asked_touches(self.board)
        if first == VELOCITY:
            touches[LENGTH] = self._feel.drum_length(part)
        for touch in range(first, stop):
            question = self._questions[TOUCH_HEADS[touch]]
            describe_touch(self.board, note, touch, question.blank())
            question.allowed &= self._feel.allowed[part, touch]
            touches[touch] = self._answer(question, output, sampling)
        for touch in range(BASS if part != CHORD_PART else 0):
            exact[touch] = self._feel.exact(part, touch, touches[touch], self._random)
        return note

    def _answer(self, question: Question, output: np.ndarray, sampling: Sampling) -> int:
        if np.count_nonzero(question.allowed) == 1:
            return int(question.allowed.argmax())
        return self._draw(question.logits(output), question.allowed, sampling)

    def _draw(self, logits: np.ndarray, allowed: np.ndarray, sampling: Sampling) -> int:
        return int(draw(logits[None], allowed[None], sampling, self._random)[0])

    def _notes_of(self, bar: int, part: int) -> np.ndarray:
        edges = self.board.cells["edges"][bar, part]
        return self.board.notes[edges[0] : edges[-1]]

    def _make_room(self, notes: int) -> None:
        if self.board.cursor["notes"][0] + notes > len(self.board.notes):
            self.board = self.board.copy(room=len(self.board.notes) + notes)


def fingerprint(notes: np.ndarray) -> bytes:
    """The same for two sets of notes whose parts play the same pitches at the same times."""
    notes = notes[notes["part"] != CHORD_PART]
    columns = np.array([notes[name] for name in ("pitch", "slot", "part", "bar")], np.int64)
    return columns[:, np.lexsort(columns)].tobytes()


def _same(notes: np.ndarray, others: np.ndarray) -> bool:
    """Whether two cells have the same onsets and pitches."""
    return len(notes) == len(others) and all(
        (notes[name] == others[name]).all() for name in ("slot", "pitch")
    )
