"""Taking turns: the player plays, pauses and is answered, until they play again."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from music_transformer.composition import Composition
from music_transformer.config import require
from music_transformer.generation.session import Session
from music_transformer.live.events import Event, Note, Pedal
from music_transformer.live.recording import ANSWER, PLAYER, Recording
from music_transformer.live.responder import Responder
from music_transformer.midi.channels import PEDAL_DOWN

# In seconds:
DEFAULT_PAUSE = 1.0
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 60
HEAD_START = 0.04  # from a pause to its answer: time to compose a first chord
_LONGEST_HOLD = 8.0  # keys that are down for longer, with nothing else played, are a pause too
_SHORTEST_ANSWER = 1.5
_LOOKAHEAD = 1.0  # how far an answer is composed before it is due
_NOTES_AHEAD_A_STEP = 2  # more would delay a note that falls due meanwhile


class Exchange:
    """A player and a model in turn. Make one with `Composer.live`.

    It has no clock and no thread. Time passes only by the events that `respond` is given.
    """

    def __init__(self, session: Session, pause: float, seed: int, model: str) -> None:
        limits = f"from {SHORTEST_PAUSE} to {LONGEST_PAUSE} seconds"
        require(SHORTEST_PAUSE <= pause <= LONGEST_PAUSE, f"the pause must be {limits}")
        self.pause, self.seed, self.model = pause, seed, model
        self._responder = Responder(session)
        self._recording = Recording()
        self._now = -math.inf

        # The player's side.
        self._phrase_start: float | None = None  # of a phrase that has not been answered yet
        self._last_move = 0.0  # of a key
        self._keys_down: dict[int, float] = {}  # and since when
        self._pedal = 0
        self._sustained: list[int] = []  # keys that are up, and sound on by the pedal

        # The model's side.
        self._unwritten: Iterator[Note] = iter(())
        self._written: deque[Note] = deque()  # and not due yet
        self._sounding: set[int] = set()

    def respond(self, events: Iterable[Event]) -> Iterator[Note]:
        """Take the player's notes as they come, and yield the answer's notes as they fall due.

        `events` may be endless, or a server's latest batch: the next call goes on from this one.
        A note is yielded on the first event at or after its time, so a `Tick` every millisecond
        keeps good time. An event that comes out of order counts as played at the latest time yet.
        """
        for event in events:
            require(isinstance(event, Event), f"{event!r} is not a Note, a Pedal or a Tick")
            self._now = max(self._now, event.time)
            self._notice_pause()
            yield from self._due_notes()
            if isinstance(event, Note):
                if event.velocity:
                    yield from self.stop()
                self._hear_key(replace(event, time=self._now))
            elif isinstance(event, Pedal):
                self._hear_pedal(replace(event, time=self._now))
            else:
                self._work_ahead()

    def stop(self) -> list[Note]:
        """Break off any answer, and return the notes that silence it."""
        self._unwritten = iter(())
        self._written.clear()
        return [self._played(Note(self._now, key, 0)) for key in sorted(self._sounding)]

    def composition(self) -> Composition | None:
        """All that has been played, with a track for each side; None if nothing has."""
        if not self._recording.has_notes:
            return None
        file, player = self._recording.file(self._now)
        return Composition(file.to_bytes(), 0.0, self.seed, self.model, player)

    def _hear_key(self, note: Note) -> None:
        key = note.pitch
        if key in self._keys_down:  # even for a second note-on, which would leave the first open
            self._recording.add(PLAYER, Note(note.time, key, 0))
            del self._keys_down[key]
        elif not note.velocity:
            return
        self._last_move = note.time

        if note.velocity:
            if self._phrase_start is None:
                self._phrase_start = note.time
                self._responder.begin_turn(note.time)
            self._recording.add(PLAYER, note)
            self._keys_down[key] = note.time
            self._sustained = [other for other in self._sustained if other != key]
            self._responder.hear(note)
        elif self._pedal >= PEDAL_DOWN:
            self._sustained.append(key)
        else:
            self._end_sound(key)

    def _hear_pedal(self, pedal: Pedal) -> None:
        self._recording.add(PLAYER, pedal)
        self._pedal = pedal.value
        if pedal.value < PEDAL_DOWN:
            for key in self._sustained:
                self._end_sound(key)
            self._sustained = []

    def _end_sound(self, key: int) -> None:
        if self._phrase_start is not None:  # for the model, an answered phrase is silent already
            self._responder.hear(Note(self._now, key, 0))

    def _notice_pause(self) -> None:
        """Begin an answer if the player has paused. The pedal may still be down."""
        if self._phrase_start is None:
            return
        # A key from an earlier phrase may have lost its note-off, and must not delay every answer.
        is_holding = any(since >= self._phrase_start for since in self._keys_down.values())
        paused_at = self._last_move + self.pause + _LONGEST_HOLD * is_holding
        if self._now >= paused_at:
            start = paused_at + HEAD_START
            seconds = max(self._last_move - self._phrase_start, _SHORTEST_ANSWER)
            self._unwritten = self._responder.answer(start, seconds)
            self._responder.begin_turn(start)
            self._phrase_start = None

    def _due_notes(self) -> Iterator[Note]:
        while (self._written or self._write(1)) and self._written[0].time <= self._now:
            yield self._played(self._written.popleft())

    def _work_ahead(self) -> None:
        """One short piece of work, while nothing is due."""
        is_short = bool(self._written) and self._written[-1].time < self._now + _LOOKAHEAD
        if not (is_short and self._write(_NOTES_AHEAD_A_STEP)):
            self._responder.catch_up()

    def _write(self, count: int) -> bool:
        """Compose up to so many notes of the answer. False if it has no more."""
        notes = list(islice(self._unwritten, count))
        self._written += notes
        return bool(notes)

    def _played(self, note: Note) -> Note:
        """Keep a note of the answer, as it goes out."""
        if note.velocity:
            self._sounding.add(note.pitch)
        else:
            self._sounding.remove(note.pitch)
        self._recording.add(ANSWER, note)
        self._responder.hear(note)
        return note
