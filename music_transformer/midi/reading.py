"""From a file to a piece."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi import events as midi
from music_transformer.midi import musicxml
from music_transformer.midi.channels import Channels
from music_transformer.midi.events import MidiFile, blocks
from music_transformer.midi.grouping import Grouping, group_notes
from music_transformer.midi.pairing import Pairs, pair_notes
from music_transformer.midi.pedals import SILENCERS, Pedals
from music_transformer.midi.piece import Piece, next_of_same
from music_transformer.midi.tempo import TempoMap

if TYPE_CHECKING:
    from pretty_midi import PrettyMIDI

type MidiSource = str | os.PathLike[str] | bytes | PrettyMIDI

MAX_SECONDS = 12 * 3600
MAX_EVENTS_TO_EDIT = 1_000_000  # composing takes three times the memory that reading does


def read_midi(source: MidiSource) -> Piece:
    """The notes of a MIDI file, given as a path, as bytes or as a `PrettyMIDI`; or of MusicXML."""
    return read_source(source).piece()


def open_midi(source: MidiSource) -> tuple[MidiFile, Piece]:
    """The events and the notes of a file that is to get new music."""
    reading = read_to_edit(source)
    return reading.file, reading.piece()


def read_to_edit(source: MidiSource) -> "Reading":
    """`read_source`, for a file that is to get new music."""
    reading = read_source(source)
    events, most = len(reading.file.events), MAX_EVENTS_TO_EDIT
    require(events <= most, f"too large to add to: it has {events:,} events, of {most:,} at most")
    return reading


def open_data(data: bytes, suffix: str = "") -> tuple[MidiFile, Piece]:
    """The events and the notes of a file's bytes. `suffix` is the ending of its name."""
    file = _parse(data, suffix)
    return file, notes_of(file)


def read_source(source: MidiSource) -> "Reading":
    """A refusal begins with the file's path, if it has one."""
    if isinstance(source, str | os.PathLike):
        try:
            with Path(source).open("rb") as stream:
                file = _parse(stream.read(midi.MAX_BYTES + 1), Path(source).suffix.lower())
            return Reading.of(file)
        except OSError as error:
            raise MusicTransformerError(f"{source}: {error.strerror}") from error
        except MusicTransformerError as error:
            raise MusicTransformerError(f"{source}: {error}") from error
    if not isinstance(source, bytes):
        require(hasattr(source, "instruments"), "MIDI must be a path, bytes or a PrettyMIDI")
        buffer = io.BytesIO()
        source.write(buffer)
        source = buffer.getvalue()
    return Reading.of(MidiFile.from_bytes(source))


def _parse(data: bytes, suffix: str) -> MidiFile:
    """MusicXML is known by its name's ending. MIDI is read whatever its name."""
    if suffix in musicxml.SUFFIXES and data and not data.startswith((b"MThd", b"RIFF")):
        return musicxml.read_musicxml(data)
    return MidiFile.from_bytes(data)


def notes_of(file: MidiFile) -> Piece:
    return Reading.of(file).piece()


@dataclass(frozen=True)
class Reading:
    """A file's notes in ticks, with the events that each comes from.

    `notes` and `grouping` have a row for each row of `piece()`. Keyswitches have none.
    """

    channels: Channels
    tempo: TempoMap
    notes: Pairs
    grouping: Grouping

    @classmethod
    def of(cls, file: MidiFile) -> Self:
        notes = pair_notes(file.events)
        require(len(notes), "no notes in the file")
        notes = notes[np.lexsort((file.events["a"][notes.on], file.events["tick"][notes.on]))]
        channels, tempo = Channels(file), TempoMap.of(file)
        grouping = group_notes(channels, notes, tempo)
        if grouping.is_switch.any():
            notes, grouping = notes[~grouping.is_switch], grouping.without_switches()
        reading = cls(channels, tempo, notes, grouping)
        reading._stop_silenced_notes()
        hours, most = tempo.seconds(notes.end.max()) / 3600, MAX_SECONDS // 3600
        require(hours <= most, f"too long: it lasts {hours:.1f} hours, and the limit is {most}")
        return reading

    @property
    def file(self) -> MidiFile:
        return self.channels.file

    def addresses(self, rows: slice | np.ndarray) -> np.ndarray:
        """For some notes, the channel of their part: in an MPE zone, the manager."""
        of_part = np.array([part.address for part in self.grouping.parts], np.int32)
        return of_part[self.grouping.part[rows]]

    def _stop_silenced_notes(self) -> None:
        """All Notes Off and All Sound Off end the notes of their channel, or of their zone."""
        if self.channels.used_settings.isdisjoint(SILENCERS):
            return
        silencers = self.channels.changes(*SILENCERS)
        for block in blocks(len(self.notes)):
            on, end = self.notes.on[block], self.notes.end[block]
            after_start = self.channels.events["tick"][on] + 1
            for address in (self.channels.address(on), self.addresses(block)):
                np.minimum(end, silencers.next_tick(address, after_start), out=end)

    def piece(self) -> Piece:
        events, on = self.channels.events, self.notes.on
        is_drum = np.array([part.is_drum for part in self.grouping.parts])[self.grouping.part]
        release, without_sostenuto = self._releases(is_drum)
        start, end = self._seconds(events["tick"][on]), self._seconds(self.notes.end)
        pitch = events["a"][on].astype(np.int64)
        for block in blocks(len(on)):
            tick = events["tick"][on[block]]
            semitones = self.channels.transposition_at(self.addresses(block), tick)
            pitch[block] = fold_by_octaves(pitch[block] + semitones * ~is_drum[block])
        return Piece(
            pitch=pitch,
            start=start,
            end=end,
            velocity=np.minimum(events["b"][on], 127).astype(np.int32),
            release=release,
            program=self.grouping.program.astype(np.int32),
            channel=(events["status"][on] & 0xF).astype(np.int32),
            track=events["track"][on],
            part=self.grouping.part,
            parts=self.grouping.parts,
            tempo=self.tempo,
            metres=self._metres(),
            release_without_sostenuto=without_sostenuto,
            is_score=musicxml.is_score(self.file),
        )

    def _seconds(self, ticks: np.ndarray) -> np.ndarray:
        seconds = np.empty(len(ticks))
        for block in blocks(len(ticks)):
            seconds[block] = self.tempo.seconds(ticks[block])
        return seconds

    def _releases(self, is_drum: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The second at which each note stops sounding, and would without any sostenuto pedal."""
        last_end = int(self.notes.end.max())
        pedals = Pedals(self.channels, last_end)
        if not pedals.are_used:
            return self._seconds(self.notes.end), None
        events, on = self.channels.events, self.notes.on
        start = events["tick"][on]
        restruck = next_of_same(self.addresses(slice(None)) * 128 + events["a"][on], start)

        def under(pedals: Pedals) -> np.ndarray:
            release = np.empty(len(on))
            for block in blocks(len(on)):
                end = self.notes.end[block]
                held = pedals.releases(self.addresses(block), start[block], end, restruck[block])
                release[block] = self.tempo.seconds(np.where(is_drum[block], end, held))
            return np.minimum(release, MAX_SECONDS, out=release)

        if not len(pedals.sostenuto_presses):
            return under(pedals), None
        return under(pedals), under(Pedals(self.channels, last_end, sostenuto=False))

    def _metres(self) -> tuple[tuple[float, int, int], ...]:
        stated = self.file.metas(midi.METRE)
        last_at_tick = {tick: data for tick, data in stated if len(data) >= 2 and data[0]}
        seconds = self.tempo.seconds(np.array(list(last_at_tick))).tolist()
        pairs = zip(seconds, last_at_tick.values(), strict=True)
        return tuple((second, data[0], 2 ** data[1]) for second, data in pairs)


def fold_by_octaves(pitch: np.ndarray, lowest: np.ndarray | int = 0) -> np.ndarray:
    """Pitches below `lowest` or above 127, moved by octaves until they are not."""
    if np.all(pitch >= lowest) and pitch.max(initial=0) < 128:
        return pitch
    raised = np.maximum(pitch, lowest + (pitch - lowest) % 12)
    return np.minimum(raised, 127 - (127 - pitch) % 12)
