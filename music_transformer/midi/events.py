"""Standard MIDI files as a table of events: bytes in, bytes out, nothing interpreted.

This layer is ours because a primer has to come back with every event that it went in with, however
it was saved. mido and pretty_midi refuse or misread files that sequencers really write (running
status across a meta event, unknown chunks, SMPTE time), symusic and pretty_midi drop a pedal that
has a track of its own, and symusic's writer renumbers channels.
"""

import struct
from array import array
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError

MAX_BYTES = 16 * 2**20
MAX_PAYLOADS = 200_000  # meta and system-exclusive events, each of which is a Python object
MAX_TRACKS = 0xFFFF

# Status bytes. Below SYSEX, the low four bits are the channel.
NOTE_OFF, NOTE_ON, KEY_PRESSURE, CONTROL = 0x80, 0x90, 0xA0, 0xB0
PROGRAM, PRESSURE, BEND = 0xC0, 0xD0, 0xE0
SYSEX, ESCAPE, META = 0xF0, 0xF7, 0xFF

# Types of meta event.
TRACK_NAME, INSTRUMENT_NAME, DEVICE_NAME, PORT = 0x03, 0x04, 0x09, 0x21
END_OF_TRACK, TEMPO, METRE, KEY_SIGNATURE = 0x2F, 0x51, 0x58, 0x59

# Controller numbers.
BANK, MODULATION, BREATH, DATA_ENTRY, VOLUME, PAN, EXPRESSION = 0, 1, 2, 6, 7, 10, 11
BANK_FINE, DATA_ENTRY_FINE = 32, 38
SUSTAIN, SOSTENUTO, SOFT_PEDAL, HOLD, BRIGHTNESS = 64, 66, 67, 69, 74
NRPN_FINE, NRPN, RPN_FINE, RPN = 98, 99, 100, 101
ALL_SOUND_OFF, RESET_CONTROLLERS, ALL_NOTES_OFF = 120, 121, 123

CHANNELS, DRUM_CHANNEL = 16, 9
SMPTE = 0x8000  # the bit of a file's division that says that ticks are parts of a frame

# `a` and `b` are the data bytes, and `a` is a meta event's type. `payload` indexes
# MidiFile.payloads for meta and system-exclusive events.
EVENT = np.dtype(
    [("tick", "i8"), ("track", "i4"), ("payload", "i4"), ("status", "u1"), ("a", "u1"), ("b", "u1")]
)

_BLOCK = 2**18
_LARGEST_DELTA = 2**28 - 1
_LONGEST_NUMBER = 4  # bytes


def _count_data_bytes(status: int) -> int:
    """The bytes that follow a status byte, not counting a payload and its length."""
    if status < SYSEX:
        return 1 if PROGRAM <= status < BEND else 2
    return {0xF1: 1, 0xF2: 2, 0xF3: 1, META: 1}.get(status, 0)


_DATA_BYTES = np.array([_count_data_bytes(status) for status in range(256)], np.uint8)


def make_events(
    tick: ArrayLike, track: ArrayLike, status: ArrayLike, a: ArrayLike, b: ArrayLike
) -> np.ndarray:
    """A table of events from columns, which are broadcast against each other."""
    events = np.zeros(np.broadcast(tick, track, status, a, b).size, EVENT)
    events["tick"], events["track"], events["status"] = tick, track, status
    events["a"], events["b"] = a, b
    return events


def blocks(count: int) -> list[slice]:
    """Slices that cover some rows. Working on one at a time bounds the memory of a huge file."""
    return [slice(first, first + _BLOCK) for first in range(0, count, _BLOCK)]


def has_payload(status: np.ndarray) -> np.ndarray:
    return (status == SYSEX) | (status == ESCAPE) | (status == META)


def is_meta(events: np.ndarray, kind: int) -> np.ndarray:
    return (events["status"] == META) & (events["a"] == kind)


def metre_payload(numerator: int, denominator: int) -> bytes:
    """A time signature, with the usual click on each quarter note."""
    return bytes([numerator, int(denominator).bit_length() - 1, 24, 8])


def in_playing_order(events: np.ndarray) -> np.ndarray:
    """By tick, then by track, and then in the table's order."""
    return events.take(np.lexsort((events["track"], events["tick"])))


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
        file = cls(1, 500 if metre is None else 480, np.zeros(0, EVENT))
        file = file.with_meta(0, 0, TEMPO, round(6e7 / tempo).to_bytes(3))
        if metre is None:
            return file
        return file.with_meta(0, 0, METRE, metre_payload(*metre))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        format_, stated_tracks, division, at = _read_header(data)
        offsets = array("i")  # where each event begins
        payloads: list[bytes] = []
        track_stops = []  # the number of events up to the end of each track
        while at + 8 <= len(data):
            name, length = struct.unpack_from(">4sI", data, at)
            at += 8
            if name == b"MTrk":
                _scan_track(data, at, at + length, offsets, payloads)
                track_stops.append(len(offsets))
            elif not name.isalnum() and len(track_stops) >= stated_tracks:
                break  # padding after the last track
            at += length
        complete = len(track_stops) >= stated_tracks or at == len(data)
        require(track_stops and complete, "truncated: the file ends before its tracks do")
        require(len(track_stops) <= MAX_TRACKS, "damaged: it has more tracks than MIDI can count")
        events = _decode_events(data, np.frombuffer(offsets, np.intc), track_stops)
        return cls(format_, division, events, tuple(payloads))

    def to_bytes(self) -> bytes:
        events = self.events.take(np.lexsort((self.events["tick"], self.events["track"])))
        tracks = np.split(events, np.flatnonzero(np.diff(events["track"])) + 1)
        require(len(tracks) <= MAX_TRACKS, "the result has more tracks than MIDI can count")
        format_ = self.format if len(tracks) == 1 else 1
        header = struct.pack(">4sIHHH", b"MThd", 6, format_, len(tracks), self.division)
        return header + b"".join(_write_track(track, self.payloads) for track in tracks)

    @property
    def track_count(self) -> int:
        return int(self.events["track"].max(initial=0)) + 1

    def metas(self, kind: int) -> list[tuple[int, bytes]]:
        """The tick and payload of each meta event of one type, in playing order."""
        found = in_playing_order(self.events.compress(is_meta(self.events, kind)))
        pairs = zip(found["tick"].tolist(), found["payload"].tolist(), strict=True)
        return [(tick, self.payloads[index]) for tick, index in pairs]

    def track_metas(self, kind: int) -> dict[int, bytes]:
        """For each track that has meta events of one type, the first payload that is not empty."""
        found = self.events.compress(is_meta(self.events, kind))
        payloads: dict[int, bytes] = {}
        for track, index in zip(found["track"].tolist(), found["payload"].tolist(), strict=True):
            if self.payloads[index]:
                payloads.setdefault(track, self.payloads[index])
        return payloads

    def with_events(self, *tables: np.ndarray) -> Self:
        """With these events in place of its own."""
        return replace(self, events=np.concatenate(tables))

    def with_added(self, *tables: np.ndarray) -> Self:
        return self.with_events(self.events, *tables)

    def named(self, track: int, name: bytes) -> Self:
        return self.with_meta(0, track, TRACK_NAME, name)

    def with_meta(self, tick: ArrayLike, track: ArrayLike, kind: int, payload: bytes) -> Self:
        """With a meta event added at each tick and track."""
        return self._with_payload(make_events(tick, track, META, kind, 0), payload)

    def with_sysex(self, tick: ArrayLike, track: ArrayLike, payload: bytes) -> Self:
        """With a system-exclusive message added at each tick and track."""
        return self._with_payload(make_events(tick, track, SYSEX, 0, 0), payload)

    def _with_payload(self, events: np.ndarray, payload: bytes) -> Self:
        events["payload"] = len(self.payloads)
        return replace(self.with_added(events), payloads=(*self.payloads, payload))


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
    if division & SMPTE:
        valid = 256 - (division >> 8) in (24, 25, 29, 30) and division & 0xFF > 0
    else:
        valid = division > 0
    require(valid, "bad time division in the header")
    return format_, tracks, division, at + 8 + length


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    """A variable-length number, and where it ends."""
    value = 0
    for end in range(at, at + _LONGEST_NUMBER):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise MusicTransformerError(f"damaged: the number at byte {at} is too long")


def _scan_track(data: bytes, at: int, end: int, offsets: array, payloads: list[bytes]) -> None:
    """Append where each of a track's events begins, and their payloads.

    This loop is most of the time that reading takes, so it leaves all that it can to NumPy.
    """
    add_offset, data_bytes = offsets.append, _DATA_BYTES.tobytes()
    running_size = 0  # data bytes of the latest channel status, which later events may leave out
    try:
        while at < end:
            add_offset(at)
            while data[at] >= 0x80:  # the delta time
                at += 1
            status = data[at + 1]
            if status < 0x80:
                if not running_size:
                    raise MusicTransformerError(
                        f"damaged: the event at byte {at + 1} has no status"
                    )
                at += 1 + running_size
            elif status < SYSEX:
                running_size = data_bytes[status]
                at += 2 + running_size
            elif status in (META, SYSEX, ESCAPE):
                if len(payloads) == MAX_PAYLOADS:
                    limit = f"{MAX_PAYLOADS:,} meta and system-exclusive events"
                    raise MusicTransformerError(f"too large: the limit is {limit}")
                is_last = status == META and data[at + 2] == END_OF_TRACK
                length, at = _read_number(data, at + 2 + data_bytes[status])
                payloads.append(data[at : at + length])
                at += length
                if is_last:
                    break
            else:
                at += 2 + data_bytes[status]
    except IndexError:
        at = len(data) + 1
    require(at <= len(data), "truncated: the file ends in the middle of a track")
    require(at <= end, f"damaged: an event runs past its track's end at byte {end}")


def _decode_events(data: bytes, offsets: np.ndarray, track_stops: list[int]) -> np.ndarray:
    """The table of the events that begin at `offsets`."""
    raw = np.frombuffer(data + b"\0\0", np.uint8)
    deltas, at = _decode_deltas(raw, offsets)
    events = np.zeros(len(offsets), EVENT)
    for track, (first, stop) in enumerate(pairwise([0, *track_stops])):
        events["tick"][first:stop] = deltas[first:stop].cumsum(dtype=np.int64)
        events["track"][first:stop] = track

    status = raw.take(at)
    is_stated = status >= 0x80
    is_channel_status = is_stated & (status < SYSEX)
    running = np.append(np.uint8(0), status[is_channel_status])
    status = np.where(is_stated, status, running.take(is_channel_status.cumsum(dtype=np.int32)))
    at += is_stated

    data_bytes = _DATA_BYTES.take(status)
    events["status"] = status
    events["a"] = raw.take(at) * (data_bytes > 0)
    events["b"] = raw[1:].take(at) * (data_bytes > 1)
    with_payload = np.flatnonzero(has_payload(status))
    events["payload"][with_payload] = np.arange(len(with_payload))
    return events


def _decode_deltas(raw: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variable-length number at each offset, and where it ends."""
    first_bytes = raw.take(offsets)
    deltas, ends = (first_bytes & 0x7F).astype(np.int32), offsets + 1
    unfinished = np.flatnonzero(first_bytes >= 0x80)
    for _ in range(_LONGEST_NUMBER - 1):
        next_bytes = raw.take(ends[unfinished])
        deltas[unfinished] = deltas[unfinished] << 7 | next_bytes & 0x7F
        ends[unfinished] += 1
        unfinished = unfinished[next_bytes >= 0x80]
    if len(unfinished):
        at = offsets[unfinished[0]]
        raise MusicTransformerError(f"damaged: the number at byte {at} is too long")
    return deltas, ends


def _write_number(value: int) -> bytes:
    groups = [value & 0x7F]
    while value := value >> 7:
        groups.append(value & 0x7F | 0x80)
    return bytes(reversed(groups))


def _write_track(events: np.ndarray, payloads: tuple[bytes, ...]) -> bytes:
    """A track's chunk, with one end of track, after its last event."""
    ending = make_events(events["tick"][-1], 0, META, END_OF_TRACK, 0)
    events = np.append(events.compress(~is_meta(events, END_OF_TRACK)), ending)
    status = events["status"]
    deltas = np.diff(events["tick"], prepend=0)
    fits = deltas.max() <= _LARGEST_DELTA
    require(fits, "a rest is too long to be written at this file's resolution")

    # Each event is a row of seven bytes, of which some are used: four of delta, status, a and b.
    rows = np.empty((len(events), 7), np.uint8)
    used = np.ones((len(events), 7), bool)
    for column, shift in enumerate((21, 14, 7)):
        rows[:, column] = deltas >> shift & 0x7F | 0x80
        used[:, column] = deltas >> shift > 0
    rows[:, 3], rows[:, 4], rows[:, 5], rows[:, 6] = deltas & 0x7F, status, events["a"], events["b"]
    used[:, 5:] = _DATA_BYTES[status, None] > [0, 1]
    without_payloads = rows[used].tobytes()

    with_payload = np.flatnonzero(has_payload(status))[:-1]  # the ending's is empty
    places = used.sum(axis=1).cumsum()[with_payload].tolist()
    body, at = bytearray(), 0
    for place, index in zip(places, events["payload"][with_payload].tolist(), strict=True):
        body += without_payloads[at:place] + _write_number(len(payloads[index])) + payloads[index]
        at = place
    body += without_payloads[at:] + _write_number(0)
    return struct.pack(">4sI", b"MTrk", len(body)) + body
