"""Adding new notes to a user's file, which keeps its own events, tracks and clock."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.piece import Piece, next_of_same
from music_transformer.midi.reading import MidiSource, channel_events, open_midi, pair_notes
from music_transformer.midi.tempo import TempoMap

_RECENT_NOTES = 200  # the part that played most of these goes on
_CENTRE = 0x40  # a pitch bend's high byte at rest
_RELEASE_VELOCITY = 64


@dataclass(frozen=True)
class Primer:
    """The events to keep, their notes, and the second at which new music may begin."""

    file: MidiFile
    piece: Piece
    join: float

    @classmethod
    def blank(cls) -> Self:
        return cls(MidiFile.blank(), Piece.of([], [], []), 0.0)

    @classmethod
    def open(cls, source: MidiSource, seconds: float | None = None) -> Self:
        """All of a song, up to its last note, or its first `seconds`."""
        file, piece = open_midi(source)
        require(len(piece.pitched()), "the primer has only drums, which this model cannot continue")
        if seconds is None or seconds >= piece.duration:
            return cls(file, piece, piece.duration)
        require(seconds > 0, f"the primer cannot be cut at {seconds:g} seconds")
        cut, first = _tick_from(piece.tempo, seconds), piece.pitched().start[0]
        kept = piece[piece.start < piece.tempo.seconds(cut)]
        require(
            len(kept.pitched()),
            f"the primer has no notes in its first {seconds:g} seconds: they start at {first:.1f}",
        )
        file = _cut(file, cut)
        return cls(file, replace(kept, tempo=TempoMap.of(file)), seconds)

    def continued(self, new: Piece, until: float) -> MidiFile:
        """The file with `new` played by its leading part. Held notes stop by `until`."""
        tempo, events = self.piece.tempo, self.file.events.copy()
        join = _tick_from(tempo, self.join)
        stop = max(_tick_from(tempo, until), join + 1)
        strikes, releases, ends = pair_notes(events)
        events["tick"][releases[(releases >= 0) & (ends > stop)]] = stop
        hung = events[strikes[releases < 0]]
        hung_ends = np.minimum(ends[releases < 0], stop)
        open_ = _last_of_key(events, strikes)[releases < 0]  # a later release stops the others
        unstuck = _releases(hung[open_], hung_ends[open_])

        track, channel = self._part()
        start = np.maximum(np.rint(tempo.ticks(new.start)), join)
        end = np.maximum(np.rint(tempo.ticks(new.end)), start + 1)
        # A file's ticks may be coarser than the model's steps, and one key cannot sound twice.
        channels = channel + new.channel if not len(self.piece) else np.full(len(new), channel)
        end = np.minimum(end, next_of_same(channels * 128 + new.pitch, start))
        notes = make_events(start, track, midi.NOTE_ON | channels, new.pitch, new.velocity)
        notes, end = notes[end > start], end[end > start]

        settled = [
            self._settle(events, int(number), join, int(notes["tick"].min(initial=stop)))
            for number in np.unique(self.piece.channel)
        ]
        offs = _releases(notes, end)
        return self.file.with_events(events, unstuck, *settled, offs, notes)

    def _part(self) -> tuple[int, int]:
        recent = self.piece.pitched()[-_RECENT_NOTES:]
        return divmod(
            int(np.bincount(recent.track * 16 + recent.channel, minlength=1).argmax()), 16
        )

    def _settle(self, events: np.ndarray, channel: int, join: int, first_note: int) -> np.ndarray:
        """Events that undo what a song's ending leaves behind: a pedal, a bend or a fade."""
        controls = channel_events(events, midi.CONTROL | channel)
        undone = []
        for pedal in (
            midi.SUSTAIN,
            midi.SOSTENUTO,
        ):  # changed on the first new note, as by a pianist
            changes = controls[controls["a"] == pedal]
            undone.append(_undo(changes, changes["b"] >= 64, first_note, pedal, 0))
        if channel == self._part()[1]:
            bends = channel_events(events, midi.BEND | channel)
            bent = (bends["a"] != 0) | (bends["b"] != _CENTRE)
            undone.append(_undo(bends, bent, join, 0, _CENTRE))
            played = self.piece.tempo.ticks(self.piece.start[self.piece.channel == channel]) + 0.5
            for level, default in ((midi.VOLUME, 100), (midi.EXPRESSION, 127)):
                changes = controls[controls["a"] == level]
                heard = np.append(default, changes["b"])[np.searchsorted(changes["tick"], played)]
                usual = min(int(np.median(heard)), 127)
                undone.append(_undo(changes, changes["b"] < usual * 0.75, join, level, usual))
        return np.concatenate(undone)


def _tick_from(tempo: TempoMap, seconds: float) -> int:
    """The first tick that is not before a time."""
    return int(np.ceil(tempo.ticks(seconds) - 1e-4))


def _cut(file: MidiFile, tick: int) -> MidiFile:
    """The events before a tick, and the releases of the notes that are held across it."""
    events = file.events.copy()
    strikes, releases, _ = pair_notes(events)
    track_ends = (events["status"] == midi.META) & (events["a"] == midi.END_OF_TRACK)
    kept = (events["tick"] < tick) | track_ends
    kept[releases[(releases >= 0) & kept[strikes]]] = True
    events["tick"][track_ends] = np.minimum(events["tick"][track_ends], tick)
    return file.with_events(events[kept])


def _last_of_key(events: np.ndarray, strikes: np.ndarray) -> np.ndarray:
    """Which strikes, as `pair_notes` orders them, are the last on their track, channel and key."""
    key = events[strikes][["track", "status", "a"]]
    return np.append(key[1:] != key[:-1], True)[: len(key)]


def _releases(strikes: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    status = midi.NOTE_OFF | strikes["status"] & 0xF
    return make_events(ticks, strikes["track"], status, strikes["a"], _RELEASE_VELOCITY)


def _undo(changes: np.ndarray, wrong: np.ndarray, tick: int, a: int, b: int) -> np.ndarray:
    """Answer each wrong value that is in force at `tick` or set later, on its own track."""
    in_force = max(int(np.searchsorted(changes["tick"], tick, side="right")) - 1, 0)
    answers = changes[in_force:][wrong[in_force:]]
    return make_events(np.maximum(answers["tick"], tick), answers["track"], answers["status"], a, b)
