"""Performance events for a model that is shown given notes, and its lessons in using them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from music_transformer.config import DataConfig
from music_transformer.midi.piece import Piece, chroma
from music_transformer.tokens import given_state
from music_transformer.tokens.base import Lesson, State
from music_transformer.tokens.beat import Beat
from music_transformer.tokens.given import NOTHING, Given
from music_transformer.tokens.given_state import GivenState
from music_transformer.tokens.notes import unpack
from music_transformer.tokens.performance import MELODY, PerformanceTokenizer
from music_transformer.tokens.performance_events import (
    ONS,
    STEPS_PER_SECOND,
    VELOCITIES,
    VOCABULARY,
)
from music_transformer.tokens.performance_take import PerformanceTake

# Shares of the lessons. Some show nothing, so that the model can also go on alone.
_ACCOMPANYING, _UNSHOWN, _NO_INTRODUCTION = 0.85, 0.07, 0.15
_GAP_SECONDS = 1.0, 10.0
_FAR_SIDE = 32  # notes after a gap, which show whether the beat runs through it
_OPENING_SECONDS = 12  # about a crop's length
_LEAD_IN, _LAST_CHORD = 0.02, 1.0  # seconds of accompaniment before and after a melody
_THINNING = 0.3  # nats against a strike: left alone, the model plays more than the arrangers
_LEAN, _FRAME, _AHEAD = 0.8, 10, np.linspace(1, 0.1, 12)  # nats; steps; the weights of frames


class GivenTokenizer(PerformanceTokenizer):
    def __init__(self) -> None:
        super().__init__(echo=True)
        self.layout = given_state.LAYOUT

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
        return Accompanying(self.prepare(melody))

    def filling(self, before: Piece, start: float, stop: float, after: Piece) -> "GivenTake":
        heard = before.pitched()
        beat = Beat.shared(heard, after.pitched()[:_FAR_SIDE])
        take = GivenTake(heard, start, stop - start, beat)
        last = np.array([stop + take.begin / STEPS_PER_SECOND - start])
        coming = take.as_heard(self.prepare(after))
        take.given = Given.beyond(coming, np.minimum(last, coming.start.min(initial=np.inf)))
        return take


class GivenTake(PerformanceTake):
    given = NOTHING
    pull, spread = 0.12, 0  # this model is told the pulse, and needs less help

    def as_heard(self, piece: Piece) -> Piece:
        """On the model's clock, which skips a long silence before the join."""
        return piece.retimed(shift=self.begin / STEPS_PER_SECOND - self.join)

    def state(self, blank: State) -> State:
        return GivenState(self.given)


class Accompanying(GivenTake):
    """A small model heeds its own last bar more than the tune, so it is leant towards the tune."""

    def __init__(self, melody: Piece) -> None:
        join = max(melody.start[0] - _LEAD_IN, 0)
        if beat := Beat.shared(melody, melody):  # found at its end, and true of all of it
            beat = replace(beat, rarity=0 * beat.rarity)  # it also plays where the tune does not
        super().__init__(melody[:0], join, melody.duration + _LAST_CHORD - join, beat)
        self.given = Given.melody(heard := self.as_heard(melody))
        sounded = chroma(heard, np.arange(0, heard.duration + 3, _FRAME / STEPS_PER_SECOND))
        coming = sliding_window_view(sounded, len(_AHEAD), axis=0) @ _AHEAD
        coming /= np.maximum(coming.max(axis=1, keepdims=True), 1e-9)
        clashes = (np.roll(coming, 1, axis=1) + np.roll(coming, -1, axis=1)) / 2
        self.pulls = _LEAN * (coming - clashes - 0.5 * coming.max(axis=1, keepdims=True))

    def lean(self, state: State) -> np.ndarray:
        """Towards the pitch classes of the coming second, and away from the semitones beside."""
        assert isinstance(state, GivenState)
        pulls = self.pulls.take(state.clock // _FRAME, axis=0, mode="clip")
        bias = np.zeros((len(pulls), VOCABULARY))
        bias[:, ONS] = pulls[:, np.arange(128) % 12]
        bias[:, ONS] -= _THINNING
        bias[:, VELOCITIES] -= _THINNING
        return bias
