"""Rewriting a span of a user's file, and nothing outside it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import last_parts, voice_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, channel_events, open_midi, pair_notes
from music_transformer.midi.writing import note_events, tick_from

_SHORTEST = 0.1  # seconds
_PAST_THE_END = 1.0  # so that a length in whole seconds may be rounded up


@dataclass(frozen=True)
class Gap:
    """The notes that start from the second `start` until `stop` are to be replaced."""

    file: MidiFile
    piece: Piece
    start: float
    stop: float

    @classmethod
    def open(cls, source: MidiSource, start: float, stop: float) -> Self:
        span = f"the span {start:g}:{stop:g}"
        require(not stop < start, f"{span} is reversed: give its start first")
        require(stop - start >= _SHORTEST - 1e-9, f"{span} is shorter than {_SHORTEST} seconds")
        file, piece = open_midi(source)
        inside = 0 <= start < piece.duration and stop <= piece.duration + _PAST_THE_END
        require(inside, f"{span} is outside the song, which lasts {piece.duration:.1f} seconds")
        return cls(file, piece, start, stop)

    def _second(self, seconds: float) -> float:
        """As the file's ticks have it."""
        return float(self.piece.tempo.seconds(tick_from(self.piece.tempo, seconds)))

    @property
    def before(self) -> Piece:
        return self.piece.before(self._second(self.start))

    @property
    def after(self) -> Piece:
        return self.piece[self.piece.start >= self._second(self.stop)]

    @property
    def instruments(self) -> list[int]:
        """Those that play in the span, and still have their channel at its end."""
        heard = self.piece.before(self._second(self.stop))
        inside = set(heard.instrument[len(self.before) :].tolist())
        return [number for number in last_parts(heard) if number in inside]

    def kept(self, drums: bool) -> Piece:
        inside = np.arange(len(self.piece))[len(self.before) : len(self.piece) - len(self.after)]
        gone = inside[~self.piece.is_drum[inside]] if drums else inside
        return self.piece[np.delete(np.arange(len(self.piece)), gone)]

    def filled(self, new: Piece, voices: int | None) -> MidiFile:
        """A model without instruments cannot write drums, so then the song's own stay."""
        tempo, events = self.piece.tempo, self.file.events
        first, stop = tick_from(tempo, self.start), tick_from(tempo, self.stop)
        heard = self.piece.before(self._second(self.stop))
        heard = heard if len(heard if voices is None else heard.pitched()) else self.piece
        if voices is None:
            known = last_parts(heard)
            new = new[np.isin(new.instrument, list(known))]
            parts = np.array([known[number] for number in new.instrument.tolist()], int)
        else:
            parts = voice_parts(heard if len(heard.pitched()) else self.piece, voices)[new.channel]
        notes = note_events(new, parts, tempo, first, stop - 2)  # the next tick is the pedal's

        inside = (events["tick"] >= first) & (events["tick"] < stop)
        inside &= (events["status"] & 0xF != midi.DRUM_CHANNEL) | (voices is None)
        gone = inside & (events["status"] & 0xF0 == midi.CONTROL) & (events["a"] == midi.SUSTAIN)
        strikes, released, _ = pair_notes(events)
        gone[strikes[inside[strikes]]] = True
        gone[released[inside[strikes] & (released >= 0)]] = True
        lift = int(notes["tick"].min(initial=stop - 1))
        pedals = [_pedal(events, channel, first, lift, stop) for channel in set(self.piece.channel)]
        return self.file.with_events(events[~gone], *pedals, notes)


def _pedal(events: np.ndarray, channel: int, first: int, lift: int, stop: int) -> np.ndarray:
    """New notes carry their own sustain, so the pedal is up for them, and then as it was."""
    moves = channel_events(events, midi.CONTROL | channel)
    moves = moves[moves["a"] == midi.SUSTAIN]
    up, back = (moves[moves["tick"] < tick][-1:].copy() for tick in (first, stop))
    up, back = up[up["b"] > 0], back[back["b"] > 0]
    up["tick"], up["b"], back["tick"] = lift, 0, stop - 1
    return np.concatenate([up, back])
