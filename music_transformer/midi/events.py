"""Standard MIDI files as a table of events: bytes in, bytes out, nothing interpreted.

This layer is ours because a primer has to come back with every event that it went in with, however
it was saved. mido and pretty_midi refuse or misread files that sequencers really write (running
status across a meta event, unknown chunks, SMPTE time), symusic and pretty_midi drop a pedal that
has a track of its own, and symusic's writer renumbers channels.
"""

import struct
from array import array
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.errors import MusicTransformerError

MAX_BYTES = 16 * 2**20

NOTE_OFF, NOTE_ON, CONTROL, PROGRAM, PRESSURE, BEND = 0x80, 0x90, 0xB0, 0xC0, 0xD0, 0xE0
SYSEX, ESCAPE, META = 0xF0, 0xF7, 0xFF
TRACK_NAME, END_OF_TRACK, TEMPO, METRE = 0x03, 0x2F, 0x51, 0x58
VOLUME, EXPRESSION, SUSTAIN, SOSTENUTO = 7, 11, 64, 66
ALL_SOUND_OFF, RESET_CONTROLLERS, ALL_NOTES_OFF = 120, 121, 123
CHANNELS, DRUM_CHANNEL, NO_BEND = 16, 9, (0, 0x40)

# `a` and `b` are the data bytes, and `a` is a meta event's type. `payload` indexes
# MidiFile.payloads for meta and system-exclusive events.
EVENT = np.dtype(
    [("tick", "i8"), ("track", "i4"), ("payload", "i4"), ("status", "u1"), ("a", "u1"), ("b", "u1")]
)

_LARGEST_DELTA = 2**28 - 1
_DATA_BYTES = bytes(
    {0xF1: 1, 0xF2: 2, 0xF3: 1}.get(status, 0)
    if status >= SYSEX
    else 2 - (PROGRAM <= status < BEND)
    for status in range(256)
)


def make_events(
    tick: ArrayLike, track: ArrayLike, status: ArrayLike, a: ArrayLike, b: ArrayLike
) -> np.ndarray:
    """A table of events from columns, which are broadcast against each other."""
    events = np.zeros(np.broadcast(tick, track, status, a, b).size, EVENT)
    events["tick"], events["track"], events["status"] = tick, track, status
    events["a"], events["b"] = a, b
    return events


@dataclass(frozen=True)
class MidiFile:
    """A file's events. Those of one track and tick are played in the table's order."""

    format: int
    division: int
    events: np.ndarray
    payloads: tuple[bytes, ...] = ()

    @classmethod
    def blank(cls, tempo: float = 120, metre: tuple[int, int] | None = None) -> Self:
        """One track. Without a metre, at the default tempo, a tick is a millisecond."""
        payloads = [round(6e7 / tempo).to_bytes(3)]
        if metre is not None:
            payloads.append(bytes([metre[0], metre[1].bit_length() - 1, 24, 8]))
        events = make_events(0, 0, META, [TEMPO, METRE][: len(payloads)], 0)
        events["payload"] = range(len(payloads))
        return cls(1, 500 if metre is None else 480, events, tuple(payloads))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        format_, tracks, division, at = _read_header(data)
        payloads: list[bytes] = []
        columns = array("q")  # tick, status and the data's offset, for each event in turn
        sizes = []
        while at + 8 <= len(data):
            name, length = struct.unpack_from(">4sI", data, at)
            at += 8
            if name == b"MTrk":
                before = len(columns)
                _read_track(data, at, at + length, columns, payloads)
                sizes.append((len(columns) - before) // 3)
            elif not name.isalnum() and len(sizes) >= tracks:
                break  # padding after the last track
            at += length
        if not sizes or len(sizes) < tracks and at != len(data):
            raise MusicTransformerError("truncated: the file ends before its tracks do")
        if len(sizes) > 0xFFFF:
            raise MusicTransformerError("damaged: it has more tracks than MIDI can count")
        tick, status, offset = np.frombuffer(columns, np.int64).reshape(-1, 3).T
        raw = np.frombuffer(data + b"\0\0", np.uint8)
        track = np.repeat(np.arange(len(sizes)), sizes)
        second = raw[offset + 1] * (np.frombuffer(_DATA_BYTES, np.uint8)[status] == 2)
        events = make_events(tick, track, status, raw[offset] * ~_is_sysex(status), second)
        events["payload"][_is_sysex(status) | (status == META)] = np.arange(len(payloads))
        return cls(format_, division, events, tuple(payloads))

    def to_bytes(self) -> bytes:
        events = self.events[np.lexsort((self.events["tick"], self.events["track"]))]
        tracks = np.split(events, np.flatnonzero(np.diff(events["track"])) + 1)
        format_ = self.format if len(tracks) == 1 else 1
        header = struct.pack(">4sIHHH", b"MThd", 6, format_, len(tracks), self.division)
        return header + b"".join(_write_track(track, self.payloads) for track in tracks)

    def metas(self, kind: int) -> list[tuple[int, bytes]]:
        """The tick and payload of each meta event of one type, in playing order."""
        found = self.events[(self.events["status"] == META) & (self.events["a"] == kind)]
        found = found[np.argsort(found["tick"], kind="stable")]
        return [(tick, self.payloads[i]) for tick, i in found[["tick", "payload"]].tolist()]

    def track_names(self) -> dict[int, str]:
        found = self.events[(self.events["status"] == META) & (self.events["a"] == TRACK_NAME)]
        names = found[["track", "payload"]].tolist()[::-1]  # a track's first name counts
        return {track: self.payloads[i].decode(errors="replace").strip() for track, i in names}

    def named(self, track: int, name: bytes) -> Self:
        event = make_events(0, track, META, TRACK_NAME, 0)
        event["payload"] = len(self.payloads)
        return replace(self.with_added(event), payloads=(*self.payloads, name))

    def with_events(self, *tables: np.ndarray) -> Self:
        return replace(self, events=np.concatenate(tables))

    def with_added(self, *tables: np.ndarray) -> Self:
        return self.with_events(self.events, *tables)


def _is_sysex(status: np.ndarray) -> np.ndarray:
    return (status == SYSEX) | (status == ESCAPE)


def _read_header(data: bytes) -> tuple[int, int, int, int]:
    """The format, the number of tracks, the time division, and where the next chunk starts."""
    if not data:
        raise MusicTransformerError("empty file")
    if len(data) > MAX_BYTES:
        raise MusicTransformerError(f"too large: the limit is {MAX_BYTES >> 20} MB")
    wrapped = data[:4] == b"RIFF" and data[8:12] == b"RMID"
    at = data.find(b"MThd") if wrapped else 0
    if not data.startswith(b"MThd", at):
        raise MusicTransformerError("not MIDI: it does not start with a MIDI header")
    if len(data) < at + 14:
        raise MusicTransformerError("truncated: the file ends inside its header")
    length, format_, tracks, division = struct.unpack_from(">IHHH", data, at + 4)
    if format_ > 1:
        raise MusicTransformerError(f"type {format_} MIDI is not supported: save it as type 0 or 1")
    if division & 0x8000:
        valid = 256 - (division >> 8) in (24, 25, 29, 30) and division & 0xFF > 0
    else:
        valid = division > 0
    if not valid:
        raise MusicTransformerError("bad time division in the header")
    return format_, tracks, division, at + 8 + length


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 4):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise MusicTransformerError(f"damaged: the number at byte {at} is too long")


def _read_track(data: bytes, at: int, end: int, columns: array, payloads: list[bytes]) -> None:
    tick = running = 0
    add, data_bytes = columns.append, _DATA_BYTES  # locals: this loop is most of the reading time
    try:
        while at < end:
            delta = data[at]
            if delta < 0x80:
                at += 1
            else:
                delta, at = _read_number(data, at)
            tick += delta
            status = data[at]
            if status >= 0x80:
                at += 1
            elif running:
                status = running
            else:
                raise MusicTransformerError(f"damaged: the event at byte {at} has no status")
            add(tick)
            add(status)
            add(at)
            if status < SYSEX:
                running = status
                at += data_bytes[status]
            elif status in (META, SYSEX, ESCAPE):
                last = status == META and data[at] == END_OF_TRACK
                length, at = _read_number(data, at + (status == META))
                payloads.append(data[at : at + length])
                at += length
                if last:
                    break
            else:
                at += data_bytes[status]
    except IndexError:
        at = len(data) + 1
    if at > len(data):
        raise MusicTransformerError("truncated: the file ends in the middle of a track")
    if at > end:
        raise MusicTransformerError(f"damaged: an event runs past its track's end at byte {end}")


def _write_number(value: int) -> bytes:
    out = [value & 0x7F]
    while value := value >> 7:
        out.append(value & 0x7F | 0x80)
    return bytes(reversed(out))


def _write_track(events: np.ndarray, payloads: tuple[bytes, ...]) -> bytes:
    """Each event is a row of seven bytes, of which some are used, and then any payload."""
    ending = make_events(events["tick"][-1], 0, META, END_OF_TRACK, 0)
    events = np.append(events[(events["status"] != META) | (events["a"] != END_OF_TRACK)], ending)
    status, delta = events["status"], np.diff(events["tick"], prepend=0)
    if delta.max() > _LARGEST_DELTA:
        raise MusicTransformerError("a rest is too long to be written at this file's resolution")
    groups = delta[:, None] >> [21, 14, 7, 0]
    rows = np.column_stack(
        [groups & 0x7F | [0x80, 0x80, 0x80, 0], status, events["a"], events["b"]]
    )
    data_bytes = np.frombuffer(_DATA_BYTES, np.uint8)[status] + (status == META)
    used = np.column_stack([groups[:, :3] > 0, np.arange(-2, 2) < data_bytes[:, None]])
    plain, at, out = rows[used].astype(np.uint8).tobytes(), 0, bytearray()
    loaded = np.flatnonzero(_is_sysex(status) | (status == META))[:-1]
    stops = used.sum(axis=1).cumsum()[loaded].tolist()
    for stop, i in zip(stops, events["payload"][loaded].tolist(), strict=True):
        out += plain[at:stop] + _write_number(len(payloads[i])) + payloads[i]
        at = stop
    out += plain[at:] + _write_number(0)
    return struct.pack(">4sI", b"MTrk", len(out)) + out
