"""Rewriting a span of a user's file, and nothing outside it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import assigning
from music_transformer.midi import events as midi
from music_transformer.midi.channels import Channels, default_of, setting_events
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import find_parts, last_parts, playing_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, Reading, open_midi
from music_transformer.midi.writing import add_notes

_SHORTEST = 0.1  # seconds
_PAST_THE_END = 1.0  # so that a length in whole seconds may be rounded up
_PLAYED_WITH_THE_NOTES = (midi.SUSTAIN, midi.BEND)


@dataclass(frozen=True)
class Gap:
    """The notes that start from the second `start` until `stop` are to be replaced.

    `parts` limits that to some indices of `piece.parts`. With `()`, notes are only added.
    """

    file: MidiFile
    piece: Piece
    start: float
    stop: float
    parts: tuple[int, ...] | None = None

    @classmethod
    def open(
        cls,
        source: MidiSource,
        start: float,
        stop: float,
        track: int | str | Iterable[int | str] | None = None,
    ) -> Self:
        """`track` chooses the parts to rewrite, by name or by number from 1."""
        span = f"the span {start:g}:{stop:g}"
        require(not stop < start, f"{span} is reversed: give its start first")
        require(stop - start >= _SHORTEST - 1e-9, f"{span} is shorter than {_SHORTEST} seconds")
        file, piece = open_midi(source)
        inside = 0 <= start < piece.duration and stop <= piece.duration + _PAST_THE_END
        require(inside, f"{span} is outside the song, which lasts {piece.duration:.1f} seconds")
        parts = None if track is None else tuple(find_parts(piece, track))
        return cls(file, piece, start, stop, parts)

    def only(self, parts: Iterable[int]) -> Self:
        """The same span, limited further to some indices of `piece.parts`."""
        return replace(self, parts=tuple(index for index in parts if self._is_chosen[index]))

    @property
    def before(self) -> Piece:
        """With all of the song's metres, so that those within the span are kept to."""
        return self.piece[self.piece.start < self._on_a_tick(self.start)]

    @property
    def after(self) -> Piece:
        return self.piece[self.piece.start >= self._on_a_tick(self.stop)]

    @property
    def is_replaced(self) -> np.ndarray:
        """For each note of `piece`, whether it makes way for the new ones."""
        first, stop = self._on_a_tick(self.start), self._on_a_tick(self.stop)
        inside = (self.piece.start >= first) & (self.piece.start < stop)
        return inside & self._is_chosen[self.piece.part]

    @property
    def instruments(self) -> list[int]:
        """Those whose notes are replaced, and which still have their part at the span's end."""
        return list(last_parts(self.piece[self.is_replaced]))

    def kept(self, drums: bool = False) -> Piece:
        """The notes that stay. With `drums`, all of the drums do."""
        return self.piece[~self.is_replaced | (self.piece.is_drum & drums)]

    def with_notes(self, new: Piece) -> MidiFile:
        """The file with new notes in the span, whose parts are as `add_notes` takes them.

        The pedal and the bends of the replaced notes go with them. Both are at rest for the new
        notes, and put back as they were at the span's last tick.
        """
        tempo, events = self.piece.tempo, self.file.events
        first, stop = tempo.tick_from(self.start), tempo.tick_from(self.stop)
        first_note = np.clip(
            np.rint(tempo.ticks(new.start.min(initial=self.stop))), first, stop - 1
        )

        old_notes = self._reading.notes[self.is_replaced]
        goes = np.zeros(len(events), bool)
        goes[old_notes.on] = goes[old_notes.off[old_notes.off >= 0]] = True
        channels, answers = self._reading.channels, []
        addresses = self._rewritten_addresses(new)
        for setting in _PLAYED_WITH_THE_NOTES:
            moves = channels.changes(setting)
            inside = (moves.tick >= first) & (moves.tick < stop) & np.isin(moves.group, addresses)
            goes[moves.row[inside]] = True
            for address in np.intersect1d(moves.group, addresses).tolist():
                answers += _at_rest(channels, setting, address, first, int(first_note), stop)
        emptied = self.file.with_events(events[~goes], *answers)
        return add_notes(emptied, new, first, stop - 2)

    def filled(self, new: Piece, voices: int | None) -> MidiFile:
        """`with_notes`, for a model that writes some `voices`, or with None writes instruments.

        A model without instruments cannot write drums, so then the song's own stay.
        """
        old = self.piece[self.is_replaced]
        if voices is None:
            return self.with_notes(assigning.by_instrument(new, old or self.before or self.piece))
        old = old.pitched()
        if len(playing_parts(old)) in (0, voices):
            song = old or self.before.pitched() or self.piece
            new = assigning.by_voice(new, song, voices)
        else:
            new = assigning.by_register(new, old)
        return self.only(playing_parts(self.piece.pitched())).with_notes(new)

    @cached_property
    def _reading(self) -> Reading:
        return Reading.of(self.file)

    @cached_property
    def _is_chosen(self) -> np.ndarray:
        """For each part, whether it is rewritten."""
        indices = np.arange(len(self.piece.parts))
        return np.isin(indices, indices if self.parts is None else self.parts)

    def _on_a_tick(self, second: float) -> float:
        """The time of the first tick that is not before it."""
        return float(self.piece.tempo.seconds(self.piece.tempo.tick_from(second)))

    def _rewritten_addresses(self, new: Piece) -> np.ndarray:
        """The channels that lose or gain notes, unless a part that stays plays there meanwhile."""
        piece, reading = self.piece, self._reading
        own = reading.channels.address(reading.notes.on)
        of_part = reading.addresses(slice(None))
        gaining = [new.parts[index] for index in playing_parts(new)]
        gained = np.array([part.address for part in gaining if part.track is not None], int)
        changed = np.concatenate([own[self.is_replaced], of_part[self.is_replaced], gained])
        stays = ~self._is_chosen[piece.part] & ~piece.is_drum
        stays &= (piece.release > self.start) & (piece.start < self.stop)
        return np.setdiff1d(changed, of_part[stays])


def _at_rest(
    channels: Channels, setting: int, address: int, first: int, first_note: int, stop: int
) -> list[np.ndarray]:
    """Events that put a setting to rest at the first new note, and back as it was for `stop`."""
    rest, channel, answers = default_of(setting), address % midi.CHANNELS, []
    for edge, tick in ((first, first_note), (stop, stop - 1)):
        in_force = channels.timeline(setting).since(address, edge - 1)[:1]
        in_force = in_force[(in_force.tick < edge) & (in_force.value != rest)]
        if len(in_force):
            value = rest if edge == first else int(in_force.value[0])
            track = channels.events["track"][in_force.row]
            answers.append(setting_events(tick, track, channel, setting, value))
    return answers
