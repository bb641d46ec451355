"""Walking through a real song's cells, as if writing them, to get the steps and their answers."""

from typing import Any, NamedTuple, Self

import numpy as np

from music_transformer.tokens.base import Arrays
from music_transformer.tokens.cells.board import Board, Record, size_of
from music_transformer.tokens.cells.compiling import compiled, inner
from music_transformer.tokens.cells.cursor import add_note, close_cell, open_cell
from music_transformer.tokens.cells.describe.choice import describe_choice
from music_transformer.tokens.cells.describe.chord import describe_chord
from music_transformer.tokens.cells.describe.pitch import describe_pitch
from music_transformer.tokens.cells.describe.position import describe_position
from music_transformer.tokens.cells.describe.step import describe_step
from music_transformer.tokens.cells.describe.touch import asked_touches, describe_touch
from music_transformer.tokens.cells.features import (
    END_OF_CELL,
    FIRST_REPEAT,
    HEADS,
    LABELS,
    NEW,
    REST,
    STEP,
    TOUCH_HEADS,
    VECTORS,
    fields,
    first_rows,
)
from music_transformer.tokens.cells.song import CHORD_PART

_COUNTS = np.dtype(
    [(name, "i8") for name in ["steps", "choice", "position", "pitch", "chord", "touch"]]
)


class Transcript(NamedTuple):
    """Room for so many steps and their questions. `used` counts the filled rows of each."""

    steps: np.ndarray
    choice: np.ndarray
    position: np.ndarray
    pitch: np.ndarray
    chord: np.ndarray
    touch: np.ndarray
    used: np.ndarray

    @classmethod
    def blank(cls, steps: int) -> Self:
        names = "choice", "position", "pitch", "chord"
        choice, position, pitch, chord = (np.zeros(steps, HEADS[n].question) for n in names)
        touch = np.zeros(3 * steps, HEADS["length"].question)
        return cls(
            np.zeros(steps, STEP), choice, position, pitch, chord, touch, np.zeros(1, _COUNTS)
        )

    @property
    def length(self) -> int:
        return int(self.used["steps"][0])

    def questions(self, multiple: int = 1) -> Arrays:
        """For each head, arrays such as "pitch.told", with a row for each time that it is asked.

        Blank rows, which allow no option, fill each array up to a `multiple`.
        """
        arrays, touches = {}, self.touch[: self.used["touch"][0]]
        for name, head in HEADS.items():
            if name in TOUCH_HEADS:
                asked = touches.compress(touches["touch"] == TOUCH_HEADS.index(name))
            else:
                asked = getattr(self, name)[: self.used[name][0]]
            asked = _filled(asked, multiple)
            shape = len(asked), len(head.scored.sizes), head.options
            arrays[f"{name}.step"] = asked["step"].astype(np.int64)
            arrays[f"{name}.told"] = fields(head.told, asked) + first_rows(head.told)
            arrays[f"{name}.scored"] = fields(head.scored, asked).copy().reshape(shape)
            arrays[f"{name}.allowed"] = asked["allowed"].astype(bool)
            arrays[f"{name}.right"] = asked["right"].astype(bool)
        return arrays


def _filled(records: np.ndarray, multiple: int) -> np.ndarray:
    filled = np.zeros(len(records) + -len(records) % multiple, records.dtype)
    filled.view(np.uint8)[: records.nbytes] = records.view(np.uint8)  # quicker than field by field
    return filled


def step_inputs(steps: np.ndarray) -> Arrays:
    """The decoder's inputs for steps of (batch, tokens)."""
    labels = fields(LABELS, steps) + first_rows(LABELS)
    return {"labels": labels, "vector": fields(VECTORS, steps).copy()}


@compiled
def walk(
    board: Board, notes: np.ndarray, cells: np.ndarray, transcript: Transcript, limit: int
) -> None:
    """Write `cells` with their real notes, until the transcript has `limit` steps.

    A row of `cells` is a bar, a part, and the first and stop of its rows in `notes`.
    """
    used = transcript.used[0]
    for row in range(len(cells)):
        if used.steps == limit:
            return
        open_cell(board, cells[row, 0], cells[row, 1])
        own = notes[cells[row, 2] : cells[row, 3]]

        choice = transcript.choice[used.choice]
        used.choice += 1
        choice.step = used.steps
        describe_choice(board, choice)
        _mark_right_choices(board, own, choice)
        if not choice.right[NEW]:
            describe_step(board, transcript.steps[used.steps])
            used.steps += 1
            close_cell(board, own)
            continue

        for index in range(len(own) + 1):
            if used.steps == limit:
                return
            describe_step(board, transcript.steps[used.steps])
            position = transcript.position[used.position]
            used.position += 1
            position.step = used.steps
            describe_position(board, position)
            position.right[own[index].slot if index < len(own) else END_OF_CELL] = True
            if index < len(own):
                _ask_about_note(board, own[index], transcript)
                add_note(board, own[index])
            used.steps += 1
        close_cell(board, own[:0])


@inner
def _mark_right_choices(board: Board, notes: np.ndarray, choice: Record) -> None:
    """Every candidate with the same onsets and pitches is right. New notes are, if none is."""
    cursor = board.cursor[0]
    choice.right[REST] = len(notes) == 0
    choice.right[NEW] = len(notes) > 0
    for index in range(cursor.repeats):
        cell = board.cells[board.candidates[index].bar, cursor.part]
        is_same = size_of(cell) == len(notes)
        for at in range(len(notes) * is_same):
            theirs = board.notes[cell.edges[0] + at]
            is_same &= theirs.slot == notes[at].slot and theirs.pitch == notes[at].pitch
        if is_same:
            choice.right[FIRST_REPEAT + index] = True
            choice.right[NEW] = False


@inner
def _ask_about_note(board: Board, note: Record, transcript: Transcript) -> None:
    used = transcript.used[0]
    slot: Any = np.int64(note.slot)  # as Python passes it, so that one compilation serves both
    if board.cursor[0].part == CHORD_PART:
        chord = transcript.chord[used.chord]
        used.chord += 1
        describe_chord(board, slot, chord)
        chord.step, chord.right[note.pitch] = used.steps, True
    else:
        pitch = transcript.pitch[used.pitch]
        used.pitch += 1
        describe_pitch(board, slot, pitch)
        pitch.step, pitch.right[note.pitch] = used.steps, True

    first, stop = asked_touches(board)
    for touch in range(first, stop):
        question = transcript.touch[used.touch]
        used.touch += 1
        describe_touch(board, note, touch, question)
        question.step, question.right[note.touch[touch]] = used.steps, True
