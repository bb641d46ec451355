"""Adding new notes to a user's file, which keeps its own events, tracks and clock."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi import writing
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.parts import last_parts, seats, voice_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import (
    MidiSource,
    channel_events,
    notes_of,
    open_midi,
    pair_notes,
)
from music_transformer.midi.tempo import TempoMap
from music_transformer.midi.writing import note_events, tick_from

_HUNG_SECONDS = 4  # after the last strike, a note with no release stops delaying the join


@dataclass(frozen=True)
class Primer:
    """The events to keep, their notes, and the second at which new music may begin."""

    file: MidiFile
    piece: Piece
    join: float

    @classmethod
    def blank(cls, tempo: float = 120, metre: tuple[int, int] | None = None) -> Self:
        file, metres = MidiFile.blank(tempo, metre), () if metre is None else ((0.0, *metre),)
        return cls(file, replace(Piece.of([], [], []), tempo=TempoMap.of(file), metres=metres), 0.0)

    @classmethod
    def open(cls, source: MidiSource, seconds: float | None = None) -> Self:
        """All of a song, up to its last note, or its first `seconds`."""
        file, piece = open_midi(source)
        _, releases, ends = pair_notes(file.events)
        released = piece.tempo.seconds(ends[releases >= 0].max(initial=0))
        join = float(min(piece.duration, max(released, piece.start[-1] + _HUNG_SECONDS)))
        if seconds is None or seconds >= join:
            return cls(file, replace(piece, end=np.minimum(piece.end, join)), join)
        require(seconds > 0, f"the primer cannot be cut at {seconds:g} seconds")
        cut, first = tick_from(piece.tempo, seconds), piece.start[0]
        kept = piece.before(float(piece.tempo.seconds(cut)))
        require(
            len(kept),
            f"the primer has no notes in its first {seconds:g} seconds: they start at {first:.1f}",
        )
        file = _cut(file, cut)
        end = notes_of(file).end  # sooner, for a note that is never released
        release = np.where(end < kept.end - 0.05, end, kept.release)
        kept = replace(kept, end=np.minimum(kept.end, release), release=release)
        return cls(file, replace(kept, tempo=TempoMap.of(file)), seconds)

    def continued(self, new: Piece, until: float, voices: int | None = 1) -> MidiFile:
        """The file with `new`, which goes to parts by voice (its channel), or else by instrument.

        Held notes stop by `until`.
        """
        tempo, events = self.piece.tempo, self.file.events.copy()
        join = tick_from(tempo, self.join)
        stop = max(tick_from(tempo, until), join + 1)
        strikes, releases, ends = pair_notes(events)
        events["tick"][releases[(releases >= 0) & (ends > stop)]] = stop
        hung = (releases < 0) & _last_of_key(events, strikes)  # a later release stops the others
        unstuck = writing.releases(events[strikes[hung]], np.minimum(ends[hung], join))

        if voices is None:
            instruments, voice = np.unique(new.instrument, return_inverse=True)
            parts, entries = seats(self.file, last_parts(self.piece), instruments.tolist(), join)
        else:
            parts, voice, entries = voice_parts(self.piece, voices), new.channel, events[:0]
        notes = note_events(new, parts[voice], tempo, join)

        first_note = int(notes["tick"].min(initial=stop))
        played = np.unique(self.piece.channel)
        settled = [_lift_pedals(events, number, first_note) for number in played]
        settled += [self._restore(events, n, join) for n in np.intersect1d(played, parts % 16)]
        return self.file.with_events(events, unstuck, *settled, entries, notes)

    def _restore(self, events: np.ndarray, channel: int, join: int) -> np.ndarray:
        """Events that undo what a song's ending leaves behind: a bend, a fade or a reset."""
        notes = self.piece[self.piece.channel == channel]
        bends = channel_events(events, midi.BEND | channel)
        programs = channel_events(events, midi.PROGRAM | channel)
        undone = [
            _undo(bends, (bends["a"] != 0) | (bends["b"] != midi.NO_BEND[1]), join, *midi.NO_BEND),
            _undo(programs, programs["a"] != notes.program[-1], join, notes.program[-1], 0),
        ]
        controls = channel_events(events, midi.CONTROL | channel)
        played = notes.tempo.ticks(notes.start) + 0.5
        for level, default in ((midi.VOLUME, 100), (midi.EXPRESSION, 127)):
            changes = controls[controls["a"] == level]
            heard = np.append(default, changes["b"])[np.searchsorted(changes["tick"], played)]
            usual = min(int(np.median(heard)), 127)
            undone.append(_undo(changes, changes["b"] < usual * 0.75, join, level, usual))
        return np.concatenate(undone)


def _lift_pedals(events: np.ndarray, channel: int, tick: int) -> np.ndarray:
    controls = channel_events(events, midi.CONTROL | channel)
    pedals = {pedal: controls[controls["a"] == pedal] for pedal in (midi.SUSTAIN, midi.SOSTENUTO)}
    return np.concatenate(
        [_undo(moves, moves["b"] >= 64, tick, a, 0) for a, moves in pedals.items()]
    )


def _cut(file: MidiFile, tick: int) -> MidiFile:
    """The events before a tick, and the releases of the notes that are held across it."""
    events = file.events.copy()
    strikes, releases, _ = pair_notes(events)
    track_ends = (events["status"] == midi.META) & (events["a"] == midi.END_OF_TRACK)
    kept = (events["tick"] < tick) | track_ends
    before, after = TempoMap.of(file), TempoMap.of(file.with_events(events[kept]))
    held = releases[(releases >= 0) & kept[strikes] & ~kept[releases]]
    kept[held] = True  # at the same second, though later changes of tempo are gone
    events["tick"][held] = np.rint(after.ticks(before.seconds(events["tick"][held])))
    events["tick"][track_ends] = np.minimum(events["tick"][track_ends], tick)
    return file.with_events(events[kept])


def _last_of_key(events: np.ndarray, strikes: np.ndarray) -> np.ndarray:
    """Which strikes, as `pair_notes` orders them, are the last on their track, channel and key."""
    key = events[strikes][["track", "status", "a"]]
    return np.append(key[1:] != key[:-1], True)[: len(key)]


def _undo(changes: np.ndarray, wrong: np.ndarray, tick: int, a: int, b: int) -> np.ndarray:
    """Answer each wrong value that is in force at `tick` or set later, on its own track."""
    in_force = max(int(np.searchsorted(changes["tick"], tick, side="right")) - 1, 0)
    answers = changes[in_force:][wrong[in_force:]]
    return make_events(np.maximum(answers["tick"], tick), answers["track"], answers["status"], a, b)
