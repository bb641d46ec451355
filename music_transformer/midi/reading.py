"""From events to notes: which release belongs to which strike, and what the pedal does."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi import events as midi
from music_transformer.midi import musicxml
from music_transformer.midi.events import MidiFile
from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import Part, Piece, next_of_same
from music_transformer.midi.tempo import TempoMap

if TYPE_CHECKING:
    from pretty_midi import PrettyMIDI

MidiSource: TypeAlias = "str | os.PathLike[str] | bytes | PrettyMIDI"

MAX_SECONDS = 12 * 3600


def read_midi(source: MidiSource) -> Piece:
    """The notes of a MIDI file, given as a path, as bytes or as a `PrettyMIDI`; or of MusicXML."""
    return open_midi(source)[1]


def open_midi(source: MidiSource) -> tuple[MidiFile, Piece]:
    """A file's events and its notes."""
    if isinstance(source, str | os.PathLike):
        try:
            with Path(source).open("rb") as stream:
                return open_data(stream.read(midi.MAX_BYTES + 1), Path(source).suffix.lower())
        except OSError as error:
            raise MusicTransformerError(f"{source}: {error.strerror}") from error
        except MusicTransformerError as error:
            raise MusicTransformerError(f"{source}: {error}") from error
    if not isinstance(source, bytes):
        require(hasattr(source, "instruments"), "MIDI must be a path, bytes or a PrettyMIDI")
        buffer = io.BytesIO()
        source.write(buffer)
        source = buffer.getvalue()
    return open_data(source)


def open_data(data: bytes, suffix: str = "") -> tuple[MidiFile, Piece]:
    """MusicXML is known by its name's ending. MIDI is read whatever its name."""
    if suffix in musicxml.SUFFIXES and data and not data.startswith((b"MThd", b"RIFF")):
        data = musicxml.to_midi(data, suffix)
    file = MidiFile.from_bytes(data)
    return file, notes_of(file)


def notes_of(file: MidiFile) -> Piece:
    events, tempo = file.events, TempoMap.of(file)
    strikes, _, end = pair_notes(events)
    if not len(strikes):
        raise MusicTransformerError("no notes in the file")
    if (seconds := tempo.seconds(end.max())) > MAX_SECONDS:
        raise MusicTransformerError(
            f"too long: it lasts {seconds / 3600:.1f} hours, and the limit is {MAX_SECONDS // 3600}"
        )
    order = np.lexsort((events["a"][strikes], events["tick"][strikes]))
    notes, end = events[strikes[order]], end[order]
    start = notes["tick"]
    pitch, channel = notes["a"].astype(np.int64), notes["status"].astype(np.int64) & 0xF
    restruck = next_of_same(channel * 128 + pitch, start)
    release, program, last = end.astype(float), np.zeros_like(pitch), end.max()
    for number in np.unique(channel):
        mine = channel == number
        changes = channel_events(events, midi.PROGRAM | number)
        latest = np.searchsorted(changes["tick"], start[mine], side="right")
        program[mine] = np.append(0, changes["a"] & 0x7F)[latest]
        if number != midi.DRUM_CHANNEL:
            controls = channel_events(events, midi.CONTROL | number)
            release[mine] = _pedal_releases(controls, end[mine], restruck[mine], last)
    metres = {
        tick: (float(tempo.seconds(tick)), payload[0], 2 ** payload[1])
        for tick, payload in file.metas(midi.METRE)
        if len(payload) >= 2 and payload[0]
    }
    places, first, part = np.unique(
        notes["track"].astype(np.int64) * 16 + channel, return_index=True, return_inverse=True
    )
    names, parts = file.track_names(), []
    for place, number in zip(places.tolist(), program[first].tolist(), strict=True):
        track, is_drum = place // 16, place % 16 == midi.DRUM_CHANNEL
        name = names.get(track) or instrument_name(-1 if is_drum else number)
        parts.append(Part(name, number, is_drum, track, 0, place % 16))
    return Piece(
        pitch=pitch,
        start=tempo.seconds(start),
        end=tempo.seconds(end),
        velocity=np.minimum(notes["b"], 127).astype(np.int64),
        release=np.minimum(tempo.seconds(release), MAX_SECONDS),
        program=program,
        channel=channel,
        track=notes["track"].astype(np.int64),
        tempo=tempo,
        metres=tuple(metres.values()),
        part=part,
        parts=tuple(parts),
    )


def channel_events(events: np.ndarray, status: int) -> np.ndarray:
    """The events with one status byte, from all tracks, in playing order."""
    found = events.compress(events["status"] == status)
    return found.take(np.argsort(found["tick"], kind="stable"))


def pair_notes(events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each note: its strike's row, its release's row (-1 if it has none) and its last tick.

    On each key of each track and channel, strikes and releases nest like brackets. A release with
    nothing to close is ignored. A strike that is never closed ends at the key's next strike, or
    with its track. The others pair up first on, first off.
    """
    kind = events["status"] & 0xF0
    rows = np.flatnonzero(((kind == midi.NOTE_ON) | (kind == midi.NOTE_OFF)) & (events["a"] < 128))
    notes = events.take(rows)
    key = (notes["track"].astype(np.int64) * 16 + (notes["status"] & 0xF)) * 128 + notes["a"]
    order = np.lexsort((notes["tick"], key))
    rows, notes, key = rows[order], notes.take(order), key[order]
    is_strike = (notes["status"] >= midi.NOTE_ON) & (notes["b"] > 0)

    # A step between keys that is larger than any depth lets one running minimum serve them all.
    apart = np.cumsum(np.diff(key, prepend=-1) != 0) * (len(rows) + 1)
    step = np.where(is_strike, 1, -1)
    after = np.cumsum(step)
    before = after - step
    stray = after - apart < np.minimum.accumulate(before - apart)
    hung = before + apart < np.minimum.accumulate((after + apart)[::-1])[::-1]

    tick, key = notes["tick"][is_strike], key[is_strike]
    track_ends = np.zeros(events["track"].max(initial=0) + 1, np.int64)
    np.maximum.at(track_ends, events["track"], events["tick"])
    end = track_ends[notes["track"][is_strike]]
    again = np.flatnonzero(key[1:] == key[:-1])
    end[again] = tick[again + 1]
    closed, closing = ~hung[is_strike], ~is_strike & ~stray
    releases = np.full(len(tick), -1)
    releases[closed], end[closed] = rows[closing], notes["tick"][closing]

    silencing = (events["a"] == midi.ALL_NOTES_OFF) | (events["a"] == midi.ALL_SOUND_OFF)
    silencers = events.compress((kind == midi.CONTROL) & silencing)
    for status in np.unique(silencers["status"]):
        mine = key // 128 % 16 == status & 0xF
        ticks = np.append(channel_events(silencers, status)["tick"], end.max(initial=0))
        end[mine] = np.minimum(end[mine], ticks[np.searchsorted(ticks[:-1], tick[mine], "right")])
    return rows[is_strike], releases, end


def _pedal_releases(
    controls: np.ndarray, end: np.ndarray, restruck: np.ndarray, last: int
) -> np.ndarray:
    """A key that comes up under the pedal sounds until the pedal lifts or it is struck again."""
    pedal = controls.compress(np.isin(controls["a"], (midi.SUSTAIN, midi.RESET_CONTROLLERS)))
    down = (pedal["a"] == midi.SUSTAIN) & (pedal["b"] >= 64)
    tick = pedal["tick"]
    lifts = np.append(tick[~down], tick.max(initial=last))
    held = np.append(False, down)[np.searchsorted(tick, end, side="right")]
    lift = lifts[np.searchsorted(lifts[:-1], end)]
    return np.where(held, np.minimum(lift, restruck), end)
