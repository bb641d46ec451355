"""A MIDI file as mido reads it: a second opinion that shares no code with the product."""

import io
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import mido
import numpy as np

_HEADER_BYTES = 14


class Event(NamedTuple):
    track: int
    tick: int
    data: bytes

    @property
    def is_note_on(self) -> bool:
        return self.data[0] >> 4 == 0x9 and self.data[2] > 0

    @property
    def is_note_off(self) -> bool:
        return self.data[0] >> 4 in (0x8, 0x9) and not self.is_note_on

    @property
    def is_pedal_or_bend(self) -> bool:
        return self.data[0] >> 4 == 0xE or (self.data[0] >> 4 == 0xB and self.data[1] == 64)

    @property
    def is_tempo(self) -> bool:
        return self.data.startswith(b"\xff\x51\x03") and any(self.data[3:])

    @property
    def is_metre(self) -> bool:
        return self.data.startswith(b"\xff\x58")

    @property
    def key(self) -> tuple[int, int, int]:
        """A note's track, channel and number."""
        return self.track, self.data[0] & 0xF, self.data[1]


class Song:
    """Every event but the ends of tracks, counted, and the file's clock."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.events: Counter[Event] = Counter()
        for number, chunk in enumerate(_track_chunks(data)):
            self.events.update(_events_of(number, chunk))
        note_ons = (event for event in self.events.elements() if event.is_note_on)
        self.note_ons = sorted(note_ons, key=lambda event: event.tick)
        ticks_per_quarter = int.from_bytes(data[12:_HEADER_BYTES])
        tempos = {0: 500_000} | {
            e.tick: int.from_bytes(e.data[3:]) for e in self.events if e.is_tempo
        }
        self._ticks = np.array([*sorted(tempos), 2**40], float)
        rates = [tempos[tick] / 1e6 / ticks_per_quarter for tick in sorted(tempos)]
        self._seconds = np.append(0, np.cumsum(np.diff(self._ticks) * rates))

    def second(self, event: Event) -> float:
        return float(np.interp(event.tick, self._ticks, self._seconds))

    def length_of(self, events: list[Event]) -> float:
        """The seconds from the first to the last."""
        return self.second(events[-1]) - self.second(events[0])

    def tick(self, second: float) -> float:
        """Negative for a time before the file begins."""
        return float(np.interp(second, self._seconds, self._ticks, left=-1))

    def with_notes_until(self, second: float) -> bytes:
        """The file without the notes that start later, and with all of its other events."""
        last_tick = self.tick(second)
        file = mido.MidiFile(file=io.BytesIO(self.data), clip=True)
        for track in file.tracks:
            kept, tick, written = [], 0, 0
            dropped = Counter[tuple[int, int]]()  # notes whose note-offs are still to come
            for message in track:
                tick += message.time
                if tick > last_tick and message.type in ("note_on", "note_off"):
                    key = message.channel, message.note
                    is_note_on = message.type == "note_on" and message.velocity > 0
                    if is_note_on or dropped[key]:
                        dropped[key] += 1 if is_note_on else -1
                        continue
                message.time, written = tick - written, tick
                kept.append(message)
            track[:] = kept
        file.type = 1
        file.save(file=(buffer := io.BytesIO()))
        return buffer.getvalue()


def _track_chunks(data: bytes) -> list[bytes]:
    if not data.startswith(b"MThd\0\0\0\6"):
        raise ValueError("not a plain MIDI header")
    chunks, at = [], _HEADER_BYTES
    for _ in range(int.from_bytes(data[10:12])):
        end = at + 8 + int.from_bytes(data[at + 4 : at + 8])
        chunks.append(data[at:end])
        at = end
    return chunks


@lru_cache(maxsize=256)  # mido is slow, and most runs leave most tracks as they were
def _events_of(number: int, chunk: bytes) -> list[Event]:
    events, tick = [], 0
    for message in mido.midifiles.midifiles.read_track(io.BytesIO(chunk), clip=True):
        tick += message.time
        if message.type != "end_of_track":
            events.append(Event(number, tick, bytes(message.bytes())))
    return events
