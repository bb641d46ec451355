"""The rules that bound the model: which of a question's options a plan allows."""

import numpy as np

from music_transformer.generation.cells.ending import closing_pitches
from music_transformer.generation.cells.plan import (
    FREE,
    HAS_COME_IN,
    KEEPS_GOING,
    PLAYS,
    RESTS,
    Plan,
)
from music_transformer.theory.chords import TONES, run_lengths, tonic_chord
from music_transformer.tokens.cells.board import NONE, SILENT, Board, notes_of
from music_transformer.tokens.cells.features import END_OF_CELL, FIRST_REPEAT, NEW, REST
from music_transformer.tokens.cells.song import BASS, BASS_FAMILY, CHORD_PART

_MOST_IN_A_CHORD = 12
_LATELY = 3  # bars
_LONGEST_STAY = 8  # bars on one root, unless the song itself stays longer
_ONLY_REPEATS = 1  # the label of novelty 0
_PITCHES = np.arange(128)
_SCALES = {"major": (0, 2, 4, 5, 7, 9, 11), "minor": (0, 2, 3, 5, 7, 8, 10, 11)}


class Rules:
    """For one cell. Of a plan's first bar, the `opening` notes are the song's own."""

    def __init__(self, plan: Plan, bar: int, part: int, is_last_part: bool) -> None:
        self.plan, self.bar, self.part = plan, bar, part
        self._is_last_part = is_last_part
        self._closing_chord = plan.closing_chord if bar == plan.task.stop - 1 else None
        self.opening, self.first_slot = _opening(plan, bar, part)

    def choices(self, board: Board, sources: np.ndarray) -> np.ndarray:
        """Whether the cell may rest, have new notes, and repeat each of the bars `sources`."""
        allowed = np.ones(FIRST_REPEAT + len(sources), bool)
        is_repeat = board.content[sources, self.part] > SILENT
        if len(self.opening) or self._must_play(board):
            allowed[REST], allowed[FIRST_REPEAT:] = False, is_repeat
        elif self.plan.rules[self.bar, self.part] == RESTS:
            allowed[NEW:] = False
        if self.part in self.plan.followers:
            allowed[FIRST_REPEAT:] &= ~is_repeat | self._suit_the_chords(board, sources)
        if (root := self._root_to_leave(board)) is not None:
            allowed[FIRST_REPEAT:] &= ~is_repeat | (_roots(board, sources) != root)
        if self._closing_chord is not None:
            allowed[FIRST_REPEAT:] &= ~is_repeat
        elif self.first_slot or self.plan.replaced or self.plan.key is not None:
            in_scale = self._in_scale(board)
            for index in np.flatnonzero(is_repeat):
                notes = notes_of(board, sources[index], self.part)
                allowed[FIRST_REPEAT + index] &= (
                    self._may_repeat(notes) and in_scale[notes["pitch"]].all()
                )
        return allowed

    def limit_slots(self, board: Board, allowed: np.ndarray) -> None:
        """Clear the positions that the next note may not have. The cell can always end instead."""
        allowed[: self.first_slot] = False
        if self._closing_chord is not None:
            allowed[self.first_slot + 1 : END_OF_CELL] = False
        last_slot = board.cursor["last_slot"][0]
        if self.part == self.plan.bass:  # it passes no change of chord by
            changes = notes_of(board, self.bar, CHORD_PART)["slot"][1:]
            for change in changes[changes > max(last_slot, self.first_slot - 1)][:1]:
                allowed[change + 1 :] = False
        if last_slot != NONE and allowed[last_slot]:
            notes = notes_of(board, self.bar, self.part)
            is_bass = board.parts["instrument"][self.part] // 8 == BASS_FAMILY
            most = 1 if is_bass and self.part == self.plan.bass else _MOST_IN_A_CHORD
            if self._closing_chord is not None and self._is_single_line():
                most = 1
            is_full = np.count_nonzero(notes["slot"] == last_slot) >= most
            has_higher = self.pitches(board, last_slot)[notes["pitch"][-1] + 1 :].any()
            allowed[last_slot] = not is_full and has_higher
        if not allowed.any():
            allowed[END_OF_CELL] = True

    def pitches(self, board: Board, slot: int) -> np.ndarray:
        """Whether the part may play each pitch at a slot; or for the chord part, each chord."""
        if self._closing_chord is not None and self.part == CHORD_PART:
            return np.equal(_PITCHES, self._closing_chord)
        if self.part == CHORD_PART and self.plan.key and not board.cursor["notes"][0]:
            # Music from nothing begins at home.
            return np.equal(_PITCHES, tonic_chord(self.plan.key))
        own = self.plan.ranges.get(self.part, range(128))
        allowed = (own.start <= _PITCHES) & (own.stop > _PITCHES)
        if self._closing_chord is not None and board.parts["is_pitched"][self.part]:
            closing = closing_pitches(self._closing_chord, board, self.bar, self.plan.task.written)
            in_chord = TONES[self._closing_chord, _PITCHES % 12]
            return allowed & (closing if (allowed & closing).any() else in_chord)
        allowed &= self._in_scale(board)
        if (root := self._root_to_leave(board)) is not None and board.cursor["last_slot"] == NONE:
            allowed &= root != _PITCHES % 12
        if self.part == self.plan.bass:
            chords, last_slot = notes_of(board, self.bar, CHORD_PART), board.cursor["last_slot"][0]
            for chord in chords[(last_slot < chords["slot"]) & (chords["slot"] <= slot)][-1:]:
                on_bass = (chord["pitch"] + chord["touch"][BASS]) % 12 == _PITCHES % 12
                allowed = allowed & on_bass if (allowed & on_bass).any() else allowed
        return allowed

    def _root_to_leave(self, board: Board) -> int | None:
        """For the chord part: the root on which too many new bars on end have begun, if any.

        The model takes a long stay as the song's style. Beside known parts, those decide.
        """
        task = self.plan.task
        if self.part != CHORD_PART or self.bar - task.first < _LONGEST_STAY:
            return None
        if board.bars["novelty"][self.bar] == _ONLY_REPEATS:
            return None
        lately = _roots(board, np.arange(self.bar - _LONGEST_STAY, self.bar))
        if lately[0] == NONE or np.ptp(lately) or not task.written.all():
            return None
        most = max(_LONGEST_STAY, run_lengths(_roots(board, np.arange(task.first))).max())
        stay = run_lengths(_roots(board, np.arange(max(self.bar - most, task.first), self.bar)))[-1]
        return int(lately[0]) if stay == most else None

    def _is_single_line(self) -> bool:
        """Whether the part has notes in the song, and never strikes two at once."""
        notes = self.plan.task.song.notes
        notes = notes[notes["part"] == self.part]
        together = (np.diff(notes["bar"]) == 0) & (np.diff(notes["slot"]) == 0)
        return len(notes) > 0 and not together.any()

    def _in_scale(self, board: Board) -> np.ndarray:
        """Whether each pitch, or each chord, keeps to the plan's key."""
        if self.plan.key is None:
            return np.ones(len(_PITCHES), bool)
        scale = np.isin((np.arange(12) - self.plan.key.tonic) % 12, _SCALES[self.plan.key.mode])
        if self.part == CHORD_PART:
            return np.resize((scale >= TONES).all(axis=1), len(_PITCHES))
        return scale[_PITCHES % 12] | ~board.parts["is_pitched"][self.part]

    def _suit_the_chords(self, board: Board, sources: np.ndarray) -> np.ndarray:
        """Whether each of some bars has this bar's chords, over the same bass notes."""
        here = board.bars[self.bar]
        if here["chord"][0] == NONE:
            return np.ones(len(sources), bool)
        same_chords = board.bars["chord"][sources] == here["chord"]
        return (same_chords & (board.bars["chord_bass"][sources] == here["chord_bass"])).all(axis=1)

    def _must_play(self, board: Board) -> bool:
        bar, part, first = self.bar, self.part, self.plan.task.first
        rule, content = self.plan.rules[bar, part], board.content
        if self._closing_chord is not None:  # all who were playing join the last chord
            was_playing = (content[max(bar - _LATELY, 0) : bar, part] > SILENT).any()
            is_sounded = (content[bar] > SILENT)[board.parts["is_pitched"]].any()
            is_last_chance = self._is_last_part and not is_sounded
            return bool(part == CHORD_PART or was_playing or is_last_chance)
        if rule == HAS_COME_IN:
            return not (content[first:bar, part] > SILENT).any()
        if rule == KEEPS_GOING:
            return bar == first or content[bar - 1, part] == SILENT
        if rule == FREE and self._is_last_part:  # the band does not fall silent
            return not (content[max(bar - 1, first) : bar + 1, 1:] > SILENT).any()
        return rule == PLAYS

    def _may_repeat(self, notes: np.ndarray) -> bool:
        """Only a cell that opens as this one does, and never the one that is being replaced."""
        if not _same(notes[notes["slot"] < self.first_slot], self.opening):
            return False
        replaced = self.plan.replaced
        if replaced is None or self.part == CHORD_PART:
            return True
        return not _same(notes, replaced.cell(self.bar, self.part))


def _opening(plan: Plan, bar: int, part: int) -> tuple[np.ndarray, int]:
    """The song's own notes that a cell begins with, and the first slot that is ours."""
    if bar > plan.task.first:
        return plan.task.song.notes[:0], 0
    notes, first_slot = plan.task.song.cell(bar, part), plan.first_slot
    if part == CHORD_PART:
        notes = notes[notes["slot"] < first_slot]
        first_slot = first_slot if len(notes) else 0
    return notes, max(first_slot, int(notes["slot"].max(initial=-1)) + 1)


def _roots(board: Board, bars: np.ndarray) -> np.ndarray:
    """Of the chord on which each of some bars begins, or NONE."""
    chords = board.bars["chord"][bars, 0]
    return np.where(chords == NONE, NONE, chords % 12)


def _same(notes: np.ndarray, others: np.ndarray) -> bool:
    """Whether two cells have the same onsets and pitches."""
    return len(notes) == len(others) and all(
        (notes[name] == others[name]).all() for name in ("slot", "pitch")
    )
