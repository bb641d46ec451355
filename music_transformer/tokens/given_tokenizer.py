"""Performance events for a model that is shown given notes, and its lessons in using them."""

from collections.abc import Sequence

import numpy as np

from music_transformer.config import DataConfig
from music_transformer.midi.piece import Piece
from music_transformer.tokens import given as given_notes
from music_transformer.tokens.base import Lesson, State, Take
from music_transformer.tokens.given import NOTHING, Given, GivenState
from music_transformer.tokens.notes import unpack
from music_transformer.tokens.performance import MELODY, PerformanceTokenizer
from music_transformer.tokens.performance_events import STEPS_PER_SECOND
from music_transformer.tokens.performance_take import PerformanceTake

# Shares of the lessons. Some show nothing, so that the model can also go on alone.
_ACCOMPANYING, _UNSHOWN, _NO_INTRODUCTION = 0.85, 0.07, 0.15
_GAP_SECONDS = 1.0, 10.0
_OPENING_SECONDS = 12  # about a crop's length
_LEAD_IN, _LAST_CHORD = 0.02, 1.0  # seconds of accompaniment before and after a melody


class GivenTokenizer(PerformanceTokenizer):
    def __init__(self) -> None:
        super().__init__(echo=True)
        self.layout = given_notes.LAYOUT

    def state(self) -> GivenState:
        return GivenState()

    def lesson(self, columns: Sequence[np.ndarray], random: np.random.Generator) -> Lesson:
        return self._lesson(unpack(columns), random)

    def varied(
        self, columns: Sequence[np.ndarray], data: DataConfig, random: np.random.Generator
    ) -> Lesson:
        piece = self.played(unpack(columns), data, random)
        starts = piece.start[piece.channel == MELODY]
        if len(starts) and random.random() < _NO_INTRODUCTION:  # as a user's tune has none
            begin = random.choice(starts) - _LEAD_IN
            near = (piece.start >= begin) & (piece.start < begin + _OPENING_SECONDS)
            piece = piece[near].retimed(shift=-begin)
        return self._lesson(piece, random)

    def _lesson(self, piece: Piece, random: np.random.Generator) -> Lesson:
        """A piece with a melody mostly teaches accompanying. Any piece can teach filling gaps."""
        tune = piece.channel == MELODY
        if tune.any() and not tune.all() and random.random() < _ACCOMPANYING:
            piece, given = piece[~tune], Given.melody(piece[tune])
        else:  # each gap ends where the next begins
            stops = random.uniform(*_GAP_SECONDS, int(piece.duration) + 1).cumsum()
            given = Given.beyond(piece, stops[stops < piece.duration])
        shown = random.random() >= _UNSHOWN
        return Lesson(self.encode_prepared(piece), GivenState(given if shown else NOTHING))

    def accompanying(self, melody: Piece) -> "GivenTake":
        join = max(melody.start[0] - _LEAD_IN, 0)
        take = GivenTake(melody[:0], join, melody.duration + _LAST_CHORD - join)
        take.given = Given.melody(take.as_heard(self.prepare(melody)))
        return take

    def filling(self, before: Piece, start: float, stop: float, after: Piece) -> Take:
        take = GivenTake(before.pitched(), start, stop - start)
        last = np.array([stop + take.begin / STEPS_PER_SECOND - start])
        coming = take.as_heard(self.prepare(after))
        take.given = Given.beyond(coming, np.minimum(last, coming.start.min(initial=np.inf)))
        return take


class GivenTake(PerformanceTake):
    given = NOTHING

    def as_heard(self, piece: Piece) -> Piece:
        """On the model's clock, which skips a long silence before the join."""
        return piece.retimed(shift=self.begin / STEPS_PER_SECOND - self.join)

    def state(self, blank: State) -> State:
        return GivenState(self.given)
