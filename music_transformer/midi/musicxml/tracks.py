"""A score's MIDI events: one track for what the parts share, then one for each staff."""

from collections import defaultdict
from itertools import accumulate
from typing import Any

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.musicxml.bars import time_signatures
from music_transformer.midi.musicxml.chords import TEXT
from music_transformer.midi.musicxml.playing import played_notes
from music_transformer.midi.musicxml.score import QUARTER, Bar, Mark, Note, Part
from music_transformer.midi.piece import DRUMS

# A text event that stays in every result, so that the score's bar lines are trusted there too.
SCORE_MARK = b"Bar lines as in the score"

_PEDALS = {"sustain": midi.SUSTAIN, "sostenuto": midi.SOSTENUTO, "soft": midi.SOFT_PEDAL}
_CHANNELS = [channel for channel in range(16) if channel != midi.DRUM_CHANNEL]
_MOST_PARTS = 128 * len(_CHANNELS)
_KEYBOARDS = range(24)  # General MIDI's pianos, mallets and organs
_HARP = 46
_DEFAULT_TEMPO = 120.0


class _Events:
    """Events in the making. Those of one track and tick are played in the order of their adding."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int, int, int, int]] = []
        self.payloads: list[bytes] = []
        self.last_track = 0

    def add(self, tick: int, track: int, status: int, a: int, b: int = 0) -> None:
        self.rows.append((tick, track, 0, status, a, b))

    def add_meta(self, tick: int, track: int, kind: int, payload: bytes) -> None:
        self.rows.append((tick, track, len(self.payloads), midi.META, kind, 0))
        self.payloads.append(payload)

    def to_file(self) -> MidiFile:
        tick, track, payload, status, a, b = np.array(self.rows, np.int64).reshape(-1, 6).T
        events = midi.make_events(tick, track, status, a, b)
        events["payload"] = payload
        return MidiFile(1, QUARTER, events[np.lexsort((tick, track))], tuple(self.payloads))


class _Timeline:
    """The bars in playing order, and the tick at which each starts."""

    def __init__(self, bars: list[Bar], order: list[int]) -> None:
        self.order = order
        self.played = [bars[index] for index in order]
        self.starts = [0, *accumulate(bar.length for bar in self.played)]
        self.end = self.starts[-1]

    def changes(self, parts: list[Part], kind: str, initial: Any = None) -> list[Mark]:
        """Where a setting changes. A jump back restores what held there the first time."""
        by_bar: defaultdict[int, list[Mark]] = defaultdict(list)
        for part in parts:
            for index, measure in enumerate(part.measures):
                by_bar[index] += measure.marks.get(kind, ())
        changes: list[Mark] = []
        current, previous = initial, -1
        first_time: dict[int, Any] = {}
        for index, start, bar in zip(self.order, self.starts, self.played, strict=False):
            marks = sorted(by_bar[index], key=lambda mark: mark[0])
            earlier = first_time.setdefault(index, current)
            if index <= previous and earlier is not None:
                marks.insert(0, (0, earlier))
            for tick, value in marks:
                if value != current:
                    changes.append((start + min(max(tick, 0), bar.length), value))
                    current = value
            previous = index
        return changes


def midi_file(parts: list[Part], bars: list[Bar], order: list[int]) -> MidiFile:
    require(len(parts) <= _MOST_PARTS, f"too large: MIDI has room for {_MOST_PARTS:,} parts")
    timeline = _Timeline(bars, order)
    events = _Events()
    _add_conductor_track(events, parts, timeline)
    pitched_parts = 0
    for part in parts:
        notes = played_notes(part, order, timeline.starts)
        if pitched := [note for note in notes if note.program != DRUMS]:
            port, slot = divmod(pitched_parts, len(_CHANNELS))
            pitched_parts += 1
            _add_pitched_tracks(events, part, pitched, port, _CHANNELS[slot], timeline)
        if drums := [note for note in notes if note.program == DRUMS]:
            track = _new_track(events, part.name, port=0)
            _add_notes(events, track, midi.DRUM_CHANNEL, drums)
    return events.to_file()


def _add_conductor_track(events: _Events, parts: list[Part], timeline: _Timeline) -> None:
    events.add_meta(0, 0, TEXT, SCORE_MARK)
    # Of several marks at one tick, `dict` keeps the last.
    tempos = dict([(0, _DEFAULT_TEMPO), *timeline.changes(parts, "tempo", _DEFAULT_TEMPO)])
    for tick, tempo in tempos.items():
        microseconds = round(min(max(60e6 / tempo, 1), 2**24 - 1))
        events.add_meta(tick, 0, midi.TEMPO, microseconds.to_bytes(3))
    for tick, (beats, unit) in time_signatures(timeline.played):
        events.add_meta(tick, 0, midi.METRE, bytes([beats, unit.bit_length() - 1, 24, 8]))
    for tick, (fifths, is_minor) in dict(timeline.changes(parts[:1], "key")).items():
        events.add_meta(tick, 0, midi.KEY_SIGNATURE, bytes([fifths % 256, is_minor]))
    for tick, text in dict(timeline.changes(parts, "chord")).items():
        events.add_meta(tick, 0, TEXT, text.encode())


def _add_pitched_tracks(
    events: _Events, part: Part, notes: list[Note], port: int, channel: int, timeline: _Timeline
) -> None:
    """A part's staves share a channel, and so its program and its pedals."""
    staves = defaultdict(list)
    for note in notes:
        staves[note.staff].append(note)
    require(len(staves) <= 16, "too large: a part has over 16 staves")
    names = _staff_names(part.name, len(staves), notes[0].program)
    tracks = [_new_track(events, name, port) for name in names]

    program = notes[0].program
    events.add(0, tracks[0], midi.PROGRAM | channel, program)
    for note in notes:
        if note.program != program:
            program = note.program
            events.add(note.start, tracks[0], midi.PROGRAM | channel, program)
    for controller, value in part.controllers.items():
        events.add(0, tracks[0], midi.CONTROL | channel, controller, value)
    for track, staff in zip(tracks, sorted(staves), strict=True):
        _add_notes(events, track, channel, staves[staff])

    # Pedals come last, so that a change of pedal does not catch the keys that it should clear.
    for kind, controller in _PEDALS.items():
        changes = timeline.changes([part], kind, 0)
        if changes and changes[-1][1]:
            changes.append((timeline.end, 0))
        for tick, value in changes:
            events.add(tick, tracks[-1], midi.CONTROL | channel, controller, value)


def _staff_names(name: str, count: int, program: int) -> list[str]:
    if count == 1:
        return [name]
    if count == 2 and (program in _KEYBOARDS or program == _HARP):
        staves = ["right hand", "left hand"]
    else:
        staves = [f"staff {number + 1}" for number in range(count)]
    return [f"{name}, {staff}" if name else staff.capitalize() for staff in staves]


def _new_track(events: _Events, name: str, port: int) -> int:
    events.last_track += 1
    if name:
        events.add_meta(0, events.last_track, midi.TRACK_NAME, name.encode())
    if port:
        events.add_meta(0, events.last_track, midi.PORT, bytes([port]))
    return events.last_track


def _add_notes(events: _Events, track: int, channel: int, notes: list[Note]) -> None:
    """Releases are added first, so that a key comes up before it is struck again."""
    for note in notes:
        events.add(max(note.end, note.start + 1), track, midi.NOTE_OFF | channel, note.pitch)
    for note in notes:
        assert note.velocity is not None
        events.add(note.start, track, midi.NOTE_ON | channel, note.pitch, note.velocity)
