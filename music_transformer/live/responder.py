"""The model's side of an exchange: it hears both sides as they play, and composes answers."""

from array import array
from collections.abc import Iterator

import numpy as np

from music_transformer.generation.performance.anchor import Anchor
from music_transformer.generation.performance.constraints import default_constraints
from music_transformer.generation.session import Session
from music_transformer.generation.task import Span
from music_transformer.live.events import Note
from music_transformer.live.transcriber import Transcriber
from music_transformer.tokens.performance import codec
from music_transformer.tokens.performance.attributes import Attributes
from music_transformer.tokens.performance.codec import OFF, SHIFT, STEPS_PER_SECOND, VELOCITY
from music_transformer.tokens.performance.features import PerformanceState
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

_LAST_RING = 0.6  # seconds for which an answer's last notes sound on


class Responder:
    """One session reads all that is really played, so that an answer has nothing to catch up on.

    Each answer is drawn from a copy of it. What an interruption leaves unplayed goes with the copy.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._transcriber = Transcriber()
        self._turn = array("h")  # its tokens
        self._velocity = 0  # of the last onset
        self.catch_up()

    def begin_turn(self, time: float) -> None:
        """For either side. The turn before it falls silent."""
        self._feed(self._transcriber.release_all())
        self._transcriber.begin_turn(time)
        self._turn = array("h")

    def hear(self, note: Note) -> None:
        """The beginning or the end of a sound, with any pedal applied."""
        self._feed(self._transcriber.tokens(note))
        self._velocity = note.velocity or self._velocity

    def catch_up(self) -> None:
        """Run the model over what it has heard. Otherwise the next answer has to."""
        self._session.snapshot()

    def answer(self, start: float, seconds: float) -> Iterator[Note]:
        """An answer to this turn, whose first note is at `start`. Each is composed on demand."""
        self._feed(self._transcriber.release_all())
        # Held to the player's last phrase, it follows them into a new key or register.
        turn = np.array(self._turn, np.int64)
        session = self._session.fork()
        assert isinstance(session.state, PerformanceState)
        session.state.attributes = Attributes.like(codec.decode(turn), begin=0)
        return _compose(session, Anchor(turn), self._velocity, start, seconds)

    def _feed(self, tokens: list[int]) -> None:
        if tokens:
            self._session.feed(tokens)
            self._turn.extend(tokens)


def _compose(
    session: Session, anchor: Anchor, velocity: int, start: float, seconds: float
) -> Iterator[Note]:
    """Notes in order of time. Every one that begins also ends."""
    now = session.snapshot()
    assert isinstance(now, KeyboardSnapshot)
    # It begins after the turn's last onset, so that the clock tells old notes from new.
    span = Span(now.clock + 1, int(codec.to_steps(seconds)))
    constraints = default_constraints(span, now.tokens, free_at=np.zeros(128))

    sounding: list[int] = []
    steps = None  # since the first note
    time = start
    while steps is None or steps < span.length:
        token = session.step([anchor], constraints)
        if token < OFF:
            steps = steps or 0
            sounding.append(token)
            yield Note(time, token, velocity)
        elif token < SHIFT:
            sounding.remove(token - OFF)
            yield Note(time, token - OFF, 0)
        elif token >= VELOCITY:
            velocity = int(codec.to_velocity(np.array(token - VELOCITY)))
        elif steps is not None:
            steps += int(codec.STEPS[token])
            time = start + steps / STEPS_PER_SECOND
    for key in sounding:
        yield Note(start + seconds + _LAST_RING, key, 0)
