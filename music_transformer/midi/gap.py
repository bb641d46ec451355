"""Rewriting a span of a user's file, and nothing outside it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import last_parts, places, voice_parts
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
        """With all of the song's metres, so that those within the span are kept to."""
        return self.piece[self.piece.start < self._second(self.start)]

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
        parts = self._by_instrument(new) if voices is None else self._by_voice(new, voices)
        # The span's last tick is for putting the pedal back.
        notes = note_events(new[parts >= 0], parts[parts >= 0], tempo, first, stop - 2)

        kind = events["status"] & 0xF0
        inside = (events["tick"] >= first) & (events["tick"] < stop)
        inside &= (events["status"] & 0xF != midi.DRUM_CHANNEL) | (voices is None)
        pedals, bends = (kind == midi.CONTROL) & (events["a"] == midi.SUSTAIN), kind == midi.BEND
        gone = inside & (pedals | bends)
        strikes, released, _ = pair_notes(events)
        gone[strikes[inside[strikes]]] = True
        gone[released[inside[strikes] & (released >= 0)]] = True
        ticks = first, int(notes["tick"].min(initial=stop - 1)), stop
        settled = [
            _at_rest(channel_events(events[moves], status), rest, *ticks)
            for moves, rest in ((pedals, (midi.SUSTAIN, 0)), (bends, midi.NO_BEND))
            for status in np.unique(events["status"][moves])
        ]
        return self.file.with_events(events[~gone], *settled, notes)

    def _by_instrument(self, new: Piece) -> np.ndarray:
        """Each note's part, or -1 where its instrument does not have its channel yet."""
        heard = self.piece.before(self._second(self.stop)) or self.piece
        parts = np.full(len(new), -1)
        for instrument, part in last_parts(heard).items():
            own = heard[heard.channel == part % 16]
            others = np.flatnonzero(own.instrument != instrument)
            since = own.start[others[-1] + 1] if len(others) else 0
            parts[(new.instrument == instrument) & (new.start >= since - 1e-6)] = part
        return parts

    def _by_voice(self, new: Piece, voices: int) -> np.ndarray:
        """Where voices and parts do not pair up, a note goes to the part nearest in register."""
        old = self.piece[len(self.before) : len(self.piece) - len(self.after)].pitched()
        parts = np.unique(places(old))
        if len(parts) in (0, voices):
            return voice_parts(old or self.before.pitched() or self.piece, voices)[new.channel]
        registers = [old.pitch[places(old) == part].mean() for part in parts]
        return parts[abs(new.pitch[:, None] - registers).argmin(axis=1)]


def _at_rest(
    moves: np.ndarray, rest: tuple[int, int], first: int, lift: int, stop: int
) -> np.ndarray:
    """A pedal or a bend is at rest for the new notes, and then as it was for what follows."""
    up, back = (moves[moves["tick"] < tick][-1:] for tick in (first, stop))
    up, back = (last[(last["a"] != rest[0]) | (last["b"] != rest[1])] for last in (up, back))
    up["tick"], up["a"], up["b"], back["tick"] = lift, *rest, stop - 1
    return np.concatenate([up, back])
